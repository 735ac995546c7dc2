"""Check the arguments that the calls share, and bring them into the stages' own forms."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from operator import index
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from dragon_onnx.core.errors import UsageError
from dragon_onnx.core.graph import TYPES, Array, DType
from dragon_onnx.formats.archives import read_npy
from dragon_onnx.formats.files import PathLike
from dragon_onnx.lowering.source import OpenShape

DynamicAxes = Mapping[str, Sequence[int] | Mapping[int, str]]
Values = npt.ArrayLike | PathLike  # an array, or an .npy file


def mapping(value: Any, what: str) -> Mapping[Any, Any]:
    if value is not None and not isinstance(value, Mapping):
        raise UsageError(f"{what} must be a dict or None, not {type(value).__name__}")
    return value or {}


def by_name(value: Any, what: str) -> Mapping[str, Any]:
    names(mapping(value, what), f"the keys of {what}")
    return mapping(value, what)


def several(value: Any) -> tuple[Any, ...]:
    """Let one thing stand for a list of one."""
    if isinstance(value, str | bytes) or not isinstance(value, Iterable):
        return () if value is None else (value,)
    return tuple(value)


def names(value: Any, what: str) -> list[str]:
    """Return each name once."""
    listed = several(value)
    for name in listed:
        if not isinstance(name, str):
            raise UsageError(f"{what} must be names, not {type(name).__name__}")
    return list(dict.fromkeys(listed))


def path(value: Any, what: str) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise UsageError(f"{what} must be a path, not {type(value).__name__}")
    try:
        if b"\0" in os.fsencode(value):
            raise ValueError
    except ValueError:
        raise UsageError(
            f"{what} cannot be {os.fspath(value)!r}: no file has such a name"
        ) from None
    return Path(value)


def file_path(value: Any, what: str) -> Path:
    """Path drops a final slash, which would turn a folder's name into a file's."""
    checked = path(value, what)
    if re.split(r"[/\\]", os.fspath(value))[-1] == "":
        raise UsageError(
            f"{what} must name a file, but {os.fspath(value)!r} names a folder",
            "Add a file's name to it.",
        )
    return checked


def paths(value: PathLike | Iterable[PathLike] | None) -> tuple[Path, ...]:
    return tuple(path(item, "each of python_path") for item in several(value))


def whole_number(value: Any, what: str, least: int | None = None) -> int:
    if not isinstance(value, Integral) or (least is not None and int(value) < least):
        bound = "" if least is None else f" of {least} or more"
        raise UsageError(f"{what} must be a whole number{bound}, not {value!r}")
    return int(value)


def shape_of(name: str, shape: Any) -> OpenShape:
    """None and strings are free axes."""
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


def free_axes(dynamic_axes: DynamicAxes | None) -> dict[str, dict[int, str | None]]:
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
