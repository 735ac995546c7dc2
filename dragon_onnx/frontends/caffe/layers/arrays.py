"""Layers that copy, reshape, join, cut, pick or make tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from dragon_onnx.core import random_inputs
from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.graph import INT64, Tensor
from dragon_onnx.core.sizes import same_shape, show
from dragon_onnx.frontends.caffe.table import CaffeLayer, caffe_layer, filler
from dragon_onnx.ops.checks import axis_of, require
from dragon_onnx.ops.creation import Fill
from dragon_onnx.ops.elementwise import Identity, add, cast
from dragon_onnx.ops.indexing import Gather
from dragon_onnx.ops.joining import Concat, Tile, crop_like, split_at, with_size
from dragon_onnx.ops.reshaping import flatten, reshape
from dragon_onnx.ops.selection import Compress


def _is_one_to_one(param: Any) -> bool:
    return len(param.bottom) == len(param.top) == 1


@caffe_layer("Split", is_view=True)
def split(layer: CaffeLayer, x: Tensor) -> list[Tensor]:
    return [Identity()(x) for _ in range(layer.tops)]


@caffe_layer("Silence")
def silence(layer: CaffeLayer, *bottoms: Tensor) -> list[Tensor]:
    return []


@caffe_layer("Concat", is_view=_is_one_to_one, in_place=_is_one_to_one)
def concat(layer: CaffeLayer, x: Tensor, *others: Tensor) -> Tensor:
    axis = _axis(layer.param.concat_param, "concat_dim", x)
    return Concat(axis)(x, *others) if others else Identity()(x)


@caffe_layer("Slice", is_view=_is_one_to_one, in_place=_is_one_to_one)
def slice_(layer: CaffeLayer, x: Tensor) -> list[Tensor]:
    p = layer.param.slice_param
    axis = _axis(p, "slice_dim", x)
    if layer.tops == 1 and not p.slice_point:
        return [Identity()(x)]
    return split_at(x, axis, p.slice_point, layer.tops)


@caffe_layer("Crop", in_place=False, meaning="it cuts at offset 0")
def crop(layer: CaffeLayer, x: Tensor, like: Tensor) -> Tensor:
    p = layer.param.crop_param
    axis = axis_of(p.axis, x.rank)
    require(
        len(p.offset) in (0, 1, x.rank - axis),
        f"it has {len(p.offset)} offsets for {x.rank - axis} axes",
    )
    return crop_like(x, like.shape[: x.rank], axis, p.offset)


@caffe_layer("Tile", in_place=False)
def tile(layer: CaffeLayer, x: Tensor) -> Tensor:
    p = layer.param.tile_param
    require(p.tiles > 0, "its tiles must be above 0")
    return Tile(with_size((1,) * x.rank, axis_of(p.axis, x.rank), p.tiles))(x)


def _axis(p: Any, older_name: str, x: Tensor) -> int:
    if not p.HasField(older_name):
        return axis_of(p.axis, x.rank)
    require(not p.HasField("axis"), f"it has both axis and {older_name}", "Keep one of them.")
    return axis_of(getattr(p, older_name), x.rank)


@caffe_layer("Reshape", is_view=True)
def reshape_(layer: CaffeLayer, x: Tensor) -> Tensor:
    p = layer.param.reshape_param
    dims = list(p.shape.dim)
    start = axis_of(p.axis, x.rank + 1)  # -1 is after the last axis
    stop = x.rank if p.num_axes == -1 else start + p.num_axes
    require(
        start <= stop <= x.rank,
        f"an input of {show(x.shape)} has no {p.num_axes} axes from axis {start} on",
    )
    require(min(dims, default=0) >= -1, f"its shape {dims} has a size below -1")
    require(
        0 not in dims[x.rank - start :], f"a 0 in {dims} copies an axis that {show(x.shape)} lacks"
    )
    sizes = (size or x.shape[axis] for axis, size in enumerate(dims, start))
    return reshape(x, (*x.shape[:start], *sizes, *x.shape[stop:]))


@caffe_layer("Flatten", is_view=True)
def flatten_(layer: CaffeLayer, x: Tensor) -> Tensor:
    p = layer.param.flatten_param
    start, stop = axis_of(p.axis, x.rank), axis_of(p.end_axis, x.rank) + 1
    require(start <= stop, f"its end_axis, {p.end_axis}, comes before its axis, {p.axis}")
    return flatten(x, start, stop)


@caffe_layer("Embed", in_place=False)
def embed(layer: CaffeLayer, indices: Tensor) -> Tensor:
    p = layer.param.embed_param
    require(p.input_dim > 0 and p.num_output > 0, "its input_dim and num_output must be above 0")
    shapes: list[tuple[int, ...]] = [(p.input_dim, p.num_output)]
    if p.bias_term:
        shapes.append((p.num_output,))
    fillers = [filler(p, "weight_filler"), filler(p, "bias_filler")]
    table, *bias = layer.weights(*shapes, fillers=fillers)
    return add(Gather(0)(table, cast(indices, INT64)), *bias)


@caffe_layer("BatchReindex", in_place=False)
def batch_reindex(layer: CaffeLayer, x: Tensor, indices: Tensor) -> Tensor:
    require(x.rank > 0, "its first input is a scalar")
    require(indices.rank == 1, f"its indices are {show(indices.shape)}, but must have one axis")
    return Gather(0)(x, cast(indices, INT64))


@caffe_layer("Filter", in_place=False)
def filter_(layer: CaffeLayer, first: Tensor, second: Tensor, *more: Tensor) -> list[Tensor]:
    """The tops' first axis has a dynamic size."""
    bottoms = [first, second, *more]
    selector = bottoms.pop()
    for x in bottoms:
        complaint = f"its selector is {show(selector.shape)}: not one value for each item of "
        needed = (*x.shape[:1], *[1] * (selector.rank - 1))
        same_shape(selector.shape, needed, complaint + show(x.shape))
    random_inputs.suggest(selector, random_inputs.Indices(2))
    keeps = flatten(selector)
    return [Compress(0)(x, keeps) for x in bottoms]


@caffe_layer("Parameter")
def parameter(layer: CaffeLayer) -> list[Tensor]:
    return layer.weights(tuple(layer.param.parameter_param.shape.dim))


@caffe_layer("DummyData")
def dummy_data(layer: CaffeLayer) -> list[Tensor]:
    """Constant fillers only. To feed a top instead, name it with `--input`."""
    p, tops = layer.param.dummy_data_param, layer.tops
    older = {name: getattr(p, name) for name in ("num", "channels", "height", "width")}
    if any(older.values()):
        require(not p.shape, "it has both shape and num, channels, height or width")
        shapes = list(zip(*(_for_each_top(name, sizes, tops) for name, sizes in older.items())))
    else:
        shapes = [tuple(shape.dim) for shape in _for_each_top("shape", p.shape, tops)]
    fillers = _for_each_top("data_filler", p.data_filler or [None], tops)
    flags = [
        f"--input {top}={','.join(map(str, shape))}" for top, shape in zip(layer.param.top, shapes)
    ]
    for one in filter(None, fillers):
        if one.type != "constant":
            raise ModelError(
                f"its filler is {one.type!r}, and only a constant one can be exported",
                f"To feed those values yourself, pass: {' '.join(flags)}",
            )
    return [Fill(shape, one.value if one else 0)() for shape, one in zip(shapes, fillers)]


def _for_each_top(name: str, values: Sequence[Any], tops: int) -> list[Any]:
    require(len(values) in (1, tops), f"it has {len(values)} {name} for {tops} tops")
    return list(values) * (tops // len(values))
