"""Activation functions, by the names that layers and code have for them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from dragon_onnx.core.graph import Tensor, constant
from dragon_onnx.core.sizes import is_free
from dragon_onnx.frontends.keras.functions.operands import axes_of, real
from dragon_onnx.frontends.keras.layer import Layer
from dragon_onnx.frontends.keras.table import keras_op
from dragon_onnx.lowering.table import Function
from dragon_onnx.ops import activation as ops
from dragon_onnx.ops.checks import axis_of, require
from dragon_onnx.ops.creation import Range
from dragon_onnx.ops.elementwise import Where, add, apply, cast, div, mul, sub
from dragon_onnx.ops.joining import split_at
from dragon_onnx.ops.linear import MatMul
from dragon_onnx.ops.reduction import TopK, reduce
from dragon_onnx.ops.reshaping import move_axis, unsqueeze

# By name: the function, and the first release in which that name cannot be a user's own function.
ACTIVATIONS: dict[str, tuple[Callable[[Layer, Tensor], Tensor], tuple[int, int]]] = {}


def _activation(
    names: str, *operators: str, since: tuple[int, int] = (0, 0)
) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        ACTIVATIONS.update(dict.fromkeys(names.split(), (function, since)))
        return keras_op(*operators, renamed={"alpha": "slope", "negative_slope": "slope"})(function)

    return register


def kept_where(condition: Tensor, x: Tensor, otherwise: float) -> Tensor:
    return Where()(condition, x, constant(otherwise, x.dtype))


@keras_op("ReLU")
@_activation("relu", "Relu", "tf.nn.relu", "tf.raw_ops.Relu")
def relu(
    layer: Layer,
    x: Tensor,
    *,
    max_value: float | None = None,
    negative_slope: float = 0.0,
    threshold: float = 0.0,
) -> Tensor:
    if max_value is None and not threshold:
        return ops.Relu(float(negative_slope))(x)
    y = kept_where(apply("Greater", x, threshold), x, 0) if threshold else x
    y = y if max_value is None else ops.Clip(0, float(max_value))(y)
    if not negative_slope:
        return y
    return sub(y, mul(ops.Relu()(apply("Sub", threshold, x)), negative_slope))


@_activation("relu6", "Relu6", "tf.nn.relu6", "tf.raw_ops.Relu6", since=(2, 6))
def relu6(layer: Layer, x: Tensor) -> Tensor:
    return ops.Clip(0, 6)(x)


@_activation("leaky_relu", "LeakyRelu", "tf.nn.leaky_relu", "tf.raw_ops.LeakyRelu", since=(2, 6))
def leaky_relu(layer: Layer, x: Tensor, slope: float = 0.2) -> Tensor:
    return ops.Relu(float(slope))(real(x))


@keras_op("Threshold")
def threshold(layer: Layer, x: Tensor, threshold: float, default_value: float) -> Tensor:
    return kept_where(apply("Greater", x, threshold), x, default_value)


@_activation("elu", "Elu", "tf.nn.elu", "tf.raw_ops.Elu", since=(1, 1))
def elu(layer: Layer, x: Tensor, slope: float = 1.0) -> Tensor:
    return ops.Elu(float(slope))(real(x))


@_activation("selu", "Selu", "tf.nn.selu", "tf.raw_ops.Selu", since=(2, 0))
def selu(layer: Layer, x: Tensor) -> Tensor:
    return ops.Elu(1.6732632423543772, 1.0507009873554805)(x)


@_activation("celu", "Celu", since=(3, 0))
def celu(layer: Layer, x: Tensor, slope: float = 1.0) -> Tensor:
    require(slope > 0, "its alpha must be above 0")
    return mul(ops.Elu()(div(x, slope)), slope)


@_activation("gelu", "Gelu", "tf.nn.gelu", since=(2, 4))
def gelu(layer: Layer, x: Tensor, approximate: bool = False) -> Tensor:
    return ops.Gelu(approximate)(x)


@_activation("swish", since=(2, 4))
@_activation("silu", "Silu", "tf.nn.silu", "tf.nn.swish", since=(2, 6))
def silu(layer: Layer, x: Tensor, beta: float = 1.0) -> Tensor:
    return ops.swish(x, beta)


@_activation("mish", "Mish", since=(2, 12))
def mish(layer: Layer, x: Tensor) -> Tensor:
    return ops.mish(x)


@_activation("hard_sigmoid", "HardSigmoid")
def hard_sigmoid(layer: Layer, x: Tensor) -> Tensor:
    return ops.HardSigmoid(0.2 if layer.model.major_version == 2 else 1 / 6)(x)


@_activation("hard_silu hard_swish", "HardSilu", since=(3, 0))
def hard_silu(layer: Layer, x: Tensor) -> Tensor:
    return ops.hard_swish(x)


@_activation("hard_tanh", "HardTanh", since=(3, 0))
def hard_tanh(layer: Layer, x: Tensor) -> Tensor:
    return ops.Clip(-1, 1)(x)


@_activation("hard_shrink", "HardShrink", since=(3, 0))
def hard_shrink(layer: Layer, x: Tensor, threshold: float = 0.5) -> Tensor:
    return kept_where(apply("Greater", apply("Abs", x), threshold), x, 0)


@_activation("soft_shrink", "SoftShrink", since=(3, 0))
def soft_shrink(layer: Layer, x: Tensor, threshold: float = 0.5) -> Tensor:
    return sub(x, ops.Clip(-threshold, threshold)(x))


@_activation("tanh_shrink", "TanhShrink", since=(3, 0))
def tanh_shrink(layer: Layer, x: Tensor) -> Tensor:
    return sub(x, apply("Tanh", x))


@_activation("log_sigmoid", "LogSigmoid", "tf.math.log_sigmoid", since=(3, 0))
def log_sigmoid(layer: Layer, x: Tensor) -> Tensor:
    return apply("Neg", apply("Softplus", apply("Neg", x)))


@_activation("sparse_sigmoid", "SparseSigmoid", since=(3, 0))
def sparse_sigmoid(layer: Layer, x: Tensor) -> Tensor:
    return ops.HardSigmoid(0.5)(x)


@_activation("sparse_plus", "SparsePlus", since=(3, 0))
def sparse_plus(layer: Layer, x: Tensor) -> Tensor:
    ramp = ops.HardSigmoid(0.5)(x)
    return add(mul(ramp, ramp), ops.Relu()(sub(x, 1)))


@_activation("squareplus", "Squareplus", since=(3, 0))
def squareplus(layer: Layer, x: Tensor, b: float = 4) -> Tensor:
    return mul(add(x, apply("Sqrt", add(mul(x, x), b))), 0.5)


@_activation("glu", "Glu", since=(3, 0))
def glu(layer: Layer, x: Tensor, axis: int = -1) -> Tensor:
    values, gates = split_at(x, axis_of(axis, x.rank), (), 2)
    return mul(values, apply("Sigmoid", gates))


@_activation("sparsemax", "Sparsemax", since=(3, 0))
def sparsemax(layer: Layer, x: Tensor, axis: int = -1) -> Tensor:
    """The shift is the largest of (the sum of the k best - 1) / k."""
    x = move_axis(x, axis, -1)
    count = x.shape[-1]
    require(not is_free(count), "sparsemax needs an axis of fixed length")
    best, _ = TopK(x.rank - 1, count).apply(x)
    k = cast(Range(1, count + 1)(), x.dtype)
    sums = MatMul()(best, cast(apply("LessOrEqual", unsqueeze(k, [1]), k), x.dtype))
    shift = reduce("Max", div(sub(sums, 1), k), [-1], keep=True)
    return move_axis(ops.Relu()(sub(x, shift)), -1, axis)


@_activation(
    "softmax softmax_v2",
    "Softmax",
    "tf.nn.softmax",
    "tf.compat.v1.nn.softmax",
    "tf.raw_ops.Softmax",
)
def softmax(layer: Layer, x: Tensor, axis: Any = -1) -> Tensor:
    axes = _softmax_axes(layer, x, axis)
    if len(axes) == 1:
        return ops.Softmax(axes[0])(x)
    powers = apply("Exp", sub(x, reduce("Max", x, axes, keep=True)))
    return div(powers, reduce("Sum", powers, axes, keep=True))


@_activation(
    "log_softmax log_softmax_v2",
    "LogSoftmax",
    "tf.nn.log_softmax",
    "tf.compat.v1.nn.log_softmax",
    "tf.raw_ops.LogSoftmax",
    since=(2, 6),
)
def log_softmax(layer: Layer, x: Tensor, axis: Any = -1) -> Tensor:
    axes = _softmax_axes(layer, x, axis)
    require(len(axes) == 1, "log_softmax over several axes is not supported")
    return ops.Softmax(axes[0], log=True)(x)


def _softmax_axes(layer: Layer, x: Tensor, axis: Any) -> list[int]:
    """None is the last axis for TensorFlow, and every axis for Keras 3."""
    chosen = -1 if axis is None and layer.model.major_version == 2 else axis
    return [axis_of(one, x.rank) for one in axes_of(chosen, x)]


def _function(name: str) -> Callable[[Layer, Tensor], Tensor]:
    return lambda layer, x: apply(name, real(x))


for _name, _kernel, _tf_names in (
    ("sigmoid", "Sigmoid", ["math.sigmoid"]),
    ("tanh", "Tanh", ["math.tanh"]),
    ("exponential exp", "Exp", ["math.exp"]),
    ("softplus", "Softplus", ["math.softplus"]),
    ("softsign", "Softsign", ["nn.softsign", "math.softsign"]),
):
    _operators = (_kernel, f"tf.raw_ops.{_kernel}", *(f"tf.{name}" for name in _tf_names))
    _since = (2, 2) if _kernel == "Exp" else (0, 0)
    _activation(_name, *_operators, since=_since)(_function(_kernel))
