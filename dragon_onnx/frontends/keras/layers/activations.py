"""Activation layers, and the `activation` setting of other layers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.graph import BOOL, INT64, Tensor
from dragon_onnx.core.problems import Code
from dragon_onnx.frontends.keras.custom.custom_layers import custom_activation
from dragon_onnx.frontends.keras.functions.activations import (
    ACTIVATIONS,
    above,
    elu,
    kept_where,
    relu,
    softmax,
)
from dragon_onnx.frontends.keras.functions.operands import real
from dragon_onnx.frontends.keras.lambdas.lambda_layer import lambda_activation
from dragon_onnx.frontends.keras.layer import KerasLayer
from dragon_onnx.frontends.keras.policies import (
    FLOAT32_HINT,
    Floats,
    policy_type,
    require_same_policy,
)
from dragon_onnx.frontends.keras.release import Release
from dragon_onnx.frontends.keras.settings import fits
from dragon_onnx.frontends.keras.table import STOCK_PACKAGES, keras_layer, plugin_line
from dragon_onnx.ops import activation as ops
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.elementwise import add, apply, cast, mul, sub
from dragon_onnx.ops.numerics import log_sum_exp
from dragon_onnx.usercode.plugin_api import KERAS_ACTIVATION
from dragon_onnx.usercode.plugins import find_plugin, lower_plugin

MASKED_SCORE = -1e9


def with_known_floats(layer: KerasLayer, inputs: Sequence[Tensor], y: Tensor) -> Tensor:
    """Return y, unless it is floats made of int64 where Keras 3 has 64-bit types.

    There some functions give float64, and others float32.
    """
    is_made = y.dtype.kind == "f" and all(x.dtype.kind != "f" for x in inputs)
    if is_made and layer.since(3, 0) and any(x.dtype == INT64 for x in inputs):
        require(
            policy_type(layer.config["config"], layer.model.options) != "float64",
            "it is not supported with an input of int64 under a float64 dtype policy",
            FLOAT32_HINT,
        )
    return y


def _real(layer: KerasLayer, x: Tensor) -> Tensor:
    return with_known_floats(layer, [x], real(x))


def activate(layer: KerasLayer, x: Tensor, activation: Any) -> Tensor:
    """Apply a layer's `activation` setting: a name, a function's record or code, or a layer."""
    if isinstance(activation, dict) and activation.get("class_name") in (None, "__lambda__"):
        return lambda_activation(layer, x, {"config": activation.get("config", activation)})
    if isinstance(activation, dict) and activation.get("class_name") != "function":
        require(fits("activation", "Config", activation), "its 'activation' is not a layer")
        require_same_policy(layer.config, activation, layer.model.options)
        in_our_type = {**activation, "config": {**activation["config"], "dtype": x.dtype.name}}
        return layer.inner(in_our_type, "activation")(x)[0]
    name = activation
    is_stock = _release_has(layer.model.release, str(name))
    if isinstance(activation, dict):
        name = activation["config"]
        package = (activation.get("module") or "").split(".")[0]
        is_stock = package in STOCK_PACKAGES or name == "log_softmax_v2"  # tf.nn's has no module
    if name is not None and (y := _supplied(layer, x, activation, is_stock)) is not None:
        return y
    if name in (None, "linear") and is_stock:
        return x
    require(
        name != "<lambda>",
        "its activation is a lambda, of which an .h5 file does not hold the code",
        "Save the model as .keras. Or name a file with --custom-objects that has the line "
        "`keras.utils.get_custom_objects()['<lambda>'] = lambda x: ...`, if it has only one.",
        Code.UNSUPPORTED_LAYER,
    )
    if not is_stock or str(name) not in ACTIVATIONS:
        raise ModelError(
            f"its activation {name!r} is not one of {layer.model.release}'s own, and the file "
            "holds only its name",
            "Name the file that defines it with --custom-objects. Or "
            + plugin_line("keras_activation", str(name), 1),
            Code.UNSUPPORTED_LAYER,
        )
    if name in ("relu", "relu6"):
        return relu_layer(layer, x, max_value=6 if name == "relu6" else None)
    if name == "hard_tanh":
        layer.require_floats(x, x.dtype.kind == "i")
        return ACTIVATIONS[name][0](layer, x)
    layer.require_floats(x, name != "log_sigmoid" or x.dtype.kind == "i")  # it negates first
    return ACTIVATIONS[name][0](layer, real(x))


def _supplied(layer: KerasLayer, x: Tensor, activation: Any, is_stock: bool) -> Tensor | None:
    """Apply the user's plugin or function. Before Keras 3, a stock name alone may be theirs too."""
    is_recorded = isinstance(activation, dict)
    name = str(activation["config"] if is_recorded else activation)
    names = [name, name.rpartition(">")[2]]
    if plugin := find_plugin(layer.model.options, KERAS_ACTIVATION, names, is_stock):
        [y, *_] = lower_plugin(plugin, layer.origin, layer.config["config"], [x])
        return y
    is_surely_stock = is_stock and (is_recorded or layer.since(3, 0))
    return None if is_surely_stock else custom_activation(layer, x, name)


