"""Pooling over regions."""

from __future__ import annotations

from dragon_onnx.core.graph import Tensor
from dragon_onnx.frontends.dragon.table import Op, dragon030
from dragon_onnx.ops.detection.region_align import RoiAlign
from dragon_onnx.ops.detection.region_pooling import RoiMaxPool
from dragon_onnx.ops.detection.regions import roi_rows


@dragon030("RoiPool")
def roi_pool(
    op: Op, x: Tensor, rois: Tensor, *, pooled_h: int, pooled_w: int, spatial_scale: float = 1.0
) -> Tensor:
    return RoiMaxPool((pooled_h, pooled_w), spatial_scale)(x, roi_rows(rois))


@dragon030("RoiAlign")
def roi_align(
    op: Op,
    x: Tensor,
    rois: Tensor,
    *,
    pooled_h: int,
    pooled_w: int,
    spatial_scale: float = 1.0,
    sampling_ratio: int = 0,
    aligned: bool = False,
) -> Tensor:
    align = RoiAlign((pooled_h, pooled_w), spatial_scale, max(sampling_ratio, 0), aligned)
    return align(x, roi_rows(rois))
