"""RoI Align: pooling over bilinear samples of a roi."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dragon_onnx.core.graph import FLOAT, INT64, Array
from dragon_onnx.ops.builder import Builder
from dragon_onnx.ops.detection.regions import RegionOperator, Taps, emit_offsets
from dragon_onnx.ops.value import Value

_OPSETS_WITH_KERNEL = range(10, 22)  # in onnxruntime


@dataclass(frozen=True)
class RoiAlign(RegionOperator):
    """Each bin is the mean of a centred grid of samples.

    A sample beyond -1 or the map's size counts as 0; the others are moved onto the map.
    """

    samples: int  # along each side of a bin; 0 is the bin's length, rounded up
    half_pixel: bool = False  # the roi moves back by half a cell, and may be smaller than one

    def pool(self, image: Array, box: Array) -> Array:
        corners = box * np.float32(self.scale) - np.float32(0.5 * self.half_pixel)
        low, high = corners.reshape(2, 2)[:, ::-1]
        lengths = high - low if self.half_pixel else np.maximum(high - low, 1)
        down, across = map(self._shares, low, lengths, self.bins, image.shape)
        rows, columns = np.flatnonzero(down.any(axis=0)), np.flatnonzero(across.any(axis=0))
        return across[:, columns] @ np.tensordot(down[:, rows], image[np.ix_(rows, columns)], 1)

    def _shares(self, start: float, length: float, bins: int, size: int) -> Array:
        """Return the (bins, size) weights of each cell in each bin, along one axis."""
        step = length / np.float32(bins)
        count = np.float32(self.samples or max(np.ceil(step), 0))
        starts = start + np.arange(bins, dtype=FLOAT)[:, None] * step
        points = (starts + (np.arange(count, dtype=FLOAT) + 0.5) * step / count)[..., None]
        nearness = 1 - np.abs(points.clip(0, size - 1) - np.arange(size, dtype=FLOAT))
        counted = (points >= -1) & (points <= size) & (nearness > 0)
        return np.where(counted, nearness / count, 0).sum(axis=1)

    def translate(self, g: Builder, x: Value, rois: Value) -> Value:
        # ONNX has half_pixel only from opset 16, and leaves its inverted rois undefined.
        if g.opset not in _OPSETS_WITH_KERNEL or self.half_pixel or x.dtype != FLOAT:
            return super().translate(g, x, rois)
        images = g.cast(g.cast(g.Gather(rois, 0, axis=1), INT64), FLOAT)
        pooled = g.RoiAlign(
            x,
            g.slice(rois, 1, 1, 5),
            g.cast(g.Relu(images), INT64),
            output_height=self.bins[0],
            output_width=self.bins[1],
            sampling_ratio=self.samples,
            spatial_scale=self.scale,
            coordinate_transformation_mode="output_half_pixel" if g.opset >= 16 else None,
        )
        return pooled * g.Unsqueeze(g.cast(g.Greater(images, -1), FLOAT), axes=[1, 2, 3])

    def emit_spans(self, g: Builder, low: Value, high: Value) -> tuple[Value, Value]:
        low, high = low * self.scale, high * self.scale
        if self.half_pixel:
            low, high = low - 0.5, high - 0.5
        return low, high - low if self.half_pixel else g.Max(high - low, 1)

    def emit_taps(self, g: Builder, start: Value, step: Value, bins: int, size: int) -> Taps:
        count = g.constant([self.samples], FLOAT) if self.samples else g.Ceil(step)
        divisor = g.Max(count, 1)
        starts = start + step * np.arange(bins)[:, None]
        points = starts + (emit_offsets(g, count) + 0.5) * step / divisor
        outside = g.Or(g.Less(points, -1), g.Greater(points, [size]))
        shares = g.cast(g.And(g.Not(outside), g.Greater(count, 0)), FLOAT) / divisor
        points = g.Min(g.Relu(points), [size - 1])
        before = g.Floor(points)
        later_shares = (points - before) * shares
        return Taps(
            g.Concat(before, before + 1, axis=1),
            g.Concat(shares - later_shares, later_shares, axis=1),
        )
