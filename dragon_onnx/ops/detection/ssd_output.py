"""SSD's last step: from a box and scores for every prior to a list of detections."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dragon_onnx.core.graph import FLOAT, INT64, Array, Sampler, Spec, Tensor
from dragon_onnx.core.operator import Operator
from dragon_onnx.core.sizes import guess
from dragon_onnx.ops.builder import Builder
from dragon_onnx.ops.checks import require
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

LOWEST = float(np.finfo(FLOAT).min)
ROW_LENGTH = 7


@dataclass(frozen=True)
class SelectDetections(Operator):
    """From boxes (N, priors, 1 or classes, 4) and scores (N, priors, classes), (1, 1, rows, 7).

    A row is image, label, score and box; they go by image, label and falling score. If the whole
    batch has none, each image gets a row of its index and six -1.
    """

    background: int
    overlap: float
    decay: float = 1.0
    threshold: float = LOWEST  # a score must be above it
    per_class: int | None = None  # how many of the best go into suppression
    per_image: int | None = None  # how many of the best are left in the end
    discrete = True

    @property
    def suppression(self) -> Suppression:
        return Suppression(self.overlap, self.per_image, self.decay)

    def labels(self, classes: int) -> list[int]:
        return [label for label in range(classes) if label != self.background]

    def infer(self, boxes: Tensor, scores: Tensor) -> Spec:
        images, priors, classes = map(int, scores.shape)
        require(bool(self.labels(classes)), "it has no class but the background")
        candidates = len(self.labels(classes)) * at_most(priors, self.per_class)
        return Spec((1, 1, guess(images * at_most(candidates, self.per_image)), ROW_LENGTH), FLOAT)

    def samplers(self, boxes: Tensor, scores: Tensor) -> dict[int, Sampler]:
        return {0: Boxes(1, 1), 1: Scores(self.threshold)}

    def run(self, boxes: Array, scores: Array) -> Array:
        boxes = np.broadcast_to(boxes, (*scores.shape, 4))
        rows = np.vstack([self._detect(i, boxes[i], scores[i]) for i in range(len(scores))])
        if not len(rows):
            rows = np.full((len(scores), ROW_LENGTH), -1)
            rows[:, 0] = np.arange(len(scores))
        return rows[None, None]

    def _detect(self, image: int, boxes: Array, scores: Array) -> Array:
        found = []
        for label in self.labels(scores.shape[1]):
            priors = np.flatnonzero(scores[:, label] > np.float32(self.threshold))
            priors = priors[best_first(scores[priors, label], self.per_class)]
            priors = priors[self.suppression.keep(boxes[priors, label])]
            names = np.tile([image, label], (len(priors), 1))
            found.append(np.column_stack([names, scores[priors, label], boxes[priors, label]]))
        rows = np.vstack(found)
        return rows[np.sort(best_first(rows[:, 2], self.per_image))]

    def translate(self, g: Builder, boxes: Value, scores: Value) -> Value:
        # Every class of every image keeps `count` places, and a mask says which still matter.
        images, priors, classes = scores.shape
        labels = np.array(self.labels(classes), INT64)
        count = at_most(priors, self.per_class)
        by_class = g.Gather(g.Transpose(scores, perm=[0, 2, 1]), labels, axis=1)
        best, places = emit_best_first(g, by_class, 2, count)
        image = emit_counting(g, images, (-1, 1, 1), INT64)
        places = places + image * priors
        if boxes.shape[2] > 1:
            places = places * classes + labels[:, None]
        ranked = g.Gather(g.Reshape(boxes, [-1, 4]), g.Reshape(places, [-1]), axis=0)
        eligible = g.Greater(g.Reshape(best, [-1, count]), self.threshold)
        groups = g.Reshape(ranked, [-1, count, 4])
        kept = self.suppression.emit(g, groups, eligible, images * len(labels), count)
        if self.per_image is not None:
            kept = self._emit_best_of_image(g, best, kept, len(labels) * count)
        names = (g.cast(image, FLOAT), g.constant(labels[:, None], FLOAT))
        columns = [*(g.Expand(x, [images, len(labels), count]) for x in names), best]
        rows = g.Concat(*(g.Reshape(x, [-1, 1]) for x in columns), ranked, axis=1)
        blanks = g.full([images, ROW_LENGTH - 1], -1, FLOAT)
        stand_ins = g.Concat(g.Reshape(names[0], [-1, 1]), blanks, axis=1)
        chosen = emit_rows_or(g, rows, g.Reshape(kept, [-1]), stand_ins, images)
        return g.Reshape(chosen, [1, 1, -1, ROW_LENGTH])

    def _emit_best_of_image(self, g: Builder, scores: Value, kept: Value, count: int) -> Value:
        scores = g.Where(g.Reshape(kept, [-1, count]), g.Reshape(scores, [-1, count]), LOWEST)
        best, places = emit_best_first(g, scores, 1, at_most(count, self.per_image))
        blank = g.full(g.Shape(scores), LOWEST, FLOAT)
        return g.Greater(g.ScatterElements(blank, places, best, axis=1), LOWEST)