def _release_has(release: Release, name: str) -> bool:
    """Whether a name alone means the stock function, and so cannot be a user's."""
    if name in ("None", "linear", "log_softmax_v2"):
        return True
    if name == "swish" and release.in_tensorflow:
        return release.number >= (2, 3)
    if name == "relu6" and release.number in ((2, 0), (2, 1)):  # Keras's own MobileNet had it
        return True
    return name in ACTIVATIONS and release.number >= ACTIVATIONS[name][1]


@keras_layer("Activation", keeps_mask=True, floats=Floats.ANY)
def activation_layer(layer: KerasLayer, x: Tensor, *, activation: Any) -> Tensor:
    """`hard_sigmoid` has the slope 0.2 in Keras 2, and 1/6 in Keras 3."""
    return with_known_floats(layer, [x], activate(layer, x, activation))


@keras_layer("ReLU", keeps_mask=True, floats=Floats.ANY)
def relu_layer(
    layer: KerasLayer,
    x: Tensor,
    *,
    max_value: float | None = None,
    negative_slope: float = 0.0,
    threshold: float = 0.0,
) -> Tensor:
    """Integers stay integers, except with a slope, and for the limit 6 on JAX."""
    is_early = layer.since(2, 1) and not (layer.since(2, 4) or layer.model.release.on_theano)
    require(
        not (is_early and negative_slope > 1 and max_value is None and not threshold),
        "its slope is above 1, and the releases of TensorFlow for this Keras differ on that",
        "Load the model in Keras 2.4 or later, check its results, and save it again.",
    )
    is_relu6_on_jax = max_value == 6 and not layer.on_tensorflow
    if not threshold and (max_value is None if negative_slope else is_relu6_on_jax):
        x = _real(layer, x)
    layer.require_floats(x, x.dtype != BOOL and not negative_slope)
    threshold = layer.rounded(threshold)
    return relu(layer, x, max_value=max_value, negative_slope=negative_slope, threshold=threshold)


@keras_layer("ELU", keeps_mask=True, floats=Floats.ANY)
def elu_layer(layer: KerasLayer, x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return elu(layer, _real(layer, x), alpha)


@keras_layer("LeakyReLU", keeps_mask=True, floats=Floats.ANY, renamed={"alpha": "negative_slope"})
def leaky_relu_layer(layer: KerasLayer, x: Tensor, *, negative_slope: float = 0.3) -> Tensor:
    x = _real(layer, x) if layer.since(3, 0) else x
    return relu_layer(layer, x, negative_slope=negative_slope)


@keras_layer("PReLU", keeps_mask=True, floats=Floats.DOUBLE)
def prelu(layer: KerasLayer, x: Tensor, *, shared_axes: Sequence[int] | None = None) -> Tensor:
    layer.require_floats(x, x.dtype.itemsize >= 4)  # Keras negates x, which wraps around
    shape = list(x.shape[1:])
    for axis in shared_axes or ():
        shape[axis - 1] = 1
    return ops.PRelu()(cast(x, layer.dtype), *layer.weights(tuple(shape)))


@keras_layer("ThresholdedReLU", keeps_mask=True, floats=Floats.ANY)
def thresholded_relu(layer: KerasLayer, x: Tensor, *, theta: float = 1.0) -> Tensor:
    return above(layer, x, layer.rounded(theta))


@keras_layer("Softmax", keeps_mask=True, floats=Floats.ANY)
def softmax_layer(layer: KerasLayer, x: Tensor, *, axis: Any = -1) -> Tensor:
    """Before TensorFlow 2.4, it ignores a mask."""
    # Only a release that heeds masks can be called with one.
    is_heeded = layer.model.release.softmax_heeds_masks or layer.keywords.get("mask")
    return masked_softmax(layer, _real(layer, x), axis, layer.mask_of(x) if is_heeded else None)


def masked_softmax(layer: KerasLayer, x: Tensor, axis: Any, mask: Tensor | None) -> Tensor:
    """A row that is all masked is even until Keras 3.10, and zero from then on."""
    if mask is None:
        return softmax(layer, x, axis)
    if not layer.since(3, 10):
        penalty = mul(apply("Sub", 1, cast(mask, x.dtype)), MASKED_SCORE)
        x = add(x, penalty)
        if isinstance(axis, list | tuple) and len(axis) > 1:
            # The penalty swallows the logarithm of the sum, so a row that is all masked is 1.
            return apply("Exp", sub(x, log_sum_exp(x, axis, keep=True)))
        return softmax(layer, x, axis)
    mask = mask if mask.dtype == BOOL else apply("Greater", real(mask), 0.5)
    return kept_where(mask, softmax(layer, kept_where(mask, x, MASKED_SCORE), axis), 0)
