"""Ways to compare a reduced model's output with the float32 model's, a batch at a time."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from math import exp, inf, log10, sqrt

import numpy as np

from dragon_onnx.core.graph import Array
from dragon_onnx.precision.result import PSNR, TOP_1, Figure

Z = 1.96  # of the normal distribution
Tally = tuple[float, int]  # for one sample: a sum, and how many things went into it

HIGHEST_PSNR = 150.0  # stands for no error, since JSON has no infinity
NOISE_WEIGHT = 4  # an agreement of 0.95 is 38 dB, and one of 0.99 is 52 dB
FEWEST_VALUES_FOR_A_PEAK = 256
FEWEST_SAMPLES_FOR_VARIETY = 5


def share_interval(tallies: Sequence[Tally]) -> list[float]:
    """Wilson's interval, with an effective sample size estimated from the variance."""
    share, variance, samples = _ratio(tallies)
    things = sum(count for _, count in tallies)
    n = max(min(share * (1 - share) / variance, things), samples) if variance else samples
    centre, half = share + Z**2 / (2 * n), Z * sqrt(share * (1 - share) / n + Z**2 / (4 * n**2))
    low, high = ((centre + sign * half) / (1 + Z**2 / n) for sign in (-1, 1))
    return [min(max(low, 0.0), share), max(min(high, 1.0), share)]


def mean_interval(tallies: Sequence[Tally]) -> list[float]:
    """Student's interval for a mean of squares. It is taken on the logarithm, to stay above 0."""
    mean, variance, samples = _ratio(tallies)
    if samples < 2:
        return [0.0, inf]
    factor = exp(_student(samples - 1) * sqrt(variance) / mean) if 0 < mean < inf else 1.0
    return [mean / factor, mean * factor]


def _ratio(tallies: Sequence[Tally]) -> tuple[float, float, int]:
    """Return the overall mean, its variance, and the number of samples that had anything."""
    sums, counts = np.array([x for x in tallies if x[1]], float).T
    mean, n = sums.sum() / counts.sum(), len(sums)
    if n < 2 or not np.isfinite(mean):
        return float(mean), 0.0, n
    variance = np.square(sums - mean * counts).sum() / counts.sum() ** 2 * n / (n - 1)
    return float(mean), float(variance), n


def _student(freedom: int) -> float:
    """Return Student's t for Z at these degrees of freedom, to within 2%."""
    return Z + 2.37 / freedom + 2.8 / freedom**2 + 2.56 / freedom**3 + 3 / freedom**4


@dataclass(frozen=True)
class Results:
    """What one model gave for one batch."""

    tensors: Mapping[str, Array]
    batch: int | None = None
    rows: int | None = None  # rows of the batch that are not repeats

    def __getitem__(self, name: str) -> Array:
        x = self.tensors[name]
        return x[: self.rows] if x.shape[:1] == (self.batch,) else x

    def samples_in(self, name: str) -> int:
        """Count a tensor's samples. One without the batch axis counts as one."""
        has_batch = self.tensors[name].shape[:1] == (self.batch,)
        return len(self[name]) if has_batch else 1


def share_figure(output: str, measure: str, tallies: Sequence[Tally]) -> list[Figure]:
    """Return a figure from each sample's tally of agreeing and total items."""
    if not (compared := sum(count for _, count in tallies)):
        return []
    share = sum(agreed for agreed, _ in tallies) / compared
    return [Figure(output, measure, share, share, compared, interval=share_interval(tallies))]


class Metric(ABC):
    @abstractmethod
    def add(self, expected: Results, actual: Results) -> None: ...

    @abstractmethod
    def figures(self) -> list[Figure]:
        """Return the figures, or none if there was nothing to compare."""

    def warning(self) -> str | None:
        """Return a warning, if the samples leave the figures with little meaning."""
        return None


@dataclass
class Labels(Metric):
    """The metric for labels: the fraction of answers that stay the same."""

    output: str
    measure: str
    # Given both results, it says for each answer whether it is the same.
    same: Callable[[Array, Array], Array]
    tallies: list[Tally] = field(default_factory=list)

    def add(self, expected: Results, actual: Results) -> None:
        x, y = expected[self.output], actual[self.output]
        same = self.same(x, y if x.shape == y.shape else np.full(x.shape, np.nan))
        if same.size:
            rows = same.reshape(expected.samples_in(self.output), -1)
            self.tallies += [(int(row.sum()), row.size) for row in rows]

    def figures(self) -> list[Figure]:
        return share_figure(self.output, self.measure, self.tallies)


