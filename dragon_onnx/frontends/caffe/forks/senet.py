"""Squeeze-and-excitation networks."""

from __future__ import annotations

from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.sizes import same_shape, show
from dragon_onnx.frontends.caffe.fork import Fork
from dragon_onnx.frontends.caffe.layers.bottoms import channels_of, require_alike
from dragon_onnx.frontends.caffe.table import Layer
from dragon_onnx.ops.elementwise import (
    add,
)
from dragon_onnx.ops.normalization import scale_and_shift

SENET = Fork("hujie-frank/SENet", "SENet")


@SENET.layer("Axpy")
def axpy(layer: Layer, a: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """`a * x + y`."""
    require_alike(x, y)
    needed = (x.shape[0], channels_of(x), *[1] * (a.rank - 2))[: x.rank]
    same_shape(a.shape, needed, f"its first input is {show(a.shape)}, but must be {show(needed)}")
    return add(scale_and_shift(x, a, None, 0), y)
