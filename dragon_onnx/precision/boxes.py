"""Match the boxes that a reduced detector finds with the float32 detector's."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from dragon_onnx.core.graph import Array
from dragon_onnx.precision.metrics import Metric, Results, share_figure
from dragon_onnx.precision.result import BOXES, Figure

CONFIDENT = 0.5
LEAST_OVERLAP = 0.5  # intersection over union
LARGEST_SCORE_CHANGE = 0.2
MOST_PER_IMAGE = 200
SUPPRESSED_OVERLAP = 0.45
_IMAGE, _LABEL, _SCORE, _BOX = 0, 1, 2, slice(3, 7)  # in a row

# Returns a model's detections as rows. It is also given the float32 model's results.
Reader = Callable[[Results, Results], Array]


@dataclass
class BoxMetric(Metric):
    """The metric for detectors: the fraction of confident boxes that both models find.

    The matching box need not be confident, so a score that just crosses the threshold is no miss.
    """

    output: str

    def __post_init__(self) -> None:
        self.own: list[Array] = []  # for each box: its score, and whether it matched
        self.new: list[Array] = []  # the same for the reduced model

    @property
    def best_score(self) -> float:
        return max((float(x[:, 0].max(initial=0)) for x in self.own), default=0)

    def warning(self) -> str | None:
        if self.best_score >= CONFIDENT:
            return None
        return (
            f"in the test samples, the float32 model finds no box with a score of {CONFIDENT} "
            f"for {self.output!r}; give pictures of what it detects"
        )

    def figures(self) -> list[Figure]:
        if not self.best_score:
            return []
        line = CONFIDENT if self.best_score >= CONFIDENT else self.best_score / 2
        tallies = []
        for pair in zip(self.own, self.new):
            own, new = (x[x[:, 0] >= line, 1] for x in pair)
            tallies.append((float(own.sum()), len(own) + int((new == 0).sum())))
        return share_figure(self.output, BOXES, tallies)


@dataclass
class MatchedBoxes(BoxMetric):
    read: Reader

    def add(self, expected: Results, actual: Results) -> None:
        old, new = self.read(expected, expected), self.read(actual, expected)
        for image in np.union1d(old[:, _IMAGE], new[:, _IMAGE])[: expected.rows]:
            a, b = (_best(rows[rows[:, _IMAGE] == image]) for rows in (old, new))
            pairs = (
                (a[:, None, _LABEL] == b[:, _LABEL])
                & (np.abs(a[:, None, _SCORE] - b[:, _SCORE]) <= LARGEST_SCORE_CHANGE)
                & (_overlaps(a[:, _BOX], b[:, _BOX]) >= LEAST_OVERLAP)
            )
            self.own.append(np.column_stack([a[:, _SCORE], pairs.any(1)]))
            self.new.append(np.column_stack([b[:, _SCORE], pairs.any(0)]))


@dataclass
class MatchedPriors(BoxMetric):
    """The box metric for undecoded outputs, where matching boxes have the same prior."""

    scores: str  # (N, priors, classes); the output holds the offsets, (N, priors, 4)

    def add(self, expected: Results, actual: Results) -> None:
        offsets = expected[self.output]
        moved = np.abs(offsets - actual[self.output]).max(-1, keepdims=True)
        old, new = (_foreground(x[self.scores], expected[self.scores]) for x in (expected, actual))
        matches = (np.abs(old - new) <= LARGEST_SCORE_CHANGE) & (moved <= offsets.std() / 2)
        for found, scores in ((self.own, old), (self.new, new)):
            best = np.argsort(-scores, axis=None, kind="stable")[: MOST_PER_IMAGE * len(scores)]
            found.append(np.column_stack([scores.flat[best], matches.flat[best]]))


def _foreground(scores: Array, expected: Array) -> Array:
    """Zero the background's scores. It is the class that most priors are sure of."""
    is_object = (expected > CONFIDENT).mean((0, 1)) <= 0.5
    return scores * is_object if is_object.any() else scores


def _best(rows: Array) -> Array:
    return rows[np.argsort(-rows[:, _SCORE], kind="stable")[:MOST_PER_IMAGE]]


