"""Ways to compare a reduced model's output with the float32 model's, a batch at a time."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from math import log10, sqrt

import numpy as np

from dragon_onnx.core.graph import Array
from dragon_onnx.precision.result import PSNR, TOP_1, Figure

HIGHEST_PSNR = 150.0  # stands for no error, since JSON has no infinity
NOISE_WEIGHT = 4  # an agreement of 0.95 is 38 dB, and one of 0.99 is 52 dB
FEWEST_VALUES_FOR_A_PEAK = 256
FEWEST_SAMPLES_FOR_VARIETY = 5


@dataclass(frozen=True)
class Results:
    """What one model gave for one batch."""

    tensors: Mapping[str, Array]
    batch: int | None = None
    rows: int | None = None  # of the batch; the others repeat them

    def __getitem__(self, name: str) -> Array:
        x = self.tensors[name]
        return x[: self.rows] if x.shape[:1] == (self.batch,) else x


class Measure(ABC):
    @abstractmethod
    def add(self, expected: Results, actual: Results) -> None: ...

    @abstractmethod
    def figures(self) -> list[Figure]:
        """Return none if there was nothing to compare."""

    def doubt(self) -> str | None:
        """Return a warning, if the samples leave the figures with little meaning."""
        return None


@dataclass
class Labels(Measure):
    """The share of answers that stay the same."""

    output: str
    measure: str
    # Given both results, it says for each answer whether it is the same.
    same: Callable[[Array, Array], Array]
    agreed: int = 0
    compared: int = 0

    def add(self, expected: Results, actual: Results) -> None:
        x, y = expected[self.output], actual[self.output]
        same = self.same(x, y if x.shape == y.shape else np.full(x.shape, np.nan))
        self.agreed, self.compared = self.agreed + int(same.sum()), self.compared + same.size

    def figures(self) -> list[Figure]:
        share = self.agreed / max(self.compared, 1)
        return [Figure(self.output, self.measure, share, share, self.compared)][: self.compared]


def same_best(x: Array, y: Array, axis: int) -> Array:
    """Of several classes that tie in float32, any will do."""
    chosen = np.take_along_axis(x, np.expand_dims(y.argmax(axis), axis), axis).squeeze(axis)
    return np.asarray((chosen == x.max(axis)) & ~np.isnan(y).any(axis))


def same_side(x: Array, y: Array) -> Array:
    """For probabilities of yes or no."""
    return np.asarray(np.where(x > 0.5, y > 0.5, y <= 0.5))


def same_sides(x: Array, y: Array) -> Array:
    """For a vector of such, all of which must stay."""
    return np.asarray(same_side(x, y).all(1))


def same_whole_number(x: Array, y: Array) -> Array:
    return np.asarray(np.abs(x.astype(float) - y) < 0.5)


@dataclass
class Noise(Measure):
    """PSNR. The peak is the float32 values' range, with 0: in each batch, if it has enough."""

    output: str
    batches: list[tuple[float, float, int]] = field(default_factory=list)  # errors, peak, count
    low: float = 0
    high: float = 0

    def add(self, expected: Results, actual: Results) -> None:
        x, y = expected[self.output].astype(float), actual[self.output]
        if (counts := np.abs(x) < np.finfo(np.float32).max / 2).any():
            x, y = x[counts], y[counts] if x.shape == y.shape else np.array(np.nan)
            peak = float(max(x.max(), 0) - min(x.min(), 0))
            self.low, self.high = min(self.low, float(x.min())), max(self.high, float(x.max()))
            self.batches.append((float(np.square(x - y).sum()), peak, x.size))

    def figures(self) -> list[Figure]:
        if not self.batches:
            return []
        widest = (self.high - self.low) or 1.0
        count = sum(size for _, _, size in self.batches)
        total = sum(
            errors / (peak if peak and size >= FEWEST_VALUES_FOR_A_PEAK else widest) ** 2
            for errors, peak, size in self.batches
        )
        noise = sqrt(total / count) if total < count else 1.0  # also for NaN
        psnr = min(20 * log10(1 / noise), HIGHEST_PSNR) if noise else HIGHEST_PSNR
        return [Figure(self.output, PSNR, psnr, max(1 - NOISE_WEIGHT * noise, 0), count)]


class BestClass(Labels):
    """Top-1, for a vector of scores."""

    def __init__(self, output: str) -> None:
        super().__init__(output, TOP_1, partial(same_best, axis=1))
        self.winners = set[int]()

    def add(self, expected: Results, actual: Results) -> None:
        self.winners.update(expected[self.output].argmax(1).ravel().tolist())
        super().add(expected, actual)

    def doubt(self) -> str | None:
        if len(self.winners) > 1 or self.compared < FEWEST_SAMPLES_FOR_VARIETY:
            return None
        return (
            f"the float32 model gives every test sample the same class in {self.output!r}, so "
            "top-1 shows little; give samples of several classes, and check --mean and --scale"
        )


class Scores(Measure):
    """For a vector that may be a classifier's scores, or a regression's values.

    If the best place is the same in every sample, top-1 shows nothing, and PSNR is taken as well.
    """

    def __init__(self, output: str) -> None:
        self.top, self.noise = BestClass(output), Noise(output)

    def add(self, expected: Results, actual: Results) -> None:
        self.top.add(expected, actual)
        self.noise.add(expected, actual)

    def figures(self) -> list[Figure]:
        return self.top.figures() + (self.noise.figures() if len(self.top.winners) < 2 else [])
