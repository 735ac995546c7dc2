"""NumPy 1's rules for types. Caffe, Dragon and Python 2 never ran with NumPy 2."""

from __future__ import annotations

from typing import Any

import numpy as np

from dragon_onnx.core.graph import DType
from dragon_onnx.tracing import nested
from dragon_onnx.tracing.array import Traced
from dragon_onnx.tracing.refusals import refuse
from dragon_onnx.tracing.size import Size

_RANKS = {"b": 0, "u": 1, "i": 1, "f": 2}
_OF_NUMPY = (np.ndarray, np.number, np.bool_)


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
