"""Optical flow: compare two maps at many displacements, and move a map along a flow."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dragon_onnx.core.graph import Array, Spec, Tensor
from dragon_onnx.core.operator import Operator
from dragon_onnx.core.sizes import show
from dragon_onnx.ops.bilinear import read_inside
from dragon_onnx.ops.builder import END, Builder
from dragon_onnx.ops.checks import require, same_type
from dragon_onnx.ops.creation import Range
from dragon_onnx.ops.elementwise import add, cast
from dragon_onnx.ops.joining import cut
from dragon_onnx.ops.reshaping import reshape, squeeze
from dragon_onnx.ops.value import Value


@dataclass(frozen=True)
class Correlate(Operator):
    """FlowNet's correlation of a (N, C, H, W) with the larger b.

    Displacements form `counts` rows and columns, `step` cells apart, from b's first corner to its
    last. Each gives one channel: the mean over C of the products or, with `subtracts`, of the
    distances.
    """

    counts: tuple[int, int]
    step: int
    subtracts: bool = False

    def infer(self, a: Tensor, b: Tensor) -> Spec:
        reaches = [int(large) - int(small) for small, large in zip(a.shape[2:], b.shape[2:])]
        require(
            reaches == [(count - 1) * self.step for count in self.counts],
            f"its displacements do not lead {show(a.shape)} across {show(b.shape)}",
        )
        return Spec((a.shape[0], self.counts[0] * self.counts[1], *a.shape[2:]), same_type(a, b))

    def run(self, a: Array, b: Array) -> Array:
        planes = []
        for top, left in np.ndindex(*self.counts):
            part = b[..., top * self.step :, left * self.step :][..., : a.shape[2], : a.shape[3]]
            planes.append((np.abs(a - part) if self.subtracts else a * part).mean(axis=1))
        return np.stack(planes, axis=1)

    def translate(self, g: Builder, a: Value, b: Value) -> Value:
        planes = [
            g.ReduceMean(g.Abs(a - part) if self.subtracts else a * part, axes=[1], keepdims=1)
            for band in self._emit_displaced(g, b, 2)
            for part in self._emit_displaced(g, band, 3)
        ]
        return g.Concat(*planes, axis=1)

    def _emit_displaced(self, g: Builder, x: Value, axis: int) -> list[Value]:
        """Emit x at each displacement. The ends are negative indices, to hold at every size."""
        reach = (self.counts[axis - 2] - 1) * self.step
        if not reach:
            return [x]
        return [g.slice(x, axis, i, i - reach or END) for i in range(0, reach + 1, self.step)]


def warp(x: Tensor, flow: Tensor, fill: float, *, repeats_edge: bool) -> Tensor:
    """Warp x by a flow (N, 2, H, W), whose first channel is the horizontal displacement."""
    positions = []
    for axis, channel in ((2, 1), (3, 0)):
        size = x.shape[axis]
        cells = cast(reshape(Range(0, size)(), (size, 1)[: 4 - axis]), x.dtype)
        positions.append(add(squeeze(cut(flow, 1, channel, channel + 1), [1]), cells))
    return read_inside(x, positions, fill, repeats_edge=repeats_edge)
