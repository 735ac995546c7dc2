"""Box selection in MS-CNN and Cascade R-CNN, across the cells of several maps."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from dragon_onnx.core.graph import FLOAT, INT64, Array, Sampler, Spec, Tensor
from dragon_onnx.core.operator import Operator
from dragon_onnx.core.sizes import guess
from dragon_onnx.ops.builder import Builder
from dragon_onnx.ops.detection.samplers import Boxes, Scores
from dragon_onnx.ops.detection.suppression import (
    Suppression,
    at_most,
    best_first,
    emit_best_first,
    emit_counting,
    emit_flat_places,
    emit_image_column,
    emit_rows_or,
)
from dragon_onnx.ops.value import Value

_NO_ROI, _NO_SCORED_ROI = np.array([[0, 1, 1, 10, 10]], FLOAT), np.zeros((1, 6), FLOAT)


@dataclass(frozen=True)
class SelectScoredBoxes(Operator):
    """Select among boxes (N, M, 4), as left, top, width and height, by scores (N, M).

    Returns rois (R, 5), and the same with their scores (R, 6), by image and descending score.

    If no box is selected, each result has one placeholder row.
    """

    min_score: float
    min_size: float
    overlap: float
    before: int | None  # top-k per image before suppression
    after: int | None  # top-k after suppression
    inclusive: bool = False  # the boxes are corners instead, and a side is x2 - x1 + 1
    discrete = True

    @property
    def suppression(self) -> Suppression:
        return Suppression(self.overlap, self.after, inclusive=self.inclusive)

    def _sides_and_ends(self, starts: Any, rest: Any) -> tuple[Any, Any]:
        return (rest - starts + 1, rest) if self.inclusive else (rest, starts + rest)

    def infer(self, boxes: Tensor, scores: Tensor) -> list[Spec]:
        images, total = map(int, scores.shape)
        rows = guess(images * at_most(at_most(total, self.before), self.after))
        return [Spec((rows, 5), FLOAT), Spec((rows, 6), FLOAT)]

    def samplers(self, boxes: Tensor, scores: Tensor) -> dict[int, Sampler]:
        side = 8 * max(self.min_size, 8)
        return {0: Boxes(side, side), 1: Scores(self.min_score)}

    def run(self, boxes: Array, scores: Array) -> list[Array]:
        sides, ends = self._sides_and_ends(boxes[..., :2], boxes[..., 2:])
        large = (sides >= np.float32(self.min_size)).all(axis=2)
        corners = np.concatenate([boxes[..., :2], ends], axis=2)
        found = []
        for image, eligible in enumerate(large & (scores >= np.float32(self.min_score))):
            order = np.flatnonzero(eligible)
            order = order[best_first(scores[image, order], self.before)]
            order = order[self.suppression.keep(corners[image, order])]
            columns = np.full(len(order), image), corners[image, order], scores[image, order]
            found.append(np.column_stack(columns))
        rows = np.vstack(found)
        return [rows[:, :5], rows] if len(rows) else [_NO_ROI, _NO_SCORED_ROI]

    def translate(self, g: Builder, boxes: Value, scores: Value) -> list[Value]:
        images, total = scores.shape
        count = at_most(total, self.before)
        starts = g.slice(boxes, 2, 0, 2)
        sides, ends = self._sides_and_ends(starts, g.slice(boxes, 2, 2, 4))
        small = g.Less(g.ReduceMin(sides, axes=[2], keepdims=0), self.min_size)
        barred = g.Or(small, g.Less(scores, self.min_score))
        scores = g.Where(barred, g.constant(-np.inf, FLOAT), scores)
        scores, places = emit_best_first(g, scores, 1, total, count)
        places = emit_flat_places(g, places, 2, images, total)
        corners = g.Reshape(g.Concat(starts, ends, axis=2), [-1, 4])
        corners = g.Gather(corners, places, axis=0)
        kept = self.suppression.emit(g, corners, g.Greater(scores, -np.inf), images, count)
        if self.after is not None and self.min_size <= 0:  # boxes without area evade the limit
            ranks = g.CumSum(g.cast(kept, FLOAT), np.int64(1))
            kept = g.And(kept, g.Less(ranks, self.after + 1))
        image = emit_image_column(g, images, count)
        rows = g.Reshape(g.Concat(image, corners, g.Unsqueeze(scores, axes=[2]), axis=2), [-1, 6])
        chosen = g.Reshape(kept, [-1])
        return [
            emit_rows_or(g, part, chosen, g.constant(placeholder), 1)
            for part, placeholder in ((g.slice(rows, 1, 0, 5), _NO_ROI), (rows, _NO_SCORED_ROI))
        ]


@dataclass(frozen=True)
class ChosenOrNearest(Operator):
    """Return the indices of the set flags or, if none is set, of the greatest nearness.

    Both inputs are (R,). The first of equal nearnesses wins.
    """

    routes: int  # among how many such operators the flags are likely to be shared out
    discrete = True

    def infer(self, chosen: Tensor, nearness: Tensor) -> Spec:
        return Spec((guess(int(chosen.shape[0]) // self.routes),), INT64)

    def run(self, chosen: Array, nearness: Array) -> Array:
        return np.flatnonzero(chosen) if chosen.any() else np.argmax(nearness, keepdims=True)

    def translate(self, g: Builder, chosen: Value, nearness: Value) -> Value:
        nearest = g.cast(g.ArgMax(g.Reshape(nearness, [1, -1]), axis=1), FLOAT)
        positions = emit_counting(g, chosen.shape[0], (-1, 1))
        return g.cast(g.Reshape(emit_rows_or(g, positions, chosen, nearest, 1), [-1]), INT64)
