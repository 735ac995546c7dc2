"""What the user says about how a model's files are to be understood. Frontends read these."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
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
    fork: str | None = single(
        "--fork",
        "OWNER/REPO",
        "the Caffe that the model was made for, where the files cannot tell; `ops` lists them",
        check=arguments.text,
    )
    batch_norm: str | None = single(
        "--batch-norm",
        "stored|batch",
        "the statistics for a Caffe BatchNorm in training mode: those in the weights, or each "
        "batch's own",
        check=arguments.one_of("stored", "batch"),
    )
    keras_version: str | None = single(
        "--keras-version",
        "X.Y.Z",
        "the Keras that the model was made with, where the files cannot tell",
        check=arguments.text,
    )
    backend: str | None = single(
        "--backend",
        "NAME",
        "the backend that Keras ran on, such as theano or tensorflow, where the files cannot tell",
        check=arguments.text,
    )
    detections: str = single(
        "--detections",
        "rows|padded|raw",
        "a detector's result: a row for each (default), a fixed number of rows, or all boxes and "
        "scores with no selection",
        check=arguments.one_of("rows", "padded", "raw"),
        default="rows",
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
    python2: bool = switch("--python2", "Python layers that are valid in both are Python 2")
    python3: bool = switch("--python3", "Python layers that are valid in both are Python 3")
    custom_objects: Sequence[Any] = listed(
        "--custom-objects",
        "FILE.py",
        "run the custom Keras layers and activations in this file",
        lambda value, _: (value,) if isinstance(value, Mapping) else arguments.several(value),
    )
    plugins: Sequence[Any] = listed(
        "--plugin",
        "FILE.py",
        "load custom layers from this file",
        lambda value, _: arguments.several(value),
    )
