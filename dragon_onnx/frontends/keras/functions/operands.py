"""An operator's arguments may be tensors or plain values. Read them as what is needed."""

from __future__ import annotations

from typing import Any

import numpy as np

from dragon_onnx.core.graph import BOOL, FLOAT, TYPES, DType, Tensor, constant
from dragon_onnx.core.operator import sizes_in
from dragon_onnx.core.sizes import is_free
from dragon_onnx.frontends.keras.encoding import find
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.creation import Sizes
from dragon_onnx.ops.elementwise import cast
from dragon_onnx.ops.joining import stack
from dragon_onnx.ops.reshaping import reshape

INT32: DType = np.dtype("int32")


def tensor_of(value: Any) -> Tensor:
    if isinstance(value, Tensor):
        return value
    if is_free(value):
        return reshape(Sizes((value,))(), ())
    if find(value, Tensor):
        return stack(promoted(*value), 0)
    array = np.asarray(value)
    return constant(array, {"f": FLOAT, "b": BOOL}.get(array.dtype.kind, INT32))


def promoted(*operands: Any) -> list[Tensor]:
    """Give operands one type: of the highest kind among them, as wide as the tensors have it."""
    tensors = list(map(tensor_of, operands))
    kind = max((x.dtype.kind for x in tensors), key="buif".index)
    kinds = "ui" if kind in "ui" else kind
    leading = [x.dtype for x in operands if isinstance(x, Tensor) and x.dtype.kind in kinds]
    dtype = np.result_type(*(leading or (x.dtype for x in tensors if x.dtype.kind == kind)))
    return [
        cast(x, dtype) if find(given, Tensor) else constant(given, dtype)
        for given, x in zip(operands, tensors)
    ]


def real(value: Any) -> Tensor:
    x = tensor_of(value)
    return x if x.dtype.kind == "f" else cast(x, FLOAT)


def sizes_of(value: Any) -> tuple[int, ...]:
    """Read an integer, a tensor of them or a nested list of both as sizes, which may be free."""
    if isinstance(value, Tensor):
        return sizes_in(value)
    if isinstance(value, list | tuple):
        return tuple(size for item in value for size in sizes_of(item))
    return (value,) if is_free(value) else tuple(map(int, np.ravel(value)))


def axes_of(axis: Any, x: Tensor) -> list[int]:
    """None means every axis."""
    require(not find(axis, Tensor), "its axis is computed, but must be a constant")
    return list(range(x.rank) if axis is None else sizes_of(axis))


def type_named(name: Any) -> DType:
    require(name in TYPES, f"the type {name!r} is not supported")
    return TYPES[name]
