"""Share rois out among the levels of a feature pyramid."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from dragon_onnx.core.graph import FLOAT, Array, Sampler, Spec, Tensor
from dragon_onnx.core.operator import Operator
from dragon_onnx.core.sizes import guess
from dragon_onnx.ops.builder import Builder
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.detection.ranking import emit_rows_or
from dragon_onnx.ops.detection.samplers import Boxes, Rois
from dragon_onnx.ops.value import Value

_STAND_IN = np.array([[0, 0, 0, 1, 1]], FLOAT)


@dataclass(frozen=True)
class RoisByLevel(Operator):
    """A result for each level; one without rois gets the row (0, 0, 0, 1, 1).

    A square of side `canonical_side` is on `canonical_level`, and each doubling goes up by one.
    """

    lowest: int
    highest: int
    canonical_level: int
    canonical_side: int
    discrete = True

    @property
    def levels(self) -> range:
        return range(self.lowest, self.highest + 1)

    def infer(self, rois: Tensor) -> list[Spec]:
        require(0 <= self.lowest <= self.highest, "its levels must rise from 0 or more")
        require(self.canonical_side > 0, "its canonical_scale must be positive")
        return [Spec((guess(rois.shape[0]), 5), FLOAT) for _ in self.levels]

    def samplers(self, rois: Tensor) -> dict[int, Sampler]:
        side = self.canonical_side * 2.0 ** (self.highest + 2 - self.canonical_level)
        return {0: Rois(1, Boxes(side, side))}

    def run(self, rois: Array) -> list[Array]:
        sides = rois[:, 3:] - rois[:, 1:3] + 1
        ratios = np.maximum(np.sqrt(sides[:, 0] * sides[:, 1]), 1) / np.float32(self.canonical_side)
        levels = np.trunc(self.canonical_level + np.log2(ratios, dtype=np.float64))
        levels = levels.clip(self.lowest, self.highest)
        return [rois[levels == level] if level in levels else _STAND_IN for level in self.levels]

    def translate(self, g: Builder, rois: Value) -> list[Value]:
        _, x1, y1, x2, y2 = (g.Gather(rois, column, axis=1) for column in range(5))
        ratios = g.Max(g.Sqrt((x2 - x1 + 1) * (y2 - y1 + 1)), 1) / self.canonical_side
        # Comparing with powers of two is exact, where a runtime's logarithm is not.
        starts = [-np.inf, *(2.0 ** (n - self.canonical_level) for n in self.levels[1:]), np.inf]
        below = [g.Less(ratios, start) for start in starts]
        stand_in = g.constant(_STAND_IN)
        return [
            emit_rows_or(g, rois, g.And(g.Not(below_start), below_end), stand_in, 1)
            for below_start, below_end in pairwise(below)
        ]
