"""Synopsys' Caffe, which gathers the layers of many forks."""

from __future__ import annotations

from dragon_onnx.core.graph import Tensor
from dragon_onnx.frontends.caffe.fork import Fork
from dragon_onnx.frontends.caffe.table import Layer
from dragon_onnx.ops import activation
from dragon_onnx.ops.arrays import flip
from dragon_onnx.ops.elementwise import (
    Identity,
)

SYNOPSYS = Fork(
    "foss-for-synopsys-dwc-arc-processors/synopsys-caffe", "Synopsys' Caffe", schema="synopsys"
)


@SYNOPSYS.layer("Mish")
def mish(layer: Layer, x: Tensor) -> Tensor:
    return activation.mish(x)


@SYNOPSYS.layer("Reverse", meaning="without an axis, it changes nothing")
def reverse(layer: Layer, x: Tensor) -> Tensor:
    """Along any number of axes."""
    axes = layer.param.reverse_param.axis
    return flip(x, list(axes)) if axes else Identity()(x)
