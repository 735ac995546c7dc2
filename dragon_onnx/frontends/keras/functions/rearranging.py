"""Functions that reshape, join, split, repeat or pad."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from dragon_onnx.core.graph import INT64, Tensor
from dragon_onnx.core.sizes import Shape, is_dynamic, larger, may_be_below
from dragon_onnx.frontends.keras.encoding import find
from dragon_onnx.frontends.keras.functions.environment import format_named
from dragon_onnx.frontends.keras.functions.limits import require_few
from dragon_onnx.frontends.keras.functions.operands import (
    Axes,
    Operand,
    axes_of,
    constant_of,
    sizes_of,
    tensor_of,
)
from dragon_onnx.frontends.keras.functions.table import defines
from dragon_onnx.frontends.keras.layer import KerasLayer
from dragon_onnx.frontends.keras.layout import from_channels_first, to_channels_first
from dragon_onnx.ops import arrays, joining, numerics, reshaping
from dragon_onnx.ops.blocks import DepthToSpace, SpaceToDepth
from dragon_onnx.ops.checks import axis_of, require
from dragon_onnx.ops.creation import Range
from dragon_onnx.ops.elementwise import cast, minimum, sub
from dragon_onnx.ops.indexing import Gather

_ITEMS_PER_PART = 16  # a part of a tensor counts as so many items against the limit

defines("ops.ravel K.flatten", takes="Tensor")(lambda x: reshaping.flatten(x))
defines("K.batch_flatten", takes="Tensor")(lambda x: reshaping.flatten(x, 1))
defines("tf.matrix_transpose(a)", takes="Tensor")(lambda x: reshaping.move_axis(x, -1, -2))


@defines("K.reshape", "tf.reshape tf.raw_ops.Reshape(tensor, shape)", "ops.reshape(x, newshape)")
def reshape(x: Tensor, shape: Shape) -> Tensor:
    return reshaping.reshape(x, shape)


@defines(
    "ops.expand_dims",
    "tf.expand_dims(input, axis, name, dim:axis)",
    "tf.raw_ops.ExpandDims(input, axis)",
    "K.expand_dims(x, axis=-1, dim:axis)",
)
def expand_dims(x: Tensor, axis: Axes) -> Tensor:
    return reshaping.unsqueeze(x, axes_of(axis, x))


@defines(
    "ops.squeeze K.squeeze", "tf.squeeze tf.raw_ops.Squeeze(input, axis, name, squeeze_dims:axis)"
)
def squeeze(x: Tensor, axis: Axes | None = None) -> Tensor:
    if axis is not None and axis != []:
        return reshaping.squeeze(x, axes_of(axis, x))
    require(
        not is_dynamic(*x.shape),
        "it names no axis, so its result's rank depends on the input's sizes",
        "Fix the input's shape with --input.",
    )
    return reshaping.reshape(x, (size for size in x.shape if size != 1))


@defines(
    "ops.transpose",
    "tf.transpose(a, perm:axes)",
    "tf.raw_ops.Transpose(x, perm:axes)",
    "K.transpose(x)",
    "K.permute_dimensions(x, pattern:axes)",
)
def transpose(x: Tensor, axes: Shape | None = None) -> Tensor:
    return reshaping.transpose(x, range(x.rank)[::-1] if axes is None else axes)


@defines("ops.swapaxes")
def swapaxes(x: Tensor, axis1: int, axis2: int) -> Tensor:
    return reshaping.swap_axes(x, axis1, axis2)


@defines("ops.moveaxis")
def moveaxis(x: Tensor, source: Axes, destination: Axes) -> Tensor:
    old, new = (
        [axis_of(axis, x.rank) for axis in axes_of(axes, x)] for axes in (source, destination)
    )
    moved, rest = dict(zip(new, old)), (axis for axis in range(x.rank) if axis not in old)
    return reshaping.transpose(x, [moved[i] if i in moved else next(rest) for i in range(x.rank)])


@defines(
    "tf.concat tf.raw_ops.ConcatV2", "ops.concatenate(xs, axis)", "K.concatenate(tensors, axis=-1)"
)
def concatenate(values: Sequence[Operand], axis: int = 0) -> Tensor:
    return joining.concat(values, axis)


@defines("tf.stack tf.raw_ops.Pack", "ops.stack K.stack(x, axis)")
def stack(values: Sequence[Operand], axis: int = 0) -> Tensor:
    return joining.stack(values, axis)


@defines(
    "ops.split(x, indices_or_sections, axis)",
    "tf.raw_ops.Split(axis:axis, value:x, num_split:parts)",
)
def split(x: Tensor, parts: Axes, axis: int = 0) -> list[Tensor]:
    """Into a number of parts, or at positions."""
    points = [] if isinstance(parts, int) else [n + x.shape[axis] if n < 0 else n for n in parts]
    count = parts if isinstance(parts, int) else len(points) + 1
    require_few(count * _ITEMS_PER_PART)
    return joining.split_at(x, axis_of(axis, x.rank), points, count)


@defines("tf.split(value, num_or_size_splits, axis, num:_)")
def split_by_lengths(x: Tensor, parts: Any, axis: int = 0) -> list[Tensor]:
    given = sizes_of(parts)
    if not tensor_of(parts).rank:
        require(not is_dynamic(*given), "the number of its parts must be fixed")
        return split(x, given[0], axis)
    require_few(len(given) * _ITEMS_PER_PART)
    rest = x.shape[axis] - sum(length for length in given if length >= 0)
    lengths = tuple(length if length >= 0 else rest for length in given)
    return joining.Split(axis_of(axis, x.rank), lengths).apply(x)


@defines("ops.unstack", "tf.unstack tf.raw_ops.Unpack(value, num, axis)")
def unstack(x: Tensor, num: int | None = None, axis: int = 0) -> list[Tensor]:
    require(bool(num) or not is_dynamic(x.shape[axis]), "the axis that it unstacks must be fixed")
    require_few((num or x.shape[axis]) * _ITEMS_PER_PART)
    parts = joining.Split(axis_of(axis, x.rank), (1,) * (num or x.shape[axis])).apply(x)
    return [reshaping.squeeze(part, [axis]) for part in parts]


@defines("K.rnn")
def loop(
    step_function: Any,
    inputs: Tensor,
    initial_states: Any,
    go_backwards: bool = False,
    mask: None = None,
    constants: Any = None,
    unroll: bool = False,
    input_length: Any = None,
) -> tuple[Tensor, Tensor, list[Tensor]]:
    """Without a mask, and over a fixed number of steps."""
    require(
        not is_dynamic(inputs.shape[1]),
        "K.rnn needs a fixed number of steps",
        "Fix the length of the sequence with --input.",
    )
    states, outputs = initial_states, []
    steps = unstack(inputs, axis=1)
    for x in steps[::-1] if go_backwards else steps:
        y, states = step_function(x, (*states, *(constants or ())))
        outputs.append(y)
    return outputs[-1], stack(outputs, 1), list(states)


@defines("ops.tile", "tf.tile tf.raw_ops.Tile(input, multiples)", "K.tile(x, n)")
def tile(x: Tensor, repeats: Shape) -> Tensor:
    x = reshaping.unsqueeze(x, range(len(repeats) - x.rank))
    return joining.Tile((1,) * (x.rank - len(repeats)) + repeats)(x)


@defines("ops.repeat", "tf.repeat(input, repeats, axis)", "K.repeat_elements(x, rep, axis)")
def repeat(x: Tensor, repeats: Shape, axis: int | None = None) -> Tensor:
    require(len(repeats) == 1, "a count for each element is not supported")
    x = reshaping.flatten(x) if axis is None else x
    return joining.repeat(x, axis_of(axis or 0, x.rank), repeats[0])


@defines("K.repeat")
def repeat_vector(x: Tensor, n: Shape) -> Tensor:
    return joining.Tile((1, *n, 1))(reshaping.unsqueeze(x, [1]))


@defines("ops.broadcast_to", "tf.broadcast_to tf.raw_ops.BroadcastTo(input, shape)")
def broadcast_to(x: Tensor, shape: Any) -> Tensor:
    if isinstance(shape, list | tuple):  # Keras 3 records a dynamic size as None
        shape = [x.shape[i - len(shape)] if n is None else n for i, n in enumerate(shape)]
    return joining.broadcast_to(x, sizes_of(shape))


@defines(
    "ops.pad",
    "tf.pad(tensor, paddings, mode, constant_values)",
    "tf.raw_ops.Pad(input, paddings)",
    "tf.raw_ops.PadV2(input, paddings, constant_values)",
)
def pad(
    layer: KerasLayer,
    x: Tensor,
    pad_width: Any,
    mode: str = "constant",
    constant_values: float | None = None,
) -> Tensor:
    amounts, mode = sizes_of(pad_width), mode.lower()
    if tensor_of(pad_width).shape[-1:] in ((), (1,)):  # one amount for both sides
        amounts = tuple(n for n in amounts for _ in range(2))
    amounts *= x.rank if len(amounts) == 2 else 1
    before, after = amounts[::2], amounts[1::2]
    require(len(before) == x.rank and min(amounts) >= 0, "its amounts do not fit its input")
    require(
        mode in ("constant", "reflect", "edge", "symmetric"), f"the mode {mode!r} is not supported"
    )
    # Only Keras 3 reflects an axis more than once.
    may_repeat = layer.model.major_version > 2 and any(
        may_be_below(size, max(sides) + 1) for size, *sides in zip(x.shape, before, after)
    )
    if mode != "symmetric" and not (mode == "reflect" and may_repeat):
        constant_of(constant_values or 0, x.dtype)  # it must fit
        return joining.Pad(before, after, mode, constant_values or 0.0)(x)
    for axis, sides in enumerate(zip(before, after)):
        if is_dynamic(*sides) or any(sides):
            x = Gather(axis)(x, _mirrored(x.shape[axis], *sides, mode == "symmetric"))
    return x


def _mirrored(size: int, before: int, after: int, repeats_edge: bool) -> Tensor:
    """Return the source indices of an axis that is padded by repeated reflection."""
    period = cast(tensor_of(2 * size if repeats_edge else larger(2 * size - 2, 1)), INT64)
    places = numerics.remainder(Range(-before, size + after)(), period)
    return minimum(places, sub(sub(period, int(repeats_edge)), places))


@defines("K.temporal_padding")
def temporal_padding(layer: KerasLayer, x: Tensor, padding: Axes = (1, 1)) -> Tensor:
    return pad(layer, x, [(0, 0), [padding] * 2 if isinstance(padding, int) else padding, (0, 0)])


@defines("K.spatial_2d_padding")
def spatial_padding(
    layer: KerasLayer, x: Tensor, padding: Any = (1, 1), data_format: str | None = None
) -> Tensor:
    """Keras 1 has one amount for each axis."""
    amounts = [(n, n) if isinstance(n, int) else n for n in padding]
    is_first = format_named(layer, data_format) == "channels_first"
    return pad(layer, x, [(0, 0), (0, 0), *amounts] if is_first else [(0, 0), *amounts, (0, 0)])


@defines("ops.flip", "tf.reverse tf.raw_ops.ReverseV2(tensor, axis)", "K.reverse(x, axes:axis)")
def flip(x: Tensor, axis: Axes | None = None) -> Tensor:
    require(not find(axis, bool), "it has a flag for each axis, as only TensorFlow 0 had")
    return arrays.flip(x, axes_of(axis, x))


@defines("ops.roll", "tf.roll(input, shift, axis)")
def roll(x: Tensor, shift: Shape, axis: Axes | None = None) -> Tensor:
    return arrays.roll(x, shift, None if axis is None else sizes_of(axis))


def _add_block_move(name: str, kind: type[DepthToSpace | SpaceToDepth]) -> None:
    @defines(f"tf.{name} tf.raw_ops.{kind.__name__}(input, block_size, data_format)")
    def move_blocks(x: Tensor, block_size: int, data_format: str = "NHWC") -> Tensor:
        require(data_format == "NHWC", f"the format {data_format} is not supported")
        return from_channels_first(kind(block_size)(to_channels_first(x, None)), None)

    @defines(f"ops.{name}")
    def in_keras(x: Tensor, block_size: int, data_format: str = "channels_last") -> Tensor:
        require(data_format == "channels_last", f"the format {data_format} is not supported")
        return move_blocks(x, block_size)


_add_block_move("depth_to_space", DepthToSpace)
_add_block_move("space_to_depth", SpaceToDepth)
