"""What `convert_all` returns."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dragon_onnx.core.errors import Error
from dragon_onnx.core.problems import Problem

CONVERTED, UNCHANGED, REFUSED = "converted", "unchanged", "refused"


@dataclass(frozen=True)
class ModelResult:
    """One model of a folder, with its export or the error that stopped it."""

    name: str  # its export's path below the output folder, without ".onnx"
    model: Path
    weights: Path | None
    status: str  # "converted", "unchanged" since an earlier run, or "refused"
    output: Path | None
    result: dict[str, Any] | None  # what `Conversion.as_dict` gave
    error: Error | None

    @property
    def problems(self) -> list[Problem]:
        return self.error.problems if self.error else []

    def as_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        data = {key: str(x) if isinstance(x, Path | Error) else x for key, x in vars(self).items()}
        return data | {"problems": [problem.as_dict() for problem in self.problems]}


@dataclass(frozen=True)
class FolderConversion:
    """The models of a folder, in the order of their paths."""

    models: list[ModelResult]
    passed_over: dict[Path, str]  # files that might have been models, and why they were skipped
    left_over: list[Path]  # exports of earlier runs, whose model is now gone, renamed or refused
    report: Path
    starter: Path | None = None  # a settings file with the fixes, if a model was refused

    @property
    def refused(self) -> list[ModelResult]:
        return [model for model in self.models if model.error]

    def as_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return {
            "models": [model.as_dict() for model in self.models],
            "passed_over": {str(path): reason for path, reason in self.passed_over.items()},
            "left_over": list(map(str, self.left_over)),
            "report": str(self.report),
            "starter": str(self.starter) if self.starter else None,
        }
