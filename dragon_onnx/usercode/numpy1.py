"""NumPy 1's types and functions. Caffe, Dragon and Python 2 never ran with NumPy 2."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.graph import DType
from dragon_onnx.core.problems import Code
from dragon_onnx.tracing import nested
from dragon_onnx.tracing.array import Traced
from dragon_onnx.tracing.refusals import here, refuse
from dragon_onnx.tracing.size import Size

_RANKS = {"b": 0, "u": 1, "i": 1, "f": 2}
_OF_NUMPY = (np.ndarray, np.number, np.bool_)
_MOST_AXES = 32
# `from numpy import *` did not replace these built-in names.
NOT_EXPORTED = ("abs", "bool", "long", "max", "min", "pow", "round")


def promoted(a: Any, b: Any, in_place: bool = False) -> tuple[Any, Any]:
    """Cast two operands, so that any NumPy computes in the type that NumPy 1 chose."""
    if not (isinstance(a, _OF_NUMPY) or isinstance(b, _OF_NUMPY)):
        return a, b
    if not all(isinstance(x, (*_OF_NUMPY, int, float)) for x in (a, b)):
        return a, b
    shadows = nested.shadows((a, b))
    first, second = map(np.asarray, shadows)
    if not {first.dtype.kind, second.dtype.kind} <= _RANKS.keys():
        return a, b
    if bool(first.ndim) == bool(second.ndim):
        dtype = np.promote_types(first.dtype, second.dtype)
        if dtype.kind == "f" and not nested.is_concrete((a, b)):
            return a, b  # only the rounding differs, and many runtimes lack float64
    else:
        dtype = _beside_scalar(first.dtype, b) if first.ndim else _beside_scalar(second.dtype, a)
    if dtype == np.result_type(*shadows):
        return a, b
    return a if in_place and isinstance(a, np.ndarray) else _cast(a, dtype), _cast(b, dtype)


def _beside_scalar(dtype: DType, scalar: Any) -> DType:
    """Return NumPy 1's type for an array and a scalar, which depends on the scalar's value."""
    value = np.asarray(nested.shadows(scalar))
    if _RANKS[value.dtype.kind] > _RANKS[dtype.kind]:
        return np.promote_types(dtype, value.dtype)
    if dtype.kind == "f" and nested.is_concrete(scalar):
        # An integer over 65535 widened float32 too, but there only the rounding differs.
        widens = value.dtype.kind == "f" or dtype == np.float16
        return np.promote_types(dtype, np.min_scalar_type(value)) if widens else dtype
    if dtype.kind not in "iu" or np.can_cast(value.dtype, dtype):
        return dtype
    if dtype != np.int32 and not nested.is_concrete(scalar):
        refuse(f"NumPy 1 chose the type of this operation on {dtype} by a value; use astype")
    if np.iinfo(dtype).min <= int(value) <= np.iinfo(dtype).max:
        return dtype
    signed = np.min_scalar_type(-int(value) - 1) if dtype.kind == "i" and value > 0 else None
    return np.promote_types(dtype, signed or np.min_scalar_type(int(value)))


def _cast(value: Any, dtype: DType) -> Any:
    if type(value) is Size:
        if dtype == np.int64:
            return value  # it may yet serve as a size
        value = np.add(value, np.zeros((), np.int64))
    if type(value) is Traced or isinstance(value, np.ndarray):
        return value if value.dtype == dtype else value.astype(dtype)
    return dtype.type(value)


def as_floats(value: Any) -> Any:
    """Cast integers to floats, as NumPy 1's `floor`, `ceil` and `trunc` did."""
    dtype = np.asarray(nested.shadows(value)).dtype
    if dtype.kind not in "biu":
        return value
    wanted = np.promote_types(dtype, np.float16)
    return np.array(value, wanted) if isinstance(value, list | tuple) else _cast(value, wanted)


def _changed(what: str, remedy: str) -> NoReturn:
    raise ModelError(f"{what}{here()}", remedy, Code.AMBIGUOUS)


