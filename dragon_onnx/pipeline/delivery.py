"""The last stages, for any model: check it, write it, verify the file, and rename it into place."""

from __future__ import annotations

import logging
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from dragon_onnx.export import writer
from dragon_onnx.export.assemble import Assembly
from dragon_onnx.export.check import check
from dragon_onnx.formats import files
from dragon_onnx.formats.onnx_file import ONNX_FILE

logger = logging.getLogger(__name__)

Verdict = TypeVar("Verdict")


@dataclass(frozen=True)
class Target:
    """Where a model goes. Without a path, it stays in memory."""

    path: Path | None
    external: bool  # its weights go into a file of their own

    @classmethod
    def checked(cls, path: Path | None, external: bool, sources: Sequence[Path]) -> Target:
        """Refuse, before any work, a target that would replace something else."""
        if path is not None:
            files.check_target(path, sources, ONNX_FILE)
            if external:
                writer.check_data_file(path, sources)
        return cls(path, external)

    @property
    def data_file(self) -> Path | None:
        return writer.data_file_of(self.path) if self.path and self.external else None


def deliver(
    assembly: Assembly, target: Target, verify: Callable[[Path], Verdict] | None
) -> Verdict | None:
    """Replace the target, unless writing fails or `verify`, which is given the file, raises."""
    if target.path is None:
        if verify is None:
            return None
        with tempfile.TemporaryDirectory(prefix="dragon-onnx-") as folder:
            return deliver(assembly, Target(Path(folder, "model.onnx"), target.external), verify)
    if verify is not None:
        check(assembly)
    logger.info("writing")
    with writer.staged(assembly, target.path, target.external) as staged:
        return None if verify is None else verify(staged)
