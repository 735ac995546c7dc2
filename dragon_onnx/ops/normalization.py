"""Normalisations. Channels are on axis 1."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from math import prod

import numpy as np

from dragon_onnx.core.graph import FLOAT, Array, Spec, Tensor
from dragon_onnx.core.operator import Operator
from dragon_onnx.core.sizes import Shape, is_dynamic, same_shape, show
from dragon_onnx.ops.builder import Builder
from dragon_onnx.ops.checks import axis_of, require
from dragon_onnx.ops.elementwise import add, affine_power, apply, cast, div, mul
from dragon_onnx.ops.pooling import AveragePool
from dragon_onnx.ops.reduction import reduce
from dragon_onnx.ops.reshaping import align, reshape
from dragon_onnx.ops.value import Value

_STRONGEST_LRN = 1e-3  # alpha / size / bias; published nets have 2e-5
_LONGEST_SUM = 1 << 12  # onnxruntime adds in float32, and loses the fourth digit in long sums


@dataclass(frozen=True)
class BatchNorm(Operator):
    """(x - mean) / sqrt(variance + epsilon) * scale + bias, with a stored vector for each."""

    epsilon: float

    def infer(self, x: Tensor, scale: Tensor, bias: Tensor, mean: Tensor, variance: Tensor) -> Spec:
        require(x.rank >= 2, f"its input is {show(x.shape)}, which has no channel axis")
        for vector in (scale, bias, mean, variance):
            complaint = f"it has {show(vector.shape)} weights for {x.shape[1]} channels"
            same_shape(vector.shape, x.shape[1:2], complaint)
        return x.spec

    def run(self, x: Array, *vectors: Array) -> Array:
        scale, bias, mean, variance = (v.reshape(-1, *[1] * (x.ndim - 2)) for v in vectors)
        y = x - mean
        y *= scale / np.sqrt(variance + self.epsilon)
        y += bias
        return y

    def translate(self, g: Builder, x: Value, *vectors: Value) -> Value:
        dtype = vectors[0].dtype
        vectors = tuple(g.cast(vector, dtype) for vector in vectors)
        return g.cast(
            g.BatchNormalization(g.cast(x, dtype), *vectors, epsilon=self.epsilon), x.dtype
        )


@dataclass(frozen=True)
class Standardize(Operator):
    """(x - mean) / sqrt(variance + epsilon), by x's own mean and biased variance over `axes`."""

    axes: tuple[int, ...]
    epsilon: float

    def infer(self, x: Tensor) -> Spec:
        return x.spec

    def run(self, x: Array) -> Array:
        centred = x - x.mean(self.axes, np.float64, keepdims=True).astype(x.dtype)
        variance = np.square(centred).mean(self.axes, np.float64, keepdims=True)
        return centred / np.sqrt(variance + self.epsilon).astype(x.dtype)

    def rounding_error(self, y: Array, x: Array) -> Array:
        mean = x.mean(self.axes, np.float64, keepdims=True)
        spread = np.sqrt(x.var(self.axes, np.float64, keepdims=True) + self.epsilon)
        return np.sqrt(x.size / mean.size) * np.abs(mean) / spread

    def translate(self, g: Builder, x: Value) -> Value:
        y = g.cast(x, FLOAT) if x.dtype == np.float16 else x  # squares overflow float16
        return g.cast(self.emit(g, y, x.shape), x.dtype)

    def emit(self, g: Builder, x: Value, shape: Shape) -> Value:
        count = prod(shape[axis] for axis in self.axes) if self.axes[1:] else 0
        is_long = is_dynamic(count) or count > _LONGEST_SUM

        def mean(values: Value) -> Value:
            if not is_long:
                return g.ReduceMean(values, axes=self.axes)
            return g.ReduceMean(g.ReduceMean(values, axes=self.axes[-1:]), axes=self.axes[:-1])

        centred = x - mean(x)
        return centred / g.Sqrt(mean(centred * centred) + self.epsilon)


@dataclass(frozen=True)
class LayerNorm(Operator):
    """Standardize over the axes from `axis` on; then a scale and a bias of those axes' shape."""

    axis: int
    epsilon: float

    def infer(self, x: Tensor, scale: Tensor, bias: Tensor) -> Spec:
        for weights in (scale, bias):
            complaint = (
                f"it has {show(weights.shape)} weights for {show(x.shape[self.axis :])} values"
            )
            same_shape(weights.shape, x.shape[self.axis :], complaint)
        return x.spec

    def _standardize(self, rank: int) -> Standardize:
        return Standardize(tuple(range(self.axis, rank)), self.epsilon)

    def run(self, x: Array, scale: Array, bias: Array) -> Array:
        return self._standardize(x.ndim).run(x) * scale + bias

    def rounding_error(self, y: Array, x: Array, scale: Array, bias: Array) -> Array:
        """onnxruntime 1.23 takes the variance as the mean square less the square of the mean."""
        op = self._standardize(x.ndim)
        mean, variance = (f(x, op.axes, np.float64, keepdims=True) for f in (np.mean, np.var))
        cancelled = (y - bias) * mean**2 / (variance + self.epsilon)
        return op.rounding_error(y, x) * scale + cancelled

    def translate(self, g: Builder, x: Value, scale: Value, bias: Value) -> Value:
        y = g.cast(x, scale.dtype)
        if g.takes("LayerNormalization", y.dtype):
            y = g.LayerNormalization(y, scale, bias, axis=self.axis, epsilon=self.epsilon)
        else:
            wide = g.cast(y, FLOAT) if y.dtype == np.float16 else y
            y = g.cast(self._standardize(x.rank).emit(g, wide, x.shape), y.dtype) * scale + bias
        return g.cast(y, x.dtype)


