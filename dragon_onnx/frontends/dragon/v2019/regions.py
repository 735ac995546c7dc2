"""Proposals, and pooling over them."""

from __future__ import annotations

from dragon_onnx.core.graph import FLOAT, Tensor
from dragon_onnx.core.sizes import show
from dragon_onnx.frontends.dragon.table import Floats, Ints, Op, dragon2019
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.detection.priors import anchor_sides, anchors
from dragon_onnx.ops.detection.proposals import (
    RoisByLevel,
    SelectProposals,
    SmallBoxes,
    offsets_by_anchor,
    propose,
)
from dragon_onnx.ops.detection.region_align import RoiAlign
from dragon_onnx.ops.detection.region_pooling import RoiMaxPool
from dragon_onnx.ops.detection.regions import roi_rows
from dragon_onnx.ops.functions import round_half_away
from dragon_onnx.ops.joining import concat


@dragon2019("ROIPool")
def roi_pool(
    op: Op, x: Tensor, rois: Tensor, *, pool_h: int, pool_w: int, spatial_scale: float = 1.0
) -> Tensor:
    return RoiMaxPool((pool_h, pool_w), spatial_scale)(x, roi_rows(rois))


@dragon2019("ROIAlign")
def roi_align(
    op: Op,
    x: Tensor,
    rois: Tensor,
    *,
    pool_h: int,
    pool_w: int,
    spatial_scale: float = 1.0,
    sampling_ratio: int = 2,
) -> Tensor:
    return RoiAlign((pool_h, pool_w), spatial_scale, max(sampling_ratio, 0))(x, roi_rows(rois))


@dragon2019("Proposal", inert=["score_thresh"])
def proposal(
    op: Op,
    *inputs: Tensor,
    strides: Ints,
    ratios: Floats,
    scales: Floats,
    det_type: str = "RCNN",
    pre_nms_top_n: int = 6000,
    post_nms_top_n: int = 300,
    nms_thresh: float = 0.7,
    min_size: int = 16,
    min_level: int = 2,
    max_level: int = 5,
    canonical_scale: int = 224,
    canonical_level: int = 4,
) -> list[Tensor]:
    """The number of rois varies. `det_type` RETINANET is refused."""
    require(
        det_type == "RCNN",
        f"its det_type is {det_type!r}, and only 'RCNN' is supported",
        "Export its scores and offsets with --output, and decode them yourself.",
    )
    require(len(strides) > 0, "it needs at least one stride")
    needed = 3 if len(strides) == 1 else 3 + len(strides)
    require(
        len(inputs) == needed or (len(strides), len(inputs)) == (1, 4),
        f"it has {len(inputs)} inputs, but takes {needed} with {len(strides)} strides",
    )
    require(all(x.dtype == FLOAT for x in inputs[-3:]), "its inputs must be float32")
    maps, (scores, offsets, info) = inputs[: len(strides)], inputs[-3:]
    for x in maps:
        require(x.rank == 4, f"its input {x.name!r} is {show(x.shape)}, but needs four axes")
    if len(strides) > 1 and len(set(scales)) > 1:
        op.log.warnings.append(f"{op.origin}: as in Dragon, all levels use the first of its scales")
    grids = []
    for x, stride in zip(maps, strides):
        sides = anchor_sides(stride, ratios, scales[:1] if maps[1:] else scales, round_half_away)
        grids.append(anchors(x.shape[2:], stride, stride / 2, sides))
    grid = concat(grids, 0) if maps[1:] else grids[0]
    if maps[1:]:
        offsets = offsets_by_anchor(offsets, 1, grid.shape[:1])
    else:
        offsets = offsets_by_anchor(offsets, len(sides), maps[0].shape[2:])
    select = SelectProposals(
        pre_nms_top_n, post_nms_top_n, nms_thresh, min_size, SmallBoxes.SCORE_ZERO_AFTER_RANKING
    )
    extent = [int(size) * strides[0] for size in maps[0].shape[2:]]
    rois, _ = propose(select, grid, scores, offsets, info, extent)
    if op.outputs == 1:
        return [rois]
    require(
        op.outputs == max_level - min_level + 1,
        f"it has {op.outputs} outputs for the levels {min_level} to {max_level}",
    )
    return RoisByLevel(min_level, max_level, canonical_level, canonical_scale).apply(rois)
