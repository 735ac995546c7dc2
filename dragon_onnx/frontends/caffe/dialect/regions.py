"""Proposals, and pooling over them."""

from __future__ import annotations

from dragon_onnx.core.graph import Tensor
from dragon_onnx.frontends.caffe.dialect.operators import as_op
from dragon_onnx.frontends.caffe.table import Layer, dragon_layer
from dragon_onnx.frontends.dragon.v2019 import regions


@dragon_layer("ROIPooling", "ROIAlign", source="Dragon")
def roi_pooling(layer: Layer, x: Tensor, rois: Tensor) -> Tensor:
    """Both read roi_pooling_param; ROIAlign takes 2x2 samples in each bin."""
    p = layer.param.roi_pooling_param
    pool = regions.roi_align if layer.origin.type == "ROIAlign" else regions.roi_pool
    return pool(
        as_op(layer), x, rois, pool_h=p.pooled_h, pool_w=p.pooled_w, spatial_scale=p.spatial_scale
    )


@dragon_layer("Proposal", source="Dragon")
def proposal(layer: Layer, *bottoms: Tensor) -> list[Tensor]:
    """Its scores are for the foreground only. The number of rois varies."""
    p = layer.param.proposal_param
    return regions.proposal(
        as_op(layer),
        *bottoms,
        strides=tuple(p.stride),
        ratios=tuple(p.ratio),
        scales=tuple(p.scale),
        pre_nms_top_n=p.pre_nms_top_n,
        post_nms_top_n=p.post_nms_top_n,
        nms_thresh=p.nms_thresh,
        min_size=p.min_size,
        min_level=p.min_level,
        max_level=p.max_level,
        canonical_scale=p.canonical_scale,
        canonical_level=p.canonical_level,
    )
