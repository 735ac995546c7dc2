"""Sums, statistics, rankings and matrix products."""

from __future__ import annotations

from math import prod

from dragon_onnx.core.graph import FLOAT, Tensor
from dragon_onnx.core.sizes import same_size, show
from dragon_onnx.frontends.dragon.common.arrays import FLATTENED, along, drop_ones
from dragon_onnx.frontends.dragon.table import Ints, Op, choice, dragon2019, weight
from dragon_onnx.ops import linear, reduction
from dragon_onnx.ops.checks import axis_of, require
from dragon_onnx.ops.elementwise import cast
from dragon_onnx.ops.functions import DOUBLE
from dragon_onnx.ops.linear import MatMul
from dragon_onnx.ops.reduction import TopK
from dragon_onnx.ops.reshaping import flatten, move_axis, reshape, squeeze


def _shaped(y: Tensor, keep_dims: bool) -> Tensor:
    return y if keep_dims else drop_ones(y, range(y.rank))


@dragon2019("Reduce")
def reduce(
    op: Op, x: Tensor, *, operation: str = "SUM", axes: Ints = (), keep_dims: bool = False
) -> Tensor:
    """Without keep_dims, every axis of length 1 goes; at 1, a dynamic axis fails the run."""
    kind = choice("operation", operation, "SUM", "MEAN").title()
    return _shaped(reduction.reduce(kind, x, axes or range(x.rank), keep_dims), keep_dims)


@dragon2019("Moments")
def moments(op: Op, x: Tensor, *, axes: Ints = (), keep_dims: bool = False) -> list[Tensor]:
    """Without keep_dims, every axis of length 1 goes; at 1, a dynamic axis fails the run."""
    x = x if x.dtype == DOUBLE else cast(x, FLOAT)
    return [_shaped(y, keep_dims) for y in reduction.moments(x, axes or range(x.rank), keep_dims)]


@dragon2019("ArgReduce")
def arg_reduce(
    op: Op,
    x: Tensor,
    *,
    operation: str,
    axis: int = FLATTENED,
    top_k: int = 1,
    keep_dims: bool = False,
) -> list[Tensor]:
    """Of equal maxima the last wins, as on Dragon's CPU."""
    largest = choice("operation", operation, "ARGMAX", "ARGMIN") == "ARGMAX"
    x, axis = along(x, axis)
    values, indices = TopK(axis, top_k, largest, ties_last=largest).apply(x)
    return [y if keep_dims or top_k > 1 else squeeze(y, [axis]) for y in (indices, values)]


def _turned(x: Tensor, transposed: bool = True) -> Tensor:
    return move_axis(x, -1, -2) if transposed and x.rank > 1 else x


@dragon2019("FullyConnected")
def fully_connected(
    op: Op,
    x: Tensor,
    w: Tensor,
    b: Tensor | None = None,
    *,
    axis: int = 1,
    transW: bool = True,
    num_output: int = 0,
) -> Tensor:
    axis = axis_of(axis, x.rank)
    order = 1 if transW else -1
    w = weight(w, *(num_output or -1, prod(x.shape[axis:]))[::order])
    outputs = w.shape[::order][0]
    return linear.fully_connected(x, axis, w, b and weight(b, outputs), transposed=transW)


@dragon2019("Matmul")
def matmul(op: Op, a: Tensor, b: Tensor, *, transA: bool = False, transB: bool = False) -> Tensor:
    complaint = f"{show(a.shape)} and {show(b.shape)} do not hold equally many matrices"
    require(min(a.rank, b.rank) >= 2, complaint)
    same_size(prod(a.shape[:-2]), prod(b.shape[:-2]), complaint)
    if a.shape[:-2] != b.shape[:-2]:
        b = reshape(b, a.shape[:-2] + b.shape[-2:])
    return MatMul()(_turned(a, transA), _turned(b, transB))


@dragon2019("Dot")
def dot(op: Op, a: Tensor, b: Tensor, *, transA: bool = False, transB: bool = False) -> Tensor:
    require(b.rank <= 2, f"its second input is {show(b.shape)}, not a matrix or a vector")
    if transA and a.rank > 1:
        a = _turned(flatten(a, 0, a.rank - 1))
    return MatMul()(a, _turned(b, transB))


@dragon2019("GramMatrix")
def gram_matrix(op: Op, x: Tensor, *, axis: int = 1) -> Tensor:
    axis = axis_of(axis, x.rank)
    rows = reshape(x, (prod(x.shape[:axis]), x.shape[axis], prod(x.shape[axis + 1 :])))
    return MatMul()(rows, _turned(rows))
