"""DeconvNet's Caffe. Its BN is SegNet's, and its Crop is HED's."""

from __future__ import annotations

from dragon_onnx.core.graph import Tensor
from dragon_onnx.formats.binding import enum_name
from dragon_onnx.frontends.caffe.fork import Fork
from dragon_onnx.frontends.caffe.forks.hed import HED
from dragon_onnx.frontends.caffe.forks.segnet import unpooled
from dragon_onnx.frontends.caffe.layers.pooling import pair_of
from dragon_onnx.frontends.caffe.table import Layer
from dragon_onnx.ops.checks import require

DECONVNET = Fork("HyeonwooNoh/caffe", "DeconvNet", schema="deconvnet", base=HED)


@DECONVNET.layer("Unpooling", in_place=False)
def unpooling(layer: Layer, x: Tensor, mask: Tensor) -> Tensor:
    """MAX, with a pooling's mask."""
    p = layer.param.unpooling_param
    method = enum_name(p, "unpool")
    require(method == "MAX", f"its unpool is {method}, and only MAX is supported")
    sizes = pair_of(p, "unpool_size", "unpool")
    require(min(sizes) > 0, "it needs an unpool_size above 0")
    return unpooled(x, mask, *sizes)
