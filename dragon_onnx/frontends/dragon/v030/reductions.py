"""Sums, statistics, rankings and matrix products."""

from __future__ import annotations

from math import prod

from dragon_onnx.core.graph import Tensor
from dragon_onnx.frontends.dragon.common.layout import at_least_float32
from dragon_onnx.frontends.dragon.table import Ints, Op, dragon030
from dragon_onnx.frontends.dragon.v030 import faults, non_finite
from dragon_onnx.ops import reduction
from dragon_onnx.ops.checks import axis_of, require
from dragon_onnx.ops.elementwise import add, apply, cast, mul
from dragon_onnx.ops.linear import Dense, MatMul
from dragon_onnx.ops.reduction import CumSum, TopK
from dragon_onnx.ops.reshaping import flatten, reshape, squeeze, transpose


@dragon030("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin")
def reduce(op: Op, x: Tensor, *, axes: Ints = (), keepdims: bool = False) -> Tensor:
    if op.type == "ReduceMean":
        faults.check_mean(x, axes or range(x.rank))
    kind = op.type.removeprefix("Reduce")
    compute = non_finite.extreme if kind in ("Max", "Min") and op.on_cpu else reduction.reduce
    return compute(kind, x, axes or range(x.rank), keepdims)


@dragon030("ReduceL1")
def reduce_l1(op: Op, x: Tensor, *, axes: Ints = (), keepdims: bool = False) -> Tensor:
    x = faults.with_several_values(x, axes or range(x.rank))
    return reduction.reduce("Sum", apply("Abs", x), axes or range(x.rank), keepdims)


@dragon030("ReduceL2")
def reduce_l2(op: Op, x: Tensor, *, axes: Ints = (), keepdims: bool = False) -> Tensor:
    wide = at_least_float32(faults.with_several_values(x, axes or range(x.rank)))
    squares = reduction.reduce("Sum", mul(wide, wide), axes or range(x.rank), keepdims)
    return cast(apply("Sqrt", squares), x.dtype)


@dragon030("Moments")
def moments(op: Op, x: Tensor, *, axes: Ints = (), keepdims: bool = False) -> tuple[Tensor, Tensor]:
    faults.check_moments(x, axes or range(x.rank))
    return reduction.moments(at_least_float32(x), axes or range(x.rank), keepdims)


@dragon030("ReduceVar")
def reduce_variance(op: Op, x: Tensor, *, axes: Ints = (), keepdims: bool = False) -> Tensor:
    x = faults.with_several_values(x, axes or range(x.rank))
    return cast(moments(op, x, axes=axes, keepdims=keepdims)[1], x.dtype)


@dragon030("ArgMax", "ArgMin")
def arg_extreme(op: Op, x: Tensor, *, axis: int = 0, keepdims: bool = False) -> Tensor:
    """Of equal maxima the last wins, as on Dragon's CPU."""
    largest, axis = op.type == "ArgMax", axis_of(axis, x.rank)
    x = non_finite.for_arg_max(x, axis) if largest and op.on_cpu else x
    _, indices = TopK(axis, 1, largest, ties_last=largest).apply(x)
    return indices if keepdims else squeeze(indices, [axis])


@dragon030("CumSum")
def cumulative_sum(
    op: Op, x: Tensor, *, axis: int = 0, exclusive: bool = False, reverse: bool = False
) -> Tensor:
    return CumSum(axis_of(axis, x.rank), exclusive, reverse)(x)


@dragon030("TopK", inert=["sorted"])
def top_k(op: Op, x: Tensor, *, k: int = 1, axis: int = -1, largest: bool = True) -> list[Tensor]:
    return TopK(axis_of(axis, x.rank), k, largest).apply(x)


@dragon030("Sort")
def sort(op: Op, x: Tensor, *, axis: int = -1, descending: bool = False) -> list[Tensor]:
    return top_k(op, x, k=x.shape[axis_of(axis, x.rank)], axis=axis, largest=descending)


@dragon030("MatMul")
def matmul(op: Op, a: Tensor, b: Tensor) -> Tensor:
    return MatMul()(a, b)


@dragon030("Gemm", inert=["n"])  # n only sizes a weight that has no values yet
def gemm(
    op: Op,
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: bool = False,
    transB: bool = False,
) -> Tensor:
    require(a.rank > 0 and b.rank > 0, "one of its factors is a scalar")
    left = transpose(flatten(a, 0, a.rank - 1), (1, 0) if transA else (0, 1))
    rows = a.shape[-1:] if transA else a.shape[:-1]
    columns = b.shape[:-1] if transB else b.shape[-1:]
    if c is not None:
        c = faults.broadcast_to(c, rows + columns)
    operands = left, flatten(b, 0, b.rank - 1)
    if c is not None and alpha == beta == 1 and c.shape == columns == (prod(columns),):
        return reshape(Dense(transB)(*operands, c), rows + columns)
    y = mul(reshape(Dense(transB)(*operands), rows + columns), alpha)
    return y if c is None or beta == 0 else add(y, mul(c, beta))
