"""Passes that remove reshapes and transposes.

A channels-last frontend wraps each convolution in a pair of transposes. Moving each one down past
the operators that do not care about layout brings it to the next, which cancels it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from dragon_onnx.core.graph import Node, Tensor
from dragon_onnx.core.operator import Operator
from dragon_onnx.core.sizes import Shape, is_dynamic
from dragon_onnx.export.optimize.rewriter import Rewriter, made_by
from dragon_onnx.ops.activation import Softmax
from dragon_onnx.ops.elementwise import Elementwise
from dragon_onnx.ops.joining import Concat, Pad, Slice, Tile
from dragon_onnx.ops.linear import Dense
from dragon_onnx.ops.normalization import Standardize
from dragon_onnx.ops.reduction import Reduce
from dragon_onnx.ops.reshaping import Reshape, Transpose, identical, reshape, transpose

Item = TypeVar("Item")
Order = tuple[int, ...]


def _permuted(items: Sequence[Item], order: Sequence[int]) -> tuple[Item, ...]:
    return tuple(items[axis] for axis in order)


def _inverse(order: Order) -> Order:
    return tuple(sorted(range(len(order)), key=order.__getitem__))


def _moves_only_ones(shape: Shape, order: Order) -> bool:
    moved = [axis for axis in order if shape[axis] != 1 or is_dynamic(shape[axis])]
    return moved == sorted(moved)


def merge_reshapes(rewriter: Rewriter, node: Node) -> Tensor | None:
    if isinstance(node.op, Reshape) and (earlier := made_by(node.inputs[0], Reshape)):
        return rewriter.make(node.op, [earlier[1]], node.outputs[0])
    return None


def cancel_transposes(rewriter: Rewriter, node: Node) -> Tensor | None:
    if isinstance(node.op, Transpose) and (earlier := made_by(node.inputs[0], Transpose)):
        both = Transpose(_permuted(earlier[0].order, node.op.order))
        return rewriter.make(both, [earlier[1]], node.outputs[0])
    return None


def transpose_to_reshape(rewriter: Rewriter, node: Node) -> Tensor | None:
    """Replace a transpose that only moves axes of length 1 by a reshape."""
    if isinstance(node.op, Transpose) and _moves_only_ones(node.inputs[0].shape, node.op.order):
        return rewriter.make(Reshape(node.outputs[0].shape), node.inputs, node.outputs[0])
    return None


def keep_reduced_axes(rewriter: Rewriter, node: Node) -> Tensor | None:
    """Merge a reshape that restores reduced axes into the reduction's `keep`."""
    if not isinstance(node.op, Reshape) or not (earlier := made_by(node.inputs[0], Reduce)):
        return None
    op, x = earlier
    kept = tuple(1 if axis in op.axes else size for axis, size in enumerate(x.shape))
    if rewriter.is_shared(node.inputs[0]) or not identical(kept, node.op.shape):
        return None
    assert node.inputs[0].producer is not None
    origin = node.inputs[0].producer.origin
    return rewriter.make(replace(op, keep=True), [x], node.outputs[0], origin=origin)


def sink_transpose(rewriter: Rewriter, node: Node) -> Tensor | None:
    """Rewrite op(transpose(x)) as transpose(op(x)), if the other inputs transpose at no cost."""
    y = node.outputs[0]
    found = next(filter(None, (made_by(x, Transpose) for x in node.inputs)), None)
    if found is None or (op := _before_transpose(node.op, order := found[0].order)) is None:
        return None
    back = _inverse(order)
    if y.rank > len(order) or not all(_transposes_at_no_cost(x, back) for x in node.inputs):
        return None
    inputs = [_turned(rewriter, x, back) for x in node.inputs]
    if isinstance(op, Reduce) and not op.keep:
        remaining = [axis for axis in order if axis not in op.axes]
        order = tuple(sorted(remaining).index(axis) for axis in remaining)
    if order == tuple(sorted(order)):
        return rewriter.make(op, inputs, y)
    inner = rewriter.make(op, inputs, y, _permuted(y.shape, _inverse(order)))
    return rewriter.make(Transpose(order), [inner], y)


def _before_transpose(op: Operator, order: Order) -> Operator | None:
    """Return the operator that does the same to the tensor before it was transposed."""
    back = _inverse(order)
    if isinstance(op, Elementwise):
        return op
    if isinstance(op, Concat | Softmax):
        return replace(op, axis=order[op.axis])
    if isinstance(op, Reduce | Standardize):
        return replace(op, axes=tuple(sorted(order[axis] for axis in op.axes)))
    if isinstance(op, Pad):
        return replace(op, before=_permuted(op.before, back), after=_permuted(op.after, back))
    if isinstance(op, Tile):
        return Tile(_permuted(op.counts, back))
    if isinstance(op, Slice):
        return Slice(_permuted(op.windows + ((None, None, 1),) * len(order), back))
    return None


def _full_rank(x: Tensor, rank: int) -> Shape:
    return (1,) * (rank - x.rank) + x.shape


def _transposes_at_no_cost(x: Tensor, order: Order) -> bool:
    earlier = made_by(x, Transpose)
    cancels = earlier is not None and _inverse(earlier[0].order) == order
    return x.constant or cancels or _moves_only_ones(_full_rank(x, len(order)), order)


def _turned(rewriter: Rewriter, x: Tensor, order: Order) -> Tensor:
    earlier, shape = made_by(x, Transpose), _full_rank(x, len(order))
    if earlier is not None and _inverse(earlier[0].order) == order:
        return earlier[1]
    if x.rank == 0:
        return x
    if not x.constant:
        return rewriter.make(Reshape(_permuted(shape, order)), [x], x, _permuted(shape, order))
    turned = transpose(reshape(x, shape), order)
    turned.name = turned.name or x.name
    return turned


def absorb_order_into_dense(rewriter: Rewriter, node: Node) -> Tensor | None:
    """Remove a transpose before a flatten and a Dense, by reordering the weights."""
    if not isinstance(node.op, Dense) or not (flat := made_by(node.inputs[0], Reshape)):
        return None
    rows, weights, *bias = node.inputs
    if (
        not (turn := made_by(flat[1], Transpose))
        or not weights.constant
        or rewriter.is_shared(weights)
    ):
        return None
    order, x = turn[0].order, turn[1]
    if order[0] != 0 or is_dynamic(*x.shape[1:]) or not identical(x.shape[:1], rows.shape[:1]):
        return None
    matrix = weights if node.op.transposed else transpose(weights, (1, 0))
    # The outputs' axis stands where the batch does, so the same order applies.
    matrix = transpose(reshape(matrix, (matrix.shape[0], *flat[1].shape[1:])), _inverse(order))
    matrix = reshape(matrix, (matrix.shape[0], -1))
    matrix.name = matrix.name or weights.name
    unturned = rewriter.make(flat[0], [x], rows, rows.shape)
    return rewriter.make(Dense(transposed=True), [unturned, matrix, *bias], node.outputs[0])
