"""MS-CNN and Cascade R-CNN: proposals from several maps, rois with context, and their boxes."""

from __future__ import annotations

from math import prod, sqrt
from typing import Any

import numpy as np

from dragon_onnx.core import random_inputs
from dragon_onnx.core.graph import FLOAT, INT64, Array, Tensor
from dragon_onnx.core.problems import Code
from dragon_onnx.core.sizes import Shape, quotient, same_shape, same_size, show
from dragon_onnx.frontends.caffe.fork import Fork
from dragon_onnx.frontends.caffe.table import CaffeLayer, Fit, image_shape, with_four_axes
from dragon_onnx.ops.arrays import flip
from dragon_onnx.ops.bilinear import ReadBilinear, filled_unless
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.detection.priors import cell_positions
from dragon_onnx.ops.detection.region_pooling import RoiMaxPool
from dragon_onnx.ops.detection.regions import roi_rows
from dragon_onnx.ops.detection.samplers import Boxes, Rois
from dragon_onnx.ops.detection.scored_boxes import ChosenOrNearest, SelectScoredBoxes
from dragon_onnx.ops.elementwise import add, apply, cast, div, maximum, minimum, mul, sub
from dragon_onnx.ops.indexing import Gather
from dragon_onnx.ops.joining import concat, cut
from dragon_onnx.ops.reduction import reduce
from dragon_onnx.ops.reshaping import flatten, reshape, transpose, unsqueeze
from dragon_onnx.ops.resize import float_sizes

MSCNN = Fork("zhaoweicai/mscnn", "MS-CNN", schema="mscnn")
_OWN_TYPES = ("BoxOutput", "BoxGroupOutput", "DecodeBBox")


@MSCNN.layer("BoxOutput", evidence=Fit.PROOF, in_place=False)
def box_output(layer: CaffeLayer, first: Tensor, *others: Tensor) -> list[Tensor]:
    """The number of rois varies. `nms_type` IOU only."""
    p, maps = layer.param.box_output_param, (first, *others)
    require(
        len(p.field_h) == len(p.field_w) == len(p.downsample_rate) == len(maps),
        f"it needs a field_h, a field_w and a downsample_rate for each of its {len(maps)} bottoms",
    )
    require_limits(p)
    for x in maps:
        complaint = f"its bottoms are {show(first.shape)} and {show(x.shape)}"
        same_shape(image_shape(x)[:2], first.shape[:2], f"{complaint}, but N and C must be alike")
    require(first.shape[1] >= 6, "its bottoms need two or more scores and four offsets as channels")
    found = [_predictions(layer, x, position) for position, x in enumerate(maps)]
    # Among equal scores the fork takes the later box first.
    boxes, scores = (flip(concat(parts, 1), [1]) for parts in zip(*found))
    return proposals(p, boxes, scores, inclusive=False)


def require_limits(p: Any) -> None:
    require(min(p.field_whr, p.field_xyr) > 0, "its field_whr and field_xyr must be above 0")
    require(p.iou_thr >= 0, "its iou_thr is negative")
    require(
        p.nms_type not in ("IOMU", "IOFU"),  # to the fork, every other word means IOU
        f"its nms_type, {p.nms_type}, is not supported",
        "Export its bottoms with --output.",
    )


def proposals(p: Any, boxes: Tensor, scores: Tensor, *, inclusive: bool) -> list[Tensor]:
    limits = p.max_nms_num or None, p.max_post_nms_num or None
    select = SelectScoredBoxes(p.fg_thr, p.min_size, p.iou_thr, *limits, inclusive)
    return [unsqueeze(rows, [2, 3]) for rows in select.apply(boxes, scores)]


def _predictions(layer: CaffeLayer, x: Tensor, position: int) -> tuple[Tensor, Tensor]:
    """Return each cell's box, as left, top, width and height, and its score."""
    p, (images, channels, height, width) = layer.param.box_output_param, x.shape
    field = np.array([p.field_w[position], p.field_h[position]], FLOAT)
    stride, classes = p.downsample_rate[position], channels - 4
    cells = transpose(flatten(x, 2), (0, 2, 1))
    scores = sub(reduce("Max", cut(cells, 2, 1, classes), [2], keep=True), cut(cells, 2, 0, 1))
    offsets = cut(cells, 2, classes, None)
    starts, sides = cell_boxes(layer, p, offsets, field, stride, (height, width))
    starts = maximum(starts, 0)
    sides = minimum(sides, sub(float_sizes(width * stride, height * stride), starts))
    return concat([starts, sides], 2), reshape(scores, (images, cells.shape[1]))


