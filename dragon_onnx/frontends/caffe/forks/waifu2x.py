"""The Caffe of waifu2x-caffe, which enlarges pictures."""

from __future__ import annotations

from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.sizes import show
from dragon_onnx.frontends.caffe.fork import Fork
from dragon_onnx.frontends.caffe.table import Layer
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.joining import Slice

WAIFU2X = Fork("lltcggie/caffe", "waifu2x-caffe", schema="waifu2x")


@WAIFU2X.layer("CropCenter", in_place=False)
def crop_center(layer: Layer, x: Tensor) -> Tensor:
    """Each axis loses its `crop_size` at both ends."""
    margins = layer.param.crop_center_param.crop_size
    require(len(margins) == x.rank, f"it needs a crop_size for each axis of {show(x.shape)}")
    require(
        all(2 * margin < size for margin, size in zip(margins, x.shape)),
        f"its crop_size leaves nothing of an input of {show(x.shape)}",
        "It needs a larger input.",
    )
    return Slice(tuple((margin, -margin or None, 1) for margin in margins))(x)
