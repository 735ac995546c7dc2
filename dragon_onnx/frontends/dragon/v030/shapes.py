"""Operators that reshape, reorder, repeat or cut tensors."""

from __future__ import annotations

from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.sizes import ceil_div
from dragon_onnx.frontends.dragon.common import arrays
from dragon_onnx.frontends.dragon.table import Ints, Op, dragon030
from dragon_onnx.frontends.dragon.v030 import faults
from dragon_onnx.ops import blocks, joining, reshaping
from dragon_onnx.ops.arrays import flip
from dragon_onnx.ops.arrays import roll as rolled
from dragon_onnx.ops.checks import axis_of, require
from dragon_onnx.ops.joining import Split, Tile


def axis_range(x: Tensor, axis: int, end_axis: int | None) -> range:
    """Return the axes from `axis` to `end_axis`, inclusive; without `end_axis`, just one."""
    first, last = axis_of(axis, x.rank), axis_of(axis if end_axis is None else end_axis, x.rank)
    require(first <= last, f"its end_axis {end_axis} comes before its axis {axis}")
    return range(first, last + 1)


@dragon030("Reshape", inert=["copy"], described=["dims"])
def reshape(op: Op, x: Tensor, *, dims: Ints = ()) -> Tensor:
    return arrays.reshaped(x, dims)


@dragon030("Flatten")
def flatten(op: Op, x: Tensor, *, axis: int = 0, end_axis: int = -1) -> Tensor:
    axes = axis_range(x, axis, end_axis)
    return reshaping.flatten(x, axes.start, axes.stop)


@dragon030("Squeeze")
def squeeze(op: Op, x: Tensor, *, axes: Ints = ()) -> Tensor:
    """If a dynamic axis has length 1, the run fails: the rank cannot vary."""
    return arrays.drop_ones(x, axes or range(x.rank))


@dragon030("Unsqueeze")
def unsqueeze(op: Op, x: Tensor, *, axes: Ints = ()) -> Tensor:
    return reshaping.unsqueeze(x, axes)


@dragon030("Expand", described=["dims"])
def expand(op: Op, x: Tensor, *, dims: Ints = ()) -> Tensor:
    arrays.with_fixed_markers("dims", dims)
    sizes = tuple(1 if size < 0 else size for size in dims)
    return joining.expand(faults.broadcast_to(x, joining.expand(x, sizes).shape), sizes)


@dragon030("Tile", described=["repeats"])
def tile(op: Op, x: Tensor, *, repeats: Ints = ()) -> Tensor:
    x = reshaping.unsqueeze(x, range(len(repeats) - x.rank))
    return Tile((1,) * (x.rank - len(repeats)) + repeats)(x)


@dragon030("Split", described=["split"])
def split(
    op: Op, x: Tensor, *, axis: int = 0, split: Ints = (), keepdims: bool = True, copy: bool = True
) -> list[Tensor]:
    """Refused if, with copy=0, an in-place operator would change both a part and the whole."""
    axis = axis_of(axis, x.rank)
    require(
        copy or axis > 0 or not (op.is_overwritten_later or op.rewritten_early),
        "its parts share their input's memory, and a later operator writes to that",
        "Record the graph with copy=True.",
    )
    is_given = bool(split)
    if not is_given:
        part = ceil_div(x.shape[axis], op.outputs)
        split = (part,) * (op.outputs - 1) + (x.shape[axis] - part * (op.outputs - 1),)
    require(len(split) == op.outputs, f"it has {len(split)} sizes for {op.outputs} outputs")
    total = sum(split)  # Dragon leaves a rest out
    if is_given and not reshaping.identical((total,), x.shape[axis : axis + 1]):
        x = joining.crop(x, [0] * (axis + 1), [*[None] * axis, total])
    parts = Split(axis, split).apply(x)
    return parts if keepdims else [arrays.drop_ones(y, [axis]) for y in parts]


@dragon030("Slice", described=["starts", "sizes"])
def slice_(op: Op, x: Tensor, *, starts: Ints = (), sizes: Ints = ()) -> Tensor:
    return arrays.take_region(x, starts, sizes)


@dragon030("Reverse")
def reverse(op: Op, x: Tensor, *, axes: Ints = ()) -> Tensor:
    flipped = {axis_of(axis, x.rank) for axis in axes}
    return flip(x, list(flipped))


@dragon030("Roll", described=["shifts"])
def roll(op: Op, x: Tensor, *, shifts: Ints, axes: Ints = ()) -> Tensor:
    require(len(shifts) == len(axes or [0]), f"it has {len(shifts)} shifts for {len(axes)} axes")
    faults.check_roll(x, shifts, axes)
    return rolled(x, shifts, axes or None)


@dragon030("Pad", described=["pads"])
def pad(op: Op, x: Tensor, *, pads: Ints, mode: str = "CONSTANT", value: float = 0.0) -> Tensor:
    faults.check_pad(pads[: x.rank], pads[x.rank :])
    return arrays.padded(x, pads[: x.rank], pads[x.rank :], mode, value)


@dragon030("ChannelShuffle")
def channel_shuffle(op: Op, x: Tensor, *, axis: int = -1, group: int = 1) -> Tensor:
    return blocks.shuffle(x, axis_of(axis, x.rank), group)
