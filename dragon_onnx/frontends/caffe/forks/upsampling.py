"""Forks that enlarge maps: waifu2x for pictures, and VPGNet for lanes."""

from __future__ import annotations

from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.sizes import show
from dragon_onnx.frontends.caffe.fork import Fork
from dragon_onnx.frontends.caffe.table import CaffeLayer, image_shape
from dragon_onnx.ops.blocks import DepthToSpace
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.joining import Slice

WAIFU2X = Fork("lltcggie/caffe", "waifu2x-caffe", schema="waifu2x")


@WAIFU2X.layer("CropCenter", in_place=False)
def crop_center(layer: CaffeLayer, x: Tensor) -> Tensor:
    """Each axis loses its `crop_size` at both ends."""
    margins = layer.param.crop_center_param.crop_size
    require(len(margins) == x.rank, f"it needs a crop_size for each axis of {show(x.shape)}")
    require(
        all(2 * margin < size for margin, size in zip(margins, x.shape)),
        f"its crop_size leaves nothing of an input of {show(x.shape)}",
        "It needs a larger input.",
    )
    return Slice(tuple((margin, -margin or None, 1) for margin in margins))(x)


VPGNET = Fork("SeokjuLee/VPGNet", "VPGNet", schema="vpgnet", lacks=("Crop",))


@VPGNET.layer("Tiling", in_place=False)
def tiling(layer: CaffeLayer, x: Tensor) -> Tensor:
    side = layer.param.tiling_param.tile_dim
    image_shape(x)
    require(side > 0, "it needs a tile_dim above 0")
    return DepthToSpace(side, channel_first=True)(x)
