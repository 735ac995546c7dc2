"""Operators that reshape, cut, extend, index or create tensors."""

from __future__ import annotations

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.graph import Tensor
from dragon_onnx.frontends.dragon.common import arrays
from dragon_onnx.frontends.dragon.common.arrays import FLATTENED, drop_ones, reshaped
from dragon_onnx.frontends.dragon.table import Ints, Op, dragon2019, dtype_named
from dragon_onnx.frontends.dragon.v2019.arithmetic import axis_span
from dragon_onnx.frontends.dragon.v2019.broadcasting import fitted
from dragon_onnx.ops import reshaping, scatter
from dragon_onnx.ops.checks import axis_of, require
from dragon_onnx.ops.creation import Fill, Range
from dragon_onnx.ops.elementwise import cast
from dragon_onnx.ops.indexing import Gather
from dragon_onnx.ops.joining import Tile, crop_like, split_at

BY_STARTS = -1  # as Crop's `start_axis`: use `starts` and `sizes`


@dragon2019("Slice")
def split(op: Op, x: Tensor, *, axis: int = 0, slice_points: Ints = ()) -> list[Tensor]:
    return split_at(x, axis_of(axis, x.rank), slice_points, op.outputs)


@dragon2019("Crop", described=["starts", "sizes"])
def crop(
    op: Op,
    x: Tensor,
    *,
    starts: Ints = (),
    sizes: Ints = (),
    start_axis: int = BY_STARTS,
    offsets: Ints = (),
    shape_like: Tensor | None = None,
) -> Tensor:
    if start_axis == BY_STARTS:
        return arrays.take_region(x, starts, sizes)
    if shape_like is None:
        raise ModelError("it has a start_axis, but no shape_like")
    return crop_like(x, shape_like.shape, axis_of(start_axis, x.rank), offsets)


@dragon2019("Assign", reads_outputs=True, described=["starts", "sizes"])
def assign(op: Op, value: Tensor, target: Tensor, *, starts: Ints = (), sizes: Ints = ()) -> Tensor:
    windows = arrays.region_windows(target, starts, sizes)
    return scatter.assign(
        target, windows, fitted(value, arrays.region_shape(target, starts, sizes))
    )


@dragon2019("Pad")
def pad(
    op: Op, x: Tensor, *, pad_l: Ints, pad_r: Ints, mode: str = "CONSTANT", value: float = 0.0
) -> Tensor:
    return arrays.padded(x, pad_l, pad_r, mode, value)


@dragon2019("Tile", described=["multiples"])
def tile(op: Op, x: Tensor, *, multiples: Ints) -> Tensor:
    return Tile(multiples)(x)


@dragon2019("IndexSelect", "Gather")
def index_select(op: Op, x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return Gather(axis_of(axis, x.rank))(x, indices)


@dragon2019("OneHot")
def one_hot(op: Op, x: Tensor, *, depth: int, on_value: int = 1, off_value: int = 0) -> Tensor:
    return arrays.one_hot(x, depth, on_value, off_value)


@dragon2019("Fill", described=["dims"])
def fill(op: Op, *, dims: Ints = (), value: float = 0.0, dtype: str = "float32") -> Tensor:
    return Fill(dims, value, dtype_named(dtype))()


@dragon2019("Arange", described=["start", "stop", "step"])
def arange(
    op: Op, *, start: int = 0, stop: int = 0, step: int = 1, dtype: str = "float32"
) -> Tensor:
    arrays.with_fixed_markers("stop", (stop,))
    values = Range(start, stop, step) if stop else Range(0, start, step)
    return cast(values(), dtype_named(dtype))


@dragon2019("Reshape", is_view=True, described=["dims"])
def reshape(op: Op, x: Tensor, *, dims: Ints = (), shape_like: Tensor | None = None) -> Tensor:
    if dims:
        return reshaped(x, dims)
    if shape_like is None:
        raise ModelError("it has neither dims nor shape_like")
    return reshaping.reshape(x, shape_like.shape)


@dragon2019("Flatten", is_view=True)
def flatten(
    op: Op, x: Tensor, *, axis: int = 0, num_axes: int = -1, keep_axes: int = FLATTENED
) -> Tensor:
    if keep_axes == FLATTENED:
        axes = axis_span(x, axis, num_axes or -1)
        return reshaping.flatten(x, axes.start, axes.stop)
    require(0 < keep_axes <= x.rank + 1, f"it cannot keep {keep_axes} of {x.rank} axes")
    return drop_ones(reshaping.flatten(x, keep_axes - 1), [-1])


@dragon2019("Squeeze", is_view=True)
def squeeze(op: Op, x: Tensor, *, axis: int = FLATTENED) -> Tensor:
    """If a dynamic axis has length 1, the run fails: the rank cannot vary."""
    return drop_ones(x, range(x.rank) if axis == FLATTENED else [axis])


@dragon2019("ExpandDims", is_view=True)
def expand_dims(op: Op, x: Tensor, *, axis: int = 0) -> Tensor:
    return reshaping.unsqueeze(x, [axis])
