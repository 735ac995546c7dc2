"""Convert a function's arguments, which may be tensors or plain values, to what it needs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from dragon_onnx.core import reference
from dragon_onnx.core.graph import BOOL, FLOAT, TYPES, DType, Tensor, constant
from dragon_onnx.core.operator import sizes_in
from dragon_onnx.core.sizes import is_dynamic
from dragon_onnx.frontends.keras.encoding import find, substitute
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.creation import Sizes
from dragon_onnx.ops.elementwise import cast
from dragon_onnx.ops.joining import stack
from dragon_onnx.ops.reshaping import reshape

INT32: DType = np.dtype("int32")

Axes = int | Sequence[int]

# As a parameter's annotation, each of these says which types a function takes.
Index = Tensor
Operand = Tensor
Number = Tensor
Factor = Tensor
Real = Tensor
Float = Tensor
Float32 = Tensor

_INTEGERS = ("int8", "uint8", "int16", "int32", "int64")
_FLOATS = ("float16", "float32", "float64")
# These keep their own type.
SEPARATE = {"Tensor": tuple(TYPES), "Index": _INTEGERS}
# All of these in one call are given one type first.
PROMOTED = {
    "Operand": tuple(TYPES),
    "Number": (*_INTEGERS, *_FLOATS),
    "Bits": ("bool", *_INTEGERS),
    "Factor": ("int32", "int64", *_FLOATS),
    "Real": tuple(TYPES),  # all but floats become float32
    "Float": _FLOATS,
    "Float32": ("float32",),
}


def constant_of(values: Any, dtype: DType) -> Tensor:
    """Make a constant. An integer that does not fit is refused: frameworks differ on it."""
    array = np.asarray(values)
    require(array.dtype.kind in "biuf", "it has a constant that is not a number, or too large")
    if dtype.kind in "iu" and array.size:
        low, high = array.min().item(), array.max().item()
        require(
            np.iinfo(dtype).min <= low and high <= np.iinfo(dtype).max,
            f"its constant {low if low < np.iinfo(dtype).min else high} does not fit into {dtype}",
            "Cast the tensor to a wider type first, and save the model again.",
        )
    with np.errstate(over="ignore"):
        return constant(array.astype(dtype, copy=False))


def _is_plain(value: Any) -> bool:
    return not (find(value, Tensor) or is_dynamic(*find(value, int)))


def usual_type(value: Any) -> DType:
    """Return the type of at most 32 bits that Keras 3 gives a plain value."""
    dtype = np.asarray(value).dtype
    if dtype.itemsize < 4 and dtype.name in TYPES:
        return dtype
    return FLOAT if dtype.kind == "f" else INT32


def _own_type(value: Any) -> DType:
    """Return a value's type. TensorFlow keeps an array's, and widens Python's ints if it must."""
    array = np.asarray(value)
    is_wide = array.dtype.kind == "i" and bool(np.any(array != array.astype(INT32)))
    is_kept = is_wide or isinstance(value, np.ndarray | np.generic)
    return array.dtype if is_kept and array.dtype.name in TYPES else usual_type(array)


def tensor_of(value: Any) -> Tensor:
    if isinstance(value, Tensor):
        return value
    if is_dynamic(value):
        return cast(reshape(Sizes((value,))(), ()), INT32)
    return constant_of(value, _own_type(value)) if _is_plain(value) else stack(promoted(*value), 0)


def promoted(*operands: Any, to_float: bool = False) -> list[Tensor]:
    """Give operands one type: of the highest kind among them, as wide as the tensors have it."""
    operands = tuple(x if _is_plain(x) else tensor_of(x) for x in operands)
    of_tensors = [x.dtype for x in operands if isinstance(x, Tensor)]
    of_plain = [_own_type(x) for x in operands if not isinstance(x, Tensor) and np.size(x)]
    highest = max((dtype.kind for dtype in of_tensors + of_plain), key="buif".index, default="f")
    kinds = "f" if to_float else "ui" if highest in "ui" else highest
    leading = [dtype for dtype in of_tensors or of_plain if dtype.kind in kinds]
    dtype = np.result_type(*leading) if leading else {"f": FLOAT, "b": BOOL}.get(kinds, INT32)
    return [cast(x, dtype) if isinstance(x, Tensor) else constant_of(x, dtype) for x in operands]


def real(value: Any) -> Tensor:
    x = tensor_of(value)
    return x if x.dtype.kind == "f" else cast(x, FLOAT)


def plain(value: Any, name: str) -> Any:
    """Replace constant tensors and arrays with Python's values."""
    if not all(x.constant for x in find(value, Tensor)):
        raise TypeError(f"its {name!r} is computed, but must be a constant")
    value = substitute(value, Tensor, reference.value_of)
    for kind in (np.ndarray, np.generic):
        value = substitute(value, kind, lambda array: array.tolist())
    return value


def sizes_of(value: Any) -> tuple[int, ...]:
    """Read an integer, a tensor of them or a nested list of both as possibly dynamic sizes."""
    if isinstance(value, Tensor):
        return sizes_in(value)
    if isinstance(value, list | tuple):
        return tuple(size for item in value for size in sizes_of(item))
    return (value,) if is_dynamic(value) else tuple(map(int, np.ravel(value)))


def axes_of(axis: Any, x: Tensor) -> list[int]:
    """Read an argument as axes. None means every axis."""
    require(not find(axis, Tensor), "its axis is computed, but must be a constant")
    return list(range(x.rank) if axis is None else sizes_of(axis))


def type_named(name: Any) -> DType:
    require(name in TYPES, f"the type {name!r} is not supported")
    return TYPES[name]
