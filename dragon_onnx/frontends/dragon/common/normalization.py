"""Batch and group normalisation."""

from __future__ import annotations

from dragon_onnx.core.graph import Tensor
from dragon_onnx.frontends.dragon.common.layout import at_least_float32, channels_first
from dragon_onnx.frontends.dragon.table import Op, weight
from dragon_onnx.ops import normalization
from dragon_onnx.ops.checks import axis_of, require
from dragon_onnx.ops.elementwise import cast

BY_PHASE = -1  # as `use_stats`: the stored statistics, unless the graph is for training


def uses_batch(use_stats: int, training: bool) -> bool:
    return use_stats == 0 or (use_stats < 0 and training)


def _format_of(x: Tensor, axis: int) -> str:
    axis = axis_of(axis, x.rank)
    require(axis in (1, x.rank - 1), f"its channels are on axis {axis}, not on 1 or the last")
    return "NCHW" if axis == 1 else "NHWC"


def _scaled_and_shifted(y: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    return normalization.scale_and_shift(y, weight(scale, y.shape[1]), weight(bias, y.shape[1]))


def batch_norm(
    op: Op,
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    axis: int,
    epsilon: float,
    use_stats: int,
) -> Tensor:
    require(
        not (uses_batch(use_stats, op.training) and op.read_again & {*op.input_names[1:]}),
        "it updates its stored statistics on every run, and the graph reads its weights afterwards",
        "Set its use_stats to 1.",
    )
    if use_stats < 0 and op.training:
        op.log.warnings.append(
            "the graph's phase is TRAIN, so batch normalisation uses each batch's own statistics. "
            "Export the TEST graph to use the stored ones"
        )

    def normalize(x: Tensor) -> Tensor:
        if not uses_batch(use_stats, op.training):
            vectors = (weight(v, x.shape[1]) for v in (scale, bias, mean, variance))
            return normalization.BatchNorm(epsilon)(x, *vectors)
        y = normalization.batch_statistics_norm(at_least_float32(x), epsilon)
        return cast(_scaled_and_shifted(y, scale, bias), x.dtype)

    return channels_first(x, _format_of(x, axis), normalize)


def group_norm(
    x: Tensor, scale: Tensor, bias: Tensor, axis: int, groups: int, epsilon: float
) -> Tensor:
    def normalize(x: Tensor) -> Tensor:
        y = normalization.group_norm(at_least_float32(x), groups, epsilon)
        return cast(_scaled_and_shifted(y, scale, bias), x.dtype)

    return channels_first(x, _format_of(x, axis), normalize)
