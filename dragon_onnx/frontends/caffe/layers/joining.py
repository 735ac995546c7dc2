"""Layers that copy, join, cut or repeat their bottoms."""

from __future__ import annotations

from typing import Any

from dragon_onnx.core.graph import Tensor
from dragon_onnx.frontends.caffe.table import Layer, caffe_layer
from dragon_onnx.ops.checks import axis_of, require
from dragon_onnx.ops.elementwise import Identity
from dragon_onnx.ops.joining import Concat, Tile, crop_like, split_at, with_size


def _is_one_to_one(param: Any) -> bool:
    return len(param.bottom) == len(param.top) == 1


@caffe_layer("Split", is_view=True)
def split(layer: Layer, x: Tensor) -> list[Tensor]:
    return [Identity()(x) for _ in range(layer.tops)]


@caffe_layer("Silence")
def silence(layer: Layer, *bottoms: Tensor) -> list[Tensor]:
    return []


@caffe_layer("Concat", is_view=_is_one_to_one, in_place=_is_one_to_one)
def concat(layer: Layer, x: Tensor, *others: Tensor) -> Tensor:
    axis = _axis(layer.param.concat_param, "concat_dim", x)
    return Concat(axis)(x, *others) if others else Identity()(x)


@caffe_layer("Slice", is_view=_is_one_to_one, in_place=_is_one_to_one)
def slice_(layer: Layer, x: Tensor) -> list[Tensor]:
    p = layer.param.slice_param
    axis = _axis(p, "slice_dim", x)
    if layer.tops == 1 and not p.slice_point:
        return [Identity()(x)]
    return split_at(x, axis, p.slice_point, layer.tops)


@caffe_layer("Crop", in_place=False, meaning="it cuts at offset 0")
def crop(layer: Layer, x: Tensor, like: Tensor) -> Tensor:
    p = layer.param.crop_param
    axis = axis_of(p.axis, x.rank)
    require(
        len(p.offset) in (0, 1, x.rank - axis),
        f"it has {len(p.offset)} offsets for {x.rank - axis} axes",
    )
    return crop_like(x, like.shape[: x.rank], axis, p.offset)


@caffe_layer("Tile", in_place=False)
def tile(layer: Layer, x: Tensor) -> Tensor:
    p = layer.param.tile_param
    require(p.tiles > 0, "its tiles must be above 0")
    return Tile(with_size((1,) * x.rank, axis_of(p.axis, x.rank), p.tiles))(x)


def _axis(p: Any, older_name: str, x: Tensor) -> int:
    if not p.HasField(older_name):
        return axis_of(p.axis, x.rank)
    require(not p.HasField("axis"), f"it has both axis and {older_name}", "Keep one of them.")
    return axis_of(getattr(p, older_name), x.rank)
