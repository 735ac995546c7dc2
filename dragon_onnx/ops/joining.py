"""Operators that join, cut, repeat or extend tensors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.graph import FLOAT, INT64, Array, Spec, Tensor
from dragon_onnx.core.operator import Operator
from dragon_onnx.core.problems import Code
from dragon_onnx.core.sizes import (
    Shape,
    SymbolicDim,
    broadcast,
    ceil_div,
    is_dynamic,
    is_guessed,
    may_be_below,
    same_shape,
    same_size,
    show,
)
from dragon_onnx.ops.builder import END, Builder
from dragon_onnx.ops.checks import at, axis_of, require, same_type
from dragon_onnx.ops.functions import widen
from dragon_onnx.ops.reshaping import flatten, identical, reshape, unsqueeze
from dragon_onnx.ops.value import Value

Window = tuple[int | None, int | None, int]  # a slice's start, stop and step


def with_size(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


@dataclass(frozen=True)
class Concat(Operator):
    axis: int
    moves_values = works_on_sizes = True

    def infer(self, *inputs: Tensor) -> Spec:
        shown = ", ".join(show(x.shape) for x in inputs)
        complaint = f"the shapes {shown} differ outside axis {self.axis}"
        shape = with_size(inputs[0].shape, self.axis, 0)
        for x in inputs:
            require(x.rank == len(shape), complaint)
            shape = same_shape(shape, with_size(x.shape, self.axis, 0), complaint)
        total = sum(x.shape[self.axis] for x in inputs)
        return Spec(with_size(shape, self.axis, total), same_type(*inputs))

    def run(self, *inputs: Array) -> Array:
        return np.concatenate(inputs, self.axis)

    def translate(self, g: Builder, *inputs: Value) -> Value:
        return g.Concat(*inputs, axis=self.axis)


@dataclass(frozen=True)
class Split(Operator):
    axis: int
    lengths: tuple[int, ...]
    moves_values = works_on_sizes = True

    def infer(self, x: Tensor) -> list[Spec]:
        size = x.shape[self.axis]
        complaint = f"an axis of length {size} cannot be cut into parts of {list(self.lengths)}"
        require(min(self.lengths) >= 0, complaint)
        same_size(size, sum(self.lengths), complaint)
        return [Spec(with_size(x.shape, self.axis, n), x.dtype) for n in self.lengths]

    def run(self, x: Array) -> list[Array]:
        return np.split(x, list(accumulate(self.lengths))[:-1], self.axis)

    def translate(self, g: Builder, x: Value) -> list[Value]:
        if not is_dynamic(*self.lengths):
            return g.emit("Split", len(self.lengths), x, axis=self.axis, split=self.lengths)
        x = _without_labels(g, x, [x.shape[self.axis]])
        cuts = [0, *accumulate(self.lengths[:-1]), END]
        return [g.slice(x, self.axis, start, end) for start, end in pairwise(cuts)]


@dataclass(frozen=True)
class Slice(Operator):
    """Python's slices: a (start, stop, step) for each leading axis, where None is the end.

    A window may reach beyond its axis, and is then cut short. On the axes listed as `inside`, the
    source would fail instead, so the window's length holds at every size.
    """

    windows: tuple[Window, ...]
    inside: tuple[int, ...] = ()
    moves_values = works_on_sizes = True

    def infer(self, x: Tensor) -> Spec:
        require(len(self.windows) <= x.rank, f"it cuts more axes than {show(x.shape)} has")
        cut = (
            _length(x.shape[axis], *window, axis in self.inside)
            for axis, window in enumerate(self.windows)
        )
        return Spec((*cut, *x.shape[len(self.windows) :]), x.dtype)

    def run(self, x: Array) -> Array:
        return x[at(*(slice(*window) for window in self.windows), ...)]

    def translate(self, g: Builder, x: Value) -> Value:
        shape, axes, starts, ends, steps = x.shape, [], [], [], []
        for axis, (start, stop, step) in enumerate(self.windows):
            if step != 1 and g.opset < 10 and not is_dynamic(shape[axis], start, stop):
                # Steps came with opset 10.
                x = g.Gather(x, np.arange(shape[axis], dtype=INT64)[start:stop:step], axis=axis)
            elif not is_whole(start, stop, step):
                if step < 0 and start and start < -1 and may_be_below(shape[axis], -start):
                    # From before the axis, Python steps back over nothing, and ONNX over one value.
                    x = g.Slice(x, starts=[-1], ends=[-END], axes=[axis], steps=[-1])
                    start, stop, step = -start - 1, None if stop is None else -stop - 1, -step
                axes.append(axis)
                starts.append((0 if step > 0 else -1) if start is None else start)
                ends.append((END if step > 0 else -END) if stop is None else stop)
                steps.append(step)
        if not axes:
            return x
        x = _without_labels(g, x, [shape[axis] for axis in axes])
        return g.Slice(
            x, starts=starts, ends=ends, axes=axes, steps=steps if set(steps) != {1} else None
        )


def _without_labels(g: Builder, x: Value, cut_sizes: Sequence[int]) -> Value:
    """Drop axis labels. In opset 10 a sliced axis keeps its label, which confuses onnxruntime."""
    return g.Reshape(x, g.Shape(x)) if g.opset == 10 and is_dynamic(*cut_sizes) else x


def is_whole(start: int | None, stop: int | None, step: int) -> bool:
    return not start and not is_dynamic(start) and stop is None and step == 1


def _length(size: int, start: int | None, stop: int | None, step: int, inside: bool) -> int:
    length = len(range(int(size))[start:stop:step])
    if not is_dynamic(size, start, stop):
        return length
    if step == -1 and start is None and stop is None:
        return size
    if step > 0 and (inside or _is_never_cut_short(size, start, stop)):
        first = size + start if start and start < 0 else 0 if start is None else start
        last = size if stop is None else size + stop if stop < 0 else stop
        if start and start < 0 and not is_dynamic(start, stop) and (stop is None or stop < 0):
            first, last = start, stop or 0
        formula = ceil_div(last - first, step)
        if formula == length and not (is_guessed(size) and not is_dynamic(formula)):
            return formula
    return SymbolicDim(length, "unknown", (size, start, stop))


def _is_never_cut_short(size: int, start: int | None, stop: int | None) -> bool:
    """Whether the window fits its axis at every size. One that only trims the ends does."""
    if is_dynamic(start, stop):
        return False
    trims = (start or 0) >= 0 and (stop is None or stop < 0)
    return trims or not may_be_below(size, max(abs(start or 0), abs(stop or 0)))


@dataclass(frozen=True)
class Pad(Operator):
    """Amounts for every axis, none negative. `mode` is "constant", "reflect" or "edge"."""

    before: tuple[int, ...]
    after: tuple[int, ...]
    mode: str = "constant"
    value: float = 0.0

    def infer(self, x: Tensor) -> Spec:
        require(len(self.before) == len(self.after) == x.rank, f"it needs pads for {x.rank} axes")
        for size, amounts in zip(x.shape, zip(self.before, self.after)):
            require(min(amounts) >= 0, "a pad is negative")
            require(
                self.mode != "reflect" or max(amounts) < max(size, 1),
                f"an axis of length {size} cannot be reflected by {max(amounts)}",
            )
        return Spec(tuple(n + b + a for n, b, a in zip(x.shape, self.before, self.after)), x.dtype)

    def run(self, x: Array) -> Array:
        widths = list(zip(self.before, self.after))
        if self.mode == "constant":
            return np.pad(x, widths, constant_values=np.asarray(self.value).astype(x.dtype))
        return np.pad(x, widths, "reflect" if self.mode == "reflect" else "edge")

    def translate(self, g: Builder, x: Value) -> Value:
        fill = np.asarray(self.value).astype(x.dtype).item() if self.mode == "constant" else 0
        wide = widen(g, x)
        if not g.takes("Pad", wide.dtype):
            wide = g.cast(x, FLOAT if x.dtype.itemsize < 4 else np.float64)
        return g.cast(g.pad(wide, self.before + self.after, fill, self.mode), x.dtype)


@dataclass(frozen=True)
class Tile(Operator):
    counts: tuple[int, ...]
    moves_values = True

    def infer(self, x: Tensor) -> Spec:
        require(len(self.counts) == x.rank, f"it needs a count for each of {x.rank} axes")
        return Spec(tuple(size * count for size, count in zip(x.shape, self.counts)), x.dtype)

    def run(self, x: Array) -> Array:
        return np.tile(x, self.counts)

    def translate(self, g: Builder, x: Value) -> Value:
        return g.Tile(x, self.counts) if self.counts else x


@dataclass(frozen=True)
class Expand(Operator):
    """Broadcast x against a shape."""

    shape: Shape
    moves_values = True

    def infer(self, x: Tensor) -> Spec:
        return Spec(broadcast(x.shape, self.shape), x.dtype)

    def run(self, x: Array) -> Array:
        return np.broadcast_to(x, np.broadcast_shapes(x.shape, self.shape))

    def translate(self, g: Builder, x: Value) -> Value:
        return g.Expand(x, self.shape)


@dataclass(frozen=True)
class Complex(Operator):
    """Join a real and an imaginary part. Only a frontend can use the result, by parting it."""

    def infer(self, real: Tensor, imaginary: Tensor) -> Spec:
        return Spec(real.shape, np.dtype("complex64"))

    def run(self, real: Array, imaginary: Array) -> Array:
        raise complex_result()

    def translate(self, g: Builder, real: Value, imaginary: Value) -> Value:
        raise complex_result()


def complex_result() -> ModelError:
    return ModelError(
        "the model uses complex numbers, which ONNX cannot compute with",
        "Take their magnitude, real part or imaginary part at once, and save the model again.",
        Code.UNSUPPORTED_LAYER,
    )


def concat(inputs: Sequence[Tensor], axis: int) -> Tensor:
    return Concat(axis_of(axis, inputs[0].rank))(*inputs)


def stack(inputs: Sequence[Tensor], axis: int) -> Tensor:
    return concat([unsqueeze(x, [axis]) for x in inputs], axis)


def split_at(x: Tensor, axis: int, points: Sequence[int], count: int) -> list[Tensor]:
    """Cut into `count` parts: at the given positions, or evenly if there are none."""
    size = x.shape[axis]
    if points:
        require(len(points) == count - 1, f"it has {len(points)} cut points for {count} parts")
        cuts = [0, *points, size]
        lengths = tuple(end - start for start, end in pairwise(cuts))
        require(min(lengths) > 0, f"the cut points {list(points)} must rise and stay below {size}")
    else:
        require(int(size) % count == 0, f"an axis of length {size} has no {count} equal parts")
        lengths = (size // count,) * count
    return Split(axis, lengths).apply(x)


def cut(x: Tensor, axis: int, start: int | None, stop: int | None, step: int = 1) -> Tensor:
    """Slice one axis."""
    return Slice(((None, None, 1),) * axis + ((start, stop, step),))(x)


def crop(x: Tensor, starts: Sequence[int], lengths: Sequence[int | None]) -> Tensor:
    """Take a window that must lie inside x, on its leading axes; a length of None is the rest."""
    return Slice(windows_inside(x, starts, lengths), tuple(range(x.rank)))(x)


def windows_inside(
    x: Tensor, starts: Sequence[int], lengths: Sequence[int | None]
) -> tuple[Window, ...]:
    """Convert `crop`'s arguments to slices."""
    windows = []
    for axis, (size, start, length) in enumerate(zip(x.shape, starts, lengths)):
        stop = None if length is None else start + length
        require(
            0 <= start <= (size if stop is None else stop) <= size or is_guessed(size),
            f"the window {start}:{stop or ''} lies outside axis {axis} of {show(x.shape)}",
        )
        windows.append(
            (start, None if stop is not None and identical((stop,), (size,)) else stop, 1)
        )
    require(len(starts) <= x.rank, f"it cuts more axes than {show(x.shape)} has")
    return tuple(windows)


