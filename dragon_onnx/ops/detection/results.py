"""The forms of a detector's result, which `--detections` chooses among."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from dragon_onnx.core.graph import FLOAT, Array, Sampler, Spec, Tensor
from dragon_onnx.core.operator import Operator
from dragon_onnx.core.sizes import Shape, guess, is_dynamic, larger
from dragon_onnx.ops.builder import Builder
from dragon_onnx.ops.detection.samplers import Boxes, Scores
from dragon_onnx.ops.detection.suppression import emit_best_first, emit_counting, emit_rows_or
from dragon_onnx.ops.reshaping import reshape
from dragon_onnx.ops.value import Value

ROW_LENGTH = 7


@dataclass(frozen=True)
class Selection(Operator):
    """From boxes (N, priors, 1 or classes, 4) and scores (N, priors, classes): (1, 1, rows, 7).

    A row is image, label, score and box. If the whole batch has no detection, each image gets a
    blank row: its index and six -1.
    """

    discrete = True
    goes_by_score: ClassVar[bool] = False  # sort an image's rows by score, whatever the label

    @property
    def row_length(self) -> int:
        return ROW_LENGTH

    def most_per_image(self, priors: int, classes: int) -> int:
        raise NotImplementedError

    def infer(self, boxes: Tensor, scores: Tensor) -> Spec:
        images, priors, classes = map(int, scores.shape)
        rows = guess(images * self.most_per_image(priors, classes))
        return Spec((1, 1, rows, self.row_length), FLOAT)

    def samplers(self, boxes: Tensor, scores: Tensor) -> dict[int, Sampler]:
        return {0: Boxes(1, 1), 1: Scores(self.arguments()["threshold"])}

    def blanks(self, images: int) -> Array:
        return np.column_stack([np.arange(images), np.full((images, self.row_length - 1), -1)])

    def emit_blanks(self, g: Builder, images: int) -> Value:
        if not is_dynamic(images):
            return g.constant(self.blanks(images), FLOAT)
        rest = g.full([images, self.row_length - 1], -1, FLOAT)
        return g.Concat(emit_counting(g, images, (-1, 1)), rest, axis=1)

    def emit_result(self, g: Builder, rows: Value, kept: Value, blanks: int) -> Value:
        """`kept` is a vector, with a flag for each row."""
        chosen = emit_rows_or(g, rows, kept, self.emit_blanks(g, blanks), blanks)
        chosen.shape = (guess(blanks), self.row_length)  # so that a reshape back to it is dropped
        return g.Reshape(chosen, [1, 1, -1, self.row_length])


def detect(select: Selection, boxes: Tensor, scores: Tensor, form: str) -> list[Tensor]:
    """Return a detection layer's results: one for each of `result_names`."""
    images, priors, classes = scores.shape
    if form == "raw":
        shared = (images, priors, boxes.shape[3])
        return [reshape(boxes, shared) if boxes.shape[2] == 1 else boxes, scores]
    rows = select(boxes, scores)
    if form == "rows":
        return [rows]
    count = images * larger(select.most_per_image(priors, classes), 1)
    return [PadRows(count, sorts=not select.goes_by_score)(rows)]


def result_names(top: str, form: str) -> list[str]:
    return [f"{top}_boxes", f"{top}_scores"] if form == "raw" else [top]


@dataclass(frozen=True)
class PadRows(Operator):
    """Lay out detections as OpenCV 4 did: by image and descending score, then rows of zeros."""

    count: int
    sorts: bool = True  # otherwise they are in that order already
    discrete = True

    def infer(self, rows: Tensor) -> Spec:
        return Spec((1, 1, self.count, rows.shape[3]), FLOAT)

    def samplers(self, rows: Tensor) -> dict[int, Sampler]:
        return {0: _draw_rows}

    def run(self, rows: Array) -> Array:
        found = rows[0, 0, : self.count]
        if self.sorts:
            found = found[np.lexsort((-found[:, 2], found[:, 0], found[:, 1] < 0))]
        found = np.where(found[:, 1:2] < 0, 0, found)
        return np.pad(found, [(0, self.count - len(found)), (0, 0)])[None, None]

    def translate(self, g: Builder, rows: Value) -> Value:
        length = rows.shape[3]
        rows = g.Reshape(rows, [-1, length])
        if not self.sorts:  # there may be millions of blank rows, so add them last
            return g.Unsqueeze(self._emit_padded(g, _emit_cleared(g, rows), length, 0), axes=[0, 1])
        rows = self._emit_padded(g, rows, length, -1)
        rows = self._emit_sorted(g, rows, g.Gather(rows, 2, axis=1))
        is_blank = g.Less(g.Gather(rows, 1, axis=1), 0)
        keys = g.Where(is_blank, g.constant(np.finfo(FLOAT).min), g.Neg(g.Gather(rows, 0, axis=1)))
        return g.Unsqueeze(_emit_cleared(g, self._emit_sorted(g, rows, keys)), axes=[0, 1])

    def _emit_padded(self, g: Builder, rows: Value, length: int, fill: float) -> Value:
        if is_dynamic(self.count):
            rows = g.Concat(rows, g.full([self.count, length], fill, FLOAT), axis=0)
        else:
            rows = g.pad(rows, [0, 0, self.count, 0], fill)
        # The reshape lets runtimes know the shape again.
        return g.Reshape(g.slice(rows, 0, 0, self.count), [self.count, length])

    def _emit_sorted(self, g: Builder, rows: Value, keys: Value) -> Value:
        _, order = emit_best_first(g, keys, 0, self.count, self.count)
        return g.Gather(rows, order, axis=0)


@dataclass(frozen=True)
class SortRows(Operator):
    """A Selection's rows, by image and falling score."""

    discrete = True

    def infer(self, rows: Tensor) -> Spec:
        return rows.spec

    def samplers(self, rows: Tensor) -> dict[int, Sampler]:
        return {0: _draw_rows}

    def run(self, rows: Array) -> Array:
        return rows[:, :, np.lexsort((-rows[0, 0, :, 2], rows[0, 0, :, 0]))]

    def translate(self, g: Builder, rows: Value) -> Value:
        *_, count, length = rows.shape
        rows = g.Reshape(rows, [-1, length])
        for column, falls in ((2, True), (0, False)):
            keys = g.Gather(rows, column, axis=1)
            _, order = emit_best_first(g, keys if falls else keys * -1, 0, count, count)
            rows = g.Gather(rows, order, axis=0)
        rows.shape = (count, length)
        return g.Reshape(rows, [1, 1, -1, length])


def _emit_cleared(g: Builder, rows: Value) -> Value:
    """Turn the rows without a label into zeros."""
    return g.Where(g.Less(g.slice(rows, 1, 1, 2), 0), g.constant(0, FLOAT), rows)


def _draw_rows(rng: np.random.Generator, shape: Shape) -> Array:
    rows = rng.random(shape)
    rows[..., :2] = rng.integers([0, -1], 3, (*shape[:-1], 2))
    return rows
