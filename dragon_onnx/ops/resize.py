"""Nearest, linear and filtered resampling of the axes after the first two."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dragon_onnx.core.graph import FLOAT, INT64, Array, Spec, Tensor, constant
from dragon_onnx.core.operator import Operator
from dragon_onnx.core.sizes import Shape, is_dynamic, quotient, show
from dragon_onnx.ops.builder import Builder
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.creation import Range, Sizes
from dragon_onnx.ops.elementwise import Where, add, apply, cast, div, maximum, minimum, mul, sub
from dragon_onnx.ops.indexing import Gather
from dragon_onnx.ops.reduction import reduce
from dragon_onnx.ops.reshaping import reshape, unsqueeze
from dragon_onnx.ops.value import Value

# The smallest whole factor for which float32's i * (in / out) falls short of a whole number.
FIRST_INEXACT_FACTOR = 41
_SAME_ORDER = (0, 1, 2, 3)


@dataclass(frozen=True)
class Resize(Operator):
    """Resize by nearest or linear interpolation. `grid` maps output indices, in float32.

    With r = in / out: "asymmetric" is `i * r`; "half_pixel" is `(i + 0.5) * r - 0.5`;
    "align_corners" is `i * (in - 1) / (out - 1)`. `linear` mixes the two neighbours. Nearest takes
    the floor for "asymmetric", and otherwise rounds halves up.
    """

    sizes: Shape
    linear: bool
    grid: str = "asymmetric"

    def infer(self, x: Tensor) -> Spec:
        complaint = f"an input of {show(x.shape)} cannot be resized to {show(self.sizes)}"
        require(x.rank == len(self.sizes) + 2 and min(self.sizes + x.shape[2:]) > 0, complaint)
        return Spec((*x.shape[:2], *self.sizes), x.dtype)

    def _positions(self, old: int, new: int) -> Array:
        index = np.arange(new, dtype=FLOAT)
        if self.grid == "align_corners":
            return index * (np.float32(old - 1) / np.float32(max(new - 1, 1)))
        ratio = np.float32(old) / np.float32(new)
        return index * ratio if self.grid == "asymmetric" else (index + 0.5) * ratio - 0.5

    def _nearest(self, old: int, new: int) -> Array:
        positions = self._positions(old, new) + (0 if self.grid == "asymmetric" else 0.5)
        return np.minimum(positions.astype(INT64), old - 1)

    def _neighbours(self, old: int, new: int, trailing: int) -> tuple[Array, Array, Array]:
        positions = np.clip(self._positions(old, new), 0, old - 1)
        low = positions.astype(INT64)
        share = (positions - low).astype(FLOAT).reshape(-1, *[1] * trailing)
        return low, np.minimum(low + 1, old - 1), share

    def run(self, x: Array) -> Array:
        for axis, new in enumerate(self.sizes, start=2):
            if self.linear:
                low, high, share = self._neighbours(x.shape[axis], new, x.ndim - 1 - axis)
                x = np.take(x, low, axis) * (1 - share) + np.take(x, high, axis) * share
            else:
                x = np.take(x, self._nearest(x.shape[axis], new), axis)
        return x

    def rounding_error(self, y: Array, x: Array) -> float:
        """Runtimes round a position in their own way, which matters far along a steep axis."""
        axes = range(2, x.ndim) if self.linear else ()
        return sum(x.shape[i] * float(np.abs(np.diff(x, axis=i)).max(initial=0)) / 4 for i in axes)

    def translate(self, g: Builder, x: Value) -> Value:
        factors = [_whole_factor(old, new) for old, new in zip(x.shape[2:], self.sizes)]
        repeats = not self.linear and self.grid != "align_corners" and all(factors)
        if repeats and x.dtype.kind == "f" and x.dtype.itemsize <= 4:  # onnxruntime lacks doubles
            scales = np.array([1, 1, *factors], FLOAT)
            if g.opset < 11:
                return (g.Resize if g.opset == 10 else g.Upsample)(x, scales, mode="nearest")
            return self._emit_resize(g, x, "nearest", "asymmetric", scales=scales)
        if self.linear and g.opset >= 11:
            sizes = [*x.shape[:2], *self.sizes]
            if _follows_odd_transpose(g, x):
                # onnxruntime would move that past the Resize, onto axes that it cannot resize.
                channels = g.Range(np.int64(0), g.constant(x.shape[1], INT64), 1)
                x = g.Gather(x, channels, axis=1)
            return self._emit_resize(g, x, "linear", self.grid, sizes=sizes)
        # Runtimes round a position near a whole number in their own way, so spell out the indices.
        y = x
        for axis, (old, new) in enumerate(zip(x.shape[2:], self.sizes), start=2):
            if is_dynamic(old, new):
                y = g.Gather(y, self._emit_nearest(g, old, new), axis=axis)
            elif self.linear:
                low, high, share = self._neighbours(old, new, x.rank - 1 - axis)
                y = g.Gather(y, low, axis=axis) * (1 - share) + g.Gather(y, high, axis=axis) * share
            elif old != new:
                y = g.Gather(y, self._nearest(old, new), axis=axis)
        return y

    def _emit_resize(self, g: Builder, x: Value, mode: str, grid: str, **target: object) -> Value:
        if g.opset < 13:  # these inputs became optional in opset 13
            target = {"roi": np.zeros(0, FLOAT), "scales": np.zeros(0, FLOAT), **target}
        rounding = "floor" if mode == "nearest" else None
        return g.Resize(
            x, mode=mode, coordinate_transformation_mode=grid, nearest_mode=rounding, **target
        )

    def _emit_nearest(self, g: Builder, old: int, new: int) -> Value:
        old_size, new_size = g.constant(old, FLOAT), g.constant(new, FLOAT)
        index = g.Range(np.float32(0), new_size, 1)
        if self.grid == "align_corners":
            positions = index * ((old_size - 1) / g.Max(new_size - 1, 1)) + 0.5
        elif self.grid == "half_pixel":
            positions = (index + 0.5) * (old_size / new_size) - 0.5 + 0.5
        else:
            positions = index * (old_size / new_size)
        return g.cast(g.Min(positions, old_size - 1), INT64)


def _follows_odd_transpose(g: Builder, x: Value) -> bool:
    """Whether Transposes of four axes reach x, and together do not turn NHWC into NCHW."""
    pending: list[tuple[Value, tuple[int, ...]]] = [(x, _SAME_ORDER)]
    seen = set()
    while pending:
        value, order = pending.pop()
        node = g.producers.get(value)
        if node is None or (node, order) in seen or node.stops_transposes:
            continue
        seen.add((node, order))
        if node.type == "Transpose":
            if len(node.attributes["perm"]) != 4:
                continue
            order = tuple(node.attributes["perm"][axis] for axis in order)
            if order not in (_SAME_ORDER, (0, 3, 1, 2)):
                return True
        pending += ((read, order) for read in node.reads())
    return False


def _whole_factor(old: int, new: int) -> int:
    """Return new / old if that is the same small whole number at every size, else 0."""
    factor = quotient([new], [old])
    exact = not is_dynamic(factor) and new == old * factor and factor < FIRST_INEXACT_FACTOR
    return factor if exact else 0


class Filter(NamedTuple):
    weight: Callable[[Tensor], Tensor]  # of a distance, which is not negative
    radius: int  # from where on the weight is 0


def _triangle(distance: Tensor) -> Tensor:
    return maximum(sub(1, distance), 0)


def _catmull_rom(distance: Tensor) -> Tensor:
    d = minimum(distance, 2)
    near = add(mul(d, d, sub(mul(d, 1.5), 2.5)), 1)
    far = add(mul(d, sub(mul(d, add(mul(d, -0.5), 2.5)), 4)), 2)
    return Where()(apply("Greater", d, 1), far, near)


LINEAR, CUBIC = Filter(_triangle, 1), Filter(_catmull_rom, 2)


def float_sizes(*sizes: int) -> Tensor:
    return cast(Sizes(sizes)(), FLOAT)


def read_filtered(
    x: Tensor,
    axis: int,
    positions: Tensor,
    kind: Filter = LINEAR,
    stretch: tuple[Tensor, int] | None = None,
) -> Tensor:
    """Sample with a filter: the weighted mean around each position, or 0 if no cell counts.

    `stretch` is a factor that widens the filter, and an integer bound of that factor.
    """
    factor, bound = stretch or (None, 1)
    reach = kind.radius * bound
    offsets = unsqueeze(cast(Range(1 - reach, reach + 1)(), FLOAT), [1])
    wanted = add(apply("Floor", positions), offsets)
    cells = minimum(maximum(wanted, 0), float_sizes(x.shape[axis] - 1))
    distances = apply("Abs", sub(positions, wanted))
    weights = kind.weight(distances if factor is None else mul(distances, div(1, factor)))
    weights = mul(weights, cast(apply("Equal", cells, wanted), FLOAT))
    total = reduce("Sum", weights, [0])
    weights = div(weights, Where()(apply("Equal", total, 0), constant(1, FLOAT), total))
    weights = reshape(cast(weights, x.dtype), (*weights.shape, *[1] * (x.rank - axis - 1)))
    return reduce("Sum", mul(Gather(axis)(x, cast(cells, INT64)), weights), [axis])
