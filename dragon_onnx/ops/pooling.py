"""Maxima and averages of sliding windows.

The number of windows always rounds down. A source that rounds up says so with a larger `after`,
which does not depend on the input's size; runtimes disagree about ONNX's `ceil_mode`.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import reduce
from itertools import product
from math import prod
from typing import Any, TypeVar

import numpy as np

from dragon_onnx.core.graph import FLOAT, INT64, Array, Spec, Tensor
from dragon_onnx.core.sizes import Shape, is_dynamic, smaller
from dragon_onnx.ops.builder import END, Builder
from dragon_onnx.ops.checks import at, require
from dragon_onnx.ops.value import Value
from dragon_onnx.ops.windows import Windowed

_MOST_TAPS_COMPARED = 49
AnyPool = TypeVar("AnyPool", bound="Pool")


@dataclass(frozen=True)
class Pool(Windowed):
    def infer(self, x: Tensor) -> Any:
        self.check(x)
        require(min(self.before + self.after) >= 0, "a pad is negative")
        return Spec((*x.shape[:2], *self.positions(x.shape)), x.dtype)

    def combine(self, padded: Array, positions: Shape, function: np.ufunc) -> Array:
        """Reduce each window of a padded input, one axis after another."""
        for axis, (k, s, n) in enumerate(zip(self.kernel, self.strides, positions), start=2):
            lead = (slice(None),) * axis
            taps = [padded[at(*lead, slice(i, i + (n - 1) * s + 1, s))] for i in range(k)]
            padded = reduce(function, taps)
        return padded

    def trimmed(self: AnyPool, shape: Shape) -> AnyPool:
        """Drop the trailing padding that no window reaches, where the size is fixed."""
        geometry = zip(
            shape[2:], self.positions(shape), self.kernel, self.strides, self.before, self.after
        )
        after = [
            a if is_dynamic(size, b, a) else max((n - 1) * s + k - size - b, min(a, b))
            for size, n, k, s, b, a in geometry
        ]
        return replace(self, after=tuple(after))

    def emit(self, g: Builder, op_type: str, x: Value, **attributes: Any) -> Value:
        if len(self.kernel) == 1:  # TensorRT lists pooling over two or three axes only
            if pads := attributes.get("pads"):
                attributes["pads"] = (pads[0], 0, pads[1], 0)
            plane = replace(self, kernel=(*self.kernel, 1), strides=(*self.strides, 1))
            y = plane.emit(g, op_type, g.Unsqueeze(x, axes=[3]), **attributes)
            return g.Squeeze(y, axes=[3])
        _keep_padding_apart(g, x)
        window = {"kernel_shape": self.kernel, "strides": self.strides}
        return g.emit(op_type, 1, x, **window, **attributes)[0]

    def runtimes_accept(self, before: Shape, after: Shape) -> bool:
        """Whether runtimes accept the pads: onnxruntime needs them smaller than the kernel."""
        pads = before + after
        return not is_dynamic(*pads) and all(p < k for p, k in zip(pads, self.kernel * 2))


def _keep_padding_apart(g: Builder, x: Value) -> None:
    """Pad with -0.0, since onnxruntime 1.23 wrongly merges a Pad of zeros into a pool."""
    pad = g.producers.get(x)
    if pad is not None and pad.type == "Pad" and len(pad.inputs) == 2 and x.dtype.kind == "f":
        pad.inputs.append(g.constant(-0.0, x.dtype))


def lowest(dtype: np.dtype[Any]) -> float:
    return float(np.finfo(dtype).min) if dtype.kind == "f" else int(np.iinfo(dtype).min)


@dataclass(frozen=True)
class MaxPool(Pool):
    """Max pooling that ignores padding. An empty window gives the type's lowest number."""

    exact_types = True

    def run(self, x: Array) -> Array:
        return self.combine(self.padded(x, lowest(x.dtype)), self.positions(x.shape), np.maximum)

    def translate(self, g: Builder, x: Value) -> Value:
        pool = self.trimmed(x.shape)
        if pool.runtimes_accept(pool.before, pool.after):
            return pool.emit(g, "MaxPool", x, pads=pool.before + pool.after)
        return pool.emit(g, "MaxPool", pool.emit_padding(g, x, lowest(x.dtype)))


