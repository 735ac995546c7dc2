"""MS-CNN's choice among the boxes that all cells of several maps predict."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dragon_onnx.core.graph import FLOAT, INT64, Array, Sampler, Spec, Tensor
from dragon_onnx.core.operator import Operator
from dragon_onnx.core.sizes import guess
from dragon_onnx.ops.builder import Builder
from dragon_onnx.ops.detection.ranking import (
    at_most,
    best_first,
    emit_best_first,
    emit_counting,
    emit_rows_or,
)
from dragon_onnx.ops.detection.samplers import Boxes, Scores
from dragon_onnx.ops.detection.suppression import Suppression
from dragon_onnx.ops.value import Value

_NO_ROI, _NO_SCORED_ROI = np.array([[0, 1, 1, 10, 10]], FLOAT), np.zeros((1, 6), FLOAT)


@dataclass(frozen=True)
class SelectScoredBoxes(Operator):
    """From boxes (N, M, 4) as left, top, width and height, and scores (N, M): rois (R, 5), and
    the same with their scores (R, 6). They go by image and falling score.

    If there is none, each result has one stand-in row.
    """

    min_score: float
    min_size: float
    overlap: float
    before: int | None  # how many of an image's best go into suppression
    after: int | None  # how many may come out
    discrete = True

    def infer(self, boxes: Tensor, scores: Tensor) -> list[Spec]:
        images, total = map(int, scores.shape)
        rows = guess(images * at_most(at_most(total, self.before), self.after))
        return [Spec((rows, 5), FLOAT), Spec((rows, 6), FLOAT)]

    def samplers(self, boxes: Tensor, scores: Tensor) -> dict[int, Sampler]:
        side = 8 * max(self.min_size, 8)
        return {0: Boxes(side, side), 1: Scores(self.min_score)}

    def run(self, boxes: Array, scores: Array) -> list[Array]:
        large = (boxes[..., 2:] >= np.float32(self.min_size)).all(axis=2)
        corners = np.concatenate([boxes[..., :2], boxes[..., :2] + boxes[..., 2:]], axis=2)
        found = []
        for image, eligible in enumerate(large & (scores >= np.float32(self.min_score))):
            order = np.flatnonzero(eligible)
            order = order[best_first(scores[image, order], self.before)]
            order = order[Suppression(self.overlap, self.after).keep(corners[image, order])]
            columns = np.full(len(order), image), corners[image, order], scores[image, order]
            found.append(np.column_stack(columns))
        rows = np.vstack(found)
        return [rows[:, :5], rows] if len(rows) else [_NO_ROI, _NO_SCORED_ROI]

    def translate(self, g: Builder, boxes: Value, scores: Value) -> list[Value]:
        images, total = scores.shape
        count = at_most(total, self.before)
        starts, sides = g.slice(boxes, 2, 0, 2), g.slice(boxes, 2, 2, 4)
        small = g.Less(g.ReduceMin(sides, axes=[2], keepdims=0), self.min_size)
        barred = g.Or(small, g.Less(scores, self.min_score))
        scores = g.Where(barred, g.constant(-np.inf, FLOAT), scores)
        scores, places = emit_best_first(g, scores, 1, total, count)
        places = places + emit_counting(g, images, (-1, 1), INT64) * total
        corners = g.Reshape(g.Concat(starts, starts + sides, axis=2), [-1, 4])
        corners = g.Gather(corners, places, axis=0)
        suppression = Suppression(self.overlap, self.after)
        kept = suppression.emit(g, corners, g.Greater(scores, -np.inf), images, count)
        if self.after is not None and self.min_size <= 0:  # boxes without area evade the limit
            ranks = g.CumSum(g.cast(kept, FLOAT), np.int64(1))
            kept = g.And(kept, g.Less(ranks, self.after + 1))
        image = g.Expand(emit_counting(g, images, (-1, 1, 1)), [images, count, 1])
        rows = g.Reshape(g.Concat(image, corners, g.Unsqueeze(scores, axes=[2]), axis=2), [-1, 6])
        chosen = g.Reshape(kept, [-1])
        return [
            emit_rows_or(g, part, chosen, g.constant(stand_in), 1)
            for part, stand_in in ((g.slice(rows, 1, 0, 5), _NO_ROI), (rows, _NO_SCORED_ROI))
        ]
