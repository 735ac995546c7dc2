"""VPGNet's Caffe, for finding lanes."""

from __future__ import annotations

from dragon_onnx.core.graph import Tensor
from dragon_onnx.frontends.caffe.fork import Fork
from dragon_onnx.frontends.caffe.layers.bottoms import image_shape
from dragon_onnx.frontends.caffe.table import Layer
from dragon_onnx.ops.blocks import DepthToSpace
from dragon_onnx.ops.checks import require

VPGNET = Fork("SeokjuLee/VPGNet", "VPGNet", schema="vpgnet", lacks=("Crop",))


@VPGNET.layer("Tiling", in_place=False)
def tiling(layer: Layer, x: Tensor) -> Tensor:
    side = layer.param.tiling_param.tile_dim
    image_shape(x)
    require(side > 0, "it needs a tile_dim above 0")
    return DepthToSpace(side, channel_first=True)(x)
