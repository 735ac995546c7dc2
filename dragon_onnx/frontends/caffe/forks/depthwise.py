"""Two forks that add a faster convolution for MobileNets."""

from __future__ import annotations

from dragon_onnx.core.graph import Tensor
from dragon_onnx.frontends.caffe.fork import Fork
from dragon_onnx.frontends.caffe.layers.bottoms import image_shape
from dragon_onnx.frontends.caffe.layers.convolutions import (
    convolution,
    filters_and_bias,
    slide,
    window_of,
)
from dragon_onnx.frontends.caffe.table import Layer
from dragon_onnx.ops.convolution import Conv

DEPTHWISE = Fork("yonghenglh6/DepthwiseConvolution", "MobileNets")
TOOLBOX = Fork("openvinotoolkit/training_toolbox_caffe", "OpenVINO's training toolbox")

DEPTHWISE.layer("DepthwiseConvolution", in_place=False)(convolution)


@TOOLBOX.layer("ConvolutionDepthwise")
def convolution_depthwise(layer: Layer, x: Tensor) -> Tensor:
    """One filter for each channel, whatever `group` and `num_output` say."""
    channels = image_shape(x)[1]
    op = Conv(*window_of(layer.param.convolution_param, 2), int(channels))
    return slide(op, x, 1, *filters_and_bias(layer, (channels, 1, *op.kernel), channels))
