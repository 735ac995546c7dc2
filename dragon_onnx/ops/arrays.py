"""Array functions with NumPy's meaning, which Keras's operators and Dragon's share with it."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf, prod
from typing import Any

from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.sizes import is_dynamic
from dragon_onnx.ops.checks import axis_of, require
from dragon_onnx.ops.creation import Range
from dragon_onnx.ops.elementwise import apply, mul, sub
from dragon_onnx.ops.indexing import GatherElements
from dragon_onnx.ops.joining import Slice, concat, cut, expand, with_size
from dragon_onnx.ops.linear import MatMul
from dragon_onnx.ops.numerics import extreme
from dragon_onnx.ops.reduction import reduce
from dragon_onnx.ops.reshaping import flatten, reshape, transpose, unsqueeze


def flip(x: Tensor, axes: Sequence[int]) -> Tensor:
    chosen = {axis_of(axis, x.rank) for axis in axes}
    return Slice(tuple((None, None, -1 if i in chosen else 1) for i in range(x.rank)))(x)


def diagonal_offsets(rows: int, columns: int) -> Tensor:
    """Return a matrix of column minus row: how far above the diagonal each element is."""
    return sub(Range(0, columns)(), unsqueeze(Range(0, rows)(), [1]))


def roll(x: Tensor, shifts: Sequence[int], axes: Sequence[int] | None) -> Tensor:
    """Without axes, the flattened values move. One shift, or one axis, serves for all."""
    y, axes = (flatten(x), [0]) if axes is None else (x, axes)
    for i in range(max(len(shifts), len(axes))):
        axis = axis_of(axes[i % len(axes)], y.rank)
        first = -shifts[i % len(shifts)] % y.shape[axis] if y.shape[axis] else 0
        if first or is_dynamic(first):
            y = concat([cut(y, axis, first, None), cut(y, axis, 0, first)], axis)
    return reshape(y, x.shape)


def take_along_axis(x: Tensor, indices: Tensor, axis: int | None) -> Tensor:
    x, axis = (flatten(x), 0) if axis is None else (x, axis_of(axis, x.rank))
    require(indices.rank == x.rank, "its indices and values differ in rank")
    return GatherElements(axis)(x, expand(indices, with_size(x.shape, axis, indices.shape[axis])))


def tensordot(a: Tensor, b: Tensor, axes: Any = 2) -> Tensor:
    """`axes` is a count, or for each operand an axis or a list of them."""
    axes = (range(-axes, 0), range(axes)) if isinstance(axes, int) else axes
    matrices, kept = [], []
    for x, given, side in ((a, axes[0], 1), (b, axes[1], -1)):
        summed = [
            axis_of(int(axis), x.rank) for axis in (given if hasattr(given, "__len__") else [given])
        ]
        rest = [axis for axis in range(x.rank) if axis not in summed]
        groups = (rest, summed)[::side]
        turned = transpose(x, [*groups[0], *groups[1]])
        matrices.append(reshape(turned, (prod(x.shape[i] for i in group) for group in groups)))
        kept += [x.shape[axis] for axis in rest]
    return reshape(MatMul()(*matrices), kept)


def dot(a: Tensor, b: Tensor) -> Tensor:
    if a.rank == 0 or b.rank == 0:
        return mul(a, b)
    return MatMul()(a, b) if b.rank <= 2 else tensordot(a, b, (-1, -2))


def norm(x: Tensor, order: Any, axes: Sequence[int], keep: bool) -> Tensor:
    """The Euclidean norm over any axes, or one of another positive order along one."""
    sizes = apply("Abs", x)
    if order in (None, "fro") or (order == 2 and len(axes) == 1):
        return apply("Sqrt", reduce("Sum", mul(sizes, sizes), axes, keep))
    require(
        len(axes) == 1 and isinstance(order, int | float) and order > 0,
        f"a norm of order {order!r} over {len(axes)} axes is not supported",
    )
    if order == inf:
        return extreme("Max", sizes, axes, keep)
    if order == 1:
        return reduce("Sum", sizes, axes, keep)
    return apply("Pow", reduce("Sum", apply("Pow", sizes, order), axes, keep), 1 / order)
