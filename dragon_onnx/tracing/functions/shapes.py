"""Functions that rearrange one array."""

from __future__ import annotations

from typing import Any

import numpy as np

from dragon_onnx.graph import DType, Tensor
from dragon_onnx.ops import joining, reshaping
from dragon_onnx.ops.base import axis_of
from dragon_onnx.sizes import is_free
from dragon_onnx.tracing.functions.table import rule
from dragon_onnx.tracing.operands import axes_of, tensor, whole_numbers
from dragon_onnx.tracing.refusals import refuse


@rule(np.reshape)
def _reshape(result: DType, a: Any, shape: Any = None, *, newshape: Any = None) -> Tensor:
    return reshaping.reshape(tensor(a), whole_numbers(newshape if shape is None else shape))


@rule(np.ravel)
def _ravel(result: DType, a: Any) -> Tensor:
    return reshaping.flatten(tensor(a))


@rule(np.squeeze)
def _squeeze(result: DType, a: Tensor, axis: Any = None) -> Tensor:
    if axis is None and is_free(*a.shape):
        refuse("numpy.squeeze without an axis gives a rank that depends on a dynamic size")
    return reshaping.squeeze(a, [i for i in axes_of(axis, a) if a.shape[i] == 1])


@rule(np.expand_dims)
def _expand_dims(result: DType, a: Tensor, axis: Any) -> Tensor:
    return reshaping.unsqueeze(a, whole_numbers(axis))


@rule(np.transpose)
def _transpose(result: DType, a: Tensor, axes: Any = None) -> Tensor:
    return reshaping.transpose(a, range(a.rank)[::-1] if axes is None else whole_numbers(axes))


@rule(np.swapaxes)
def _swapaxes(result: DType, a: Tensor, axis1: int, axis2: int) -> Tensor:
    order = list(range(a.rank))
    order[axis1], order[axis2] = order[axis2], order[axis1]
    return reshaping.transpose(a, order)


@rule(np.moveaxis)
def _moveaxis(result: DType, a: Tensor, source: Any, destination: Any) -> Tensor:
    order = [axis for axis in range(a.rank) if axis not in axes_of(source, a)]
    for target, axis in sorted(zip(axes_of(destination, a), axes_of(source, a))):
        order.insert(target, axis)
    return reshaping.transpose(a, order)


@rule(np.rollaxis)
def _rollaxis(result: DType, a: Tensor, axis: int, start: int = 0) -> Tensor:
    start += a.rank * (start < 0)
    return reshaping.move_axis(a, axis, start - (axis_of(axis, a.rank) < start))


@rule(np.broadcast_to)
def _broadcast_to(result: DType, array: Any, shape: Any) -> Tensor:
    return joining.expand(tensor(array), whole_numbers(shape))


@rule(np.flip)
def _flip(result: DType, m: Tensor, axis: Any = None) -> Tensor:
    return joining.Slice(
        tuple((None, None, -1 if i in axes_of(axis, m) else 1) for i in range(m.rank))
    )(m)
