"""What the user says about how a model's files are to be understood. Frontends read these."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dragon_onnx.core import arguments
from dragon_onnx.core.errors import UsageError
from dragon_onnx.core.options import Options, listed, single, switch


def _folders(value: Any, what: str) -> tuple[Path, ...] | None:
    folders = None if value is None else arguments.paths(value)
    for folder in folders or ():
        if not folder.is_dir():
            raise UsageError(f"the Python path {folder} is not a folder")
    return folders


@dataclass(frozen=True, eq=False)
class ReadOptions(Options):
    format: str | None = single(
        "--format", "NAME", "the model's format, where its content cannot tell; `ops` lists them"
    )
    ignore_fields: frozenset[str] = listed(
        "--ignore-field",
        "NAME",
        "vouch that an unknown field or argument does not change the result",
        lambda value, what: frozenset(arguments.names(value, what)),
    )
    stages: Sequence[str] = listed(
        "--stage", "NAME", "a Caffe stage, for include and exclude rules"
    )
    level: int | None = single(
        "--level", "N", "the Caffe level (default: 0)", int, arguments.whole_number
    )
    stateless: bool = switch(
        "--stateless",
        "vouch that every call starts afresh, so a layer's state is no input or output",
    )
    # None forbids importing a model's code.
    python_path: Sequence[Path] | None = listed(
        "--python-path", "DIR", "allow Python layers, imported from this folder", _folders
    )
    plugins: Sequence[Any] = listed(
        "--plugin",
        "FILE.py",
        "load custom layers from this file",
        lambda value, _: arguments.several(value),
    )
