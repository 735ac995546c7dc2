"""Find values in a sorted table."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dragon_onnx.core import reference
from dragon_onnx.core.graph import INT64, Array, Sampler, Spec, Tensor
from dragon_onnx.core.operator import Operator
from dragon_onnx.core.sizes import Shape
from dragon_onnx.ops.builder import Builder
from dragon_onnx.ops.checks import require, same_type
from dragon_onnx.ops.functions import where
from dragon_onnx.ops.value import Value

_KNOWN_SHARE = 0.75


@dataclass(frozen=True)
class Bucket(Operator):
    """Count the entries of a constant, ascending table that are not above x. NaN is above all."""

    discrete = True

    def infer(self, x: Tensor, table: Tensor) -> Spec:
        require(table.constant and table.rank == 1 and table.size > 0, "its table is empty")
        same_type(x, table)
        return Spec(x.shape, INT64)

    def samplers(self, x: Tensor, table: Tensor) -> dict[int, Sampler]:
        """Random integers would seldom be among a table's."""

        def mostly_known(rng: np.random.Generator, shape: Shape) -> Array:
            return rng.choice(reference.value_of(table), shape) * (rng.random(shape) < _KNOWN_SHARE)

        return {0: mostly_known} if x.dtype.kind == "i" else {}

    def run(self, x: Array, table: Array) -> Array:
        return np.searchsorted(table, x, side="right")

    def translate(self, g: Builder, x: Value, table: Value) -> Value:
        """A binary search, unrolled, so that neither time nor memory grows with the table."""
        [left] = table.shape
        count = g.constant(0, INT64)
        while left:
            step, left = (left + 1) // 2, left // 2
            is_below = g.Less(x, g.Gather(table, count + (step - 1), axis=0))
            count = where(g, is_below, count, count + step)
        return count
