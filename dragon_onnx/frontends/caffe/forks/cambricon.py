"""Cambricon's Caffe."""

from __future__ import annotations

from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.sizes import same_shape, show
from dragon_onnx.frontends.caffe.fork import Fork
from dragon_onnx.frontends.caffe.table import Layer
from dragon_onnx.ops.detection.region_align import RoiAlign
from dragon_onnx.ops.detection.regions import roi_rows
from dragon_onnx.ops.reshaping import flatten

CAMBRICON = Fork("Cambricon/caffe", "Cambricon's Caffe", schema="cambricon")


@CAMBRICON.layer("ROIAlign")
def roi_align(layer: Layer, x: Tensor, rois: Tensor) -> Tensor:
    """Averages, with no half-pixel shift; some forks' layers of this name take maxima."""
    p = layer.param.roi_align_param
    if rois.rank == 4 and rois.shape[2:] == (1, 5):  # as many rois for each image of the batch
        complaint = f"its rois are {show(rois.shape)}, but its map is {show(x.shape)}"
        same_shape(rois.shape[:1], x.shape[:1], complaint)
        rois = flatten(rois, 0, 3)
    return RoiAlign((p.pooled_h, p.pooled_w), p.spatial_scale, p.sampling_ratio)(x, roi_rows(rois))
