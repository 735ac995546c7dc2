"""The layers of bilinear CNNs, which tell similar species and models apart."""

from __future__ import annotations

from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.sizes import same_shape, show
from dragon_onnx.frontends.caffe.fork import Fork
from dragon_onnx.frontends.caffe.layers.bottoms import image_shape, with_four_axes
from dragon_onnx.frontends.caffe.table import Layer
from dragon_onnx.ops import normalization
from dragon_onnx.ops.elementwise import apply, mul
from dragon_onnx.ops.linear import MatMul
from dragon_onnx.ops.reshaping import flatten, reshape, transpose

BILINEAR_CNN = Fork("gy20073/compact_bilinear_pooling", "Bilinear CNNs")
_EPSILON = 1e-7


@BILINEAR_CNN.layer("Bilinear", in_place=False)
def bilinear(layer: Layer, a: Tensor, b: Tensor) -> Tensor:
    """For each pair of channels, the sum of their products over all cells."""
    (items, left, *cells), right = image_shape(a), image_shape(b)[1]
    complaint = f"its inputs are {show(a.shape)} and {show(b.shape)}, but only C may differ"
    same_shape(b.shape, (items, right, *cells), complaint)
    sums = MatMul()(flatten(a, 2), transpose(flatten(b, 2), (0, 2, 1)))
    return reshape(sums, (items, left * right, 1, 1))


@BILINEAR_CNN.layer("SignedSqrt", in_place=False)
def signed_sqrt(layer: Layer, x: Tensor) -> Tensor:
    return mul(apply("Sign", x), apply("Sqrt", apply("Abs", x)))


@BILINEAR_CNN.layer("L2Normalize", in_place=False)
def l2_normalize(layer: Layer, x: Tensor) -> Tensor:
    """Each item as a whole. The top has four axes."""
    return unit_items(with_four_axes(x))


def unit_items(x: Tensor) -> Tensor:
    return normalization.l2_normalize(x, range(1, x.rank), _EPSILON)
