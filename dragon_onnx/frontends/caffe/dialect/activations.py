"""Activations and element-wise arithmetic."""

from __future__ import annotations

from dragon_onnx.core.graph import Tensor
from dragon_onnx.frontends.caffe.dialect.operators import as_op, enum_name
from dragon_onnx.frontends.caffe.table import Layer, dragon_layer
from dragon_onnx.frontends.dragon.common import operators
from dragon_onnx.frontends.dragon.v2019 import activations, arithmetic
from dragon_onnx.ops.checks import axis_of


@dragon_layer("ReLU", source="Dragon")
def relu(layer: Layer, x: Tensor) -> Tensor:
    return activations.relu(as_op(layer), x, slope=layer.param.relu_param.negative_slope)


@dragon_layer("PReLU", source="Dragon")
def prelu(layer: Layer, x: Tensor) -> Tensor:
    shared = layer.param.prelu_param.channel_shared
    [slopes] = layer.weights((1 if shared else x.shape[axis_of(1, x.rank)],))
    return activations.prelu(as_op(layer), x, slopes, channel_shared=shared)


@dragon_layer("ELU", source="Dragon")
def elu(layer: Layer, x: Tensor) -> Tensor:
    return operators.elu(as_op(layer), x, alpha=layer.param.elu_param.alpha)


@dragon_layer("SELU", source="Dragon")
def selu(layer: Layer, x: Tensor) -> Tensor:
    return activations.selu(as_op(layer), x)


@dragon_layer("Sigmoid", "TanH", source="Dragon")
def squashing(layer: Layer, x: Tensor) -> Tensor:
    return operators.function(as_op(layer, layer.origin.type.title()), x)


@dragon_layer("Softmax", source="Dragon")
def softmax(layer: Layer, x: Tensor) -> Tensor:
    return activations.softmax(as_op(layer), x, axis=layer.param.softmax_param.axis)


@dragon_layer("Dropout", source="Dragon")
def dropout(layer: Layer, x: Tensor) -> Tensor:
    p = layer.param.dropout_param
    return activations.dropout(as_op(layer), x, prob=p.dropout_ratio, scale=p.scale_train)


@dragon_layer("DropBlock", "StopGradient", source="Dragon")
def copy(layer: Layer, x: Tensor) -> Tensor:
    return x


@dragon_layer("Power", source="Dragon")
def power(layer: Layer, x: Tensor) -> Tensor:
    p = layer.param.power_param
    return arithmetic.pow_(as_op(layer), x, power=p.power, scale=p.scale, shift=p.shift)


@dragon_layer("Add", source="Dragon")
def add(layer: Layer, a: Tensor, b: Tensor) -> Tensor:
    return arithmetic.arithmetic(as_op(layer), a, b)


@dragon_layer("Eltwise", source="Dragon")
def eltwise(layer: Layer, first: Tensor, second: Tensor, *rest: Tensor) -> Tensor:
    """SUM and PROD: Dragon cannot run MAX."""
    p = layer.param.eltwise_param
    operation = enum_name(p, "operation")
    return arithmetic.eltwise(
        as_op(layer), first, second, *rest, operation=operation, coef=tuple(p.coeff)
    )


@dragon_layer("Cast", source="Dragon")
def cast(layer: Layer, x: Tensor) -> Tensor:
    return arithmetic.cast(as_op(layer), x, dtype=layer.param.cast_param.dtype)
