"""The last step of Caffe's YOLO layers, where boxes of all classes and images compete."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dragon_onnx.core.graph import FLOAT, Array
from dragon_onnx.ops.builder import Builder
from dragon_onnx.ops.detection.results import Selection
from dragon_onnx.ops.detection.suppression import (
    Suppression,
    best_first,
    emit_best_first,
    emit_counting,
)
from dragon_onnx.ops.value import Value


@dataclass(frozen=True)
class SelectAcrossClasses(Selection):
    """NMS across classes. Rows are sorted by score; their image is 0, and labels start at 1."""

    overlap: float  # a box that overlaps a kept one by at least this is dropped
    threshold: float  # a score must be above it
    threshold_passes: bool = False  # or equal to it
    every_class: bool = False  # every class above the threshold is a candidate, not only the best
    goes_by_score = True

    @property
    def suppression(self) -> Suppression:
        if self.overlap <= 0:  # even boxes that are apart overlap that much
            return Suppression(1, limit=1)
        return Suppression(_just_below(self.overlap))

    @property
    def floor(self) -> float:
        return _just_below(self.threshold) if self.threshold_passes else self.threshold

    @property
    def repeats_boxes(self) -> bool:
        """Whether a box can be kept under several classes, rather than only under its best."""
        return self.every_class and self.overlap > 1

    def most_per_image(self, priors: int, classes: int) -> int:
        return priors * classes if self.repeats_boxes else priors

    def run(self, boxes: Array, scores: Array) -> Array:
        images, _, classes = scores.shape
        if self.repeats_boxes:
            boxes = np.broadcast_to(boxes, (*scores.shape, 4))
            labels = np.arange(scores.size) % classes
        else:
            labels, scores = scores.argmax(axis=2).ravel(), scores.max(axis=2)
        boxes, scores = boxes.reshape(-1, 4), scores.ravel()
        order = np.flatnonzero(scores > np.float32(self.floor))
        order = order[best_first(scores[order])]
        order = order[self.suppression.keep(boxes[order])]
        rows = np.column_stack([0 * order, labels[order] + 1, scores[order], boxes[order]])
        return (rows if len(rows) else self.blanks(images))[None, None]

    def translate(self, g: Builder, boxes: Value, scores: Value) -> Value:
        images, priors, classes = scores.shape
        count = images * self.most_per_image(priors, classes)
        if self.repeats_boxes:
            boxes = g.Expand(boxes, [1, 1, classes, 1])
            labels = g.Expand(emit_counting(g, classes), [images, priors, classes])
        else:
            labels = g.cast(g.ArgMax(scores, axis=2), FLOAT)
            scores = g.ReduceMax(scores, axes=[2])
        best, order = emit_best_first(g, g.Reshape(scores, [-1]), 0, count, count)
        ranked = g.Gather(g.Reshape(boxes, [-1, 4]), order, axis=0)
        eligible = g.Greater(g.Reshape(best, [1, -1]), self.floor)
        kept = self.suppression.emit(g, g.Reshape(ranked, [1, -1, 4]), eligible, 1, count)
        labels = g.Gather(g.Reshape(labels, [-1, 1]), order, axis=0)
        rows = g.Concat(labels * 0, labels + 1, g.Reshape(best, [-1, 1]), ranked, axis=1)
        return self.emit_result(g, rows, g.Reshape(kept, [-1]), images)


def _just_below(value: float) -> float:
    # Runtimes may treat the floats nearest to 0 as 0.
    below = np.nextafter(np.float32(value), np.float32(-np.inf))
    return float(min(below, np.float32(value) - np.finfo(FLOAT).tiny))
