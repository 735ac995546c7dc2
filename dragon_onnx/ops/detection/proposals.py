"""Faster R-CNN's proposals: from anchors' scores and offsets to rois, and their pyramid levels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import pairwise
from math import prod

import numpy as np

from dragon_onnx.core import random_inputs
from dragon_onnx.core.graph import FLOAT, Array, Sampler, Spec, Tensor
from dragon_onnx.core.operator import Operator
from dragon_onnx.core.sizes import guess, is_dynamic, same_size, show
from dragon_onnx.ops.builder import Builder
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.detection.priors import move_anchors
from dragon_onnx.ops.detection.samplers import Boxes, ImageInfo, Rois, Scores
from dragon_onnx.ops.detection.suppression import (
    Suppression,
    at_most,
    best_first,
    emit_best_first,
    emit_flat_places,
    emit_image_column,
    emit_rows_or,
)
from dragon_onnx.ops.reshaping import reshape, transpose
from dragon_onnx.ops.value import Value

_ONE_MORE_PIXEL = np.array([0, 0, 1, 1], FLOAT)

_PLACEHOLDER = np.array([[0, 0, 0, 1, 1]], FLOAT)


class SmallBoxes(Enum):
    """What becomes of a box with a side below the minimum."""

    REMOVED = auto()
    SCORE_ZERO = auto()
    SCORE_ZERO_AFTER_RANKING = auto()  # it still counts toward the top-k before suppression


@dataclass(frozen=True)
class SelectProposals(Operator):
    """From boxes (N, M, 4), scores (N, M) and image information: rois (R, 5) and scores (R).

    They are sorted by image, then by descending score. A side is x2 - x1 + 1.
    """

    before: int  # top-k before suppression
    after: int  # top-k after suppression
    overlap: float
    min_size: float
    small: SmallBoxes
    zoom_columns: tuple[int, int] = (
        2,
        2,
    )  # columns of the image information; they scale min_size along x and y
    near_boxes_overlap: bool = False  # boxes less than a pixel apart overlap, because of the + 1
    discrete = True

    @property
    def suppression(self) -> Suppression:
        return Suppression(self.overlap, self.after, inclusive=not self.near_boxes_overlap)

    def infer(self, boxes: Tensor, scores: Tensor, info: Tensor) -> list[Spec]:
        require(min(self.before, self.after) > 0, "it must keep at least one box")
        require(self.overlap >= 0, "its nms_thresh is negative")
        images, count = map(int, scores.shape)
        rows = guess(images * min(count, self.before, self.after))
        return [Spec((rows, 5), FLOAT), Spec((rows,), FLOAT)]

    def samplers(self, boxes: Tensor, scores: Tensor, info: Tensor) -> dict[int, Sampler]:
        side = 8 * max(self.min_size, 8)
        return {0: Boxes(side, side), 1: Scores(), 2: ImageInfo(side, side, int(info.shape[1]))}

    def run(self, boxes: Array, scores: Array, info: Array) -> list[Array]:
        least = info[:, None, list(self.zoom_columns)] * np.float32(self.min_size)
        small = (boxes[..., 2:] - boxes[..., :2] + 1 < least).any(axis=2)
        padded = boxes + _ONE_MORE_PIXEL if self.near_boxes_overlap else boxes
        rois, kept_scores = [], []
        for image, (given, is_small) in enumerate(zip(scores, small)):
            final = np.where(is_small, 0, given)
            if self.small is SmallBoxes.SCORE_ZERO_AFTER_RANKING:
                order = best_first(given, self.before)
            else:
                order = np.flatnonzero(~(is_small & (self.small is SmallBoxes.REMOVED)))
            order = order[best_first(final[order], self.before)]
            order = order[self.suppression.keep(padded[image, order])]
            rois.append(np.column_stack([np.full(len(order), image), boxes[image, order]]))
            kept_scores.append(final[order])
        return [np.vstack(rois), np.concatenate(kept_scores)]

    def translate(self, g: Builder, boxes: Value, scores: Value, info: Value) -> list[Value]:
        images, total = scores.shape
        count = at_most(total, self.before)
        if self.small is SmallBoxes.SCORE_ZERO_AFTER_RANKING:
            boxes, scores = _emit_ranked(g, boxes, scores, images, total, count)
            total = count
        least = g.Gather(info, self.zoom_columns, axis=1)
        least = least if self.min_size == 1 else least * self.min_size
        sides = g.slice(boxes, 2, 2, 4) - g.slice(boxes, 2, 0, 2) + 1
        slack = g.ReduceMin(sides - g.Unsqueeze(least, axes=[1]), axes=[2], keepdims=0)
        penalty = g.constant(-np.inf if self.small is SmallBoxes.REMOVED else 0, FLOAT)
        scores = g.Where(g.Less(slack, 0), penalty, scores)
        boxes, scores = _emit_ranked(g, boxes, scores, images, total, count)
        padded = boxes + _ONE_MORE_PIXEL if self.near_boxes_overlap else boxes
        kept = self.suppression.emit(g, padded, g.Greater(scores, -np.inf), images, count)
        image = emit_image_column(g, images, count)
        rois = g.Reshape(g.Concat(image, boxes, axis=2), [-1, 5])
        chosen = g.Reshape(kept, [-1])
        return [g.compress(x, chosen, 0) for x in (rois, g.Reshape(scores, [-1]))]


def _emit_ranked(
    g: Builder, boxes: Value, scores: Value, images: int, total: int, count: int
) -> tuple[Value, Value]:
    best, places = emit_best_first(g, scores, 1, total, count)
    places = emit_flat_places(g, places, 2, images, total)
    return g.Gather(g.Reshape(boxes, [-1, 4]), places, axis=0), best


def offsets_by_anchor(offsets: Tensor, per_cell: int, cells: Sequence[int]) -> Tensor:
    """Turn (N, 4 x anchors, *cells) into a row of four for each anchor and, within it, cell."""
    images, area = offsets.shape[0], prod(cells)
    complaint = (
        f"its offsets are {show(offsets.shape)}, but {per_cell} anchors in each of "
        f"{show(cells)} cells need {show((images, 4 * per_cell, *cells))}"
    )
    same_size(offsets.size, images * per_cell * 4 * area, complaint)
    by_anchor = transpose(reshape(offsets, (images, per_cell, 4, area)), (0, 1, 3, 2))
    return reshape(by_anchor, (images, per_cell * area, 4))


def propose(
    select: SelectProposals,
    anchors: Tensor,
    scores: Tensor,
    offsets: Tensor,
    info: Tensor,
    extent: Sequence[float],
) -> list[Tensor]:
    """Return rois and their scores. `extent` is the height and width that the anchors cover."""
    images, count = scores.shape[0], anchors.shape[0]
    same_size(
        scores.size,
        images * count,
        f"its scores are {show(scores.shape)}, but each image has {count} anchors",
    )
    complaint = (
        f"its image information is {show(info.shape)}, "
        f"not a row of height, width and zoom for each of {images} images"
    )
    require(info.rank == 2 and info.shape[1] >= 3 and not is_dynamic(info.shape[1]), complaint)
    same_size(info.shape[0], images, complaint)
    random_inputs.suggest(info, ImageInfo(extent[0], extent[1], info.shape[1]))
    boxes = move_anchors(anchors, offsets, info)
    return select.apply(boxes, reshape(scores, (images, count)), info)


@dataclass(frozen=True)
class RoisByLevel(Operator):
    """Distribute rois over pyramid levels. An empty level gets the row (0, 0, 0, 1, 1).

    A square of side `canonical_side` is on `canonical_level`, and each doubling goes up by one.
    """

    lowest: int
    highest: int
    canonical_level: int
    canonical_side: int
    discrete = True

    @property
    def levels(self) -> range:
        return range(self.lowest, self.highest + 1)

    def infer(self, rois: Tensor) -> list[Spec]:
        require(0 <= self.lowest <= self.highest, "its levels must rise from 0 or more")
        require(self.canonical_side > 0, "its canonical_scale must be positive")
        return [Spec((guess(rois.shape[0]), 5), FLOAT) for _ in self.levels]

    def samplers(self, rois: Tensor) -> dict[int, Sampler]:
        side = self.canonical_side * 2.0 ** (self.highest + 2 - self.canonical_level)
        return {0: Rois(1, Boxes(side, side))}

    def run(self, rois: Array) -> list[Array]:
        sides = rois[:, 3:] - rois[:, 1:3] + 1
        ratios = np.maximum(np.sqrt(sides[:, 0] * sides[:, 1]), 1) / np.float32(self.canonical_side)
        levels = np.trunc(self.canonical_level + np.log2(ratios, dtype=np.float64))
        levels = levels.clip(self.lowest, self.highest)
        return [rois[levels == level] if level in levels else _PLACEHOLDER for level in self.levels]

    def translate(self, g: Builder, rois: Value) -> list[Value]:
        _, x1, y1, x2, y2 = (g.Gather(rois, column, axis=1) for column in range(5))
        ratios = g.Max(g.Sqrt((x2 - x1 + 1) * (y2 - y1 + 1)), 1) / self.canonical_side
        # Comparing with powers of two is exact, where a runtime's logarithm is not.
        starts = [-np.inf, *(2.0 ** (n - self.canonical_level) for n in self.levels[1:]), np.inf]
        below = [g.Less(ratios, start) for start in starts]
        placeholder = g.constant(_PLACEHOLDER)
        return [
            emit_rows_or(g, rois, g.And(g.Not(below_start), below_end), placeholder, 1)
            for below_start, below_end in pairwise(below)
        ]
