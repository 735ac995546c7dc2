"""Thresholds and suppression where all classes share the boxes, and nothing limits their number."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dragon_onnx.core.graph import FLOAT, INT64, Array, Sampler, Spec, Tensor
from dragon_onnx.core.operator import Operator
from dragon_onnx.ops.builder import Builder
from dragon_onnx.ops.detection.results import PadRows, Selection, SortRows
from dragon_onnx.ops.detection.samplers import Boxes, Scores
from dragon_onnx.ops.detection.suppression import Suppression, best_first
from dragon_onnx.ops.elementwise import Elementwise, Labelled
from dragon_onnx.ops.value import Value


@dataclass(frozen=True)
class BoxRows(Labelled):
    """An output whose rows are a box's centre, width and height, its objectness and its scores."""

    keeps_order = moves_values = False  # so that those who look for it do not look through it


@dataclass(frozen=True)
class ScoresAbove(Elementwise):
    """x where it is above the threshold, otherwise 0."""

    threshold: float
    discrete = True

    def run(self, x: Array) -> Array:
        return np.where(x > np.float32(self.threshold), x, 0)

    def translate(self, g: Builder, x: Value) -> Value:
        if g.opset < 10:
            return x * g.cast(g.Greater(x, self.threshold), x.dtype)
        return g.ThresholdedRelu(x, alpha=self.threshold)


@dataclass(frozen=True)
class UnsuppressedScores(Operator):
    """From corners (N, M, 4) and scores (N, M, classes): the scores, with 0 for those that go.

    A score goes if it is not above `threshold`, which is 0 or more, or if a better box of its class
    stays and overlaps its box by more than `overlap`.
    """

    threshold: float
    overlap: float
    discrete = True

    def infer(self, boxes: Tensor, scores: Tensor) -> Spec:
        return scores.spec

    def samplers(self, boxes: Tensor, scores: Tensor) -> dict[int, Sampler]:
        return {0: Boxes(1, 1), 1: Scores(self.threshold)}

    def run(self, boxes: Array, scores: Array) -> Array:
        kept, eligible = np.zeros_like(scores), scores > np.float32(self.threshold)
        for image, label in np.argwhere(eligible.any(axis=1)):
            order = np.flatnonzero(eligible[image, :, label])
            order = order[best_first(scores[image, order, label])]
            order = order[Suppression(self.overlap).keep(boxes[image, order])]
            kept[image, order, label] = scores[image, order, label]
        return kept

    def translate(self, g: Builder, boxes: Value, scores: Value) -> Value:
        images, count, classes = scores.shape
        by_class = ScoresAbove(self.threshold).translate(g, g.Transpose(scores, perm=[0, 2, 1]))
        if self.overlap < 1:
            shape = (images, classes, count)
            by_class = Suppression(self.overlap).emit_for_classes(g, boxes, by_class, shape)
        return g.Transpose(by_class, perm=[0, 2, 1])


@dataclass(frozen=True)
class SelectByClass(Selection):
    """A row for each of the UnsuppressedScores, by image, box and label. Labels count from 0."""

    threshold: float
    overlap: float

    @property
    def suppression(self) -> UnsuppressedScores:
        return UnsuppressedScores(self.threshold, self.overlap)

    def most_per_image(self, priors: int, classes: int) -> int:
        return priors * classes

    def run(self, boxes: Array, scores: Array) -> Array:
        kept = self.suppression.run(boxes, scores)
        images, priors, labels = places = np.nonzero(kept)
        rows = np.column_stack([images, labels, kept[places], boxes[images, priors]])
        return (rows if len(rows) else self.blanks(len(scores)))[None, None]

    def translate(self, g: Builder, boxes: Value, scores: Value) -> Value:
        images, priors, classes = scores.shape
        kept = g.Reshape(self.suppression.translate(g, boxes, scores), [-1])
        # The first place is always taken, and dropped at the end: runtimes fail on empty tensors.
        taken = g.Greater(g.Concat(g.constant([1], FLOAT), kept, axis=0), 0)
        places = g.Squeeze(g.nonzero(taken), axes=[0])
        best = g.Gather(g.Concat(g.constant([0], FLOAT), kept, axis=0), places, axis=0)
        places = (places - 1) * g.cast(g.Greater(best, 0), INT64)
        box = places / g.constant(classes, INT64)
        names = box / g.constant(priors, INT64), places - box * g.constant(classes, INT64)
        columns = [g.Reshape(g.cast(x, FLOAT), [-1, 1]) for x in (*names, best)]
        rows = g.Concat(*columns, g.Gather(g.Reshape(boxes, [-1, 4]), box, axis=0), axis=1)
        return self.emit_result(g, rows, g.Greater(best, 0), images)


def best_rows(select: SelectByClass, boxes: Tensor, scores: Tensor, padded: bool) -> Tensor:
    """Return the rows by image and falling score. Only those that are found get sorted."""
    rows = SortRows()(select(boxes, scores))
    return PadRows(scores.size, sorts=False)(rows) if padded else rows