@dataclass(frozen=True)
class AveragePool(Pool):
    """Average pooling. The divisor includes the padding within `counted` of either edge.

    A window with nothing to count gives 0.
    """

    counted: tuple[int, ...] = ()  # none if empty

    def _counted(self) -> tuple[Shape, Shape]:
        reach = self.counted or (0,) * len(self.kernel)
        return tuple(map(smaller, reach, self.before)), tuple(map(smaller, reach, self.after))

    def run(self, x: Array) -> Array:
        positions = self.positions(x.shape)
        divisor = np.ones((), x.dtype)
        for size, n, k, s, pad, b, a in zip(
            x.shape[2:], positions, self.kernel, self.strides, self.before, *self._counted()
        ):
            starts = np.arange(n) * s - pad
            inside = np.minimum(starts + k, size + a) - np.maximum(starts, -b)
            divisor = np.multiply.outer(divisor, np.maximum(inside, 1).astype(x.dtype))
        return self.combine(self.padded(x), positions, np.add) / divisor

    def translate(self, g: Builder, x: Value) -> Value:
        pool = self.trimmed(x.shape)
        before, after = pool._counted()
        rest_before = tuple(pad - n for pad, n in zip(pool.before, before))
        rest_after = tuple(pad - n for pad, n in zip(pool.after, after))
        counted = (0, 0, *before, 0, 0, *after)
        # From opset 19 on, onnxruntime 1.23 miscounts pads that differ from each other.
        counts_right = g.opset < 19 or len(set(before + after)) == 1
        is_plain = counts_right and not any(rest_before + rest_after)
        if is_plain and pool.runtimes_accept(pool.before, pool.after):
            return pool.emit(
                g, "AveragePool", x, pads=before + after, count_include_pad=any(counted)
            )
        if pool.runtimes_accept(rest_before, rest_after):
            return pool.emit(g, "AveragePool", g.pad(x, counted), pads=rest_before + rest_after)
        # Divide by the share of each window that counts.
        inside = g.full(
            (1, 1, *(n + b + a for n, b, a in zip(x.shape[2:], before, after))), 1, x.dtype
        )
        share = pool.emit(g, "AveragePool", g.pad(inside, (0, 0, *rest_before, 0, 0, *rest_after)))
        least = 0.5 / np.prod(self.kernel)
        return pool.emit(g, "AveragePool", pool.emit_padding(g, x)) / g.clip(share, least, None)


@dataclass(frozen=True)
class MaxPoolWithPositions(Pool):
    """A two-dimensional MaxPool, and where each window's first maximum is: `row * width + column`.

    Positions have x's type. A window with nothing above the type's lowest number has -1.
    """

    discrete = exact_types = True

    def infer(self, x: Tensor) -> list[Spec]:
        return [super().infer(x)] * 2

    def run(self, x: Array) -> list[Array]:
        counts, padded = self.positions(x.shape), self.padded(x, lowest(x.dtype))
        places = self.padded(np.arange(prod(x.shape[2:])).reshape(1, 1, *x.shape[2:]))
        best = np.full((*x.shape[:2], *counts), lowest(x.dtype), x.dtype)
        positions = np.full(best.shape, -1)
        for _, index in self.taps(counts):
            wins = padded[index] > best
            np.copyto(best, padded[index], where=wins)
            np.copyto(positions, places[index], where=wins)
        return [best, positions]

    def translate(self, g: Builder, x: Value) -> list[Value]:
        is_small = prod(self.kernel) <= _MOST_TAPS_COMPARED and g.opset >= 11
        best, positions = self._emit_by_taps(g, x) if is_small else self._emit_by_indices(g, x)
        return [best, g.Where(g.Greater(best, lowest(x.dtype)), g.cast(positions, x.dtype), -1)]

    def _emit_by_taps(self, g: Builder, x: Value) -> tuple[Value, Value]:
        """Emit the positions without MaxPool's indices, which TensorRT lacks and MNN gets wrong."""
        width, padded = x.shape[3], self.emit_padding(g, x, lowest(x.dtype))
        best = self.emit(g, "MaxPool", padded)
        *earlier, last = product(*map(range, self.kernel))
        offsets = g.constant(last[0] * width + last[1], FLOAT)
        for place in earlier[::-1]:
            ends = [i + 1 - k or END for i, k in zip(place, self.kernel)]
            tap = g.Slice(padded, list(place), ends, [2, 3], list(self.strides))
            offset = g.constant(place[0] * width + place[1], FLOAT)
            offsets = g.Where(g.Less(tap, best), offsets, offset)
        rows, columns = (
            g.cast(g.Range(*(g.constant(i, INT64) for i in (0 - b, n * s - b, s))), FLOAT)
            for b, n, s in zip(self.before, self.positions(x.shape), self.strides)
        )
        corners = g.Unsqueeze(rows * g.constant(width, FLOAT), axes=[1]) + columns
        return best, offsets + corners

    def _emit_by_indices(self, g: Builder, x: Value) -> tuple[Value, Value]:
        pool, (height, width) = self.trimmed(x.shape), x.shape[2:]
        window = {"kernel_shape": self.kernel, "strides": self.strides}
        # ONNX counts through the whole tensor.
        if pool.runtimes_accept(pool.before, pool.after):
            best, flat = g.emit("MaxPool", 2, x, pads=pool.before + pool.after, **window)
            positions = _remainder(g, flat, height * width)
        else:
            padded = pool.emit_padding(g, x, lowest(x.dtype))
            _, flat = g.emit("MaxPool", 2, padded, **window)
            # With positions, OpenCV 5 gives 0 as the maximum of a window that holds only padding.
            best = pool.emit(g, "MaxPool", padded)
            rows, columns = map(sum, zip(x.shape[2:], pool.before, pool.after))
            row = _remainder(g, flat / columns, rows) - pool.before[0]
            positions = row * width + (_remainder(g, flat, columns) - pool.before[1])
        return best, positions


def _remainder(g: Builder, x: Value, size: int) -> Value:
    divisor = g.constant(size, x.dtype)
    return g.Mod(x, divisor) if g.takes("Mod", x.dtype) else x - x / divisor * divisor
