"""Sums, means, extremes and rankings along axes."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from dragon_onnx.core.graph import FLOAT, INT64, Array, Spec, Tensor
from dragon_onnx.core.operator import Operator
from dragon_onnx.core.sizes import Shape, is_dynamic, is_guessed
from dragon_onnx.ops.builder import END, Builder
from dragon_onnx.ops.checks import axis_of, require
from dragon_onnx.ops.elementwise import mul, sub
from dragon_onnx.ops.functions import BINARY, DOUBLE, widen
from dragon_onnx.ops.joining import with_size
from dragon_onnx.ops.reshaping import squeeze
from dragon_onnx.ops.value import Value

_SUM_BASE = 1 << 22  # 2 ** 31 values below it have an exact sum in float64
_KERNELS: dict[str, Callable[..., Array]] = {
    "Sum": np.sum,
    "Mean": np.sum,
    "Max": np.max,
    "Min": np.min,
    "Prod": np.prod,
}


def _reduced(shape: Shape, axes: tuple[int, ...], keep: bool) -> Shape:
    return tuple(1 if i in axes else n for i, n in enumerate(shape) if keep or i not in axes)


@dataclass(frozen=True)
class Reduce(Operator):
    """`kind` is Sum, Mean, Max, Min or Prod. The result has x's type."""

    kind: str
    axes: tuple[int, ...]
    keep: bool = False

    def infer(self, x: Tensor) -> Spec:
        return Spec(_reduced(x.shape, self.axes, self.keep), x.dtype)

    def run(self, x: Array) -> Array:
        # NumPy adds along outer axes one value at a time, which loses float32's digits.
        wide = {"dtype": np.float64} if x.dtype.kind == "f" and self.kind in ("Sum", "Mean") else {}
        y = np.asarray(_KERNELS[self.kind](x, self.axes, keepdims=self.keep, **wide))
        if self.kind != "Mean":
            return y
        if wide:  # the sum overflows where a framework's does
            y = y.astype(x.dtype)
        return BINARY["Div"].kernel(y, np.asarray(prod(x.shape[i] for i in self.axes), y.dtype))

    def rounding_error(self, y: Array, x: Array) -> Any:
        if self.kind not in ("Sum", "Mean") or x.dtype.kind != "f":
            return 0
        return self.run(np.abs(x)) + np.sqrt(x.size / y.size) * np.abs(y)

    def translate(self, g: Builder, x: Value) -> Value:
        if self.kind in ("Sum", "Mean") and x.dtype.kind != "f":
            total = self._integer_sum(g, x)
            count = prod(x.shape[axis] for axis in self.axes)
            return g.cast(total / count if self.kind == "Mean" else total, x.dtype)
        if self.kind == "Prod" and x.dtype.kind != "f" and all(x.shape[i] for i in self.axes):
            return g.cast(self._integer_product(g, x), x.dtype)
        if self.keep and x.rank == 4 and self.axes == (2, 3) and x.dtype == np.float32:
            if self.kind == "Mean":
                return g.GlobalAveragePool(x)
            if self.kind == "Max":
                return g.GlobalMaxPool(x)
        [y] = g.emit(f"Reduce{self.kind}", 1, widen(g, x), axes=self.axes, keepdims=self.keep)
        return g.cast(y, x.dtype)

    def _integer_sum(self, g: Builder, x: Value) -> Value:
        """onnxruntime adds integers in float64, and stops where the frameworks wrap around.

        So the sum has a wider type, and int64 is added up in three parts.
        """

        def total(part: Value) -> Value:
            return g.ReduceSum(part, axes=self.axes, keepdims=self.keep)

        if x.dtype != INT64:
            return total(g.cast(x, INT64))
        middle = x / _SUM_BASE
        high = middle / _SUM_BASE
        upper = total(high) * _SUM_BASE + total(middle - high * _SUM_BASE)
        return upper * _SUM_BASE + total(x - middle * _SUM_BASE)

    def _integer_product(self, g: Builder, x: Value) -> Value:
        """onnxruntime's ReduceProd does not wrap around, but Mul does."""
        y, shape = widen(g, x), x.shape
        for axis in self.axes:
            size, shape = shape[axis], with_size(shape, axis, 1)
            if is_dynamic(size):
                with g.loop_body(Spec(shape, y.dtype)) as body:
                    step, _, product = body.inputs
                    body.outputs = [product * g.Gather(y, g.Reshape(step, [1]), axis=axis), step]
                y = g.loop(size, body, g.full(shape, 1, y.dtype))[0]
            while not is_dynamic(size) and size > 1:
                half, is_odd = divmod(size, 2)
                pairs = g.slice(y, axis, 0, half) * g.slice(y, axis, half, 2 * half)
                y = g.Concat(pairs, g.slice(y, axis, -1), axis=axis) if is_odd else pairs
                size -= half
        return y if self.keep else g.Squeeze(y, axes=self.axes)


