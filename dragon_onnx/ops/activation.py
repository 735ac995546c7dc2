"""Activations that have arguments. The others are in `functions`.

onnxruntime has few of them for float64, so for that type they are spelt out.
"""

from __future__ import annotations

from dataclasses import dataclass
from math import pi, sqrt

import numpy as np

from dragon_onnx.core.graph import Array, Spec, Tensor
from dragon_onnx.core.operator import Operator
from dragon_onnx.ops.builder import Builder
from dragon_onnx.ops.elementwise import Elementwise, add, apply, div, mul
from dragon_onnx.ops.functions import DOUBLE, emit_narrowly, erf, widen
from dragon_onnx.ops.value import Value


@dataclass(frozen=True)
class Relu(Elementwise):
    """x where x > 0, otherwise slope * x."""

    slope: float = 0.0

    def run(self, x: Array) -> Array:
        if self.slope == 0:
            return np.maximum(x, 0)  # 0 * -inf would be NaN
        if 0 < self.slope < 1:
            return np.maximum(x, x * self.slope)  # several times as fast
        return np.where(x > 0, x, x * self.slope)

    def translate(self, g: Builder, x: Value) -> Value:
        if self.slope and x.dtype == DOUBLE:
            return g.Where(g.Greater(x, 0), x, x * self.slope)
        if self.slope:
            return g.LeakyRelu(x, alpha=self.slope)
        return g.Relu(x) if x.dtype.kind == "f" else Clip(low=0).translate(g, x)


@dataclass(frozen=True)
class PRelu(Elementwise):
    """A Relu whose slopes are a tensor that broadcasts to x's shape."""

    def run(self, x: Array, slopes: Array) -> Array:
        return np.where(x > 0, x, x * slopes)

    def translate(self, g: Builder, x: Value, slopes: Value) -> Value:
        if x.dtype == DOUBLE:
            return g.Where(g.Greater(x, 0), x, x * slopes)
        return g.PRelu(x, slopes)


@dataclass(frozen=True)
class Elu(Elementwise):
    """gamma * x where x > 0, otherwise gamma * alpha * (exp(x) - 1). With gamma it is a Selu."""

    alpha: float = 1.0
    gamma: float = 1.0

    def run(self, x: Array) -> Array:
        return self.gamma * np.where(x > 0, x, self.alpha * np.expm1(np.minimum(x, 0)))

    def rounding_error(self, y: Array, x: Array) -> Array:
        return np.where(x > 0, 0, self.gamma * self.alpha)  # runtimes compute exp(x) - 1

    def translate(self, g: Builder, x: Value) -> Value:
        if x.dtype == DOUBLE:
            return g.Where(g.Greater(x, 0), x, (g.Exp(x) - 1) * self.alpha) * self.gamma
        if self.gamma == 1:
            return g.Elu(x, alpha=self.alpha)
        return g.Selu(x, alpha=self.alpha, gamma=self.gamma)


@dataclass(frozen=True)
class Clip(Elementwise):
    """min(max(x, low), high); a bound of None is no bound."""

    low: float | None = None
    high: float | None = None

    def run(self, x: Array) -> Array:
        low, high = self._bounds(x)
        x = x if low is None else np.maximum(x, low)
        return x if high is None else np.minimum(x, high)

    def translate(self, g: Builder, x: Value) -> Value:
        low, high = self._bounds(x)
        y = widen(g, x)
        # In float64, onnxruntime fails when it merges a Clip with a Relu before it.
        has_kernel = x.dtype.kind == "f" and x.dtype != DOUBLE
        if has_kernel and (low is None or high is None or low <= high):
            return g.clip(x, low, high)
        if low is not None:
            y = g.Where(g.Less(y, low), low, y)
        if high is not None:
            y = g.Where(g.Greater(y, high), high, y)
        return g.cast(y, x.dtype)

    def _bounds(self, x: Array | Value) -> list[float | None]:
        """Return the bounds in x's type, without those that it cannot reach."""
        integer = x.dtype.kind in "iu"
        info = np.iinfo(x.dtype) if integer else np.finfo(x.dtype)
        least, most = float(info.min), float(info.max)
        low = None if self.low is None or self.low <= least else min(self.low, most)
        high = None if self.high is None or self.high >= most else max(self.high, least)
        return [int(bound) if integer and bound is not None else bound for bound in (low, high)]