def cell_boxes(
    layer: CaffeLayer, p: Any, offsets: Tensor, field: Array, stride: int, cells: Shape
) -> tuple[Tensor, Tensor]:
    """From offsets (..., cells, 4), return the first corner and the sides of each cell's box."""
    shifts, growths = _offsets(layer, offsets)
    shifts = minimum(maximum(shifts, -1 / p.field_xyr), 1 / p.field_xyr)
    places = flatten(cell_positions(cells, [1, 0], [0, 1]), 0, 2)
    centres = add(mul(shifts, field), mul(add(places, 0.5), stride))
    # The fork limits the logarithm. A side at its limit often equals min_size, so there it must
    # not depend on the last digit of a runtime's Exp.
    least, most = np.exp(np.log(np.array([1 / p.field_whr, p.field_whr], FLOAT)).astype(float))
    sides = mul(minimum(maximum(apply("Exp", growths), least), most), field)
    return sub(centres, mul(sides, 0.5)), sides


def _offsets(layer: CaffeLayer, x: Tensor) -> tuple[Tensor, Tensor]:
    """Return the two shifts and the two logarithms of growth on x's last axis."""
    p = layer.param.bbox_reg_param
    if p.bbox_mean and p.bbox_std:
        require(len(p.bbox_mean) == len(p.bbox_std) == 4, "it needs four bbox_mean and bbox_std")
        x = add(mul(x, list(p.bbox_std)), list(p.bbox_mean))
    return cut(x, x.rank - 1, 0, 2), cut(x, x.rank - 1, 2, 4)


@MSCNN.layer("DecodeBBox", evidence=Fit.PROOF, in_place=False)
def decode_boxes(layer: CaffeLayer, offsets: Tensor, rois: Tensor) -> Tensor:
    require(not layer.trains, "with `phase: TRAIN` it drops boxes", "Remove its `phase`.")
    image, low, high = parts_of(rois)
    complaint = f"its offsets are {show(offsets.shape)}, but it needs 8 for each of its rois"
    require(offsets.rank >= 2, complaint)
    offsets = flatten(offsets, 1)
    same_shape(offsets.shape, (image.shape[0], 8), complaint)
    shifts, growths = _offsets(layer, cut(offsets, 1, 4, 8))  # the first four are the background's
    old_sides = add(sub(high, low), 1)
    centres = add(mul(shifts, old_sides), mul(add(high, low), 0.5))
    spans = sub(mul(old_sides, apply("Exp", growths)), 1)
    low = sub(centres, mul(spans, 0.5))
    return reshape(concat([image, low, add(low, spans)], 1), (image.shape[0], 5, 1, 1))