def index(key: Any, is_python2: bool) -> Any:
    """Read a list of slices or of sequences as a tuple, as NumPy did before 1.23."""
    if type(key) is not list or len(key) >= _MOST_AXES:
        return key
    if any(item is None or item is ... or isinstance(item, slice) for item in key):
        return tuple(key)
    if not any(isinstance(item, list | tuple | range | np.ndarray) for item in key):
        return key
    if not is_python2:
        _changed(
            "it indexes with a list of sequences, which NumPy read as a tuple before 1.23",
            "Write the index as a tuple or as an array. If the code is Python 2, pass --python2.",
        )
    return tuple(key)


def _of_floats(function: Any, x: Any, *rest: Any, **named: Any) -> Any:
    return function(as_floats(x), *rest, **named)


def _argsort(function: Any, a: Any, *rest: Any, **named: Any) -> Any:
    """Order equal values as the plain quicksort did. Only `longdouble` is still sorted by it."""
    values = nested.shadows(a)
    if nested.is_concrete(a) and np.asarray(values).dtype.kind in _RANKS:
        a = a.astype(np.longdouble) if type(a) is Traced else np.asarray(values, np.longdouble)
    return function(a, *rest, **named)


def _array(function: Any, *given: Any, **named: Any) -> Any:
    """`copy=False` meant to copy only if needed, which NumPy 2 spells as None."""
    if not named.get("copy", True) and np.lib.NumpyVersion(np.__version__).major > 1:
        named["copy"] = None
    return function(*given, **named)


def _round(function: Any, a: Any, decimals: int = 0, out: Any = None) -> Any:
    """An array of integers was returned itself, so that a write into the result changed it."""
    is_whole = isinstance(a, np.ndarray) and a.dtype.kind in "iu" and decimals >= 0
    return a if is_whole and out is None else function(a, decimals, out)


def _select(function: Any, condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    choices = [*choicelist, default]
    for array in [x for x in choices if isinstance(x, np.ndarray) and x.ndim]:
        choices = [x if np.ndim(nested.shadows(x)) else promoted(array, x)[1] for x in choices]
    return function(condlist, choices[:-1], choices[-1])


def _where(function: Any, condition: Any, *both: Any) -> Any:
    return function(condition, *(promoted(*both) if both else ()))


def _linspace(function: Any, *given: Any, **named: Any) -> Any:
    line = function(*given, **named)
    is_whole = isinstance(line, np.ndarray) and line.dtype.kind == "i"
    if is_whole and not np.array_equal(line, _old_linspace(function, *given, **named)):
        _changed(
            "it rounds negative numbers with numpy.linspace, which NumPy 1.20 changed",
            "Use `.astype` in place of `dtype`. If the code is Python 2, pass --python2.",
        )
    return line


def _old_linspace(function: Any, *given: Any, dtype: Any = None, **named: Any) -> Any:
    """Since NumPy 1.20, integers are rounded down instead of towards zero."""
    line = function(*given, **named)
    if dtype is None:
        return line
    return (line[0].astype(dtype), line[1]) if type(line) is tuple else line.astype(dtype)


def _old_delete(function: Any, arr: Any, obj: Any, axis: Any = None) -> Any:
    """Before NumPy 1.19, booleans were positions, and negative ones in a list were ignored."""
    if nested.is_concrete(obj) and np.ndim(nested.shadows(obj)):
        positions = np.asarray(nested.shadows(obj), np.intp)
        obj = positions[positions >= 0]
    return function(arr, obj, axis)


# Each takes the installed NumPy's function, and then its arguments.
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("floor", "ceil", "trunc", "fix"), _of_floats),
    **dict.fromkeys(("round", "round_", "around"), _round),
    "argsort": _argsort,
    "array": _array,
    "linspace": _linspace,
    "select": _select,
    "where": _where,
}
# Python 2's last NumPy was 1.16.
IN_PYTHON2 = FUNCTIONS | {"linspace": _old_linspace, "delete": _old_delete}
