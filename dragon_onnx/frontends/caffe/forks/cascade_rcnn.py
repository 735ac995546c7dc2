"""Cascade R-CNN, which grew out of MS-CNN and shares its other layers."""

from __future__ import annotations

from math import prod, sqrt
from typing import Any

import numpy as np

from dragon_onnx.core.graph import FLOAT, Tensor
from dragon_onnx.core.sizes import quotient, same_shape, same_size, show
from dragon_onnx.frontends.caffe.fork import Fork
from dragon_onnx.frontends.caffe.forks.mscnn import (
    MSCNN,
    cell_boxes,
    parts_of,
    proposals,
    require_limits,
)
from dragon_onnx.frontends.caffe.layers.bottoms import image_shape, with_four_axes
from dragon_onnx.frontends.caffe.table import Fit, Layer
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.detection.scored_boxes import ChosenOrNearest
from dragon_onnx.ops.elementwise import add, apply, cast, div, maximum, minimum, mul, sub
from dragon_onnx.ops.filtering import float_sizes
from dragon_onnx.ops.indexing import Gather
from dragon_onnx.ops.joining import concat, cut
from dragon_onnx.ops.reshaping import flatten, reshape, transpose

CASCADE = Fork("zhaoweicai/cascade-rcnn", "Cascade R-CNN", schema="cascade_rcnn", base=MSCNN)
_USUAL_SCALE = 256.0


@CASCADE.layer("BoxGroupOutput", evidence=Fit.PROOF, in_place=False)
def box_group_output(layer: Layer, *bottoms: Tensor) -> list[Tensor]:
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


def _stage_predictions(layer: Layer, group: Any, chances: Tensor, offsets: Tensor) -> list[Tensor]:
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
def scale_route(layer: Layer, rois: Tensor, *others: Tensor) -> list[Tensor]:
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
