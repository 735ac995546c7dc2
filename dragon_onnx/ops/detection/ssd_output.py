"""SSD's last step: from a box and scores for every prior to a list of detections."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dragon_onnx.core.graph import FLOAT, INT64, Array, Sampler, Spec, Tensor
from dragon_onnx.core.sizes import Shape, is_dynamic
from dragon_onnx.ops.builder import Builder
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.detection.results import ROW_LENGTH, Selection
from dragon_onnx.ops.detection.suppression import (
    Suppression,
    at_most,
    best_first,
    emit_best_first,
    emit_counting,
    emit_filled,
    emit_flat_places,
    is_stored,
)
from dragon_onnx.ops.value import Value

LOWEST = float(np.finfo(FLOAT).min)


@dataclass(frozen=True)
class SelectDetections(Selection):
    """SSD's selection, with NMS per image and class. Rows are sorted by image, label and score."""

    background: int
    overlap: float
    decay: float = 1.0
    threshold: float = LOWEST  # a score must be above it
    per_class: int | None = None  # top-k before suppression
    per_image: int | None = None  # top-k after suppression
    clips: bool = False  # corners are clipped to 0..1, after suppression
    one_blank: bool = False  # nothing found gives one row of seven -1, whatever the batch
    extras: int = 0  # values after each box's corners, which are copied into its row

    @property
    def row_length(self) -> int:
        return ROW_LENGTH + self.extras

    @property
    def suppression(self) -> Suppression:
        return Suppression(self.overlap, self.per_image, self.decay)

    def labels(self, classes: int) -> list[int]:
        return [label for label in range(classes) if label != self.background]

    def most_per_image(self, priors: int, classes: int) -> int:
        if self.per_image is not None:
            return self.per_image
        return len(self.labels(classes)) * at_most(priors, self.per_class)

    def infer(self, boxes: Tensor, scores: Tensor) -> Spec:
        require(bool(self.labels(scores.shape[2])), "it has no class but the background")
        require(boxes.shape[-1] == 4 + self.extras, f"each box needs {4 + self.extras} values")
        return super().infer(boxes, scores)

    def samplers(self, boxes: Tensor, scores: Tensor) -> dict[int, Sampler]:
        plain = super().samplers(boxes, scores)

        def with_extras(rng: np.random.Generator, shape: Shape) -> Array:
            parts = plain[0](rng, (*shape[:-1], 4)), rng.random((*shape[:-1], self.extras))
            return np.concatenate(parts, -1)

        return plain | {0: with_extras} if self.extras else plain

    def blanks(self, images: int) -> Array:
        return np.full((1, ROW_LENGTH), -1) if self.one_blank else super().blanks(images)

    def run(self, boxes: Array, scores: Array) -> Array:
        boxes = np.broadcast_to(boxes, (*scores.shape, 4 + self.extras))
        rows = np.vstack([self._detect(i, boxes[i], scores[i]) for i in range(len(scores))])
        if self.clips:
            rows[:, 3:] = rows[:, 3:].clip(0, 1)
        return (rows if len(rows) else self.blanks(len(scores)))[None, None]

    def _detect(self, image: int, boxes: Array, scores: Array) -> Array:
        found = []
        for label in self.labels(scores.shape[1]):
            priors = np.flatnonzero(scores[:, label] > np.float32(self.threshold))
            priors = priors[best_first(scores[priors, label], self.per_class)]
            priors = priors[self.suppression.keep(boxes[priors, label, :4])]
            names = np.tile([image, label], (len(priors), 1))
            found.append(np.column_stack([names, scores[priors, label], boxes[priors, label]]))
        rows = np.vstack(found)
        return rows[np.sort(best_first(rows[:, 2], self.per_image))]

    def translate(self, g: Builder, boxes: Value, scores: Value) -> Value:
        # Every class of every image keeps `count` places, and a mask says which still matter.
        images, priors, classes = scores.shape
        blanks = 1 if self.one_blank else images
        if 0 in (self.per_class, self.per_image):
            return g.Unsqueeze(self.emit_blanks(g, blanks), axes=[0, 1])
        labels = np.array(self.labels(classes), INT64)
        count = at_most(priors, self.per_class)
        by_class = g.Gather(g.Transpose(scores, perm=[0, 2, 1]), labels, axis=1)
        best, places = emit_best_first(g, by_class, 2, priors, count)
        places = emit_flat_places(g, places, 3, images, priors)
        if boxes.shape[2] > 1:
            places = places * classes + labels[:, None]
        ranked = g.Gather(g.Reshape(boxes, [-1, 4 + self.extras]), g.Reshape(places, [-1]), axis=0)
        eligible = g.Greater(g.Reshape(best, [-1, count]), self.threshold)
        groups = g.Reshape(g.slice(ranked, 1, 0, 4) if self.extras else ranked, [-1, count, 4])
        kept = self.suppression.emit(g, groups, eligible, images * len(labels), count)
        if self.per_image is not None:
            by_image = (images, len(labels) * count)
            kept = kept if len(labels) == 1 else g.Reshape(kept, [-1, by_image[1]])
            kept = self._emit_best_of_image(g, best, kept, by_image)
        corners = g.clip(ranked, 0, 1) if self.clips else ranked
        names = _emit_names(g, images, labels, count)
        rows = g.Concat(*names, g.Reshape(best, [-1, 1]), corners, axis=1)
        return self.emit_result(g, rows, g.Reshape(kept, [-1]), blanks)

    def _emit_best_of_image(self, g: Builder, scores: Value, kept: Value, shape: Shape) -> Value:
        count = shape[1]
        scores = g.Where(kept, g.Reshape(scores, [-1, count]), LOWEST)
        best, places = emit_best_first(g, scores, 1, count, at_most(count, self.per_image))
        if is_dynamic(*shape):
            blank = g.full(g.Shape(scores), LOWEST, FLOAT)
        else:
            blank = emit_filled(g, shape, LOWEST)
        return g.Greater(g.ScatterElements(blank, places, best, axis=1), LOWEST)


def _emit_names(g: Builder, images: int, labels: Array, count: int) -> list[Value]:
    """Return the columns of images and of labels, for `count` rows of each pair."""
    shape = (images, len(labels), count)
    if is_stored(*shape):
        columns = np.arange(images).reshape(-1, 1, 1), labels[:, None]
        return [g.constant(np.broadcast_to(x, shape).reshape(-1, 1), FLOAT) for x in columns]
    names = emit_counting(g, images, (-1, 1, 1)), g.constant(labels[:, None], FLOAT)
    return [g.Reshape(g.Expand(x, shape), [-1, 1]) for x in names]
