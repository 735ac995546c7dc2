"""Operators that give a tensor with some of its values replaced."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dragon_onnx.core.graph import FLOAT, INT64, Array, Sampler, Spec, Tensor
from dragon_onnx.core.operator import Operator
from dragon_onnx.core.random_inputs import Indices
from dragon_onnx.core.sizes import is_dynamic, same_shape, show
from dragon_onnx.ops.builder import Builder
from dragon_onnx.ops.checks import require, same_type
from dragon_onnx.ops.creation import Range
from dragon_onnx.ops.indexing import (
    Gather,
    from_the_front,
    positions_along,
    require_indices,
)
from dragon_onnx.ops.joining import Window, broadcast_to, concat, cut, is_whole
from dragon_onnx.ops.value import Value


@dataclass(frozen=True)
class ScatterElements(Operator):
    """Return x with each update written at its own position, but at its index on `axis`.

    Of several updates to one place the last stays; with `add`, all are added to x's value.
    """

    axis: int
    add: bool = False

    def infer(self, x: Tensor, indices: Tensor, updates: Tensor) -> Spec:
        complaint = (
            f"indices of {show(indices.shape)} and updates of {show(updates.shape)} "
            f"do not fit {show(x.shape)}"
        )
        same_shape(indices.shape, updates.shape, complaint)
        pairs = enumerate(zip(indices.shape, x.shape))
        inside = all(
            n <= size or is_dynamic(n, size) for axis, (n, size) in pairs if axis != self.axis
        )
        require(indices.rank == x.rank and inside, complaint)
        require_indices(indices, x.shape[self.axis])
        return Spec(x.shape, same_type(x, updates))

    def samplers(self, x: Tensor, indices: Tensor, updates: Tensor) -> dict[int, Sampler]:
        return {1: Indices(x.shape[self.axis])}

    def run(self, x: Array, indices: Array, updates: Array) -> Array:
        positions = positions_along(self.axis, indices, x)
        y = np.array(x)
        if self.add:
            np.add.at(y, positions, updates)
        else:
            y[positions] = updates
        return y

    def translate(self, g: Builder, x: Value, indices: Value, updates: Value) -> Value:
        indices = from_the_front(g, g.cast(indices, INT64), x.shape[self.axis])
        if not self.add:
            scatter = g.Scatter if g.opset < 11 else g.ScatterElements
            return scatter(x, indices, updates, axis=self.axis)
        wide = FLOAT if x.dtype == np.float16 else x.dtype  # onnxruntime cannot add float16 here
        y = g.ScatterElements(
            g.cast(x, wide), indices, g.cast(updates, wide), axis=self.axis, reduction="add"
        )
        return g.cast(y, x.dtype)


def assign(x: Tensor, windows: Sequence[Window], value: Tensor) -> Tensor:
    """Return x after `x[windows] = value`. The windows are Slice's; the value broadcasts."""
    require(len(windows) <= x.rank, f"it indexes more axes than {show(x.shape)} has")
    same_type(x, value)
    surroundings = []
    for axis, window in enumerate(windows):
        if not is_whole(*window):
            surroundings.append((x, axis, window))
            x = cut(x, axis, *window)
    y = broadcast_to(value, x.shape)
    for outer, axis, window in reversed(surroundings):
        y = _put_back(outer, axis, window, y)
    return y


def _put_back(x: Tensor, axis: int, window: Window, part: Tensor) -> Tensor:
    size = x.shape[axis]
    if window[2] == 1 and not is_dynamic(size, *window):
        places = range(size)[window[0] : window[1]]
        if not places:
            return x
        before = [cut(x, axis, 0, places.start)] if places.start else []
        after = [cut(x, axis, places.stop, None)] if places.stop < size else []
        return concat([*before, part, *after], axis)
    # Append the part, and look up each position either in it or in x.
    own = Range(0, size)()
    sources = ScatterElements(0)(own, cut(own, 0, *window), Range(size, size + part.shape[axis])())
    return Gather(axis)(concat([x, part], axis), sources)