@dataclass(frozen=True)
class HardSigmoid(Elementwise):
    """alpha * x + beta, limited to [0, 1]."""

    alpha: float
    beta: float = 0.5

    def run(self, x: Array) -> Array:
        return np.clip(self.alpha * x + self.beta, 0, 1)

    def translate(self, g: Builder, x: Value) -> Value:
        if x.dtype == DOUBLE:
            return Clip(0, 1).translate(g, x * self.alpha + self.beta)
        return g.HardSigmoid(x, alpha=self.alpha, beta=self.beta)


@dataclass(frozen=True)
class Gelu(Elementwise):
    approximate: bool = False

    def run(self, x: Array) -> Array:
        if self.approximate:
            return x / 2 * (1 + np.tanh(sqrt(2 / pi) * (x + 0.044715 * x**3)))
        return x / 2 * (1 + erf(x / sqrt(2)))

    def translate(self, g: Builder, x: Value) -> Value:
        if g.takes("Gelu", x.dtype) and x.dtype != DOUBLE:
            return g.Gelu(x, approximate="tanh" if self.approximate else "none")
        if self.approximate:
            return x * 0.5 * (g.Tanh((x + x * x * x * 0.044715) * sqrt(2 / pi)) + 1)
        return x * (emit_narrowly(g, "Erf", x / sqrt(2)) + 1) * 0.5


@dataclass(frozen=True)
class Mish(Elementwise):
    """x * tanh(softplus(x))."""

    def run(self, x: Array) -> Array:
        # With e = exp(x), the tanh is n / (n + 2) for n = e * (e + 2). From 20 on, that is 1.
        n = np.exp(np.minimum(x, 20))
        n *= n + 2
        n /= n + 2
        n *= x
        return n

    def translate(self, g: Builder, x: Value) -> Value:
        # OpenCV fuses just this form into a convolution. If its Softplus overflows, Tanh gives 1.
        return x * g.Tanh(emit_narrowly(g, "Softplus", x))


@dataclass(frozen=True)
class Softmax(Operator):
    """Over one axis; with `log`, its logarithm."""

    axis: int
    log: bool = False
    saturates = True

    def infer(self, x: Tensor) -> Spec:
        return x.spec

    def run(self, x: Array) -> Array:
        shifted = x - x.max(self.axis, keepdims=True, initial=-np.inf)
        powers = np.exp(shifted)
        total = powers.sum(self.axis, keepdims=True)
        return shifted - np.log(total) if self.log else powers / total

    def translate(self, g: Builder, x: Value) -> Value:
        softmax = g.LogSoftmax if self.log else g.Softmax
        last = x.rank - 1
        if g.opset >= 13 or self.axis == last:
            return softmax(x, axis=self.axis)
        # Older opsets merge all the axes from `axis` on.
        swap = list(range(x.rank))
        swap[self.axis], swap[last] = last, self.axis
        return g.Transpose(softmax(g.Transpose(x, perm=swap), axis=last), perm=swap)


def swish(x: Tensor, beta: float = 1.0) -> Tensor:
    if x.dtype == DOUBLE:  # onnxruntime may fuse the usual form into a kernel that it lacks
        return div(x, add(apply("Exp", mul(x, -beta)), 1))
    return mul(x, apply("Sigmoid", mul(x, beta)))


def hard_swish(x: Tensor) -> Tensor:
    return mul(x, HardSigmoid(1 / 6)(x))


def mish(x: Tensor) -> Tensor:
    return Mish()(x) if x.dtype.kind == "f" else mul(x, apply("Tanh", apply("Softplus", x)))