@dataclass(frozen=True)
class LRN(Operator):
    """x * (bias + alpha / size * the sum of squares over `size` adjacent channels) ** -beta."""

    size: int
    alpha: float
    beta: float
    bias: float

    def infer(self, x: Tensor) -> Spec:
        require(x.rank == 4, f"its input is {show(x.shape)}, but it needs 4 axes")
        require(self.size > 0 and self.size % 2 == 1, f"its size is {self.size}, but must be odd")
        return x.spec

    @property
    def _suits_runtimes(self) -> bool:
        """Whether onnxruntime's LRN will do. It insists on positive arguments.

        It also keeps a running sum of squares, which loses the digits of small values after large
        ones unless the bias outweighs that.
        """
        return 0 < self.alpha / self.size <= self.bias * _STRONGEST_LRN and self.beta > 0

    def _base(self, x: Array) -> Array:
        squares = np.square(x)
        total = squares.copy()
        for distance in range(1, min(self.size // 2 + 1, x.shape[1])):
            total[:, distance:] += squares[:, :-distance]
            total[:, :-distance] += squares[:, distance:]
        return self.bias + self.alpha / self.size * total

    def run(self, x: Array) -> Array:
        return x * self._base(x) ** -self.beta

    def rounding_error(self, y: Array, x: Array) -> Array | float:
        """A running sum keeps the rounding of its largest value so far."""
        if not self._suits_runtimes:
            return 0
        base = self._base(x)
        return self.beta * y * np.maximum.accumulate(base, axis=1) / base

    def translate(self, g: Builder, x: Value) -> Value:
        if self._suits_runtimes:
            if float(self.bias).is_integer():
                return g.LRN(x, size=self.size, alpha=self.alpha, beta=self.beta, bias=self.bias)
            # OpenVINO drops the fraction of a bias.
            y = g.LRN(x, size=self.size, alpha=self.alpha / self.bias, beta=self.beta)
            return y * self.bias**-self.beta
        reach = [self.size // 2, 0, 0] * 2
        squares = g.Unsqueeze(x * x, axes=[1])
        mean = g.AveragePool(
            squares, kernel_shape=[self.size, 1, 1], pads=reach, count_include_pad=1
        )
        return x * g.Pow(g.Squeeze(mean, axes=[1]) * self.alpha + self.bias, -self.beta)


def lrn_within_channel(x: Tensor, size: int, alpha: float, beta: float) -> Tensor:
    """Return x * (1 + alpha * the zero-padded window's mean of squares) ** -beta."""
    require(size % 2 == 1, f"its size is {size}, but must be odd")
    reach = (size // 2,) * 2
    mean = AveragePool((size, size), (1, 1), reach, reach, counted=reach)(mul(x, x))
    return mul(x, affine_power(mean, alpha, 1, -beta))


def standardize(x: Tensor, axes: Iterable[int], epsilon: float) -> Tensor:
    return Standardize(tuple(sorted(axis_of(axis, x.rank) for axis in axes)), epsilon)(x)


def scale_and_shift(x: Tensor, scale: Tensor, bias: Tensor | None, axis: int = 1) -> Tensor:
    """Multiply and add operands whose axes meet x's from `axis` on."""
    y = mul(x, align(cast(scale, x.dtype), x, axis))
    return y if bias is None else add(y, align(cast(bias, x.dtype), x, axis))


def batch_statistics_norm(x: Tensor, epsilon: float) -> Tensor:
    """Standardize each channel over the whole batch."""
    return standardize(x, [0, *range(2, x.rank)], epsilon)


def group_norm(x: Tensor, groups: int, epsilon: float) -> Tensor:
    """Standardize each item's groups of adjacent channels; 0 groups means one per channel."""
    channels = x.shape[1]
    if groups == 0 or (groups == channels and not is_dynamic(channels)):
        return standardize(x, range(2, x.rank), epsilon) if x.rank > 2 else mul(x, 0)
    require(groups > 0 and channels % groups == 0, f"{channels} channels form no {groups} groups")
    grouped = reshape(x, (x.shape[0], groups, channels // groups * prod(x.shape[2:])))
    return reshape(standardize(grouped, [2], epsilon), x.shape)


def l2_normalize(x: Tensor, axes: Iterable[int], epsilon: float, kind: str = "Sum") -> Tensor:
    """Return x / sqrt(the sum, or the mean, of squares + epsilon)."""
    return div(x, apply("Sqrt", add(reduce(kind, mul(x, x), axes, keep=True), epsilon)))
