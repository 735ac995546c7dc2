"""RoI pooling over bins of whole cells. A bin is clipped to the map, and gives 0 if empty."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product

import numpy as np

from dragon_onnx.core.graph import FLOAT, Array
from dragon_onnx.core.sizes import same_size
from dragon_onnx.ops.builder import Builder
from dragon_onnx.ops.detection.regions import RegionOperator, Taps, emit_offsets
from dragon_onnx.ops.functions import emit_round_half_away, round_half_away
from dragon_onnx.ops.value import Value

_LEAST_LENGTH = 0.1  # cells, in position-sensitive pooling


@dataclass(frozen=True)
class RoiMaxPool(RegionOperator):
    """Max RoI pooling. Corners are scaled, rounded and inclusive; a roi is at least one cell."""

    def pool(self, image: Array, box: Array) -> Array:
        low, high = round_half_away(box * np.float32(self.scale)).reshape(2, 2)[:, ::-1]
        rows, columns = (
            _windows(start, _edges(length, bins), size)
            for start, length, bins, size in zip(
                low, np.maximum(high - low + 1, 1), self.bins, image.shape
            )
        )
        pooled = np.zeros((*self.bins, image.shape[2]), image.dtype)
        for (i, down), (j, across) in product(enumerate(rows), enumerate(columns)):
            if (cells := image[down, across]).size:
                pooled[i, j] = cells.max(axis=(0, 1))
        return pooled

    def emit_spans(self, g: Builder, low: Value, high: Value) -> tuple[Value, Value]:
        low, high = (emit_round_half_away(g, corner * self.scale) for corner in (low, high))
        return low, g.Max(high - low + 1, 1)

    def emit_taps(self, g: Builder, start: Value, step: Value, bins: int, size: int) -> Taps:
        number = np.arange(bins)[:, None]
        first = _emit_cut(g, start + g.Floor(step * number), size)
        end = _emit_cut(g, start + g.Ceil(step * (number + 1)), size)
        # A short bin reads its last cell again, which cannot change a maximum.
        positions = g.Min(first + emit_offsets(g, end - first), end - 1)
        return Taps(positions, g.cast(g.Greater(positions, first - 1), FLOAT))

    def emit_combined(self, g: Builder, cells: Value, weights: Value) -> Value:
        return g.ReduceMax(cells, axes=[1])


@dataclass(frozen=True)
class PositionSensitivePool(RegionOperator):
    """R-FCN's position-sensitive pooling: each bin of each output averages its own channel.

    Corners are rounded, then scaled.
    """

    outputs: int
    bins_own_channels = True

    def channels(self, given: int) -> int:
        needed = self.outputs * self.bins[0] * self.bins[1]
        same_size(given, needed, f"its feature map has {given} channels, but needs {needed}")
        return self.outputs

    def pool(self, image: Array, box: Array) -> Array:
        low, high = round_half_away(box).reshape(2, 2)[:, ::-1]
        low, high = low * np.float32(self.scale), (high + 1) * np.float32(self.scale)
        lengths = np.maximum(high - low, np.float32(_LEAST_LENGTH))
        rows, columns = (
            _windows(0, start + _edges(length, bins), size)
            for start, length, bins, size in zip(low, lengths, self.bins, image.shape)
        )
        image = image.reshape(*image.shape[:2], self.outputs, *self.bins)
        pooled = np.zeros((*self.bins, self.outputs), image.dtype)
        for (i, down), (j, across) in product(enumerate(rows), enumerate(columns)):
            if (cells := image[down, across, :, i, j]).size:
                pooled[i, j] = cells.mean(axis=(0, 1))
        return pooled

    def emit_spans(self, g: Builder, low: Value, high: Value) -> tuple[Value, Value]:
        low = emit_round_half_away(g, low) * self.scale
        high = (emit_round_half_away(g, high) + 1) * self.scale
        return low, g.Max(high - low, _LEAST_LENGTH)

    def emit_taps(self, g: Builder, start: Value, step: Value, bins: int, size: int) -> Taps:
        number = np.arange(bins)[:, None]
        first = _emit_cut(g, g.Floor(start + step * number), size)
        end = _emit_cut(g, g.Ceil(start + step * (number + 1)), size)
        positions = first + emit_offsets(g, end - first)
        return Taps(positions, g.cast(g.Less(positions, end), FLOAT) / g.Max(end - first, 1))


def _edges(length: float, bins: int) -> Array:
    """Return the bin edges. The float32 operations keep Caffe's order, as rounding moves edges."""
    return np.arange(bins + 1, dtype=FLOAT) * (np.float32(length) / np.float32(bins))


def _windows(start: float, edges: Array, size: int) -> list[slice]:
    bounds = start + np.stack([np.floor(edges[:-1]), np.ceil(edges[1:])], axis=1)
    return [slice(first, end) for first, end in bounds.clip(0, size).astype(int).tolist()]


def _emit_cut(g: Builder, positions: Value, size: int) -> Value:
    return g.Min(g.Relu(positions), [size])
