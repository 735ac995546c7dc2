"""Normalisations."""

from __future__ import annotations

from dragon_onnx.core.graph import Tensor
from dragon_onnx.frontends.dragon.common import normalization
from dragon_onnx.frontends.dragon.common.layout import at_least_float32, channels_first, in_float32
from dragon_onnx.frontends.dragon.common.normalization import BY_PHASE
from dragon_onnx.frontends.dragon.table import Op, choice, dragon2019
from dragon_onnx.frontends.dragon.v2019.arithmetic import axis_span
from dragon_onnx.ops.elementwise import cast
from dragon_onnx.ops.normalization import LRN, l2_normalize, lrn_within_channel


@dragon2019("BatchNorm", "FusedBatchNorm", inert=["momentum", "data_format"])
def batch_norm(
    op: Op,
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    scale: Tensor,
    bias: Tensor,
    *,
    axis: int = -1,
    eps: float = 1e-5,
    use_stats: int = BY_PHASE,
) -> Tensor:
    return normalization.batch_norm(op, x, scale, bias, mean, variance, axis, eps, use_stats)


@dragon2019("GroupNorm", inert=["data_format"])
def group_norm(
    op: Op,
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    *,
    axis: int = -1,
    group: int = 0,
    eps: float = 1e-5,
) -> Tensor:
    return normalization.group_norm(x, scale, bias, axis, group, eps)


@dragon2019("L2Norm")
def l2_norm(
    op: Op, x: Tensor, *, axis: int = 0, num_axes: int = -1, eps: float = 1e-5, mode: str = "SUM"
) -> Tensor:
    kind = choice("mode", mode, "SUM", "MEAN").title()
    return cast(l2_normalize(at_least_float32(x), axis_span(x, axis, num_axes), eps, kind), x.dtype)


@dragon2019("LRN")
def lrn(
    op: Op,
    x: Tensor,
    *,
    local_size: int = 5,
    alpha: float = 1e-4,
    beta: float = 0.75,
    k: float = 2.0,
    mode: str = "ACROSS_CHANNELS",
    data_format: str = "NCHW",
) -> Tensor:
    def normalize(x: Tensor) -> Tensor:
        if choice("mode", mode, "ACROSS_CHANNELS", "WITHIN_CHANNEL") == "WITHIN_CHANNEL":
            return lrn_within_channel(x, local_size, alpha, beta)
        return LRN(local_size, alpha, beta, k)(x)

    return channels_first(x, data_format, lambda x: in_float32(op, normalize, x))
