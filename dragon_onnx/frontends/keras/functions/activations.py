"""Activation functions, by the names that layers and code have for them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from dragon_onnx.core.graph import Tensor, constant
from dragon_onnx.core.sizes import is_dynamic
from dragon_onnx.frontends.keras.encoding import find
from dragon_onnx.frontends.keras.functions.operands import (
    Axes,
    Float,
    Number,
    Real,
    axes_of,
    plain,
    promoted,
    real,
)
from dragon_onnx.frontends.keras.functions.table import defines
from dragon_onnx.frontends.keras.layer import KerasLayer
from dragon_onnx.frontends.keras.non_finite import may_be_nan
from dragon_onnx.lowering.source import Function
from dragon_onnx.ops import activation as ops
from dragon_onnx.ops.checks import axis_of, require
from dragon_onnx.ops.creation import Range
from dragon_onnx.ops.elementwise import Where, add, apply, cast, div, maximum, minimum, mul, sub
from dragon_onnx.ops.joining import concat, split_at
from dragon_onnx.ops.linear import MatMul
from dragon_onnx.ops.numerics import without_nan
from dragon_onnx.ops.reduction import TopK, reduce
from dragon_onnx.ops.reshaping import move_axis, unsqueeze

# By name: the function, and the first release in which that name cannot be a user's own function.
ACTIVATIONS: dict[str, tuple[Callable[[KerasLayer, Tensor], Tensor], tuple[int, int]]] = {}

_OF_LOGITS = "logits, axis, name, dim:axis"


def _activation(
    names: str, *signatures: str, since: tuple[int, int] = (0, 0)
) -> Callable[[Function], Function]:
    """Add a function under the names that a layer's setting has for it, and to the table."""

    def register(function: Function) -> Function:
        ACTIVATIONS.update(dict.fromkeys(names.split(), (function, since)))
        return defines(*signatures)(function)

    return register


def _in_keras(names: str) -> str:
    return " ".join(f"ops.{name} activations.{name}" for name in names.split())


def kept_where(condition: Tensor, x: Tensor, otherwise: float) -> Tensor:
    return Where()(condition, x, constant(otherwise, x.dtype))


def above(layer: KerasLayer, x: Tensor, threshold: float) -> Tensor:
    """x where it is above the threshold, otherwise 0. Keras 2 multiplies, so NaN stays."""
    is_above = apply("Greater", x, threshold)
    if layer.model.major_version == 2 and may_be_nan(x):
        return mul(x, cast(is_above, x.dtype))
    return kept_where(is_above, x, 0)


@_activation("relu", "ops.relu(x)", "tf.relu tf.raw_ops.Relu(features)")
def relu(
    layer: KerasLayer,
    x: Number,
    *,
    max_value: float | None = None,
    negative_slope: float = 0.0,
    threshold: float = 0.0,
) -> Tensor:
    if max_value is None and not threshold:
        return ops.Relu(float(negative_slope))(x)
    y = above(layer, x, threshold) if threshold else x
    y = y if max_value is None else ops.Clip(0, float(max_value))(y)
    if not negative_slope:
        return y
    return sub(y, mul(ops.Relu()(apply("Sub", threshold, x)), negative_slope))


@_activation("relu6", _in_keras("relu6"), "tf.relu6 tf.raw_ops.Relu6(features)", since=(2, 6))
def relu6(layer: KerasLayer, x: Number) -> Tensor:
    return ops.Clip(0, 6)(real(x) if layer.model.major_version > 2 else x)


@_activation(
    "leaky_relu",
    f"{_in_keras('leaky_relu')}(x, negative_slope:slope)",
    "tf.leaky_relu tf.raw_ops.LeakyRelu(features, alpha:slope)",
    since=(2, 6),
)
def leaky_relu(layer: KerasLayer, x: Real, slope: float = 0.2) -> Tensor:
    return ops.Relu(float(slope))(real(x))


@defines(_in_keras("threshold"))
def threshold(layer: KerasLayer, x: Float, threshold: float, default_value: float) -> Tensor:
    return kept_where(apply("Greater", x, threshold), x, default_value)


@_activation(
    "elu",
    "K.elu ops.elu activations.elu(x, alpha:slope)",
    "tf.elu tf.raw_ops.Elu(features)",
    since=(1, 1),
)
def elu(layer: KerasLayer, x: Real, slope: float = 1.0) -> Tensor:
    return ops.Elu(float(slope))(real(x))


