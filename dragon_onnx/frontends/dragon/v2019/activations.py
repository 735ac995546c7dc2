"""Activations, and the operators that only copy at test time."""

from __future__ import annotations

from dragon_onnx.core.graph import Tensor
from dragon_onnx.frontends.dragon.common import activations
from dragon_onnx.frontends.dragon.table import Op, dragon2019
from dragon_onnx.ops.activation import Elu, Relu, Softmax
from dragon_onnx.ops.checks import axis_of
from dragon_onnx.ops.elementwise import mul

SELU_SLOPE, SELU_DEPTH = 1.0507, 1.7581


@dragon2019("Relu")
def relu(op: Op, x: Tensor, *, slope: float = 0.0) -> Tensor:
    return Relu(slope)(x)


@dragon2019("PRelu")
def prelu(
    op: Op, x: Tensor, slopes: Tensor, *, channel_shared: bool = False, data_format: str = "NCHW"
) -> Tensor:
    return activations.prelu(x, slopes, channel_shared, data_format)


@dragon2019("SElu")
def selu(op: Op, x: Tensor) -> Tensor:
    return Elu(SELU_DEPTH / SELU_SLOPE, SELU_SLOPE)(x)


@dragon2019("Softmax")
def softmax(op: Op, x: Tensor, *, axis: int = 0) -> Tensor:
    return Softmax(axis_of(axis, x.rank))(x)


@dragon2019("Dropout", described=["prob"])
def dropout(op: Op, x: Tensor, *, prob: float = 0.5, scale: bool = True) -> Tensor:
    """In the TEST phase only."""
    return mul(activations.without_dropping(op, x), 1 if scale else 1 - prob)


@dragon2019("DropPath", inert=["prob", "increment"], described=["prob"])
def drop_path(op: Op, x: Tensor) -> Tensor:
    """In the TEST phase only."""
    return activations.without_dropping(op, x)


@dragon2019("StopGradient")
def stop_gradient(op: Op, x: Tensor) -> Tensor:
    return x
