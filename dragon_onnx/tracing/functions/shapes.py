"""Functions that rearrange one array."""

from __future__ import annotations

from typing import Any

import numpy as np

from dragon_onnx.core.graph import DType, Tensor
from dragon_onnx.core.sizes import is_dynamic
from dragon_onnx.ops import arrays, joining, reshaping
from dragon_onnx.ops.checks import axis_of
from dragon_onnx.tracing.functions.table import RULES, rule
from dragon_onnx.tracing.operands import at_least, axes_of, tensor, whole_numbers
from dragon_onnx.tracing.refusals import refuse


@rule(np.reshape)
def _reshape(
    result: DType, a: Any, shape: Any = None, order: str = "C", *, newshape: Any = None
) -> Tensor:
    x, sizes = tensor(a), whole_numbers(newshape if shape is None else shape)
    if order == "F":
        return _transpose(result, reshaping.reshape(_transpose(result, x), sizes[::-1]))
    if order != "C":
        refuse(f"the order {order!r} depends on how the array is stored")
    return reshaping.reshape(x, sizes)


@rule(np.ravel)
def _ravel(result: DType, a: Any, order: str = "C") -> Tensor:
    return reshaping.flatten(tensor(a)) if order == "C" else _reshape(result, a, -1, order)


RULES[np.atleast_1d] = lambda result, a: at_least(tensor(a), 1)
RULES[np.atleast_2d] = lambda result, a: at_least(tensor(a), 2)


@rule(np.squeeze)
def _squeeze(result: DType, a: Tensor, axis: Any = None) -> Tensor:
    if axis is None and is_dynamic(*a.shape):
        refuse("numpy.squeeze without an axis gives a rank that depends on a dynamic size")
    return reshaping.squeeze(a, [i for i in axes_of(axis, a) if a.shape[i] == 1])


@rule(np.expand_dims)
def _expand_dims(result: DType, a: Any, axis: Any) -> Tensor:
    return reshaping.unsqueeze(tensor(a), whole_numbers(axis))


@rule(np.transpose)
def _transpose(result: DType, a: Any, axes: Any = None) -> Tensor:
    a = tensor(a)
    return reshaping.transpose(a, range(a.rank)[::-1] if axes is None else whole_numbers(axes))


@rule(np.swapaxes)
def _swapaxes(result: DType, a: Tensor, axis1: int, axis2: int) -> Tensor:
    return reshaping.swap_axes(a, axis1, axis2)


@rule(np.moveaxis)
def _moveaxis(result: DType, a: Tensor, source: Any, destination: Any) -> Tensor:
    order = [axis for axis in range(a.rank) if axis not in axes_of(source, a)]
    for target, axis in sorted(zip(axes_of(destination, a), axes_of(source, a))):
        order.insert(target, axis)
    return reshaping.transpose(a, order)


@rule(np.rollaxis)
def _rollaxis(result: DType, a: Tensor, axis: int, start: int = 0) -> Tensor:
    if start < 0:
        start += a.rank
    return reshaping.move_axis(a, axis, start - (axis_of(axis, a.rank) < start))


@rule(np.broadcast_to)
def _broadcast_to(result: DType, array: Any, shape: Any) -> Tensor:
    return joining.expand(tensor(array), whole_numbers(shape))


@rule(np.flip)
def _flip(result: DType, m: Tensor, axis: Any = None) -> Tensor:
    return arrays.flip(m, axes_of(axis, m))


RULES[np.flipud] = lambda result, m: _flip(result, tensor(m), 0)
RULES[np.fliplr] = lambda result, m: _flip(result, tensor(m), 1)


@rule(np.rot90)
def _rot90(result: DType, m: Any, k: int = 1, axes: Any = (0, 1)) -> Tensor:
    x = tensor(m)
    for _ in range(k % 4):
        x = _swapaxes(result, _flip(result, x, axes[1]), *axes)
    return x
