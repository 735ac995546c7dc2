"""RCF's Caffe, which has HED's Crop under another name, beside BVLC's."""

from __future__ import annotations

from dragon_onnx.core.graph import Tensor
from dragon_onnx.frontends.caffe.fork import Fork
from dragon_onnx.frontends.caffe.forks.hed import derived_offsets
from dragon_onnx.frontends.caffe.layers.bottoms import image_shape
from dragon_onnx.frontends.caffe.table import Fit, Layer
from dragon_onnx.ops.joining import crop_like

RCF = Fork("yun-liu/RCF", "RCF, for edges")


@RCF.layer("AutoCrop", evidence=Fit.PROOF, in_place=False)
def auto_crop(layer: Layer, x: Tensor, like: Tensor) -> Tensor:
    """Its offsets follow from the kernels, dilations, strides and pads before it."""
    image_shape(x)
    offsets = derived_offsets(layer.net, layer.definition, ("AutoCrop",), dilates=True)
    return crop_like(x, image_shape(like), 2, offsets)
