"""Layers that apply a function to each value."""

from __future__ import annotations

from math import e, log

import numpy as np

from dragon_onnx.core import reference
from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.graph import FLOAT, Tensor
from dragon_onnx.frontends.caffe.table import CaffeLayer, caffe_layer, channels_of, filler
from dragon_onnx.ops import activation
from dragon_onnx.ops.checks import axis_of, require
from dragon_onnx.ops.creation import Fill
from dragon_onnx.ops.elementwise import Identity, add, affine_power, apply, cast, mul
from dragon_onnx.ops.reshaping import align

_FUNCTIONS = {"AbsVal": "Abs", "BNLL": "Softplus", "Sigmoid": "Sigmoid", "TanH": "Tanh"}


@caffe_layer(*_FUNCTIONS)
def function(layer: CaffeLayer, x: Tensor) -> Tensor:
    return apply(_FUNCTIONS[layer.param.type], x)


@caffe_layer("ReLU")
def relu(layer: CaffeLayer, x: Tensor) -> Tensor:
    return activation.Relu(layer.param.relu_param.negative_slope)(x)


@caffe_layer("PReLU")
def prelu(layer: CaffeLayer, x: Tensor) -> Tensor:
    p = layer.param.prelu_param
    channels = channels_of(x)
    shape = () if p.channel_shared else (channels,)
    [slopes] = layer.weights(shape, fillers=[filler(p, "filler", 0.25)])
    if p.channel_shared:
        return activation.Relu(float(reference.value_of(slopes)))(x)
    return activation.PRelu()(x, align(slopes, x, 1))


@caffe_layer("ELU")
def elu(layer: CaffeLayer, x: Tensor) -> Tensor:
    return activation.Elu(layer.param.elu_param.alpha)(x)


@caffe_layer("Swish")
def swish(layer: CaffeLayer, x: Tensor) -> Tensor:
    return activation.swish(x, layer.param.swish_param.beta)


@caffe_layer("Clip")
def clip(layer: CaffeLayer, x: Tensor) -> Tensor:
    p = layer.param.clip_param
    require(p.HasField("min") and p.HasField("max"), "its clip_param needs both min and max")
    return activation.Clip(p.min, max(p.min, p.max))(x)  # Caffe applies the lower bound last


@caffe_layer("Threshold")
def threshold(layer: CaffeLayer, x: Tensor) -> Tensor:
    return cast(apply("Greater", x, layer.param.threshold_param.threshold), FLOAT)


@caffe_layer("Power")
def power(layer: CaffeLayer, x: Tensor) -> Tensor:
    p = layer.param.power_param
    if p.power == 0 or p.scale == 0:
        with np.errstate(all="ignore"):
            return Fill(x.shape, float(np.float32(p.shift) ** np.float32(p.power)))()
    return affine_power(x, p.scale, p.shift, p.power)


@caffe_layer("Exp")
def exp(layer: CaffeLayer, x: Tensor) -> Tensor:
    p = layer.param.exp_param
    base = _base(p.base)
    return mul(apply("Exp", mul(x, p.scale * log(base))), base**p.shift)


@caffe_layer("Log")
def logarithm(layer: CaffeLayer, x: Tensor) -> Tensor:
    p = layer.param.log_param
    require(p.base != 1, "a logarithm cannot have the base 1")
    return mul(apply("Log", add(mul(x, p.scale), p.shift)), 1 / log(_base(p.base)))


def _base(written: float) -> float:
    require(
        written == -1 or written > 0, f"its base is {written:g}: it must be above 0, or -1 for e"
    )
    return e if written == -1 else written


@caffe_layer("Softmax")
def softmax(layer: CaffeLayer, x: Tensor) -> Tensor:
    return activation.Softmax(axis_of(layer.param.softmax_param.axis, x.rank))(x)


@caffe_layer("Dropout")
def dropout(layer: CaffeLayer, x: Tensor) -> Tensor:
    p = layer.param.dropout_param
    if layer.trains and p.dropout_ratio and not layer.ignores("phase"):
        raise ModelError(
            "its `phase: TRAIN` keeps it random, so no export can give Caffe's numbers",
            "To export it without dropping values, pass --ignore-field phase.",
        )
    return Identity()(x)
