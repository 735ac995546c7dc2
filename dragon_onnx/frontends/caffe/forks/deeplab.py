"""The first DeepLab, which came before Caffe had dilation."""

from __future__ import annotations

from dragon_onnx.core.graph import Tensor
from dragon_onnx.frontends.caffe.fork import Fork
from dragon_onnx.frontends.caffe.forks.pspnet import PSPNET
from dragon_onnx.frontends.caffe.layers.convolutions import convolution
from dragon_onnx.frontends.caffe.layers.pooling import pair_of
from dragon_onnx.frontends.caffe.table import Fit, Layer
from dragon_onnx.ops.checks import require

DEEPLAB = Fork(
    "TheLegendAli/DeepLab-Context", "DeepLab v1", schema="deeplab", base=PSPNET, lacks=("Crop",)
)


@DEEPLAB.layer("Convolution", evidence=Fit.IF_KNOWN, meaning="the field is hole")
def with_holes(layer: Layer, x: Tensor, *others: Tensor) -> list[Tensor]:
    """`hole` is the dilation."""
    p = layer.param.convolution_param
    if (holes := pair_of(p, "hole", "hole")) != (1, 1):
        require(not p.dilation, "it has both hole and dilation", "Keep one of them.")
        layer.param = type(layer.param).FromString(layer.param.SerializeToString())
        layer.param.convolution_param.dilation.extend(holes)
    return convolution(layer, x, *others)
