"""Normalisations."""

from __future__ import annotations

from dragon_onnx.core.graph import FLOAT, Tensor
from dragon_onnx.frontends.dragon.common import normalization
from dragon_onnx.frontends.dragon.common.arrays import first_values, fixed
from dragon_onnx.frontends.dragon.common.layout import at_least_float32, channels_first, in_float32
from dragon_onnx.frontends.dragon.common.normalization import BY_PHASE
from dragon_onnx.frontends.dragon.table import (
    Floats,
    Ints,
    Op,
    choice,
    dragon030,
    dtype_named,
    weight,
)
from dragon_onnx.frontends.dragon.v030.shapes import axis_range
from dragon_onnx.ops.checks import axis_of, require
from dragon_onnx.ops.elementwise import apply, cast, div, maximum, mul, sub
from dragon_onnx.ops.normalization import LRN, LayerNorm
from dragon_onnx.ops.reduction import reduce
from dragon_onnx.ops.reshaping import align, transpose


@dragon030("BatchNorm", inert=["momentum"], described=["momentum"])
@dragon030(
    "SyncBatchNorm", inert=["momentum", "backend", "comm", "group", "ranks"], described=["momentum"]
)
def batch_norm(
    op: Op,
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    use_stats: int = BY_PHASE,
) -> Tensor:
    return normalization.batch_norm(op, x, scale, bias, mean, variance, axis, epsilon, use_stats)


@dragon030("GroupNorm")
def group_norm(
    op: Op,
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    *,
    axis: int = -1,
    group: int = 0,
    epsilon: float = 1e-5,
) -> Tensor:
    return normalization.group_norm(x, scale, bias, axis, group, epsilon)


@dragon030("LayerNorm")
def layer_norm(
    op: Op, x: Tensor, scale: Tensor, bias: Tensor, *, axis: int = -1, epsilon: float = 1e-5
) -> Tensor:
    axis = axis_of(axis, x.rank)
    return LayerNorm(axis, epsilon)(x, *(weight(w, *x.shape[axis:]) for w in (scale, bias)))


@dragon030("LpNorm")
def lp_norm(
    op: Op,
    x: Tensor,
    *,
    axis: int = -1,
    end_axis: int | None = None,
    p: int = 2,
    epsilon: float = 1e-12,
    reduction: str = "SUM",
) -> Tensor:
    require(p in (1, 2), f"its p is {p}, not 1 or 2")
    kind = choice("reduction", reduction, "SUM", "MEAN").title()
    y = at_least_float32(x)
    powers = apply("Abs", y) if p == 1 else mul(y, y)
    total = reduce(kind, powers, axis_range(x, axis, end_axis), keep=True)
    return cast(div(y, maximum(total if p == 1 else apply("Sqrt", total), epsilon)), x.dtype)


@dragon030("ChannelNorm", described=["perm"])
def channel_norm(
    op: Op,
    x: Tensor,
    *,
    mean: Floats,
    std: Floats,
    axis: int = -1,
    perm: Ints = (),
    dtype: str = "float32",
) -> Tensor:
    y = transpose(cast(x, FLOAT), fixed("perm", perm) or range(x.rank))
    axis = axis_of(axis, y.rank)
    channels = y.shape[axis]
    require(
        channels <= len(mean) == len(std),
        f"it has {len(mean)} means and {len(std)} deviations for {channels} channels",
    )
    centre, spread = (align(first_values(values, channels), y, axis) for values in (mean, std))
    return cast(div(sub(y, centre), spread), dtype_named(dtype))


@dragon030("LRN")
def lrn(
    op: Op,
    x: Tensor,
    *,
    size: int = 5,
    alpha: float = 1e-4,
    beta: float = 0.75,
    bias: float = 1.0,
    data_format: str = "NCHW",
) -> Tensor:
    return channels_first(x, data_format, lambda x: in_float32(op, LRN(size, alpha, beta, bias), x))
