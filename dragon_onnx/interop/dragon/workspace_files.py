"""Save and restore the default workspace's tensors."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from dragon_onnx.core import arguments
from dragon_onnx.core.arguments import PathLike
from dragon_onnx.core.errors import ModelError, UsageError, quoted
from dragon_onnx.core.store import (
    FetchTensor,
    HasTensor,
    WrongTypeError,
    get_default_workspace,
    name_of,
)
from dragon_onnx.formats import files, tensor_files


class _MissingFileError(ModelError, AssertionError):
    """Dragon raises AssertionError for this."""


def Snapshot(
    tensors: Iterable[Any],
    filename: PathLike,
    prefix: PathLike = "",
    suffix: str = ".bin",
    format: str = "pickle",
) -> None:
    """Write tensors to `prefix + filename + suffix`, as "pickle", "npz" or "caffe".

    A caffemodel holds float32 alone, and calls blob j of layer L `L/param:j`.
    """
    _check_format(format)
    arrays = {name_of(tensor): FetchTensor(tensor) for tensor in tensors}
    for name, array in arrays.items() if format == "caffe" else ():
        if array.dtype.kind != "f" and not np.array_equal(array, array.astype(np.float32)):
            raise UsageError(f"{name!r} would lose digits as float32", 'Use format="npz".')
    path = arguments.path(os.fspath(prefix) + os.fspath(filename) + suffix, "the file's name")
    with files.writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    tensor_files.write_snapshot(path, arrays, format)


def Restore(binary_file: PathLike, format: str = "pickle") -> None:
    """Feed a snapshot's tensors whose names exist; into an empty workspace, all of them.

    The format is recognised from the content. A pickle can hold only arrays and dicts.
    """
    _check_format(format)
    if not Path(binary_file).exists():
        raise _MissingFileError(f"cannot read {binary_file}: No such file or directory")
    workspace = get_default_workspace()
    everything = not workspace._arrays and not workspace._merged
    for name, array in tensor_files.read_snapshot(Path(binary_file)).items():
        if everything or HasTensor(name):
            workspace._set(name, np.array(array, order="C"))


def _check_format(format: str) -> None:
    if format not in tensor_files.FORMATS:
        raise WrongTypeError(
            f"the format must be one of {quoted(tensor_files.FORMATS)}, not {format!r}"
        )
