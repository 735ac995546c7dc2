"""The layers of Keras 1 that have no successor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from dragon_onnx.core.graph import FLOAT, Tensor
from dragon_onnx.frontends.keras.layer import KerasLayer
from dragon_onnx.frontends.keras.layers.activations import activate
from dragon_onnx.frontends.keras.layers.merging import dot
from dragon_onnx.frontends.keras.layers.normalization import KERAS_EPSILON
from dragon_onnx.frontends.keras.table import keras_layer
from dragon_onnx.ops.activation import PRelu, Relu
from dragon_onnx.ops.checks import axis_of, require
from dragon_onnx.ops.elementwise import add, apply, cast, div, maximum, mul, sub
from dragon_onnx.ops.linear import Dense
from dragon_onnx.ops.reduction import reduce
from dragon_onnx.ops.reshaping import flatten, move_axis, reshape, unsqueeze


def _rows(x: Tensor) -> Tensor:
    require(x.rank == 2, f"its input has {x.rank} axes, but it needs 2")
    return cast(x, FLOAT)


@keras_layer("Highway", inert=("transform_bias",))
def highway(
    layer: KerasLayer, x: Tensor, *, activation: Any = None, use_bias: bool = True
) -> Tensor:
    """From Keras 1."""
    x = _rows(x)
    width = x.shape[1]
    kernel, gate_kernel = layer.weights((width, width), (width, width))
    biases = layer.weights((width,), (width,)) if use_bias else []
    gate = apply("Sigmoid", Dense(False)(x, gate_kernel, *biases[1:]))
    y = activate(layer, Dense(False)(x, kernel, *biases[:1]), activation)
    return add(mul(y, gate), mul(apply("Sub", 1, gate), x))


@keras_layer("MaxoutDense")
def maxout_dense(
    layer: KerasLayer, x: Tensor, *, units: int, nb_feature: int, use_bias: bool = True
) -> Tensor:
    """From Keras 1."""
    x = _rows(x)
    require(nb_feature > 0, "its nb_feature must be above 0")
    [kernel] = layer.weights((nb_feature, x.shape[1], units))
    bias = [flatten(b, 0) for b in layer.weights((nb_feature, units))] if use_bias else []
    y = Dense(False)(x, flatten(move_axis(kernel, 0, 1), 1), *bias)
    return reduce("Max", reshape(y, (x.shape[0], nb_feature, units)), [1], False)


def _per_unit(
    layer: KerasLayer, x: Tensor, count: int, shared: Sequence[int] | None
) -> list[Tensor]:
    axes = {axis_of(axis, x.rank) for axis in shared or ()}
    shape = tuple(1 if axis in axes else x.shape[axis] for axis in range(1, x.rank))
    return layer.weights(*[shape] * count)


@keras_layer("ParametricSoftplus", keeps_mask=True)
def parametric_softplus(
    layer: KerasLayer, x: Tensor, *, shared_axes: Sequence[int] | None = None
) -> Tensor:
    """From Keras 1."""
    alpha, beta = _per_unit(layer, x, 2, shared_axes)
    return mul(apply("Softplus", mul(cast(x, FLOAT), beta)), alpha)


@keras_layer("SReLU", keeps_mask=True)
def s_shaped_relu(
    layer: KerasLayer, x: Tensor, *, shared_axes: Sequence[int] | None = None
) -> Tensor:
    """From Keras 1."""
    left, left_slope, width, right_slope = _per_unit(layer, x, 4, shared_axes)
    past_left, width = sub(cast(x, FLOAT), left), apply("Abs", width)
    if layer.model.release.on_theano:  # which limits the left part too
        middle = apply("Min", PRelu()(past_left, left_slope), width)
    else:
        middle = PRelu()(apply("Min", past_left, width), left_slope)
    return add(add(middle, left), mul(Relu()(sub(past_left, width)), right_slope))


@keras_layer("Merge")
def merge(
    layer: KerasLayer, inputs: Sequence[Tensor], *, mode: str, axes: int | Sequence[int]
) -> Tensor:
    """From Keras 1, in every mode."""
    require(mode == "cos", f"the mode {mode!r} is not one of Merge's")  # the rest are upgraded
    products = dot(layer, inputs, axes=axes)
    lengths = apply("Sqrt", Relu()(mul(*(dot(layer, [x, x], axes=axes) for x in inputs))))
    if layer.model.release.since(1, 0, 4):
        lengths = maximum(lengths, KERAS_EPSILON)
    return unsqueeze(div(products, lengths), [1])
