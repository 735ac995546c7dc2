"""Thresholds and suppression where all classes share the boxes, and nothing limits their number."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dragon_onnx.core.graph import Array, Sampler, Spec, Tensor
from dragon_onnx.core.operator import Operator
from dragon_onnx.ops.builder import Builder
from dragon_onnx.ops.detection.samplers import Boxes, Scores
from dragon_onnx.ops.detection.suppression import Suppression, best_first
from dragon_onnx.ops.elementwise import Elementwise
from dragon_onnx.ops.value import Value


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
