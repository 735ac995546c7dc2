"""Functions that slice and index."""

from __future__ import annotations

from typing import Any

from dragon_onnx.core.graph import INT64, Tensor
from dragon_onnx.core.sizes import Shape, is_dynamic
from dragon_onnx.frontends.keras.functions.operands import Index, sizes_of, tensor_of
from dragon_onnx.frontends.keras.functions.table import defines
from dragon_onnx.ops import arrays
from dragon_onnx.ops.checks import axis_of, require
from dragon_onnx.ops.elementwise import add, cast, mul
from dragon_onnx.ops.indexing import Gather
from dragon_onnx.ops.joining import Slice, Window, crop
from dragon_onnx.ops.reshaping import flatten, unsqueeze

_STRIDED = (
    "begin, end, strides, begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask"
)


def _window(part: slice) -> Window:
    start, stop, step = (
        n if n is None else sizes_of(n)[0] for n in (part.start, part.stop, part.step)
    )
    require(step != 0 and not is_dynamic(step), "the step of its slice must be fixed, and not 0")
    return start, stop, step or 1


@defines("ops.get_item", "tf.__operators__.getitem(tensor, slice_spec, var)")
def get_item(x: Tensor, key: Any) -> Tensor:
    """Integers, slices, None and `...`."""
    parts = list(key) if isinstance(key, list | tuple) else [key]
    used = sum(part is not None and part is not ... for part in parts)
    require(used <= x.rank, f"it indexes {used} axes, but its input has {x.rank}")
    gap = next((i for i, part in enumerate(parts) if part is ...), len(parts))
    parts[gap : gap + 1] = [slice(None)] * (x.rank - used)
    by_axis = [part for part in parts if part is not None]
    windows = tuple(_window(p) if isinstance(p, slice) else (None, None, 1) for p in by_axis)
    y = Slice(windows)(x) if any(window != (None, None, 1) for window in windows) else x
    for axis, part in reversed(list(enumerate(by_axis))):
        if not isinstance(part, slice):
            index = tensor_of(part)
            require(
                index.rank == 0, "indexing with a list or an array is not supported", "Use take."
            )
            y = Gather(axis)(y, index)
    kept = [part for part in parts if part is None or isinstance(part, slice)]
    return unsqueeze(y, [axis for axis, part in enumerate(kept) if part is None])


@defines(f"tf.strided_slice(input_, {_STRIDED})", f"tf.raw_ops.StridedSlice(input, {_STRIDED})")
def strided_slice(
    x: Tensor,
    begin: Shape,
    end: Shape,
    strides: Shape | None = None,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Tensor:
    key: list[Any] = []
    for position, (start, stop, step) in enumerate(zip(begin, end, strides or (1,) * len(begin))):
        bit = 1 << position
        if (ellipsis_mask | new_axis_mask) & bit:
            key.append(... if ellipsis_mask & bit else None)
        elif shrink_axis_mask & bit:
            key.append(start)
        else:
            key.append(
                slice(None if begin_mask & bit else start, None if end_mask & bit else stop, step)
            )
    return get_item(x, key)


@defines(
    "tf.slice(input_, begin, size)",
    "tf.raw_ops.Slice(input, begin, size)",
    "K.slice(x, start, size)",
    "ops.slice(inputs, start_indices, shape)",
)
def slice_by_size(x: Tensor, begin: Shape, size: Shape) -> Tensor:
    return crop(x, begin, [None if n < 0 else n for n in size])


@defines("ops.take")
def take(x: Tensor, indices: Index, axis: int | None = None) -> Tensor:
    return gather(flatten(x) if axis is None else x, indices, axis)


@defines(
    "tf.gather(params, indices, validate_indices:_, axis, batch_dims)",
    "tf.raw_ops.GatherV2(params, indices, axis, batch_dims)",
    "K.gather(reference, indices)",
)
def gather(x: Tensor, indices: Index, axis: int | None = None, batch_dims: int = 0) -> Tensor:
    require(not batch_dims, "batch_dims is not supported")
    return Gather(axis_of(axis or 0, x.rank))(x, indices)


@defines(
    "tf.embedding_lookup(params, ids, max_norm, name, partition_strategy:_, validate_indices:_)"
)
def look_up(table: Any, indices: Index) -> Tensor:
    require(not isinstance(table, list | tuple), "a table in several parts is not supported")
    return gather(tensor_of(table), indices)


@defines("ops.take_along_axis")
def take_along_axis(x: Tensor, indices: Index, axis: int | None = None) -> Tensor:
    return arrays.take_along_axis(x, cast(indices, INT64), axis)


@defines("tf.gather_nd")
def gather_nd(params: Tensor, indices: Index, batch_dims: int = 0) -> Tensor:
    require(not batch_dims, "batch_dims is not supported")
    count = indices.shape[-1]
    require(not is_dynamic(count) and 0 < count <= params.rank, "its indices do not fit its values")
    places, *columns = (get_item(cast(indices, INT64), (..., i)) for i in range(count))
    for column, size in zip(columns, params.shape[1:]):
        places = add(mul(places, cast(tensor_of(size), INT64)), column)
    return gather(flatten(params, 0, count), places)
