"""Operators that slice and index."""

from __future__ import annotations

from typing import Any

from dragon_onnx.core.graph import INT64, Tensor
from dragon_onnx.frontends.keras.functions.operands import sizes_of, tensor_of, type_named
from dragon_onnx.frontends.keras.layer import Layer
from dragon_onnx.frontends.keras.table import keras_op
from dragon_onnx.ops.checks import axis_of, require
from dragon_onnx.ops.creation import Range
from dragon_onnx.ops.elementwise import apply, cast
from dragon_onnx.ops.indexing import Gather
from dragon_onnx.ops.joining import Slice, Window, crop
from dragon_onnx.ops.reshaping import flatten, move_axis, unsqueeze


def _window(part: slice) -> Window:
    start, stop, step = (
        n if n is None else sizes_of(n)[0] for n in (part.start, part.stop, part.step)
    )
    return start, stop, step or 1


@keras_op("GetItem", "tf.__operators__.getitem", renamed={"slice_spec": "key"})
def get_item(layer: Layer, x: Tensor, key: Any) -> Tensor:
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


@keras_op("tf.strided_slice", "tf.raw_ops.StridedSlice")
def strided_slice(
    layer: Layer,
    x: Tensor,
    begin: Any,
    end: Any,
    strides: Any = None,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Tensor:
    starts, stops = sizes_of(begin), sizes_of(end)
    steps = (1,) * len(starts) if strides is None else sizes_of(strides)
    key: list[Any] = []
    for position, (start, stop, step) in enumerate(zip(starts, stops, steps)):
        bit = 1 << position
        if (ellipsis_mask | new_axis_mask) & bit:
            key.append(... if ellipsis_mask & bit else None)
        elif shrink_axis_mask & bit:
            key.append(start)
        else:
            key.append(
                slice(None if begin_mask & bit else start, None if end_mask & bit else stop, step)
            )
    return get_item(layer, x, key)


@keras_op(
    "Slice", "tf.slice", "tf.raw_ops.Slice", renamed={"start_indices": "begin", "shape": "size"}
)
def slice_by_size(layer: Layer, x: Tensor, begin: Any, size: Any) -> Tensor:
    return crop(x, sizes_of(begin), [None if n < 0 else n for n in sizes_of(size)])


@keras_op("Take")
def take(layer: Layer, x: Any, indices: Any, axis: int | None = None) -> Tensor:
    x = flatten(tensor_of(x)) if axis is None else tensor_of(x)
    return Gather(axis_of(axis or 0, x.rank))(x, tensor_of(indices))


@keras_op("tf.gather", "tf.compat.v1.gather", "tf.raw_ops.GatherV2", inert=("validate_indices",))
def gather(
    layer: Layer, x: Any, indices: Any, axis: int | None = None, batch_dims: int = 0
) -> Tensor:
    require(not batch_dims, "batch_dims is not supported")
    return take(layer, x, indices, axis or 0)


@keras_op("OneHot", "tf.one_hot", renamed={"depth": "num_classes"})
def one_hot(
    layer: Layer, x: Tensor, num_classes: int, axis: int | None = None, dtype: str | None = None
) -> Tensor:
    hits = apply("Equal", unsqueeze(cast(x, INT64), [-1]), Range(0, num_classes)())
    return move_axis(cast(hits, type_named(dtype or "float32")), -1, -1 if axis is None else axis)
