"""Dragon's conventions for shapes, windows, pads and masks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import zip_longest

from dragon_onnx.core import random_inputs
from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.graph import FLOAT, INT64, Tensor, constant
from dragon_onnx.core.random_inputs import Between, suggest
from dragon_onnx.core.sizes import Shape, is_dynamic, larger
from dragon_onnx.frontends.dragon.table import Floats, Ints, choice
from dragon_onnx.ops.checks import axis_of, require
from dragon_onnx.ops.creation import Range
from dragon_onnx.ops.elementwise import Where, apply, cast
from dragon_onnx.ops.guards import with_least_sizes
from dragon_onnx.ops.joining import Pad, Slice, Window, crop, is_whole, windows_inside
from dragon_onnx.ops.reshaping import flatten, reshape_copying_zeros, squeeze, unsqueeze

FLATTENED = 2**31 - 1  # as an axis: work on the flattened tensor


class SizeDependentError(ModelError):
    """Dragon would follow another rule at another size, which one ONNX graph cannot do."""


def fixed(argument: str, values: Ints) -> Ints:
    hint = "Make the tensor that it names a constant, or leave those axes out of --dynamic."
    require(not is_dynamic(*values), f"its argument {argument!r} depends on the inputs", hint)
    return values


def with_fixed_markers(argument: str, sizes: Ints) -> Ints:
    """Require sizes of 0 or less to be fixed: they are markers, resolved at export."""
    fixed(argument, tuple(size for size in sizes if size <= 0))
    return sizes


def first_values(values: Floats, count: int) -> Tensor:
    """Take one value for each channel from a list that may be longer."""
    return crop(constant(values, FLOAT), [0], [count])


def along(x: Tensor, axis: int) -> tuple[Tensor, int]:
    return (flatten(x), 0) if axis == FLATTENED else (x, axis_of(axis, x.rank))


def drop_ones(x: Tensor, axes: Sequence[int]) -> Tensor:
    """Remove those of the axes that have length 1. A dynamic one must not, as ranks are fixed."""
    ones = [axis for axis in axes if x.shape[axis_of(axis, x.rank)] == 1]
    if is_dynamic(*(x.shape[axis] for axis in ones)):
        raise SizeDependentError(
            "it removes a dynamic axis only while that has length 1, so its rank would vary",
            "Give that axis a size above 1 in --input, or leave it out of --dynamic.",
        )
    staying = [(x.shape[axis], 2) for axis in axes if axis not in ones]
    return squeeze(with_least_sizes(x, staying, "its dynamic axes to be longer than 1"), ones)


def reshaped(x: Tensor, dims: Ints) -> Tensor:
    return reshape_copying_zeros(x, with_fixed_markers("dims", dims))


def _region(starts: Ints, sizes: Ints) -> tuple[list[int], list[int | None]]:
    """Resolve a region. A negative or missing size is the rest of the axis; 0 is one element."""
    pairs = list(zip_longest(starts, with_fixed_markers("sizes", sizes)))
    lengths = [None if size is None or size < 0 else size or 1 for _, size in pairs]
    return [0 if start is None else start for start, _ in pairs], lengths


def suggest_region(shape: Shape, sizes: Ints, described: Mapping[str, Sequence[Tensor]]) -> None:
    """Set samplers for inputs that hold a region's starts or sizes, so that it lies inside."""
    extents = [int(n) for n in shape]
    longest = [(n + 1) // 2 for n in extents]
    if "sizes" not in described:
        longest = [max(int(size), 1) for size, _ in zip((*sizes, *[1] * len(shape)), shape)]
    bounds = {
        "starts": [(0, max(n - length, 0)) for n, length in zip(extents, longest)],
        "sizes": [(1, length) for length in longest],
    }
    for name in bounds.keys() & described.keys():
        rest = bounds[name]
        for tensor in described[name]:
            own, rest = rest[: int(tensor.size)], rest[int(tensor.size) :]
            if len(own) == tensor.size:
                suggest(tensor, Between(tuple(own)))


def region_windows(x: Tensor, starts: Ints, sizes: Ints) -> tuple[Window, ...]:
    return windows_inside(x, *_region(starts, sizes))


def region_shape(x: Tensor, starts: Ints, sizes: Ints) -> Shape:
    return crop(x, *_region(starts, sizes)).shape


def take_region(x: Tensor, starts: Ints, sizes: Ints) -> Tensor:
    """Slice a region. An axis whose size is given as 0 is removed."""
    single = [axis for axis, size in enumerate(sizes) if size == 0]
    return squeeze(crop(x, *_region(starts, sizes)), single)


def padded(x: Tensor, before: Ints, after: Ints, mode: str, value: float) -> Tensor:
    """Pad x. A negative amount crops."""
    mode = choice("mode", mode, "CONSTANT", "REFLECT", "EDGE").lower()
    require(len(before) == len(after) == x.rank, f"it needs two pads for each of {x.rank} axes")
    if is_dynamic(*before, *after) or max(before + after, default=0) > 0:
        added = [tuple(larger(n, 0) for n in amounts) for amounts in (before, after)]
        x = Pad(added[0], added[1], mode, value)(x)
    windows = tuple(
        (larger(-b, 0), size - larger(-a, 0) if is_dynamic(a) else a if a < 0 else None, 1)
        for size, b, a in zip(x.shape, before, after)
    )
    return x if all(is_whole(*window) for window in windows) else Slice(windows)(x)


def one_hot(x: Tensor, depth: int, on_value: float, off_value: float) -> Tensor:
    """One-hot encode x, in x's own type."""
    require(depth > 0, f"its depth is {depth}")
    random_inputs.suggest(x, random_inputs.Indices(depth))
    hot = apply("Equal", unsqueeze(cast(x, INT64), [-1]), Range(0, depth)())
    return Where()(hot, *(cast(constant(value), x.dtype) for value in (on_value, off_value)))


def require_mask(mask: Tensor) -> None:
    require(
        mask.dtype.name in ("bool", "uint8"),
        f"its mask is {mask.dtype}, not bool or uint8",
        "If that is an input of the model, give its type: --dtype NAME=bool.",
    )
    random_inputs.suggest(mask, random_inputs.Indices(2))
