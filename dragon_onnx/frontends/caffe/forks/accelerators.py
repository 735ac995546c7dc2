"""The forks of chip makers, Synopsys and Cambricon, which gather the layers of many others."""

from __future__ import annotations

from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.problems import Code
from dragon_onnx.core.sizes import same_shape, show
from dragon_onnx.frontends.caffe.fork import Fork
from dragon_onnx.frontends.caffe.table import CaffeLayer
from dragon_onnx.ops import activation
from dragon_onnx.ops.arrays import flip
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.detection.region_align import RoiAlign
from dragon_onnx.ops.detection.regions import roi_rows
from dragon_onnx.ops.elementwise import (
    Identity,
)
from dragon_onnx.ops.reshaping import flatten

SYNOPSYS = Fork(
    "foss-for-synopsys-dwc-arc-processors/synopsys-caffe", "Synopsys' Caffe", schema="synopsys"
)


@SYNOPSYS.layer("Mish")
def mish(layer: CaffeLayer, x: Tensor) -> Tensor:
    return activation.mish(x)


@SYNOPSYS.layer("SeLU")
def selu(layer: CaffeLayer, x: Tensor) -> Tensor:
    p = layer.param.selu_param
    return activation.Elu(p.alpha, getattr(p, "lambda"))(x)


@SYNOPSYS.layer("HardSwish")
def hard_swish(layer: CaffeLayer, x: Tensor) -> Tensor:
    return activation.hard_swish(x)


@SYNOPSYS.layer("HardSigmoid")
def hard_sigmoid(layer: CaffeLayer, x: Tensor) -> Tensor:
    """It needs its `alpha`, or the fork's name."""
    p, named = layer.param.hard_sigmoid_param, layer.options.fork
    require(
        p.HasField("alpha") or named is SYNOPSYS,
        "its slope is 0.2 in Synopsys' Caffe and Keras 2, but 1/6 in MobileNetV3",
        f"Write `hard_sigmoid_param {{ alpha: 0.16666667 }}`, or pass --fork {SYNOPSYS.name}.",
        Code.AMBIGUOUS,
        [{"fork": SYNOPSYS.name}],
    )
    return activation.HardSigmoid(p.alpha, p.beta)(x)


@SYNOPSYS.layer("Reverse", meaning="without an axis, it changes nothing")
def reverse(layer: CaffeLayer, x: Tensor) -> Tensor:
    """Along any number of axes."""
    axes = layer.param.reverse_param.axis
    return flip(x, list(axes)) if axes else Identity()(x)


CAMBRICON = Fork("Cambricon/caffe", "Cambricon's Caffe", schema="cambricon")


@CAMBRICON.layer("ROIAlign")
def roi_align(layer: CaffeLayer, x: Tensor, rois: Tensor) -> Tensor:
    """Averages, with no half-pixel shift; some forks' layers of this name take maxima."""
    p = layer.param.roi_align_param
    if rois.rank == 4 and rois.shape[2:] == (1, 5):  # as many rois for each image of the batch
        complaint = f"its rois are {show(rois.shape)}, but its map is {show(x.shape)}"
        same_shape(rois.shape[:1], x.shape[:1], complaint)
        rois = flatten(rois, 0, 3)
    return RoiAlign((p.pooled_h, p.pooled_w), p.spatial_scale, p.sampling_ratio)(x, roi_rows(rois))
