"""Convolutions, their transposes, and the patches that they are made of."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial, reduce
from math import prod
from typing import Any

import numpy as np

from dragon_onnx.core import limits
from dragon_onnx.core.graph import Array, Spec, Tensor
from dragon_onnx.core.sizes import Shape, is_dynamic, same_size, show
from dragon_onnx.ops.builder import Builder
from dragon_onnx.ops.checks import at, require, same_type
from dragon_onnx.ops.joining import Pad, Slice, stack
from dragon_onnx.ops.reshaping import flatten
from dragon_onnx.ops.value import Value
from dragon_onnx.ops.windows import Windowed

PATCH_VALUES_PER_STEP = 1 << 22
_MOST_AXES = 3  # of a kernel, in OpenCV and OpenVINO


@dataclass(frozen=True)
class Filtering(Windowed):
    groups: int = 1

    def check_weights(self, x: Tensor, weights: Tensor, channels: int) -> None:
        self.check(x)
        require(
            weights.shape[2:] == self.kernel,
            f"its weights are {show(weights.shape)}, but its kernel is {show(self.kernel)}",
        )
        require(
            self.groups > 0 and weights.shape[0] % self.groups == 0,
            f"its {weights.shape[0]} filters do not form {self.groups} groups",
        )
        complaint = f"its weights take {channels} channels, but its input has {x.shape[1]}"
        same_size(x.shape[1], channels, complaint)

    def result(self, shape: Shape, x: Tensor, weights: Tensor, bias: Tensor | None) -> Spec:
        if bias is not None:
            require(bias.shape == shape[1:2], f"its bias is {show(bias.shape)}, not {shape[1]}")
        return Spec(shape, same_type(x, weights, *filter(None, [bias])))

    def attributes(self) -> dict[str, Any]:
        return {
            "kernel_shape": self.kernel,
            "strides": self.strides,
            "dilations": self.gaps,
            "group": self.groups,
        }


def _add_bias(y: Array, bias: Array | None) -> Array:
    if bias is not None:
        y += bias.reshape(-1, *[1] * (y.ndim - 2))
    return y


@dataclass(frozen=True)
class Conv(Filtering):
    """Cross-correlation with weights (outputs, inputs / groups, *kernel), and an optional bias."""

    def infer(self, x: Tensor, weights: Tensor, bias: Tensor | None = None) -> Spec:
        self.check_weights(x, weights, weights.shape[1] * self.groups)
        require(min(self.before + self.after) >= 0, "a pad is negative")
        return self.result(
            (x.shape[0], weights.shape[0], *self.positions(x.shape)), x, weights, bias
        )

    def run(self, x: Array, weights: Array, bias: Array | None = None) -> Array:
        positions = self.positions(x.shape)
        y = np.empty((len(x), len(weights), *positions), x.dtype)
        filters = np.require(weights, None, ["A", "C"]).reshape(
            self.groups, len(weights) // self.groups, -1
        )
        patches = self._patches(self.padded(x))
        # Patches are copied out for BLAS a band of rows at a time, so that they stay small.
        band = max(
            PATCH_VALUES_PER_STEP // max(x.shape[1] * prod(self.kernel + positions[1:]), 1), 1
        )
        rows_axis = (slice(None),) * (1 + len(self.kernel))
        for item, result in zip(patches, y):
            flat = result.reshape(*filters.shape[:2], -1)
            width = prod(positions[1:])
            for row in range(0, positions[0], band):
                columns = item[at(*rows_axis, slice(row, row + band))]
                columns = np.ascontiguousarray(columns).reshape(self.groups, filters.shape[2], -1)
                np.matmul(filters, columns, out=flat[..., row * width : (row + band) * width])
        return _add_bias(y, bias)

    def _patches(self, padded: Array) -> Array:
        """View the input as (items, channels, *kernel, *positions)."""
        spatial = range(2, padded.ndim)
        view = np.lib.stride_tricks.sliding_window_view(padded, self.spans, tuple(spatial))  # type: ignore[call-overload]
        view = view[at(..., *(slice(None, None, step) for step in self.strides + self.gaps))]
        return view.transpose(0, 1, *range(padded.ndim, view.ndim), *spatial)

    def translate(self, g: Builder, x: Value, weights: Value, bias: Value | None = None) -> Value:
        if len(self.kernel) > _MOST_AXES and g.opset >= 10:
            return self.emit_by_slices(g, x, weights, bias)
        if self.has_dynamic_pads():
            return g.Conv(self.emit_padding(g, x), weights, bias, **self.attributes())
        return g.Conv(x, weights, bias, pads=self.before + self.after, **self.attributes())

    def emit_by_slices(self, g: Builder, x: Value, weights: Value, bias: Value | None) -> Value:
        """Emit a sum of lower-rank convolutions, with the first axis folded into the batch."""
        (items, channels, _, *rest), (count, *others) = x.shape, self.positions(x.shape)
        geometry = self.kernel, self.strides, self.before, self.after, self.gaps
        kernel, strides, before, after, gaps = (values[1:] for values in geometry)
        inner = Conv(kernel, strides, before, after, gaps, self.groups)
        flat = g.Reshape(x, [0, 0, 0, -1])  # OpenCV pads five axes at most
        padded = g.pad(flat, [0, 0, self.before[0], 0, 0, 0, self.after[0], 0])
        padded, terms = g.Transpose(padded, perm=[0, 2, 1, 3]), list[Value]()
        for tap in range(self.kernel[0]):
            start = tap * self.gaps[0]
            end = start + (count - 1) * self.strides[0] + 1
            shape = (items * count, channels, *rest)
            slices = g.Reshape(g.Slice(padded, [start], [end], [1], [self.strides[0]]), shape)
            part = g.derived(
                weights,
                partial(np.take, indices=tap, axis=2),
                partial(g.Gather, weights, tap, axis=2),
            )
            slices.shape, part.shape = shape, (*weights.shape[:2], *kernel)
            terms.append(inner.translate(g, slices, part, None if terms else bias))
        total = g.Reshape(reduce(g.Add, terms), [items, count, weights.shape[0], *others])
        return g.Transpose(total, perm=[0, 2, 1, *range(3, x.rank)])


@dataclass(frozen=True)
class ConvTranspose(Filtering):
    """Conv's adjoint, with weights (inputs, outputs / groups, *kernel), and an optional bias.

    `before` and `after` are cut from the full result. A negative amount extends it with zeros,
    before the bias is added.
    """

    def infer(self, x: Tensor, weights: Tensor, bias: Tensor | None = None) -> Spec:
        self.check_weights(x, weights, weights.shape[0])
        sizes = [n - b - a for n, b, a in zip(self._full(x.shape), self.before, self.after)]
        require(min(sizes) > 0, f"its pads leave nothing of an input of {show(x.shape)}")
        return self.result((x.shape[0], weights.shape[1] * self.groups, *sizes), x, weights, bias)

    def _full(self, shape: Shape) -> list[int]:
        return [(n - 1) * s + span for n, s, span in zip(shape[2:], self.strides, self.spans)]

    def run(self, x: Array, weights: Array, bias: Array | None = None) -> Array:
        channels, full = weights.shape[1] * self.groups, self._full(x.shape)
        y = np.zeros((len(x), channels, *full), x.dtype)
        grouped = x.reshape(len(x), self.groups, x.shape[1] // self.groups, prod(x.shape[2:]))
        filters = weights.reshape(self.groups, -1, *weights.shape[1:]).swapaxes(1, 2)
        for place, index in self.taps(x.shape[2:]):
            tap = np.ascontiguousarray(filters[at(..., *place)])
            y[index] += (tap @ grouped).reshape(len(x), channels, *x.shape[2:])
        edges = list(zip(full, self.before, self.after))
        y = y[at(..., *(slice(max(b, 0), n - max(a, 0)) for n, b, a in edges))]
        y = np.pad(y, [(0, 0), (0, 0), *((max(-b, 0), max(-a, 0)) for _, b, a in edges)])
        return _add_bias(y, bias)

    def translate(self, g: Builder, x: Value, weights: Value, bias: Value | None = None) -> Value:
        extra = [max(-amount, 0) for amount in self.after]
        fits = min(self.before) >= 0 and all(n < s for n, s in zip(extra, self.strides))
        if fits and not is_dynamic(*self.before, *self.after):
            pads = [*self.before, *(max(amount, 0) for amount in self.after)]
            grown = extra if any(extra) else None
            return g.ConvTranspose(
                x, weights, bias, pads=pads, output_padding=grown, **self.attributes()
            )
        full = g.ConvTranspose(x, weights, **self.attributes())
        y = g.pad(full, [0, 0, *(-n for n in self.before), 0, 0, *(-n for n in self.after)])
        return y if bias is None else y + g.Reshape(bias, [-1, *[1] * len(self.kernel)])


def patches(x: Tensor, window: Windowed) -> Tensor:
    """Return im2col of x: channel `c * places + p` holds place p of each window.

    The values are copied. A Conv would spread an infinity over its whole patch, as NaN.
    """
    window.check(x)
    counts = window.positions(x.shape)
    limits.check_shape((*x.shape[:2], *window.kernel, *counts), x.dtype.itemsize)
    x = Pad((0, 0, *window.before), (0, 0, *window.after))(x)
    steps = zip(counts, window.spans, window.strides, window.gaps)
    for axis, (count, span, stride, gap) in enumerate(steps, 2):
        whole, length = ((None, None, 1),) * axis, (count - 1) * stride + 1
        taps = [Slice((*whole, (i, i + length, stride)), (axis,))(x) for i in range(0, span, gap)]
        x = flatten(stack(taps, 2), 1, 3)
    return x
