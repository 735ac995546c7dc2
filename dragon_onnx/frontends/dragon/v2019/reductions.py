"""Sums, statistics and rankings."""

from __future__ import annotations

from dragon_onnx.core.graph import FLOAT, Tensor
from dragon_onnx.frontends.dragon.common.arrays import FLATTENED, along, drop_ones
from dragon_onnx.frontends.dragon.table import Ints, Op, choice, dragon2019
from dragon_onnx.ops import reduction
from dragon_onnx.ops.elementwise import cast
from dragon_onnx.ops.functions import DOUBLE
from dragon_onnx.ops.reduction import TopK
from dragon_onnx.ops.reshaping import squeeze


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
