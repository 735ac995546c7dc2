"""Operators that give the same values another shape or order of axes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import prod

from dragon_onnx.core.graph import Array, Spec, Tensor
from dragon_onnx.core.operator import Operator
from dragon_onnx.core.sizes import (
    IndivisibleError,
    Shape,
    is_dynamic,
    is_guessed,
    quotient,
    same_size,
    show,
)
from dragon_onnx.ops.builder import Builder
from dragon_onnx.ops.checks import axis_of, require
from dragon_onnx.ops.value import Value


@dataclass(frozen=True)
class Reshape(Operator):
    """Reshape to an explicit shape: 0 is an empty axis, and there is no -1. See `reshape`."""

    shape: Shape
    moves_values = keeps_order = works_on_sizes = True

    def infer(self, x: Tensor) -> Spec:
        complaint = f"the shape {show(x.shape)} cannot become {show(self.shape)}"
        same_size(x.size, prod(self.shape), complaint)
        return Spec(self.shape, x.dtype)

    def run(self, x: Array) -> Array:
        return x.reshape(self.shape)

    def translate(self, g: Builder, x: Value) -> Value:
        if _only_adds_ones(x.shape, self.shape) and is_dynamic(*self.shape):
            return g.Unsqueeze(x, axes=_ones(self.shape))
        if _only_adds_ones(self.shape, x.shape) and is_dynamic(*self.shape):
            return g.Squeeze(x, axes=_ones(x.shape))
        # 0 copies the input's size, and -1 stands for one more.
        copied = [
            is_dynamic(n) and axis < x.rank and n is x.shape[axis]
            for axis, n in enumerate(self.shape)
        ]
        target = [0 if copy else size for copy, size in zip(copied, self.shape)]
        dynamic = [axis for axis, size in enumerate(target) if is_dynamic(size)]
        others = [size for axis, size in enumerate(self.shape) if axis not in dynamic[-1:]]
        may_be_empty = any(size == 0 or is_guessed(size) for size in others)
        if dynamic and not may_be_empty:
            target[dynamic[-1]] = -1
        if any(size == 0 and not is_dynamic(size) for size in self.shape) or (
            g.opset >= 14 and any(map(is_guessed, target))
        ):
            return g.Reshape(x, list(self.shape), allowzero=1)
        return g.Reshape(x, target)


def _ones(shape: Shape) -> list[int]:
    return [axis for axis, size in enumerate(shape) if size == 1 and not is_dynamic(size)]


def _only_adds_ones(short: Shape, long: Shape) -> bool:
    ones = _ones(long)
    return bool(ones) and identical(short, tuple(n for i, n in enumerate(long) if i not in ones))


def identical(a: Shape, b: Shape) -> bool:
    """Whether two shapes are equal for every input."""
    return a == b and all(m is n or not is_dynamic(m, n) for m, n in zip(a, b))


@dataclass(frozen=True)
class Transpose(Operator):
    order: tuple[int, ...]
    moves_values = True

    def infer(self, x: Tensor) -> Spec:
        require(
            sorted(self.order) == list(range(x.rank)),
            f"{list(self.order)} is not an order of the input's {x.rank} axes",
        )
        return Spec(tuple(x.shape[axis] for axis in self.order), x.dtype)

    def run(self, x: Array) -> Array:
        return x.transpose(self.order)

    def translate(self, g: Builder, x: Value) -> Value:
        return g.Transpose(x, perm=self.order)


def reshape(x: Tensor, shape: Iterable[int]) -> Tensor:
    """Reshape, inferring the size that is given as -1."""
    sizes = list(shape)
    if -1 in sizes:
        known = [size for size in sizes if size != -1]
        complaint = f"the shape {show(x.shape)} cannot become {list(map(int, sizes))}"
        require(len(known) == len(sizes) - 1 and prod(known) > 0, complaint)
        if not is_guessed(x.size) and int(x.size) % int(prod(known)):
            raise IndivisibleError(complaint, x.size, prod(known))
        sizes[sizes.index(-1)] = quotient(x.shape, known)
    return x if identical(x.shape, tuple(sizes)) else Reshape(tuple(sizes))(x)


def reshape_copying_zeros(x: Tensor, shape: Sequence[int]) -> Tensor:
    """Reshape as Caffe and Dragon do: a 0 copies the input's size at that position."""
    require(0 not in shape[x.rank :], f"a 0 in {list(shape)} copies an axis that the input lacks")
    return reshape(
        x, (x.shape[axis] if n == 0 else -1 if n < 0 else n for axis, n in enumerate(shape))
    )


def flatten(x: Tensor, start: int = 0, stop: int | None = None) -> Tensor:
    """Merge the axes from `start` up to, not including, `stop`."""
    stop = x.rank if stop is None else stop
    return reshape(x, (*x.shape[:start], prod(x.shape[start:stop]), *x.shape[stop:]))


def squeeze(x: Tensor, axes: Iterable[int]) -> Tensor:
    dropped = {axis_of(axis, x.rank) for axis in axes}
    return reshape(x, (size for axis, size in enumerate(x.shape) if axis not in dropped))


def unsqueeze(x: Tensor, axes: Sequence[int]) -> Tensor:
    """Insert axes of length 1; their positions count in the result."""
    shape = list(x.shape)
    for axis in sorted(axis_of(axis, x.rank + len(axes)) for axis in axes):
        shape.insert(axis, 1)
    return reshape(x, shape)


def align(operand: Tensor, x: Tensor, axis: int) -> Tensor:
    """Append 1s to an operand, so that its axes meet x's from `axis` on when broadcast."""
    if operand.rank == 0:
        return operand
    return reshape(operand, (*operand.shape, *[1] * (x.rank - axis - operand.rank)))


def transpose(x: Tensor, order: Iterable[int]) -> Tensor:
    axes = tuple(axis_of(axis, x.rank) for axis in order)
    return x if axes == tuple(range(x.rank)) else Transpose(axes)(x)


def swap_axes(x: Tensor, axis1: int, axis2: int) -> Tensor:
    order = list(range(x.rank))
    order[axis1], order[axis2] = order[axis2], order[axis1]
    return transpose(x, order)


def move_axis(x: Tensor, source: int, target: int) -> Tensor:
    order = list(range(x.rank))
    order.insert(axis_of(target, x.rank), order.pop(axis_of(source, x.rank)))
    return transpose(x, order)
