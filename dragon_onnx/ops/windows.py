"""The geometry that convolutions and pooling share."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from dragon_onnx.core.graph import Array, Tensor
from dragon_onnx.core.operator import Operator
from dragon_onnx.core.sizes import Shape, ceil_div, is_dynamic, larger, show
from dragon_onnx.ops.builder import Builder
from dragon_onnx.ops.checks import at, require
from dragon_onnx.ops.value import Value

Taps = Iterator[tuple[tuple[int, ...], tuple[slice, ...]]]


@dataclass(frozen=True)
class Windowed(Operator):
    """A window that slides over the axes after the first two. Each tuple has a value per axis."""

    kernel: tuple[int, ...]
    strides: tuple[int, ...]
    before: tuple[int, ...]
    after: tuple[int, ...]
    dilations: tuple[int, ...] = ()  # all 1 if empty

    @property
    def gaps(self) -> tuple[int, ...]:
        return self.dilations or (1,) * len(self.kernel)

    @property
    def spans(self) -> tuple[int, ...]:
        return spans_of(self.kernel, self.gaps)

    def check(self, x: Tensor) -> None:
        axes = len(self.kernel)
        require(x.rank == axes + 2, f"its input is {show(x.shape)}, but it needs {axes + 2} axes")
        require(
            all(
                len(values) == axes for values in (self.strides, self.before, self.after, self.gaps)
            ),
            f"it needs a stride, a pad and a dilation for each of {axes} axes",
        )
        positive = all(n > 0 for n in self.kernel + self.strides + self.gaps)
        require(positive and axes > 0, "its kernel, strides and dilations must be above 0")

    def positions(self, shape: Shape) -> Shape:
        """Count the windows that fit into a padded tensor."""
        padded = [n + b + a for n, b, a in zip(shape[2:], self.before, self.after)]
        require(
            all(n >= span for n, span in zip(padded, self.spans)),
            f"its {show(self.spans)} window does not fit into an input of {show(shape)}",
            "The model needs a larger input: see --input.",
        )
        return tuple((n - span) // s + 1 for n, span, s in zip(padded, self.spans, self.strides))

    def padded(self, x: Array, fill: float = 0) -> Array:
        if not any(self.before + self.after):
            return x
        edges = list(zip(x.shape[2:], self.before, self.after))
        y = np.full((*x.shape[:2], *map(sum, edges)), fill, x.dtype)
        y[at(..., *(slice(b, b + n) for n, b, _ in edges))] = x
        return y

    def taps(self, positions: Shape) -> Taps:
        """Yield each place in the kernel, and the index of what it meets in all the windows."""
        for place in product(*map(range, self.kernel)):
            steps = zip(place, self.gaps, self.strides, positions)
            yield (
                place,
                (slice(None),) * 2
                + tuple(slice(i * d, i * d + (n - 1) * s + 1, s) for i, d, s, n in steps),
            )

    def emit_padding(self, g: Builder, x: Value, fill: float = 0) -> Value:
        return g.pad(x, (0, 0, *self.before, 0, 0, *self.after), fill)

    def has_dynamic_pads(self) -> bool:
        return is_dynamic(*self.before, *self.after)


def spans_of(kernel: Sequence[int], dilations: Sequence[int]) -> tuple[int, ...]:
    return tuple(d * (k - 1) + 1 for k, d in zip(kernel, dilations))


def same_padding(
    sizes: Sequence[int], spans: Sequence[int], strides: Sequence[int], *, odd_unit_last: bool
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Return the pads before and after that give `ceil(size / stride)` windows."""
    require(min(strides) > 0, "its strides must be above 0")
    totals = [
        span - 1
        if stride == 1 or span == 1
        else larger((ceil_div(n, stride) - 1) * stride + span - n, 0)
        for n, span, stride in zip(sizes, spans, strides)
    ]
    small = tuple(total // 2 for total in totals)
    large = tuple(total - half for total, half in zip(totals, small))
    return (small, large) if odd_unit_last else (large, small)