@_activation("selu", _in_keras("selu"), "tf.selu tf.raw_ops.Selu(features)", since=(2, 0))
def selu(layer: KerasLayer, x: Real) -> Tensor:
    return ops.Elu(1.6732632423543772, 1.0507009873554805)(x)


@_activation("celu", "ops.celu activations.celu(x, alpha:slope)", since=(3, 0))
def celu(layer: KerasLayer, x: Real, slope: float = 1.0) -> Tensor:
    require(slope > 0, "its alpha must be above 0")
    return mul(ops.Elu()(div(x, slope)), slope)


@_activation(
    "gelu",
    "activations.gelu",
    "ops.gelu(x, approximate=True)",
    "tf.gelu(features, approximate)",
    since=(2, 4),
)
def gelu(layer: KerasLayer, x: Real, approximate: bool = False) -> Tensor:
    return ops.Gelu(approximate)(x)


@_activation("swish", since=(2, 4))
@_activation(
    "silu", f"{_in_keras('silu swish')}(x)", "tf.silu tf.swish(features, beta)", since=(2, 6)
)
def silu(layer: KerasLayer, x: Real, beta: float = 1.0) -> Tensor:
    return ops.swish(x, beta)


@_activation("mish", "activations.mish", since=(2, 12))
def mish(layer: KerasLayer, x: Real) -> Tensor:
    return ops.mish(x)


@_activation("hard_sigmoid", _in_keras("hard_sigmoid"))
def hard_sigmoid(layer: KerasLayer, x: Real) -> Tensor:
    return ops.HardSigmoid(0.2 if layer.model.major_version == 2 else 1 / 6)(x)


@_activation("hard_silu hard_swish", _in_keras("hard_silu hard_swish"), since=(3, 0))
def hard_silu(layer: KerasLayer, x: Real) -> Tensor:
    return ops.hard_swish(x)


@_activation("hard_tanh", _in_keras("hard_tanh"), since=(3, 0))
def hard_tanh(layer: KerasLayer, x: Float) -> Tensor:
    return ops.Clip(-1, 1)(x)


@_activation("hard_shrink", _in_keras("hard_shrink"), since=(3, 0))
def hard_shrink(layer: KerasLayer, x: Real, threshold: float = 0.5) -> Tensor:
    return kept_where(apply("Greater", apply("Abs", x), threshold), x, 0)


@_activation("soft_shrink", _in_keras("soft_shrink"), since=(3, 0))
def soft_shrink(layer: KerasLayer, x: Real, threshold: float = 0.5) -> Tensor:
    require(threshold >= 0, "its threshold must not be below 0")
    y = sub(x, ops.Clip(-threshold, threshold)(x))
    return without_nan(y, 0) if may_be_nan(x) else y


@_activation("tanh_shrink", _in_keras("tanh_shrink"), since=(3, 0))
def tanh_shrink(layer: KerasLayer, x: Real) -> Tensor:
    if not layer.rounds:
        return sub(x, apply("Tanh", x))
    # The two are so near that their roundings to float16 are a good part of the difference.
    rounded = layer.as_float(x)
    return sub(rounded, layer.as_float(apply("Tanh", rounded)))


@_activation("log_sigmoid", _in_keras("log_sigmoid"), "tf.log_sigmoid", since=(3, 0))
def log_sigmoid(layer: KerasLayer, x: Float) -> Tensor:
    return apply("Neg", apply("Softplus", apply("Neg", x)))


@_activation("sparse_sigmoid", _in_keras("sparse_sigmoid"), since=(3, 0))
def sparse_sigmoid(layer: KerasLayer, x: Real) -> Tensor:
    return ops.HardSigmoid(0.5)(x)


@_activation("sparse_plus", _in_keras("sparse_plus"), since=(3, 0))
def sparse_plus(layer: KerasLayer, x: Real) -> Tensor:
    ramp = ops.HardSigmoid(0.5)(x)
    return add(mul(ramp, ramp), ops.Relu()(sub(x, 1)))


@_activation("squareplus", _in_keras("squareplus"), since=(3, 0))
def squareplus(layer: KerasLayer, x: Real, b: float = 4) -> Tensor:
    return mul(add(x, apply("Sqrt", add(mul(x, x), b))), 0.5)


@_activation("glu", _in_keras("glu"), since=(3, 0))
def glu(layer: KerasLayer, x: Real, axis: int = -1) -> Tensor:
    values, gates = split_at(x, axis_of(axis, x.rank), (), 2)
    return mul(values, apply("Sigmoid", gates))


