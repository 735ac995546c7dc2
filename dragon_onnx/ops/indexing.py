"""Operators that read values at positions given by another tensor."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dragon_onnx.core import reference
from dragon_onnx.core.graph import INT64, Array, Sampler, Spec, Tensor
from dragon_onnx.core.operator import Operator
from dragon_onnx.core.random_inputs import Indices
from dragon_onnx.core.sizes import Shape, is_guessed
from dragon_onnx.ops.builder import Builder
from dragon_onnx.ops.checks import require, same_type
from dragon_onnx.ops.functions import where
from dragon_onnx.ops.value import Value

_KNOWN_SHARE = 0.75


def require_indices(indices: Tensor, size: int) -> None:
    require(
        indices.dtype.kind in "iu",
        f"its indices are {indices.dtype}, not integers",
        "If they are an input of the model, give its type: --dtype NAME=int64.",
    )
    if indices.constant and not is_guessed(size):
        inside(reference.value_of(indices), size)


def positions_along(axis: int, indices: Array, x: Array) -> tuple[Array, ...]:
    """Index x by each index's own position, but by its value on the axis."""
    positions: list[Array] = list(np.indices(indices.shape, sparse=True))
    positions[axis] = indices
    return tuple(map(inside, positions, x.shape))


def inside(indices: Array, size: int) -> Array:
    """Return the indices, after checking that they lie within the axis."""
    fit = indices.size == 0 or (-size <= int(indices.min()) and int(indices.max()) < size)
    require(fit, f"an index lies outside an axis of length {size}")
    return indices


def from_the_front(g: Builder, indices: Value, size: int) -> Value:
    """Make negative indices positive, for opsets before 11."""
    if g.opset >= 11 or (indices.load is not None and indices.load().min(initial=0) >= 0):
        return indices
    return g.Where(g.Less(indices, 0), indices + g.constant(size, indices.dtype), indices)


@dataclass(frozen=True)
class Gather(Operator):
    """`numpy.take`; negative indices count from the end."""

    axis: int
    moves_values = works_on_sizes = True

    def infer(self, x: Tensor, indices: Tensor) -> Spec:
        require_indices(indices, x.shape[self.axis])
        return Spec((*x.shape[: self.axis], *indices.shape, *x.shape[self.axis + 1 :]), x.dtype)

    def samplers(self, x: Tensor, indices: Tensor) -> dict[int, Sampler]:
        return {1: Indices(x.shape[self.axis])}

    def run(self, x: Array, indices: Array) -> Array:
        return np.take(x, inside(indices.astype(INT64), x.shape[self.axis]), self.axis)

    def translate(self, g: Builder, x: Value, indices: Value) -> Value:
        indices = indices if indices.dtype == np.int32 else g.cast(indices, INT64)
        return g.Gather(x, from_the_front(g, indices, x.shape[self.axis]), axis=self.axis)


@dataclass(frozen=True)
class GatherElements(Operator):
    """For each position of the indices, x's value there with that index on `axis`."""

    axis: int
    moves_values = True

    def infer(self, x: Tensor, indices: Tensor) -> Spec:
        require(indices.rank == x.rank, "its indices and values differ in rank")
        require_indices(indices, x.shape[self.axis])
        return Spec(indices.shape, x.dtype)

    def samplers(self, x: Tensor, indices: Tensor) -> dict[int, Sampler]:
        return {1: Indices(x.shape[self.axis])}

    def run(self, x: Array, indices: Array) -> Array:
        return x[positions_along(self.axis, indices, x)]

    def translate(self, g: Builder, x: Value, indices: Value) -> Value:
        return g.GatherElements(x, g.cast(indices, INT64), axis=self.axis)


@dataclass(frozen=True)
class Bucket(Operator):
    """Count the entries of a constant, ascending table that are not above x. NaN is above all."""

    discrete = True

    def infer(self, x: Tensor, table: Tensor) -> Spec:
        require(table.constant and table.rank == 1 and table.size > 0, "its table is empty")
        same_type(x, table)
        return Spec(x.shape, INT64)

    def samplers(self, x: Tensor, table: Tensor) -> dict[int, Sampler]:
        """Draw from the table's own values, which random integers would seldom hit."""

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
