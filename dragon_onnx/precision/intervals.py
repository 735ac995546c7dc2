"""95% confidence intervals. The sample is their unit: its pixels or boxes are not independent."""

from __future__ import annotations

from collections.abc import Sequence
from math import exp, inf, sqrt

import numpy as np

Z = 1.96  # of the normal distribution
Tally = tuple[float, int]  # for one sample: a sum, and how many things went into it


def share_interval(tallies: Sequence[Tally]) -> list[float]:
    """Wilson's interval, for as many independent things as the spread among samples is worth."""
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
    """The t that stands for Z at so many degrees of freedom, to within 2%."""
    return Z + 2.37 / freedom + 2.8 / freedom**2 + 2.56 / freedom**3 + 3 / freedom**4
