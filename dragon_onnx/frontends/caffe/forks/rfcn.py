"""R-FCN."""

from __future__ import annotations

from dragon_onnx.core.graph import Tensor
from dragon_onnx.frontends.caffe.fork import Fork
from dragon_onnx.frontends.caffe.forks.faster_rcnn import FAST_RCNN
from dragon_onnx.frontends.caffe.table import Layer
from dragon_onnx.ops.detection.region_pooling import PositionSensitivePool
from dragon_onnx.ops.detection.regions import roi_rows

RFCN = Fork("daijifeng001/caffe-rfcn", "R-FCN", schema="rfcn", base=FAST_RCNN)


@RFCN.layer("PSROIPooling")
def psroi_pooling(layer: Layer, x: Tensor, rois: Tensor) -> Tensor:
    p = layer.param.psroi_pooling_param
    pool = PositionSensitivePool((p.group_size, p.group_size), p.spatial_scale, p.output_dim)
    return pool(x, roi_rows(rois))
