"""`convert`: all that the command of that name does."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from dragon_onnx import files
from dragon_onnx.api.options import ModelOptions
from dragon_onnx.api.pipeline import prepare


def convert(
    model: Any,
    weights: Any = None,
    output: Any = None,
    *,
    opset_version: int = 17,
    optimize: bool = True,
    verify: bool = True,
    **options: Any,
) -> Any:
    source, request = ModelOptions(**options).open(model, weights)
    files.check_target(Path(output), source.files)
    return prepare(source, request, opset_version, optimize=optimize).write(
        Path(output), verify=verify
    )
