"""Synopsys' Caffe, which gathers the layers of many forks."""

from __future__ import annotations

from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.problems import Code
from dragon_onnx.frontends.caffe.fork import Fork
from dragon_onnx.frontends.caffe.table import Layer
from dragon_onnx.ops import activation
from dragon_onnx.ops.arrays import flip
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.elementwise import (
    Identity,
)

SYNOPSYS = Fork(
    "foss-for-synopsys-dwc-arc-processors/synopsys-caffe", "Synopsys' Caffe", schema="synopsys"
)


@SYNOPSYS.layer("Mish")
def mish(layer: Layer, x: Tensor) -> Tensor:
    return activation.mish(x)


@SYNOPSYS.layer("SeLU")
def selu(layer: Layer, x: Tensor) -> Tensor:
    p = layer.param.selu_param
    return activation.Elu(p.alpha, getattr(p, "lambda"))(x)


@SYNOPSYS.layer("HardSwish")
def hard_swish(layer: Layer, x: Tensor) -> Tensor:
    return activation.hard_swish(x)


@SYNOPSYS.layer("HardSigmoid")
def hard_sigmoid(layer: Layer, x: Tensor) -> Tensor:
    """It needs its `alpha`, or the fork's name."""
    p, named = layer.param.hard_sigmoid_param, layer.options.fork
    require(
        p.HasField("alpha") or named is SYNOPSYS,
        "its slope is 0.2 in Synopsys' Caffe and Keras 2, but 1/6 in MobileNetV3",
        f"Write `hard_sigmoid_param {{ alpha: 0.16666667 }}`, or pass --fork {SYNOPSYS.name}.",
        Code.AMBIGUOUS,
        [{"fork": SYNOPSYS.name}],
    )
    return activation.HardSigmoid(p.alpha, p.beta)(x)


@SYNOPSYS.layer("Reverse", meaning="without an axis, it changes nothing")
def reverse(layer: Layer, x: Tensor) -> Tensor:
    """Along any number of axes."""
    axes = layer.param.reverse_param.axis
    return flip(x, list(axes)) if axes else Identity()(x)