@dataclass(frozen=True)
class TopK(Operator):
    """The k best values along an axis, best first, and their int64 indices.

    Among equal values the lower index comes first, or the higher with `ties_last`.
    """

    axis: int
    k: int
    largest: bool = True
    ties_last: bool = False
    discrete = True

    def infer(self, x: Tensor) -> list[Spec]:
        size = x.shape[self.axis]
        require(0 < self.k <= size or is_guessed(size), f"it cannot take {self.k} of {size} values")
        shape = with_size(x.shape, self.axis, self.k)
        return [Spec(shape, x.dtype), Spec(shape, INT64)]

    def is_defined_for(self, x: Array) -> bool:
        return x.dtype.kind != "f" or not np.isnan(x).any()  # ONNX gives NaN no rank

    def run(self, x: Array) -> list[Array]:
        # A stable rising sort leaves ties in index order, and reversing it turns that around.
        mirrored = self.largest != self.ties_last
        order = np.argsort(np.flip(x, self.axis) if mirrored else x, self.axis, kind="stable")
        order = x.shape[self.axis] - 1 - order if mirrored else order
        order = np.flip(order, self.axis) if self.largest else order
        indices = np.take(order, range(self.k), self.axis)
        return [np.take_along_axis(x, indices, self.axis), indices]

    def translate(self, g: Builder, x: Value) -> list[Value]:
        y, size = widen(g, x), x.shape[self.axis]
        single = type(self.k) is int and self.k == 1
        mirrored = self.ties_last and not (single and g.opset >= 12)
        if mirrored:
            y = _mirror(g, y, self.axis, size)
        if single:
            kind, last = "Max" if self.largest else "Min", self.ties_last and not mirrored
            [indices] = g.emit(f"Arg{kind}", 1, y, axis=self.axis, select_last_index=last or None)
            [values] = g.emit(f"Reduce{kind}", 1, y, axes=[self.axis])
        elif g.opset >= 11:
            values, indices = g.emit(
                "TopK", 2, y, k=[self.k], axis=self.axis, largest=None if self.largest else 0
            )
        else:  # older opsets find only the largest, and only of floats
            y = y if y.dtype.kind == "f" else g.cast(y, DOUBLE)
            k = self.k if g.opset < 10 else [self.k]
            values, indices = g.emit(
                "TopK", 2, y if self.largest else g.Neg(y), k=k, axis=self.axis
            )
            values = values if self.largest else g.Neg(values)
        return [g.cast(values, x.dtype), g.Sub(size - 1, indices) if mirrored else indices]


@dataclass(frozen=True)
class CumSum(Operator):
    """Running sums along an axis. An `exclusive` sum leaves out the value at its own position."""

    axis: int
    exclusive: bool = False
    reverse: bool = False

    def infer(self, x: Tensor) -> Spec:
        return x.spec

    def run(self, x: Array) -> Array:
        forward = np.moveaxis(x, self.axis, 0)[:: -1 if self.reverse else 1]
        sums = np.cumsum(forward, 0)
        if self.exclusive:
            sums = np.concatenate([np.zeros_like(sums[:1]), sums[:-1]])
        return np.moveaxis(sums[:: -1 if self.reverse else 1], 0, self.axis)

    def translate(self, g: Builder, x: Value) -> Value:
        wide = g.cast(x, FLOAT) if x.dtype == np.float16 else widen(g, x)
        y = g.CumSum(wide, self.axis, exclusive=self.exclusive, reverse=self.reverse)
        return g.cast(y, x.dtype)


def _mirror(g: Builder, x: Value, axis: int, size: int) -> Value:
    if g.opset < 10 and type(size) is int:
        return g.Gather(x, np.arange(size, dtype=INT64)[::-1], axis=axis)
    return g.Slice(x, starts=[-1], ends=[-END], axes=[axis], steps=[-1])


def reduce(kind: str, x: Tensor, axes: Iterable[int], keep: bool = False) -> Tensor:
    """Reduce over the axes, which may be negative; over none, return x."""
    chosen = tuple(sorted({axis_of(axis, x.rank) for axis in axes}))
    return Reduce(kind, chosen, keep)(x) if chosen else x


def moments(x: Tensor, axes: Iterable[int], keep: bool = False) -> tuple[Tensor, Tensor]:
    """Return the mean and the biased variance."""
    axes = list(axes)
    mean = reduce("Mean", x, axes, keep=True)
    centred = sub(x, mean)
    return mean if keep else squeeze(mean, axes), reduce("Mean", mul(centred, centred), axes, keep)
