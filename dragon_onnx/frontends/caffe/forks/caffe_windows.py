"""happynear's Caffe for Windows, on which NormFace and AM-Softmax are built."""

from __future__ import annotations

from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.problems import Code
from dragon_onnx.formats.binding import enum_name
from dragon_onnx.frontends.caffe.fork import Fork
from dragon_onnx.frontends.caffe.forks.four_blobs import (
    by_inverse_deviation,
    by_variance,
    four_blobs,
)
from dragon_onnx.frontends.caffe.forks.pspnet import PSPNET
from dragon_onnx.frontends.caffe.forks.ssd import without_scale
from dragon_onnx.frontends.caffe.table import (
    CaffeLayer,
    Fit,
    LayerEvidence,
    image_shape,
    with_four_axes,
)
from dragon_onnx.ops.arrays import flip
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.elementwise import add, apply, div, mul
from dragon_onnx.ops.reduction import reduce

WINDOWS = Fork("happynear/caffe-windows", "NormFace and AM-Softmax", "caffe_windows", PSPNET)
_EPSILON = 1e-6


def _bn_fit(evidence: LayerEvidence) -> Fit:
    """Rate the fit. With cuDNN the layer equals TSN's, so there is no ambiguity."""
    is_usual = enum_name(evidence.param.bn_param, "engine") == "CUDNN"
    return four_blobs(2, Fit.IF_KNOWN if is_usual else Fit.YES)(evidence)


@WINDOWS.layer("BN", evidence=_bn_fit, meaning="its last blob depends on the engine")
def bn(layer: CaffeLayer, x: Tensor) -> Tensor:
    """Its last blob is the variance under `engine: CUDNN`, and 1 / deviation under CAFFE."""
    engine = enum_name(layer.param.bn_param, "engine")
    require(
        engine != "DEFAULT",
        "this fork's two engines store different statistics, and it does not name one",
        "Write `bn_param { engine: CUDNN }` if the Caffe that trained it was built with cuDNN, "
        "and `engine: CAFFE` if not.",
        Code.AMBIGUOUS,
    )
    return by_variance(layer, x) if engine == "CUDNN" else by_inverse_deviation(layer, x)


@WINDOWS.layer("Flip", evidence=Fit.PROOF, in_place=False)
def mirror(layer: CaffeLayer, x: Tensor) -> Tensor:
    p = layer.param.flip_param
    image_shape(x)
    return flip(x, [axis for axis, flips in ((2, p.flip_height), (3, p.flip_width)) if flips])


@WINDOWS.layer("Normalize", evidence=without_scale, meaning="over the channels, plus 1e-6")
def normalize(layer: CaffeLayer, x: Tensor) -> list[Tensor]:
    """L1 or L2 over the channels, without a scale. A second top holds the norms."""
    kind = layer.param.normalize_param.normalize_type
    require(kind in ("L1", "L2"), f"its normalize_type is {kind!r}, not 'L1' or 'L2'")
    x = with_four_axes(x)
    total = add(reduce("Sum", mul(x, x) if kind == "L2" else apply("Abs", x), [1], True), _EPSILON)
    norms = apply("Sqrt", total) if kind == "L2" else total
    return [div(x, norms), norms]
