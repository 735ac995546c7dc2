"""Non-maximum suppression: best first, drop each box that overlaps a kept one too much."""

from __future__ import annotations

from dataclasses import dataclass
from math import prod
from typing import TypeVar

import numpy as np

from dragon_onnx.core.graph import FLOAT, INT64, Array, DType, Spec
from dragon_onnx.core.sizes import Shape, is_dynamic, smaller
from dragon_onnx.ops.builder import Builder
from dragon_onnx.ops.value import Value

_MOST_IN_A_ROUND = 3839
_MOST_ROUNDS = 8  # each one reads all the values
_MOST_STORED = 1 << 18  # values, which take 1 MiB

DECAY_ENDS_AT = 0.5
_LEAST_OVERLAP = _LEAST_SCORE = 1e-30
_NO_LIMIT = 1 << 24
_BLOCK = 256  # boxes that the kernel compares pairwise
_GROUP = 32  # boxes that are too few to split further
_LIKE_SIZES = 4  # the logarithm of the longest side over the shortest
# Overlaps beyond every threshold, with which the stepwise form marks boxes.
_BARRED, _KEPT = 1e30, 2e30
Lengths = TypeVar("Lengths", Array, Value)


def best_first(scores: Array, limit: int | None = None) -> Array:
    """Return the positions of the highest scores; among equals the earlier wins, as in TopK."""
    return np.argsort(-scores, kind="stable")[:limit]


def at_most(count: int, limit: int | None) -> int:
    return count if limit is None else smaller(count, limit)


def emit_best_first(g: Builder, scores: Value, axis: int, total: int, count: int) -> list[Value]:
    """Return the `count` highest of `total` scores along the last axis, and their positions.

    OpenVINO's TopK breaks ties arbitrarily, and a confident detector gives many scores of 1. So a
    second TopK sorts by the number of distinct better scores, and then by position.
    """
    best, places = _emit_highest(g, scores, axis, count)
    previous = g.slice(g.Concat(g.slice(best, axis, 0, 1), best, axis=axis), axis, 0, -1)
    grades = g.CumSum(g.cast(g.Less(best, previous), FLOAT), axis)
    # Those left out come last, unless they equal the last one taken.
    others = g.cast(g.Less(scores, g.slice(best, axis, -1)), FLOAT) + g.slice(grades, axis, -1)
    grades = g.ScatterElements(others, places, grades, axis=axis)
    if is_dynamic(total):
        fractions = emit_counting(g, total) / g.constant(-2 * total, FLOAT)
    else:
        fractions = g.constant(np.arange(total) / (-2 * total), FLOAT)
    return [best, _emit_highest(g, fractions - grades, axis, count)[1]]


def _emit_highest(g: Builder, values: Value, axis: int, count: int) -> list[Value]:
    """Emit TopK, in several rounds if the count exceeds TensorRT's limit."""
    if is_dynamic(count) or not _MOST_IN_A_ROUND < count <= _MOST_ROUNDS * _MOST_IN_A_ROUND:
        return g.emit("TopK", 2, values, k=[count], axis=axis)
    left = g.Max(values, np.finfo(FLOAT).min)  # only those already taken are minus infinity
    rounds: list[Value] = []
    for start in range(0, count, _MOST_IN_A_ROUND):
        if rounds:
            taken = g.full(g.Shape(rounds[-1]), -np.inf, FLOAT)
            left = g.ScatterElements(left, rounds[-1], taken, axis=axis)
        rounds += g.emit("TopK", 2, left, k=[min(count - start, _MOST_IN_A_ROUND)], axis=axis)[1:]
    places = g.Concat(*rounds, axis=axis)
    return [g.GatherElements(values, places, axis=axis), places]


def is_stored(*shape: int) -> bool:
    """Whether a constant of this shape goes into the file, rather than being computed."""
    return not is_dynamic(*shape) and prod(shape) <= _MOST_STORED