def _overlaps(a: Array, b: Array) -> Array:
    low, high = np.maximum(a[:, None, :2], b[:, :2]), np.minimum(a[:, None, 2:], b[:, 2:])
    shared = np.maximum(high - low, 0).prod(-1)
    first, second = (np.maximum(x[:, 2:] - x[:, :2], 0).prod(-1) for x in (a, b))
    union = first[:, None] + second - shared
    return np.where(union == 0, 1, shared / union)  # two boxes that were clipped away are alike


def from_rows(name: str) -> Reader:
    """Read detections from rows of image, label, score and box. Blank rows score 0 or less."""

    def read(results: Results, _: Results) -> Array:
        rows = results.tensors[name][..., :7].reshape(-1, 7)
        return np.asarray(rows[rows[:, _SCORE] > 0])

    return read


def from_candidates(boxes: str, scores: str) -> Reader:
    """Read detections from boxes (N, priors, [classes,] 4) and scores (N, priors, classes)."""

    def read(results: Results, expected: Results) -> Array:
        chances = _foreground(results[scores], expected[scores])
        corners = results[boxes].reshape(*chances.shape[:2], -1, 4)
        return np.vstack([_selected(i, corners[i], chances[i]) for i in range(len(chances))])

    return read


def from_box_rows(names: Sequence[str]) -> Reader:
    """Read detections from outputs with rows of centre, width, height, objectness and scores."""

    def read(results: Results, _: Results) -> Array:
        parts = [results.tensors[name] for name in names]
        rows = np.concatenate([x.reshape(-1, *x.shape[-2:]) for x in parts], 1)
        centres, halves = rows[..., None, :2], rows[..., None, 2:4] / 2
        corners = np.concatenate([centres - halves, centres + halves], -1)
        return np.vstack([_selected(i, corners[i], rows[i, :, 5:]) for i in range(len(rows))])

    return read


def from_proposals(name: str) -> Reader:
    """Read detections from regions (R, 5) of image and box, all counted as certain."""

    def read(results: Results, _: Results) -> Array:
        return np.insert(results.tensors[name].reshape(-1, 5), [1, 1], [0, 1], axis=1)

    return read


def from_regions(regions: str, scores: str, offsets: str | None) -> Reader:
    """Read Faster R-CNN's regions (R, 5), scores (R, classes) and offsets (R, 4 * classes)."""

    def read(results: Results, _: Results) -> Array:
        rows = results.tensors[regions].reshape(-1, 5)
        chances = results.tensors[scores].reshape(len(rows), -1).copy()
        chances[:, 0] = 0  # the background
        corners = rows[:, None, 1:]
        if offsets is not None:
            moves = results.tensors[offsets].reshape(len(rows), -1, 4)
            sides = corners[..., 2:] - corners[..., :2] + 1
            centres = corners[..., :2] + sides * (0.5 + moves[..., :2])
            halves = sides * np.exp(moves[..., 2:]) / 2
            corners = np.concatenate([centres - halves, centres + halves], -1)
        images = [(i, rows[:, 0] == i) for i in np.unique(rows[:, 0])]
        return np.vstack([_selected(i, corners[own], chances[own]) for i, own in images])

    return read


def _selected(image: int, boxes: Array, scores: Array) -> Array:
    """Return the rows that plain suppression leaves of one image's best candidates."""
    best = np.argsort(-scores, axis=None, kind="stable")[: 5 * MOST_PER_IMAGE]
    priors, labels = np.unravel_index(best, scores.shape)
    corners = np.broadcast_to(boxes, (*scores.shape, 4))[priors, labels]
    rows = np.column_stack([np.full(len(best), image), labels, scores[priors, labels], corners])
    clashes = (_overlaps(corners, corners) > SUPPRESSED_OVERLAP) & (labels[:, None] == labels)
    kept = rows[:, _SCORE] > 0
    for place in range(len(rows)):
        if kept[place]:
            kept[place + 1 :] &= ~clashes[place, place + 1 :]
    return np.asarray(rows[kept])