def parts_of(rois: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the rois' images, first corners and last corners."""
    rows = roi_rows(rois)
    return cut(rows, 1, 0, 1), cut(rows, 1, 1, 3), cut(rows, 1, 3, 5)


def _with_context(p: Any, x: Tensor, rois: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the parts of the rois, each grown on all sides by `pad_ratio` of its size."""
    images, _, height, width = map(int, image_shape(x))
    require(min(p.pooled_h, p.pooled_w) > 0, "its pooled_h and pooled_w must be above 0")
    require(p.spatial_scale > 0, "its spatial_scale must be positive")
    image, low, high = parts_of(rois)
    random_inputs.suggest(
        rois, Rois(images, Boxes(height / p.spatial_scale, width / p.spatial_scale))
    )
    if not p.pad_ratio:
        return image, low, high
    margins = mul(add(sub(high, low), 1), p.pad_ratio)
    return image, sub(low, margins), add(high, margins)


@MSCNN.layer("ROIPooling", evidence=Fit.IF_KNOWN)
def roi_pooling(layer: CaffeLayer, x: Tensor, rois: Tensor) -> Tensor:
    """With `pad_ratio`."""
    p = layer.param.roi_pooling_param
    rows = concat(_with_context(p, x, rois), 1) if p.pad_ratio else roi_rows(rois)
    return RoiMaxPool((p.pooled_h, p.pooled_w), p.spatial_scale)(x, rows)


@MSCNN.layer("ROIAlign", evidence=Fit.IF_KNOWN)
def roi_align(layer: CaffeLayer, x: Tensor, rois: Tensor) -> Tensor:
    """One sample at each corner of each bin, so the top has a row and a column more."""
    p = layer.param.roi_pooling_param
    require(
        p.HasField("pad_ratio")
        or (layer.options.fork is not None and MSCNN in layer.options.fork.lineage())
        or any(other.message.type in _OWN_TYPES for other in layer.net.layers),
        "several forks have a ROIAlign with a roi_pooling_param, and give it different numbers",
        f"If the model was made for MS-CNN, pass --fork {MSCNN.name}. If not, export its bottoms "
        "with --output, or supply the layer with --plugin.",
        Code.AMBIGUOUS,
        [{"fork": MSCNN.name}],
    )
    image, *corners = _with_context(p, x, rois)
    low, high = (sub(mul(corner, p.spatial_scale), 0.5) for corner in corners)
    positions, checks = [], []
    for column, bins, size, shape in (
        (1, p.pooled_h, x.shape[2], (-1, 1)),
        (0, p.pooled_w, x.shape[3], (1, -1)),
    ):
        start, end = (unsqueeze(cut(corner, 1, column, column + 1), [2]) for corner in (low, high))
        length = sub(end, start)
        position = add(start, mul(np.arange(bins + 1).reshape(shape), div(length, bins)))
        positions.append(position)
        checks += [
            apply("Greater", length, 0),
            apply("GreaterOrEqual", position, -0.5),
            apply("LessOrEqual", position, sub(float_sizes(size), 0.5)),
        ]
    values = ReadBilinear()(x, unsqueeze(cast(image, INT64), [2]), *positions)
    return filled_unless(checks, values, 0)


CASCADE = Fork("zhaoweicai/cascade-rcnn", "Cascade R-CNN", schema="cascade_rcnn", base=MSCNN)
_USUAL_SCALE = 256.0


@CASCADE.layer("BoxGroupOutput", evidence=Fit.PROOF, in_place=False)
def box_group_output(layer: CaffeLayer, *bottoms: Tensor) -> list[Tensor]:
    """The number of rois varies. `nms_type` IOU only."""
    p = layer.param.box_group_output_param
    require(
        0 < len(bottoms) == 2 * len(p.box_group_param),
        "it needs two bottoms, the probabilities and the offsets, for each box_group_param",
    )
    require_limits(p)
    found = [
        _stage_predictions(layer, *each)
        for each in zip(p.box_group_param, bottoms[::2], bottoms[1::2])
    ]
    boxes, scores = (concat(parts, 1) for parts in zip(*found))
    return proposals(p, boxes, scores, inclusive=True)


def _stage_predictions(
    layer: CaffeLayer, group: Any, chances: Tensor, offsets: Tensor
) -> list[Tensor]:
    """Return each image's boxes, as corners, and their scores. An item is one field of an image."""
    (items, _, *cells), count = image_shape(chances), len(group.field_w)
    require(0 < count == len(group.field_h), "it needs a field_h for each field_w")
    require(int(items) % count == 0, f"it has {count} fields for a bottom of {show(chances.shape)}")
    needed = (items, 4, *cells)
    same_shape(offsets.shape, needed, f"its offsets are {show(offsets.shape)}, not {show(needed)}")
    images, area = quotient([items], [count]), prod(cells)
    fields = np.array([group.field_w, group.field_h], FLOAT).T[:, None]
    offsets = transpose(reshape(offsets, (images, count, 4, area)), (0, 1, 3, 2))
    p = layer.param.box_group_output_param
    starts, sides = cell_boxes(layer, p, offsets, fields, group.stride, tuple(cells))
    bounds = float_sizes(cells[1] * group.stride, cells[0] * group.stride)
    corners = concat([maximum(starts, 0), minimum(sub(add(starts, sides), 1), bounds)], 3)
    scores = sub(1, cut(chances, 1, 0, 1))
    return [reshape(corners, (images, count * area, 4)), reshape(scores, (images, count * area))]


@CASCADE.layer("ScaleRoute", evidence=Fit.PROOF, in_place=False)
def scale_route(layer: CaffeLayer, rois: Tensor, *others: Tensor) -> list[Tensor]:
    """The rois of a range of sizes or, if there is none, the one nearest to its middle."""
    p = layer.param.scale_route_param
    ends = [getattr(p, name) for name in ("low_scale", "high_scale") if p.HasField(name)]
    require(
        ends == sorted(ends) and all(end > 0 for end in ends),
        "its low_scale and high_scale must be above 0, and in that order",
    )
    middle = sqrt(ends[0] * ends[-1]) if ends else _USUAL_SCALE
    _, low, high = parts_of(rois)
    spans = sub(high, low)
    sides = mul(add(spans, 1), cast(apply("GreaterOrEqual", spans, 0), FLOAT))
    scales = apply("Sqrt", flatten(mul(cut(sides, 1, 0, 1), cut(sides, 1, 1, 2))))
    chosen = apply("GreaterOrEqual", scales, p.low_scale)
    if p.HasField("high_scale"):
        chosen = apply("And", chosen, apply("Less", scales, p.high_scale))
    ratios = minimum(div(scales, middle), div(middle, maximum(scales, 1)))
    alike = (x.message for x in layer.net.layers if x.message.type == layer.param.type)
    routes = sum(x.bottom[:1] == layer.param.bottom[:1] for x in alike)
    rows = ChosenOrNearest(routes)(chosen, ratios)
    tops = []
    for x in map(with_four_axes, (rois, *others)):
        same_size(x.shape[0], rois.shape[0], f"its bottom {show(x.shape)} needs a row for each roi")
        tops.append(Gather(0)(x, rows))
    return tops