@_activation("sparsemax", _in_keras("sparsemax"), since=(3, 0))
def sparsemax(layer: KerasLayer, x: Real, axis: int = -1) -> Tensor:
    """The shift is the largest of (the sum of the k best - 1) / k."""
    x = move_axis(x, axis, -1)
    count = x.shape[-1]
    require(not is_dynamic(count), "sparsemax needs an axis of fixed length")
    best, _ = TopK(x.rank - 1, count).apply(x)
    k = cast(Range(1, count + 1)(), x.dtype)
    sums = MatMul()(best, cast(apply("LessOrEqual", unsqueeze(k, [1]), k), x.dtype))
    shift = reduce("Max", div(sub(sums, 1), k), [-1], keep=True)
    return move_axis(ops.Relu()(sub(x, shift)), -1, axis)


@_activation(
    "softmax softmax_v2",
    _in_keras("softmax"),
    "K.softmax",
    f"tf.softmax({_OF_LOGITS})",
    "tf.raw_ops.Softmax(logits)",
)
def softmax(layer: KerasLayer, x: Real, axis: Axes | None = -1) -> Tensor:
    axes = _softmax_axes(layer, x, axis)
    if len(axes) == 1:
        return ops.Softmax(axes[0])(x)
    powers = apply("Exp", sub(x, reduce("Max", x, axes, keep=True)))
    return div(powers, reduce("Sum", powers, axes, keep=True))


@_activation(
    "log_softmax log_softmax_v2",
    _in_keras("log_softmax"),
    f"tf.log_softmax({_OF_LOGITS})",
    "tf.raw_ops.LogSoftmax(logits)",
    since=(2, 6),
)
def log_softmax(layer: KerasLayer, x: Real, axis: Axes | None = -1) -> Tensor:
    axes = _softmax_axes(layer, x, axis)
    require(len(axes) == 1, "log_softmax over several axes is not supported")
    return ops.Softmax(axes[0], log=True)(x)


def _softmax_axes(layer: KerasLayer, x: Tensor, axis: Any) -> list[int]:
    """Return softmax's axes. None is the last for TensorFlow, and every axis for Keras 3."""
    chosen = -1 if axis is None and layer.model.major_version == 2 else axis
    return [axis_of(one, x.rank) for one in axes_of(chosen, x)]


@defines("K.hard_sigmoid")
def old_hard_sigmoid(x: Float) -> Tensor:
    return ops.HardSigmoid(0.2)(x)


@defines("tf.crelu")
def crelu(features: Number, axis: int = -1) -> Tensor:
    return ops.Relu()(concat([features, apply("Neg", features)], axis))


@defines("K.relu", "activations.relu(x, alpha, max_value, threshold, negative_slope:alpha)")
def general_relu(
    layer: KerasLayer, x: Number, alpha: Any = 0.0, max_value: Any = None, threshold: float = 0.0
) -> Tensor:
    """The slope and the limit may be tensors."""
    if find((alpha, max_value), Tensor):
        require(not threshold, "with a threshold, its slope and its limit must be numbers")
        x, slope, top = promoted(x, alpha, np.inf if max_value is None else max_value)
        above, below = maximum(x, 0), mul(minimum(x, 0), slope)
        if layer.model.release.on_theano:
            return minimum(add(above, below), top)
        return add(minimum(above, top), below)
    slope, top = plain((alpha, max_value), "max_value")
    is_plain = not (slope or threshold) and top is None
    require(is_plain or x.dtype.kind == "f", f"with these arguments it cannot take {x.dtype}")
    return relu(layer, x, max_value=top, negative_slope=slope, threshold=threshold)


def _function(name: str) -> Callable[[KerasLayer, Tensor], Tensor]:
    def compute(layer: KerasLayer, x: Real) -> Tensor:
        return apply(name, real(x))

    return compute


for _name, _parameter in (
    ("sigmoid", "x"),
    ("tanh", "x"),
    ("softplus", "features"),
    ("softsign", "features"),
):
    _in_tensorflow = f"tf.{_name} tf.raw_ops.{_name.title()}({_parameter})"
    _activation(_name, _in_keras(_name), f"K.{_name}", _in_tensorflow)(_function(_name.title()))
_activation(
    "exponential exp", "activations.exponential ops.exp K.exp tf.exp tf.raw_ops.Exp", since=(2, 2)
)(_function("Exp"))
