"""The base class and helpers of the operators that pool a feature map over rois.

Their ONNX form is a Loop that gathers the cells of one roi at a time. OpenCV lacks MaxRoiPool, and
onnxruntime drops it and RoiAlign at opset 22. Masks over the whole map would take gigabytes.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.graph import FLOAT, INT64, Array, Sampler, Spec, Tensor
from dragon_onnx.core.operator import Operator
from dragon_onnx.core.sizes import is_dynamic, same_size, show
from dragon_onnx.ops.builder import Builder
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.detection.samplers import Boxes, Rois
from dragon_onnx.ops.reshaping import flatten
from dragon_onnx.ops.value import Value

_COARSE_STEPS = 1024  # in a cell; float32 counts them exactly in rois of up to 16,384 cells


class Taps(NamedTuple):
    """Along one axis, the positions that each bin of a roi reads; both are (bins, taps) floats."""

    positions: Value
    weights: Value


@dataclass(frozen=True)
class RegionOperator(Operator):
    """From a map (N, C, H, W) and rois (R, 5): (R, channels, *bins).

    `scale` turns a roi's pixels into cells. A negative image index gives zeros.
    """

    bins: tuple[int, int]
    scale: float
    discrete = True
    bins_own_channels: ClassVar[bool] = False

    def channels(self, given: int) -> int:
        return given

    def pool(self, image: Array, box: Array) -> Array:
        """The kernel for one roi: from (H, W, C) to (*bins, channels)."""
        raise NotImplementedError

    def emit_spans(self, g: Builder, low: Value, high: Value) -> tuple[Value, Value]:
        """Given the rois' corners, return their starts and lengths on the map; all are (R, 2)."""
        raise NotImplementedError

    def emit_taps(self, g: Builder, start: Value, step: Value, bins: int, size: int) -> Taps:
        """For one roi and one axis of `size` cells, where each bin is `step` long."""
        raise NotImplementedError

    def emit_combined(self, g: Builder, cells: Value, weights: Value) -> Value:
        """Reduce (bins, taps, channels) to a value for each bin and channel."""
        return g.MatMul(g.Unsqueeze(g.cast(weights, cells.dtype), axes=[1]), cells)

    def infer(self, x: Tensor, rois: Tensor) -> Spec:
        require(x.rank == 4, f"its feature map is {show(x.shape)}, but needs four axes")
        require(x.dtype.kind == "f", f"its feature map is {x.dtype}, not a floating-point type")
        require(rois.dtype == FLOAT, f"its rois are {rois.dtype}, not float32")
        require(min(self.bins) > 0, f"it must pool to at least 1x1, not {show(self.bins)}")
        require(self.scale > 0, "its spatial_scale must be positive")
        return Spec((rois.shape[0], self.channels(x.shape[1]), *self.bins), x.dtype)

    def samplers(self, x: Tensor, rois: Tensor) -> dict[int, Sampler]:
        images, _, height, width = map(int, x.shape)
        return {1: Rois(images, Boxes(height / self.scale, width / self.scale))}

    def run(self, x: Array, rois: Array) -> Array:
        images = np.ascontiguousarray(x.transpose(0, 2, 3, 1))
        pooled = np.zeros((len(rois), *self.bins, self.channels(x.shape[1])), x.dtype)
        for result, image, box in zip(pooled, rois[:, 0].astype(INT64), rois[:, 1:]):
            if image >= len(images):
                raise ModelError(f"a roi is in image {image}, but the batch has {len(images)}")
            if image >= 0:
                result[...] = self.pool(images[image], box)
        return pooled.transpose(0, 3, 1, 2)

    def translate(self, g: Builder, x: Value, rois: Value) -> Value:
        count, (_, given, height, width) = rois.shape[0], x.shape
        channels, bins = self.channels(given), self.bins[0] * self.bins[1]
        cells = g.cast(x, np.promote_types(x.dtype, FLOAT))
        if self.bins_own_channels:
            cells = g.Transpose(g.Reshape(cells, [0, channels, bins, -1]), perm=[0, 3, 2, 1])
        else:
            cells = g.Transpose(cells, perm=[0, 2, 3, 1])
        # Whatever has no weight reads row 0, so that an infinity elsewhere cannot reach it.
        zeros = g.full([1, channels], 0, cells.dtype)
        table = g.Concat(zeros, g.Reshape(cells, [-1, channels]), axis=0)
        if is_dynamic(count):  # there may be none, and a Loop needs a step
            rois = g.Concat(rois, np.zeros((1, 5), FLOAT), axis=0)
        images = g.cast(g.slice(rois, 1, 0, 1), INT64)
        starts, lengths = self.emit_spans(g, g.slice(rois, 1, 1, 3), g.slice(rois, 1, 3, 5))
        lengths = _emit_quotient(g, lengths, self.bins[::-1])
        with g.loop_body() as step:
            number = g.Reshape(step.inputs[0], [1])
            image, start, length = (
                g.Reshape(g.Gather(x, number, axis=0), [-1]) for x in (images, starts, lengths)
            )
            down, across = (
                self.emit_taps(g, g.Gather(start, [i]), g.Gather(length, [i]), number, size)
                for i, number, size in zip((1, 0), self.bins, (height, width))
            )
            rows = (g.cast(down.positions, INT64) + image * height) * width
            places = self._emit_pairs(g, "Add", rows, g.cast(across.positions, INT64))
            if self.bins_own_channels:
                places = places * bins + np.arange(bins)[:, None]
            present = down.weights * g.cast(g.Greater(image, -1), FLOAT)
            weights = self._emit_pairs(g, "Mul", present, across.weights)
            places = (places + 1) * g.cast(g.Greater(weights, 0), INT64)
            step.outputs = [self.emit_combined(g, g.Gather(table, places, axis=0), weights)]
        [pooled] = g.loop(count + is_dynamic(count), step)
        pooled = g.Transpose(g.Reshape(pooled, [-1, *self.bins, channels]), perm=[0, 3, 1, 2])
        return g.cast(g.slice(pooled, 0, 0, -1) if is_dynamic(count) else pooled, x.dtype)

    def _emit_pairs(self, g: Builder, operation: str, down: Value, across: Value) -> Value:
        """Combine the two axes' (bins, taps) into those of the plane."""
        rows, columns = self.bins
        operands = g.Reshape(down, [rows, 1, -1, 1]), g.Reshape(across, [1, columns, 1, -1])
        return g.Reshape(g.emit(operation, 1, *operands)[0], [rows * columns, -1])


def _emit_quotient(g: Builder, lengths: Value, bins: tuple[int, int]) -> Value:
    """Emit a correctly rounded division, as the last bit can move a bin's edge.

    OpenVINO multiplies by the reciprocal, so only the remainder of a coarse quotient is divided.
    """
    coarse = g.Floor(lengths / bins * _COARSE_STEPS) / _COARSE_STEPS
    return coarse + (lengths - coarse * bins) / bins


def emit_offsets(g: Builder, count: Value) -> Value:
    """Return 0, 1, ... as floats: as many as the largest value of `count`, and at least one."""
    limit = g.cast(g.Max(g.ReduceMax(count, keepdims=0), 1), INT64)
    return g.cast(g.Range(0, limit, 1), FLOAT)


def roi_rows(rois: Tensor) -> Tensor:
    """Return (R, 5); Caffe's rois may have 1s appended."""
    complaint = f"its rois are {show(rois.shape)}, not rows of image, x1, y1, x2, y2"
    require(rois.rank >= 2, complaint)
    rows = flatten(rois, 1)
    same_size(rows.shape[1], 5, complaint)
    return rows
