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
    """One model of a folder, with its export or the error that stopped it.

    Attributes:
        name: Its export's path below the output folder, without ".onnx".
        model: The model's file.
        weights: The file of weights that it was paired with, if any.
        status: "converted", "unchanged" since an earlier run, or "refused".
        output: The export; None if the model was refused.
        result: What `Conversion.as_dict` gave; None if the model was refused.
        error: Why it was refused.
    """

    name: str
    model: Path
    weights: Path | None
    status: str
    output: Path | None
    result: dict[str, Any] | None
    error: Error | None

    @property
    def problems(self) -> list[Problem]:
        """The error's problems; empty if the model converted."""
        return self.error.problems if self.error else []

    def as_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        data = {key: str(x) if isinstance(x, Path | Error) else x for key, x in vars(self).items()}
        return data | {"problems": [problem.as_dict() for problem in self.problems]}


@dataclass(frozen=True)
class FolderConversion:
    """What `convert_all` did with a folder.

    Attributes:
        models: Every model that was found, in the order of their paths.
        passed_over: Files that might have been models, each with the reason why it was skipped.
        left_over: Exports of earlier runs, whose model is now gone, renamed or refused.
        report: The HTML report.
        starter: A settings file with proposed fixes, if a model was refused.
    """

    models: list[ModelResult]
    passed_over: dict[Path, str]
    left_over: list[Path]
    report: Path
    starter: Path | None = None

    @property
    def refused(self) -> list[ModelResult]:
        """The models that were not converted."""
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
