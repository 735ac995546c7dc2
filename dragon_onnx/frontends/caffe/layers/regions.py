"""The layers of the region networks: Fast and Faster R-CNN, R-FCN and PVANet."""

from __future__ import annotations

from typing import Any

import numpy as np

from dragon_onnx.core.errors import ModelError, quoted
from dragon_onnx.core.graph import Array, Tensor
from dragon_onnx.core.sizes import same_size, show
from dragon_onnx.formats.flat_yaml import read_numbers
from dragon_onnx.frontends.caffe.table import Layer, caffe_layer
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.detection.priors import anchor_sides, anchors
from dragon_onnx.ops.detection.proposals import (
    SelectProposals,
    SmallBoxes,
    offsets_by_anchor,
    propose,
)
from dragon_onnx.ops.detection.region_align import RoiAlign
from dragon_onnx.ops.detection.region_pooling import PositionSensitivePool, RoiMaxPool
from dragon_onnx.ops.detection.regions import roi_rows
from dragon_onnx.ops.functions import round_half_away
from dragon_onnx.ops.joining import cut
from dragon_onnx.ops.reshaping import reshape, unsqueeze

# py-faster-rcnn keeps these in its code and its default configuration, not in the prototxt.
_FASTER_RCNN_BASE = 16
_FASTER_RCNN_RATIOS = (0.5, 1, 2)
_FASTER_RCNN_SCALES = (8, 16, 32)
_FASTER_RCNN_TEST = SelectProposals(
    before=6000,
    after=300,
    overlap=0.7,
    min_size=16,
    small=SmallBoxes.REMOVED,
    near_boxes_overlap=True,
)


@caffe_layer("ROIPooling", source="rbgirshick/caffe-fast-rcnn")
def roi_pooling(layer: Layer, x: Tensor, rois: Tensor) -> Tensor:
    p = layer.param.roi_pooling_param
    return RoiMaxPool((p.pooled_h, p.pooled_w), p.spatial_scale)(x, roi_rows(rois))


@caffe_layer("PSROIPooling", source="daijifeng001/caffe-rfcn")
def psroi_pooling(layer: Layer, x: Tensor, rois: Tensor) -> Tensor:
    p = layer.param.psroi_pooling_param
    pool = PositionSensitivePool((p.group_size, p.group_size), p.spatial_scale, p.output_dim)
    return pool(x, roi_rows(rois))


@caffe_layer("ROIAlign", source="Cambricon/caffe")
def roi_align(layer: Layer, x: Tensor, rois: Tensor) -> Tensor:
    """Averages, with no half-pixel shift; some forks' layers of this name take maxima."""
    p = layer.param.roi_align_param
    return RoiAlign((p.pooled_h, p.pooled_w), p.spatial_scale, p.sampling_ratio)(x, roi_rows(rois))


@caffe_layer("Proposal", source="sanghoon/caffe")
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
    return _propose(select, sides, p.base_size, p.feat_stride, scores, offsets, info)


def is_faster_rcnn_proposal(python_param: Any) -> bool:
    """Whether a Python layer is py-faster-rcnn's proposal layer."""
    return (python_param.module, python_param.layer) == ("rpn.proposal_layer", "ProposalLayer")


def faster_rcnn_proposal(layer: Layer, *bottoms: Tensor) -> list[Tensor]:
    """Compute what py-faster-rcnn's proposal layer does under its default test settings."""
    require(len(bottoms) == 3, f"it has {len(bottoms)} inputs, but takes 3")
    settings = read_numbers(layer.param.python_param.param_str, "its param_str")
    stride, scales = settings.pop("feat_stride", None), settings.pop("scales", _FASTER_RCNN_SCALES)
    if unknown := [key for key in settings if not layer.ignores(key)]:
        raise ModelError(
            f"its param_str has {quoted(unknown)}, which py-faster-rcnn's own layer does not read",
            "Export its bottoms with --output or, if that makes no difference, "
            f"pass --ignore-field {unknown[0]}.",
        )
    if not isinstance(stride, float) or not isinstance(scales, tuple):
        raise ModelError("its param_str needs a number as feat_stride, and any scales as a list")
    sides = anchor_sides(_FASTER_RCNN_BASE, _FASTER_RCNN_RATIOS, scales, np.rint)
    rois, scores = _propose(_FASTER_RCNN_TEST, sides, _FASTER_RCNN_BASE, stride, *bottoms)
    return [rois, unsqueeze(scores, [1])]


def _propose(
    select: SelectProposals,
    sides: Array,
    base: int,
    stride: float,
    scores: Tensor,
    offsets: Tensor,
    info: Tensor,
) -> list[Tensor]:
    complaint = f"its scores are {show(scores.shape)}, but its anchors need 1x{2 * len(sides)}xHxW"
    require(scores.rank == 4, complaint)
    same_size(scores.shape[0], 1, f"it takes one image, not {scores.shape[0]}")
    same_size(scores.shape[1], 2 * len(sides), complaint)
    cells = scores.shape[2:]
    return propose(
        select,
        anchors(cells, stride, base / 2, sides),
        cut(scores, 1, len(sides), None),  # the first half is for the background
        offsets_by_anchor(offsets, len(sides), cells),
        info if info.rank == 2 else reshape(info, (1, -1)),
        [int(size) * stride for size in cells],
    )
