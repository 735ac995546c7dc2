"""happynear's Caffe for Windows, on which NormFace and AM-Softmax are built."""

from __future__ import annotations

from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.sizes import show
from dragon_onnx.frontends.caffe.fork import Fork
from dragon_onnx.frontends.caffe.forks.four_blobs import (
    INVERSE_DEVIATION,
    by_inverse_deviation,
    four_blobs,
)
from dragon_onnx.frontends.caffe.forks.pspnet import PSPNET
from dragon_onnx.frontends.caffe.layers.bottoms import image_shape
from dragon_onnx.frontends.caffe.table import Clues, Fit, Layer
from dragon_onnx.ops.arrays import flip
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.elementwise import add, apply, div, mul
from dragon_onnx.ops.reduction import reduce
from dragon_onnx.ops.reshaping import reshape

WINDOWS = Fork("happynear/caffe-windows", "NormFace and AM-Softmax", "caffe_windows", PSPNET)
WINDOWS.layer("BN", evidence=four_blobs(2, Fit.YES), meaning=INVERSE_DEVIATION)(
    by_inverse_deviation
)
_EPSILON = 1e-6


@WINDOWS.layer("Flip", evidence=Fit.PROOF, in_place=False)
def mirror(layer: Layer, x: Tensor) -> Tensor:
    p = layer.param.flip_param
    image_shape(x)
    return flip(x, [2] * p.flip_height + [3] * p.flip_width)


def _has_no_blobs(clues: Clues) -> Fit:
    return Fit.NO if clues.stored_shapes else Fit.IF_KNOWN


@WINDOWS.layer("Normalize", evidence=_has_no_blobs, meaning="it has no blobs")
def normalize(layer: Layer, x: Tensor) -> list[Tensor]:
    """L1 or L2 over the channels, without a scale. A second top holds the norms."""
    kind = layer.param.normalize_param.normalize_type
    require(kind in ("L1", "L2"), f"its normalize_type is {kind!r}, not 'L1' or 'L2'")
    require(x.rank <= 4, f"its input is {show(x.shape)}, but may have at most 4 axes")
    x = reshape(x, (*x.shape, 1, 1, 1, 1)[:4])
    total = add(reduce("Sum", mul(x, x) if kind == "L2" else apply("Abs", x), [1], True), _EPSILON)
    norms = apply("Sqrt", total) if kind == "L2" else total
    return [div(x, norms), norms]
