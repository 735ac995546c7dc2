"""Forks for classifiers: SENet, ShuffleNet, MobileNets and bilinear CNNs."""

from __future__ import annotations

from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.sizes import same_shape, show
from dragon_onnx.frontends.caffe.fork import Fork
from dragon_onnx.frontends.caffe.layers.convolutions import (
    convolution,
    filters_and_bias,
    slide,
    window_of,
)
from dragon_onnx.frontends.caffe.table import (
    CaffeLayer,
    channels_of,
    image_shape,
    require_alike,
    with_four_axes,
)
from dragon_onnx.ops import normalization
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.convolution import Conv
from dragon_onnx.ops.elementwise import (
    add,
    apply,
    mul,
)
from dragon_onnx.ops.linear import MatMul
from dragon_onnx.ops.normalization import scale_and_shift
from dragon_onnx.ops.reshaping import flatten, reshape, transpose

SENET = Fork("hujie-frank/SENet", "SENet")


@SENET.layer("Axpy")
def axpy(layer: CaffeLayer, a: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """`a * x + y`."""
    require_alike(x, y)
    needed = (x.shape[0], channels_of(x), *[1] * (a.rank - 2))[: x.rank]
    same_shape(a.shape, needed, f"its first input is {show(a.shape)}, but must be {show(needed)}")
    return add(scale_and_shift(x, a, None, 0), y)


SHUFFLENET = Fork("farmingyard/ShuffleNet", "ShuffleNet", schema="shufflenet")


@SHUFFLENET.layer("ShuffleChannel")
def shuffle_channel(layer: CaffeLayer, x: Tensor) -> Tensor:
    groups, channels = layer.param.shuffle_channel_param.group, channels_of(x)
    require(
        groups > 0 and int(channels) % groups == 0, f"{channels} channels form no {groups} groups"
    )
    grouped = reshape(x, (x.shape[0], groups, channels // groups, *x.shape[2:]))
    return reshape(transpose(grouped, (0, 2, 1, *range(3, grouped.rank))), x.shape)


DEPTHWISE = Fork("yonghenglh6/DepthwiseConvolution", "MobileNets")
TOOLBOX = Fork("openvinotoolkit/training_toolbox_caffe", "OpenVINO's training toolbox")

DEPTHWISE.layer("DepthwiseConvolution", in_place=False)(convolution)


@TOOLBOX.layer("ConvolutionDepthwise")
def convolution_depthwise(layer: CaffeLayer, x: Tensor) -> Tensor:
    """One filter for each channel, whatever `group` and `num_output` say."""
    channels = image_shape(x)[1]
    op = Conv(*window_of(layer.param.convolution_param, 2), int(channels))
    return slide(op, x, 1, *filters_and_bias(layer, (channels, 1, *op.kernel), channels))


BILINEAR_CNN = Fork("gy20073/compact_bilinear_pooling", "Bilinear CNNs")
_EPSILON = 1e-7


@BILINEAR_CNN.layer("Bilinear", in_place=False)
def bilinear(layer: CaffeLayer, a: Tensor, b: Tensor) -> Tensor:
    """For each pair of channels, the sum of their products over all cells."""
    (items, left, *cells), right = image_shape(a), image_shape(b)[1]
    complaint = f"its inputs are {show(a.shape)} and {show(b.shape)}, but only C may differ"
    same_shape(b.shape, (items, right, *cells), complaint)
    sums = MatMul()(flatten(a, 2), transpose(flatten(b, 2), (0, 2, 1)))
    return reshape(sums, (items, left * right, 1, 1))


@BILINEAR_CNN.layer("SignedSqrt", in_place=False)
def signed_sqrt(layer: CaffeLayer, x: Tensor) -> Tensor:
    return mul(apply("Sign", x), apply("Sqrt", apply("Abs", x)))


@BILINEAR_CNN.layer("L2Normalize", in_place=False)
def l2_normalize(layer: CaffeLayer, x: Tensor) -> Tensor:
    """Each item as a whole. The top has four axes."""
    return unit_items(with_four_axes(x))


def unit_items(x: Tensor) -> Tensor:
    return normalization.l2_normalize(x, range(1, x.rank), _EPSILON)
