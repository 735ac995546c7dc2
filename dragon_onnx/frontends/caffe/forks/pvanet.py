"""PVANet, which has Faster R-CNN's proposals as a layer of its own."""

from __future__ import annotations

from dragon_onnx.core.graph import Tensor
from dragon_onnx.frontends.caffe.fork import Fork
from dragon_onnx.frontends.caffe.forks.faster_rcnn import FAST_RCNN, proposals
from dragon_onnx.frontends.caffe.table import Layer
from dragon_onnx.ops.detection.priors import anchor_sides
from dragon_onnx.ops.detection.proposals import (
    SelectProposals,
    SmallBoxes,
)
from dragon_onnx.ops.functions import round_half_away

PVANET = Fork("sanghoon/caffe", "PVANet", schema="pvanet", base=FAST_RCNN)


@PVANET.layer("Proposal")
def proposal(layer: Layer, scores: Tensor, offsets: Tensor, info: Tensor) -> list[Tensor]:
    """One image at a time. The number of rois varies."""
    p = layer.param.proposal_param
    select = SelectProposals(
        p.pre_nms_topn,
        p.post_nms_topn,
        p.nms_thresh,
        p.min_size,
        SmallBoxes.SCORE_ZERO,
        zoom_columns=(3 if info.size > 3 else 2, 2),
    )
    sides = anchor_sides(p.base_size, p.ratio, p.scale, round_half_away)
    return proposals(select, sides, p.base_size, p.feat_stride, scores, offsets, info)
