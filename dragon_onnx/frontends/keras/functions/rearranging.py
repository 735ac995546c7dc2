"""Operators that reshape, join, split, repeat or pad."""

from __future__ import annotations

from typing import Any

from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.sizes import is_free
from dragon_onnx.frontends.keras.functions.operands import (
    axes_of,
    promoted,
    sizes_of,
    tensor_of,
    type_named,
)
from dragon_onnx.frontends.keras.layer import Layer
from dragon_onnx.frontends.keras.layout import from_channels_first, to_channels_first
from dragon_onnx.frontends.keras.table import keras_op
from dragon_onnx.ops import arrays, joining, reshaping
from dragon_onnx.ops.blocks import DepthToSpace, SpaceToDepth
from dragon_onnx.ops.checks import axis_of, require
from dragon_onnx.ops.creation import Sizes
from dragon_onnx.ops.elementwise import cast


@keras_op("tf.shape", "tf.compat.v1.shape", "tf.raw_ops.Shape")
def shape_of(layer: Layer, x: Tensor, out_type: str | None = None) -> Tensor:
    return cast(Sizes(x.shape)(), type_named(out_type or "int32"))


@keras_op("Reshape", "Ravel", "tf.reshape", "tf.raw_ops.Reshape", renamed={"newshape": "shape"})
def reshape(layer: Layer, x: Tensor, shape: Any = -1) -> Tensor:
    return reshaping.reshape(x, sizes_of(shape))


@keras_op("ExpandDims", "tf.expand_dims", "tf.raw_ops.ExpandDims")
def expand_dims(layer: Layer, x: Tensor, axis: Any) -> Tensor:
    return reshaping.unsqueeze(x, axes_of(axis, x))


@keras_op(
    "Squeeze",
    "tf.squeeze",
    "tf.compat.v1.squeeze",
    "tf.raw_ops.Squeeze",
    renamed={"squeeze_dims": "axis"},
)
def squeeze(layer: Layer, x: Tensor, axis: Any = None) -> Tensor:
    if axis is not None and axis != []:
        return reshaping.squeeze(x, axes_of(axis, x))
    require(
        not is_free(*x.shape),
        "it names no axis, so its result's rank depends on the input's sizes",
        "Fix the input's shape with --input.",
    )
    return reshaping.reshape(x, (size for size in x.shape if size != 1))


@keras_op(
    "Transpose",
    "tf.transpose",
    "tf.compat.v1.transpose",
    "tf.raw_ops.Transpose",
    renamed={"perm": "axes"},
)
def transpose(layer: Layer, x: Tensor, axes: Any = None) -> Tensor:
    return reshaping.transpose(x, range(x.rank)[::-1] if axes is None else axes_of(axes, x))


@keras_op("Swapaxes")
def swapaxes(layer: Layer, x: Tensor, axis1: int, axis2: int) -> Tensor:
    order = list(range(x.rank))
    order[axis1], order[axis2] = order[axis2], order[axis1]
    return reshaping.transpose(x, order)


@keras_op("Moveaxis")
def moveaxis(layer: Layer, x: Tensor, source: Any, destination: Any) -> Tensor:
    old, new = (
        [axis_of(axis, x.rank) for axis in axes_of(axes, x)] for axes in (source, destination)
    )
    moved, rest = dict(zip(new, old)), (axis for axis in range(x.rank) if axis not in old)
    return reshaping.transpose(x, [moved[i] if i in moved else next(rest) for i in range(x.rank)])


def _listed(values: Any) -> list[Tensor]:
    return promoted(*(values if isinstance(values, list | tuple) else [values]))


@keras_op("Concatenate", "tf.concat")
def concatenate(layer: Layer, values: Any, axis: int = 0) -> Tensor:
    return joining.concat(_listed(values), axis)


@keras_op("tf.raw_ops.ConcatV2")
def raw_concat(layer: Layer, *values: Any) -> Tensor:
    return concatenate(layer, values[:-1], values[-1])


@keras_op("Stack", "tf.stack")
def stack(layer: Layer, values: Any, axis: int = 0) -> Tensor:
    return joining.stack(_listed(values), axis)


@keras_op("tf.raw_ops.Pack")
def raw_stack(layer: Layer, *values: Any, axis: int = 0) -> Tensor:
    return stack(layer, values, axis)


@keras_op("Split", renamed={"indices_or_sections": "parts"})
def split(layer: Layer, x: Tensor, parts: Any, axis: int = 0) -> list[Tensor]:
    """`parts` is their number, or the positions of the cuts."""
    points = () if isinstance(parts, int) else sizes_of(parts)
    count = parts if isinstance(parts, int) else len(points) + 1
    return joining.split_at(x, axis_of(axis, x.rank), points, count)


@keras_op("tf.split", inert=("num",), renamed={"num_or_size_splits": "parts"})
def split_by_lengths(layer: Layer, x: Tensor, parts: Any, axis: int = 0) -> list[Tensor]:
    if isinstance(parts, int):
        return split(layer, x, parts, axis)
    given = sizes_of(parts)
    rest = x.shape[axis] - sum(length for length in given if length >= 0)
    return joining.Split(axis_of(axis, x.rank), tuple(n if n >= 0 else rest for n in given)).apply(
        x
    )


