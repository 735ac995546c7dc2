"""Activations and dropouts."""

from __future__ import annotations

from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.sizes import same_shape, show
from dragon_onnx.frontends.dragon.common import activations
from dragon_onnx.frontends.dragon.table import Op, dragon030
from dragon_onnx.frontends.dragon.v030 import faults
from dragon_onnx.ops import activation
from dragon_onnx.ops.activation import Clip, Elu, Gelu, HardSigmoid, Relu, Softmax
from dragon_onnx.ops.checks import axis_of
from dragon_onnx.ops.elementwise import add, apply, mul
from dragon_onnx.ops.joining import concat, split_at


@dragon030("Relu")
def relu(op: Op, x: Tensor, *, alpha: float = 0.0, max_value: float = 0.0) -> Tensor:
    return Clip(0, max_value)(x) if max_value > 0 else Relu(alpha)(x)


@dragon030("Selu")
def selu(op: Op, x: Tensor, *, alpha: float = 1.67326, gamma: float = 1.0507) -> Tensor:
    return Elu(alpha, gamma)(x)


@dragon030("PRelu")
def prelu(op: Op, x: Tensor, slopes: Tensor, *, data_format: str = "NCHW") -> Tensor:
    return activations.prelu(x, slopes, slopes.size == 1, "NHWC" if x.rank == 1 else data_format)


@dragon030("Gelu")
def gelu(op: Op, x: Tensor, *, approximate: bool = False) -> Tensor:
    return Gelu(approximate)(x)


@dragon030("Silu")
def silu(op: Op, x: Tensor) -> Tensor:
    return activation.swish(x)


@dragon030("HardSigmoid")
def hard_sigmoid(op: Op, x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return HardSigmoid(alpha, beta)(x)


@dragon030("HardSwish")
def hard_swish(op: Op, x: Tensor) -> Tensor:
    return activation.hard_swish(x)


@dragon030("Softmax", "LogSoftmax")
def softmax(op: Op, x: Tensor, *, axis: int = -1) -> Tensor:
    return Softmax(axis_of(axis, x.rank), log=op.type == "LogSoftmax")(x)


@dragon030("Dropout", "DropPath", inert=["ratio"], described=["ratio"])
@dragon030("DropBlock", inert=["ratio", "block_size", "data_format"], described=["ratio"])
def dropout(op: Op, x: Tensor) -> Tensor:
    """In the TEST phase only."""
    return activations.without_dropping(op, x)


@dragon030("LSTMCell", overwrites_input=True)
def lstm_cell(op: Op, gates: Tensor, cell: Tensor) -> list[Tensor]:
    faults.check_lstm_cell(gates)
    parts = split_at(gates, axis_of(-1, gates.rank), (), 4)
    complaint = f"gates of {show(gates.shape)} do not fit a cell of {show(cell.shape)}"
    same_shape(parts[0].shape, cell.shape, complaint)
    opened = list(map(apply, ("Sigmoid", "Sigmoid", "Sigmoid", "Tanh"), parts))
    admit, retain, reveal, candidate = opened
    cell = add(mul(retain, cell), mul(admit, candidate))
    return [mul(reveal, apply("Tanh", cell)), cell, concat(opened, -1)]