def same_best(x: Array, y: Array, axis: int) -> Array:
    """Whether the top class is unchanged. Any class that ties in float32 will do."""
    chosen = np.take_along_axis(x, np.expand_dims(y.argmax(axis), axis), axis).squeeze(axis)
    return np.asarray((chosen == x.max(axis)) & ~np.isnan(y).any(axis))


def same_side(x: Array, y: Array, line: float) -> Array:
    """Whether a binary score stays on the same side of its threshold."""
    return np.asarray(np.where(x > line, y > line, y <= line))


def same_sides(x: Array, y: Array, line: float) -> Array:
    """Whether every score of a vector stays on the same side of its threshold."""
    return np.asarray(same_side(x, y, line).all(1))


@dataclass
class Noise(Metric):
    """PSNR. The peak is the float32 values' range, with 0: in each batch, if it has enough."""

    output: str
    # For each sample: the sum of its squared errors, its batch's peak or 0, and its values' count.
    samples: list[tuple[float, float, int]] = field(default_factory=list)
    low: float = 0
    high: float = 0

    def add(self, expected: Results, actual: Results) -> None:
        x, y = expected[self.output].astype(float), actual[self.output]
        if not (counts := np.abs(x) < np.finfo(np.float32).max / 2).any():
            return
        low, high = min(float(x[counts].min()), 0), max(float(x[counts].max()), 0)
        self.low, self.high = min(self.low, low), max(self.high, high)
        peak = high - low if counts.sum() >= FEWEST_VALUES_FOR_A_PEAK else 0
        errors = np.where(counts, np.square(x - (y if x.shape == y.shape else np.nan)), 0)
        rows = expected.samples_in(self.output)
        sums, sizes = (each.reshape(rows, -1).sum(1).tolist() for each in (errors, counts))
        self.samples += [(total, peak, size) for total, size in zip(sums, sizes)]

    def figures(self) -> list[Figure]:
        if not self.samples:
            return []
        widest = (self.high - self.low) or 1.0
        tallies = [(errors / (peak or widest) ** 2, size) for errors, peak, size in self.samples]
        count = sum(size for _, size in tallies)
        mean = sum(errors for errors, _ in tallies) / count
        noise = sqrt(mean) if mean < 1 else 1.0  # also for NaN
        psnr = min(20 * log10(1 / noise), HIGHEST_PSNR) if noise else HIGHEST_PSNR
        interval = [_agreement(x) for x in reversed(mean_interval(tallies))]
        return [Figure(self.output, PSNR, psnr, _agreement(mean), count, interval=interval)]


def _agreement(mean_square: float) -> float:
    return max(1 - NOISE_WEIGHT * sqrt(mean_square), 0.0) if mean_square < 1 else 0.0


class BestClass(Labels):
    """Top-1, for a vector of scores."""

    def __init__(self, output: str) -> None:
        super().__init__(output, TOP_1, partial(same_best, axis=1))
        self.winners = set[int]()

    def add(self, expected: Results, actual: Results) -> None:
        self.winners.update(expected[self.output].argmax(1).ravel().tolist())
        super().add(expected, actual)

    def warning(self) -> str | None:
        if len(self.winners) > 1 or len(self.tallies) < FEWEST_SAMPLES_FOR_VARIETY:
            return None
        return (
            f"the float32 model gives every test sample the same class in {self.output!r}, so "
            "top-1 shows little; give samples of several classes, and check --mean and --scale"
        )


@dataclass
class YesOrNo(Metric):
    """The metric for binary scores: probabilities if all lie in 0..1, otherwise logits."""

    probabilities: Labels
    logits: Labels
    are_logits: bool = False

    def add(self, expected: Results, actual: Results) -> None:
        x = expected[self.logits.output]
        self.are_logits |= bool(((x < 0) | (x > 1)).any())
        self.probabilities.add(expected, actual)
        self.logits.add(expected, actual)

    def figures(self) -> list[Figure]:
        return (self.logits if self.are_logits else self.probabilities).figures()
