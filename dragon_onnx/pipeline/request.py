"""Turn the options that name tensors into a Request."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from operator import index
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from dragon_onnx.core.arguments import PathLike, by_name, names, path
from dragon_onnx.core.errors import UsageError
from dragon_onnx.core.graph import TYPES, Array, DType
from dragon_onnx.core.sizes import OpenShape
from dragon_onnx.formats.archives import read_npy
from dragon_onnx.lowering.source import Request
from dragon_onnx.pipeline.options import ModelOptions
from dragon_onnx.samples.files import is_array_file

DynamicAxes = Mapping[str, Sequence[int] | Mapping[int, str]]
Values = npt.ArrayLike | PathLike  # an array, or an .npy file


def request_of(options: ModelOptions) -> Request:
    """Build the request. Pictures and folders are loaded later, once the inputs are known."""
    later = pictures_and_folders(options)
    arrays = {name: values for name, values in options.samples.items() if name not in later}
    return Request(
        {name: None if x is None else shape_of(name, x) for name, x in options.inputs.items()},
        {name: dtype_of(name, dtype) for name, dtype in options.dtypes.items()},
        labelled_axes(options.dynamic_axes),
        options.outputs,
        {name: values_of(name, values) for name, values in options.constants.items()},
        {name: np.asarray(values_of(name, values)) for name, values in arrays.items()},
    )


def pictures_and_folders(options: ModelOptions) -> dict[str, Path]:
    paths = {
        name: path(given, f"the values of {name!r}")
        for name, given in options.samples.items()
        if isinstance(given, str | os.PathLike)
    }
    for name in paths:
        if not os.fspath(options.samples[name]):
            raise UsageError(f"the sample for {name!r} needs a path")
    return {name: x for name, x in paths.items() if x.is_dir() or not is_array_file(x)}


def shape_of(name: str, shape: Any) -> OpenShape:
    """Parse an input's shape. None and strings are dynamic axes."""
    try:
        sizes = tuple(
            size if size is None or isinstance(size, str) else index(size) for size in shape
        )
    except TypeError:
        sizes = (0,)
    if isinstance(shape, str) or any(isinstance(size, int) and size <= 0 for size in sizes):
        raise UsageError(
            f"the shape of {name!r} must be a list of sizes above 0, not {shape!r}",
            "To let an axis change, give any size that works, and name the axis with --dynamic.",
        )
    return sizes


def dtype_of(name: str, dtype: npt.DTypeLike) -> DType:
    try:
        return TYPES[np.dtype(dtype).name]
    except (TypeError, KeyError, ValueError, SyntaxError):
        raise UsageError(
            f"the type of {name!r} must be one of {', '.join(TYPES)}, not {dtype!r}"
        ) from None


def labelled_axes(dynamic_axes: DynamicAxes | None) -> dict[str, dict[int, str | None]]:
    result: dict[str, dict[int, str | None]] = {}
    for name, axes in by_name(dynamic_axes, "dynamic_axes").items():
        try:
            labelled = axes if isinstance(axes, Mapping) else dict.fromkeys(axes)
            result[name] = {index(axis): label for axis, label in labelled.items()}
        except TypeError:
            raise UsageError(
                f"dynamic_axes[{name!r}] must be a list of axes or a dict from axis to label"
            ) from None
        names([x for x in labelled.values() if x is not None], f"the axis labels of {name!r}")
    return result


def values_of(name: str, values: Values) -> Array | list[Any]:
    """Return an array as it is; other values as a list, which will take the tensor's type."""
    if isinstance(values, str | os.PathLike):
        return read_npy(path(values, f"the values of {name!r}"))
    try:
        array = np.asarray(values)
    except ValueError:
        array = np.empty(0, object)
    if array.dtype.kind not in "biuf":
        raise UsageError(f"the values of {name!r} must be an array of numbers")
    return array if isinstance(values, np.ndarray | np.generic) else array.tolist()