def emit_filled(g: Builder, shape: Shape, value: float) -> Value:
    if is_stored(*shape):
        return g.constant(np.full(shape, value), FLOAT)
    return g.full(shape, value, FLOAT)


def emit_counting(g: Builder, count: int, shape: Shape = (-1,), dtype: DType = FLOAT) -> Value:
    """Return 0, 1, ... up to, not including, `count`."""
    if is_stored(count):
        return g.constant(np.arange(count).reshape(shape), dtype)
    numbers = g.Range(*(g.constant(n, INT64) for n in (0, count, 1)))
    return g.cast(numbers if shape == (-1,) else g.Reshape(numbers, shape), dtype)


def emit_flat_places(g: Builder, places: Value, rank: int, images: int, total: int) -> Value:
    """Turn positions among each image's `total` into positions in the whole batch."""
    shape = (-1, *[1] * (rank - 1))
    if not is_dynamic(images) and images == 1:
        return places
    if is_dynamic(images, total):
        return places + emit_counting(g, images, shape, INT64) * total
    return places + np.arange(images).reshape(shape) * total


def emit_image_column(g: Builder, images: int, count: int) -> Value:
    """Return (images, count, 1), filled with each image's index."""
    if is_stored(images, count):
        return g.constant(np.arange(images).repeat(count).reshape(images, count, 1), FLOAT)
    return g.Expand(emit_counting(g, images, (-1, 1, 1)), [images, count, 1])


def emit_rows_or(g: Builder, rows: Value, chosen: Value, placeholders: Value, count: int) -> Value:
    """Return the chosen rows or, if there are none, the `count` placeholder rows."""
    flags = g.cast(chosen, FLOAT)
    nothing = 1 - g.ReduceMax(flags)
    if is_dynamic(count) or count != 1:
        nothing = g.Expand(nothing, [count])
    wanted = g.Greater(g.Concat(flags, nothing, axis=0), 0)
    return g.compress(g.Concat(rows, placeholders, axis=0), wanted, 0)