def crop_like(x: Tensor, like: Shape, axis: int, offsets: Sequence[int]) -> Tensor:
    """From `axis` on, cut x to another shape's sizes. The last offset repeats; none means 0."""
    require(len(like) == x.rank, f"{show(x.shape)} cannot be cropped to {show(like)}")
    starts = [0] * axis + [*offsets, *[offsets[-1] if offsets else 0] * x.rank]
    return crop(x, starts[: x.rank], [None] * axis + list(like[axis:]))


def expand(x: Tensor, shape: Shape) -> Tensor:
    return x if identical(x.shape, shape) else Expand(shape)(x)


def broadcast_to(x: Tensor, shape: Shape) -> Tensor:
    """Give x exactly this shape. As in NumPy's assignment, spare leading 1s are dropped."""
    complaint = f"a value of {show(x.shape)} does not fit into {show(shape)}"
    spare = max(x.rank - len(shape), 0)
    require(all(size == 1 for size in x.shape[:spare]), complaint)
    x = reshape(x, x.shape[spare:])
    for size, wanted in zip(x.shape[::-1], shape[::-1]):
        if size != 1:
            same_size(size, wanted, complaint)
    return expand(x, shape)


def repeat(x: Tensor, axis: int, count: int) -> Tensor:
    """Repeat each element along an axis, as `numpy.repeat` does."""
    spread = unsqueeze(x, [axis + 1])
    counts = with_size((1,) * spread.rank, axis + 1, count)
    return flatten(Tile(counts)(spread), axis, axis + 2)
