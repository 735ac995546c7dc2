"""Learnt slopes, and the dropouts."""

from __future__ import annotations

from dragon_onnx.core.graph import Tensor
from dragon_onnx.frontends.dragon.common.layout import channel_axis
from dragon_onnx.frontends.dragon.table import Op, weight
from dragon_onnx.ops.activation import PRelu
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.reshaping import align


def prelu(x: Tensor, slopes: Tensor, shared: bool, data_format: str) -> Tensor:
    if shared:
        return PRelu()(x, weight(slopes, 1) if x.rank else weight(slopes))
    axis = channel_axis(x, data_format)
    return PRelu()(x, align(weight(slopes, x.shape[axis]), x, axis))


def without_dropping(op: Op, x: Tensor) -> Tensor:
    """A dropout is a copy at test time."""
    require(
        not op.training,
        "the graph's phase is TRAIN, in which it drops values at random",
        'Convert the TEST graph: set the graph\'s argument "phase" to "TEST".',
    )
    return x