@dataclass(frozen=True)
class Suppression:
    """Non-maximum suppression by IoU. A box without area overlaps nothing."""

    threshold: float
    limit: int | None = None  # of boxes kept
    decay: float = 1.0  # each kept box multiplies the threshold by it, down to DECAY_ENDS_AT
    # A side is x2 - x1 + 1, yet boxes less than a pixel apart still do not overlap.
    inclusive: bool = False

    def keep(self, boxes: Array) -> Array:
        """Given boxes, best first, return the positions of those that stay.

        The better half is settled first, and the other is then compared with what it kept. So the
        boxes after the last one kept cost nothing.
        """
        threshold = np.float32(self.threshold)
        worst = np.zeros(len(boxes), FLOAT)  # overlap with a kept box
        kept: list[int] = []

        def settle(waiting: Array) -> None:
            nonlocal threshold
            if len(waiting) > _BLOCK:
                first, rest = np.array_split(waiting, 2)
                known = len(kept)
                settle(first)
                if len(kept) != self.limit:
                    found = self._worst_overlaps(boxes[rest], boxes[kept[known:]])
                    worst[rest] = np.fmax(worst[rest], found)
                    settle(rest[worst[rest] <= threshold])
                return
            block, own = boxes[waiting], worst[waiting]
            among = self._overlaps(block[:, None], block)
            for number, position in enumerate(waiting):
                if len(kept) != self.limit and own[number] <= threshold:
                    kept.append(int(position))
                    np.fmax(own, among[number], out=own)
                    if threshold > DECAY_ENDS_AT:
                        threshold *= np.float32(self.decay)

        settle(np.arange(len(boxes)))
        return np.array(kept, np.intp)

    def _worst_overlaps(self, boxes: Array, kept: Array) -> Array:
        """Return each box's largest overlap with a kept one, or less if that cannot matter.

        The boxes are split into groups of similar ones, each of which is near only a few kept
        boxes.
        """
        kept = kept[self._may_matter(boxes, kept)]
        if len(boxes) <= _GROUP or len(boxes) * len(kept) <= _GROUP * _BLOCK:
            return np.fmax.reduce(self._overlaps(boxes[:, None], kept), axis=1, initial=0)
        worst = np.empty(len(boxes), FLOAT)
        for half in _unlike_halves(boxes):
            worst[half] = self._worst_overlaps(boxes[half], kept)
        return worst

    def _may_matter(self, boxes: Array, others: Array) -> Array:
        """Mark the others that may overlap one of the boxes by more than the lowest threshold.

        IoU is at most the fraction of the longer side that two boxes have in common.
        """
        harmless = 0.99 * min(self.threshold, DECAY_ENDS_AT * self.decay)  # room for rounding
        low, high = np.fmin.reduce(boxes[:, :2]), np.fmax.reduce(boxes[:, 2:])
        common = np.minimum(others[:, 2:], high) - np.maximum(others[:, :2], low) + self.inclusive
        sides, own = (x[:, 2:] - x[:, :2] + self.inclusive for x in (boxes, others))
        common = np.minimum(common, np.fmax.reduce(sides))
        is_apart = (common <= 0) | (common < harmless * np.maximum(own, np.fmin.reduce(sides)))
        return ~(is_apart[:, 0] | is_apart[:, 1])

    def _area(self, across: Lengths, down: Lengths) -> Lengths:
        return (across + 1) * (down + 1) if self.inclusive else across * down

    def _overlaps(self, boxes: Array, others: Array) -> Array:
        x1, y1, x2, y2 = np.moveaxis(boxes, -1, 0)
        left, top, right, bottom = np.moveaxis(others, -1, 0)
        across = np.minimum(x2, right) - np.maximum(x1, left)
        down = np.minimum(y2, bottom) - np.maximum(y1, top)
        least, shared = np.minimum(across, down), self._area(across, down)
        union = self._area(x2 - x1, y2 - y1) + self._area(right - left, bottom - top) - shared
        meet = least >= 0 if self.inclusive else least > 0
        return np.divide(shared, union, out=np.zeros_like(union), where=meet)

    def emit(self, g: Builder, boxes: Value, eligible: Value, groups: int, count: int) -> Value:
        """Given (groups, count, 4) boxes, best first, mark which of the eligible ones stay.

        Boxes without area may be marked beyond the limit.
        """
        if self.threshold >= 1 and self.decay == 1:  # no overlap is above it
            taken = g.CumSum(g.cast(eligible, FLOAT), 1)
            return g.And(
                eligible, g.Less(taken - 0.5, g.constant(at_most(count, self.limit), FLOAT))
            )
        # Ranks replace scores: they have no ties, and OpenCV takes no negative threshold.
        if is_stored(count):
            ranks = g.constant(np.arange(count, 0, -1), FLOAT)
        else:
            ranks = g.constant(count, FLOAT) - emit_counting(g, count)
        decays = self.decay < 1 and self.threshold > DECAY_ENDS_AT
        form = self._emit_steps if decays or self.inclusive else self._emit_operator
        return form(g, boxes, eligible, ranks, groups, count)

    def _emit_operator(
        self, g: Builder, boxes: Value, eligible: Value, ranks: Value, groups: int, count: int
    ) -> Value:
        # ONNX flips an inverted box, and OpenCV treats all boxes without area as the same box.
        x1, y1, x2, y2 = _corners(g, boxes)
        has_area = g.And(g.Less(x1, x2), g.Less(y1, y2))
        priorities = g.Unsqueeze(g.cast(g.And(eligible, has_area), FLOAT) * ranks, axes=[1])
        # tract takes no limit that is computed from a size.
        limit = [self.limit if self.limit and is_dynamic(count) else at_most(count, self.limit)]
        # OpenVINO also drops a box at the threshold, which for 0 would be every box.
        overlap = max(self.threshold, _LEAST_OVERLAP)
        selected = g.NonMaxSuppression(boxes, priorities, limit, [overlap], [0.5])
        blank = emit_filled(g, (groups, 1, count), 0)
        marks = g.ScatterND(blank, selected, g.GatherND(priorities, selected))
        stays = g.Greater(g.Squeeze(marks, axes=[1]), 0)
        return g.Or(stays, g.And(eligible, g.Not(has_area)))

    def emit_for_classes(self, g: Builder, boxes: Value, scores: Value, shape: Shape) -> Value:
        """Given (N, M, 4) boxes, zero those of the (N, classes, M) scores that are suppressed.

        No score is negative. Nothing is sorted first, so a score of 0 costs next to nothing.
        """
        x1, y1, x2, y2 = _corners(g, boxes)
        has_area = g.cast(g.And(g.Less(x1, x2), g.Less(y1, y2)), FLOAT)
        contenders = scores * g.Unsqueeze(has_area, axes=[1])
        limit = _NO_LIMIT if is_dynamic(shape[2]) else shape[2]
        overlap = max(self.threshold, _LEAST_OVERLAP)
        selected = g.NonMaxSuppression(boxes, contenders, [limit], [overlap], [_LEAST_SCORE])
        return g.ScatterND(scores - contenders, selected, g.GatherND(contenders, selected))

    def _emit_steps(
        self, g: Builder, boxes: Value, eligible: Value, ranks: Value, groups: int, count: int
    ) -> Value:
        """Emit a Loop that keeps one box per group and step, for rules that ONNX's NMS lacks."""
        x1, y1, x2, y2 = corners = _corners(g, boxes)
        areas = self._area(x2 - x1, y2 - y1)
        states = Spec((groups, count), FLOAT), Spec((1,), FLOAT)
        with g.loop_body(*states) as step:
            _, _, worst, threshold = step.inputs
            waiting = g.cast(g.Not(g.Greater(worst, threshold)), FLOAT) * ranks
            best = g.ArgMax(waiting, axis=1)
            left, top, right, bottom, area, rank = (
                g.GatherElements(x, best, axis=1) for x in (*corners, areas, waiting)
            )
            across = g.Min(x2, right) - g.Max(x1, left)
            down = g.Min(y2, bottom) - g.Max(y1, top)
            least = g.Min(across, down)
            meet = g.Not(g.Less(least, 0)) if self.inclusive else g.Greater(least, 0)
            shared = self._area(across, down)
            overlaps = g.Where(meet, shared / (area + areas - shared), g.constant(0, FLOAT))
            # With no box left the rank is 0, which marks nothing.
            marks = g.cast(g.Equal(ranks, rank), FLOAT) * _KEPT
            decayed = g.Where(
                g.Greater(threshold, DECAY_ENDS_AT), threshold * self.decay, threshold
            )
            # onnxruntime needs the rank, which it loses among dynamic sizes before opset 14.
            step.outputs = [
                g.Reshape(g.Max(g.Max(worst, overlaps), marks), [0, -1]),
                decayed,
                decayed,
            ]
        barred = g.cast(g.Not(eligible), FLOAT) * _BARRED
        first = g.constant([self.threshold], FLOAT)
        worst, *_ = g.loop(at_most(count, self.limit), step, barred, first)
        return g.Greater(worst, _BARRED)


def _unlike_halves(boxes: Array) -> list[Array]:
    """Split the boxes in two, by size if that varies much and otherwise by position."""
    sizes = np.log(np.fmax(boxes[:, 2:] - boxes[:, :2], np.finfo(FLOAT).tiny))
    traits = np.hstack([sizes, boxes[:, :2]])
    spreads = np.fmax.reduce(traits) - np.fmin.reduce(traits)
    by_size = spreads[:2].max() > _LIKE_SIZES
    trait = spreads[:2].argmax() if by_size else 2 + spreads[2:].argmax()
    return np.array_split(np.argsort(traits[:, trait]), 2)


def _corners(g: Builder, boxes: Value) -> list[Value]:
    planes = g.Transpose(boxes, perm=[2, 0, 1])
    return [g.Gather(planes, corner, axis=0) for corner in range(4)]