@keras_op("tf.raw_ops.Split")
def raw_split(layer: Layer, axis: int, x: Tensor, num_split: int) -> list[Tensor]:
    return split(layer, x, num_split, axis)


@keras_op("Unstack", "tf.unstack", "tf.raw_ops.Unpack")
def unstack(layer: Layer, x: Tensor, num: int | None = None, axis: int = 0) -> list[Tensor]:
    require(bool(num) or not is_free(x.shape[axis]), "the axis that it unstacks must be fixed")
    parts = joining.Split(axis_of(axis, x.rank), (1,) * (num or x.shape[axis])).apply(x)
    return [reshaping.squeeze(part, [axis]) for part in parts]


@keras_op("Tile", "tf.tile", "tf.raw_ops.Tile", renamed={"multiples": "repeats"})
def tile(layer: Layer, x: Any, repeats: Any) -> Tensor:
    counts, x = sizes_of(repeats), tensor_of(x)
    x = reshaping.unsqueeze(x, range(len(counts) - x.rank))
    return joining.Tile((1,) * (x.rank - len(counts)) + counts)(x)


@keras_op("Repeat", "tf.repeat")
def repeat(layer: Layer, x: Any, repeats: Any, axis: int | None = None) -> Tensor:
    counts, x = sizes_of(repeats), tensor_of(x)
    require(len(counts) == 1, "a count for each element is not supported")
    x = reshaping.flatten(x) if axis is None else x
    return joining.repeat(x, axis_of(axis or 0, x.rank), counts[0])


@keras_op("BroadcastTo", "tf.broadcast_to", "tf.raw_ops.BroadcastTo")
def broadcast_to(layer: Layer, x: Any, shape: Any) -> Tensor:
    x = tensor_of(x)
    if isinstance(shape, list | tuple):  # Keras 3 records a free size as None
        shape = [x.shape[i - len(shape)] if n is None else n for i, n in enumerate(shape)]
    return joining.broadcast_to(x, sizes_of(shape))


@keras_op(
    "Pad",
    "tf.pad",
    "tf.compat.v1.pad",
    "tf.raw_ops.Pad",
    "tf.raw_ops.PadV2",
    renamed={"paddings": "pad_width"},
)
def pad(
    layer: Layer,
    x: Tensor,
    pad_width: Any,
    constant_values: float | None = None,
    mode: str = "constant",
) -> Tensor:
    amounts, mode = sizes_of(pad_width), mode.lower()
    amounts *= 2 * x.rank // len(amounts)
    before, after = amounts[::2], amounts[1::2]
    if mode != "symmetric":
        require(mode in ("constant", "reflect", "edge"), f"the mode {mode!r} is not supported")
        return joining.Pad(before, after, mode, float(constant_values or 0))(x)
    for axis, (first, last) in enumerate(zip(before, after)):
        require(max(first, last) <= x.shape[axis], "its padding is longer than the axis")
        head = [joining.cut(x, axis, first - 1, None, -1)] if first else []
        tail = [joining.cut(x, axis, None, -last - 1, -1)] if last else []
        x = joining.concat([*head, x, *tail], axis) if head or tail else x
    return x


@keras_op("Flip", "tf.reverse", "tf.raw_ops.ReverseV2")
def flip(layer: Layer, x: Tensor, axis: Any = None) -> Tensor:
    return arrays.flip(x, axes_of(axis, x))


@keras_op("tf.image.flip_left_right")
def flip_left_right(layer: Layer, x: Tensor) -> Tensor:
    return flip(layer, x, -2)


@keras_op("tf.image.flip_up_down")
def flip_up_down(layer: Layer, x: Tensor) -> Tensor:
    return flip(layer, x, -3)


@keras_op("tf.keras.backend.batch_flatten")
def batch_flatten(layer: Layer, x: Tensor) -> Tensor:
    return reshaping.flatten(x, 1)


@keras_op("tf.ensure_shape")
def ensure_shape(layer: Layer, x: Tensor, shape: Any) -> Tensor:
    return x


def _move_blocks(move: DepthToSpace | SpaceToDepth, x: Tensor, data_format: str) -> Tensor:
    require(data_format in ("NHWC", "channels_last"), f"the format {data_format} is not supported")
    return from_channels_first(move(to_channels_first(x, None)), None)


@keras_op("DepthToSpace", "tf.nn.depth_to_space", "tf.compat.v1.depth_to_space")
def depth_to_space(layer: Layer, x: Tensor, block_size: int, data_format: str = "NHWC") -> Tensor:
    return _move_blocks(DepthToSpace(block_size), x, data_format)


@keras_op("SpaceToDepth", "tf.nn.space_to_depth", "tf.compat.v1.space_to_depth")
def space_to_depth(layer: Layer, x: Tensor, block_size: int, data_format: str = "NHWC") -> Tensor:
    return _move_blocks(SpaceToDepth(block_size), x, data_format)
