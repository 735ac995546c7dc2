"""Gather statistics of a tensor on the samples, and choose the range that int8 covers."""

from __future__ import annotations

import numpy as np

from dragon_onnx.core.graph import FLOAT, Array

STEPS = 255
# A histogram's bins are the leading bits of a float32, so it needs no bounds beforehand.
_DROPPED_BITS = 18
_BINS = 1 << (32 - _DROPPED_BITS)
_SHARES = np.geomspace(1, 1 / 4, 40)  # of the extremes: the ends that a range may have


class Statistics:
    """What a tensor's values were, over all the samples."""

    def __init__(self, *, by_channel: bool = False, histogram: bool = False) -> None:
        """`by_channel` asks for `mean`, and `histogram` for `best_range`."""
        self._by_channel = by_channel
        self._low = self._high = 0.0
        self._sums, self._terms = np.zeros(1), 0
        self._counts = np.zeros(_BINS if histogram else 0, np.int64)
        self._best: dict[bool, tuple[float, float]] = {}

    def add(self, x: Array) -> None:
        values = x.ravel()
        self._low = float(np.fmin.reduce(values, initial=self._low))
        self._high = float(np.fmax.reduce(values, initial=self._high))
        if self._by_channel:
            self._sums = self._sums + x.sum((0, *range(2, x.ndim)))
            self._terms += x.size // x.shape[1]
        if self._counts.size:
            bins = values.view(np.uint32) >> _DROPPED_BITS
            self._counts += np.bincount(bins.astype(np.intp), minlength=_BINS)

    @property
    def mean(self) -> Array:
        """Of each channel. It is 0 for one that had a NaN."""
        return np.where(np.isfinite(self._sums), self._sums / max(self._terms, 1), 0)

    def extremes(self) -> tuple[float, float]:
        """Return the lowest and the highest value. They include 0, which int8 must hold."""
        return self._low, self._high

    def best_range(self, symmetric: bool) -> tuple[float, float]:
        """Return the range with the least squared error from rounding and clipping together."""
        if symmetric not in self._best:
            self._best[symmetric] = self._least_error(symmetric)
        return self._best[symmetric]

    def _least_error(self, symmetric: bool) -> tuple[float, float]:
        low, high = self.extremes()
        bins = np.flatnonzero(self._counts[1:]) + 1  # zeros are exact in any range
        middles = ((2 * bins + 1) << (_DROPPED_BITS - 1)).astype(np.uint32).view(FLOAT)
        known = np.isfinite(middles)
        values, counts = middles[known].astype(float).clip(low, high), self._counts[bins[known]]
        if symmetric:
            highs = max(-low, high) * _SHARES
            lows = -highs
        else:
            lows, highs = low * _SHARES[:, None], high * _SHARES
        below = np.square((lows[..., None] - values).clip(0)) @ counts
        above = np.square((values - highs[..., None]).clip(0)) @ counts
        errors = below + above + counts.sum() * np.square((highs - lows) / STEPS) / 12
        low, high = (np.broadcast_to(x, errors.shape).flat[errors.argmin()] for x in (lows, highs))
        return float(low), float(high)
