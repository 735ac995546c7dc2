"""Layers that reshape, join, cut, resize or reduce their bottoms."""

from __future__ import annotations

from dragon_onnx.core.graph import Tensor
from dragon_onnx.frontends.caffe.dialect.operators import as_op, enum_name
from dragon_onnx.frontends.caffe.table import Layer, dragon_layer
from dragon_onnx.frontends.dragon.common import operators
from dragon_onnx.frontends.dragon.v2019 import arrays, images, reductions, shapes
from dragon_onnx.ops.checks import require


@dragon_layer("Concat", source="Dragon")
def concat(layer: Layer, first: Tensor, *rest: Tensor) -> Tensor:
    """As in Dragon, concat_dim is not read."""
    return operators.concat(as_op(layer), first, *rest, axis=layer.param.concat_param.axis)


@dragon_layer("Crop", source="Dragon")
def crop(layer: Layer, x: Tensor, like: Tensor) -> Tensor:
    p = layer.param.crop_param
    return arrays.crop(as_op(layer), x, start_axis=p.axis, offsets=tuple(p.offset), shape_like=like)


@dragon_layer("Reshape", source="Dragon")
def reshape(layer: Layer, x: Tensor) -> Tensor:
    """As in Dragon, axis and num_axes are not read."""
    return shapes.reshape(as_op(layer), x, dims=tuple(layer.param.reshape_param.shape.dim))


@dragon_layer("Flatten", source="Dragon")
def flatten(layer: Layer, x: Tensor) -> Tensor:
    p = layer.param.flatten_param
    return shapes.flatten(as_op(layer), x, axis=p.axis, num_axes=p.end_axis - p.axis + 1)


@dragon_layer("ExpandDims", source="Dragon")
def expand_dims(layer: Layer, x: Tensor) -> Tensor:
    return shapes.expand_dims(as_op(layer), x, axis=layer.param.expand_dims_param.axis)


@dragon_layer("Permute", source="Dragon")
def permute(layer: Layer, x: Tensor) -> Tensor:
    return operators.transpose(as_op(layer), x, perm=tuple(layer.param.permute_param.order))


@dragon_layer("Tile", source="Dragon")
def tile(layer: Layer, x: Tensor) -> Tensor:
    """It takes multiples, not axis and tiles."""
    multiples = tuple(layer.param.tile_param.multiples.dim)
    require(len(multiples) == x.rank, f"its multiples must have a dim for each of {x.rank} axes")
    return arrays.tile(as_op(layer), x, multiples=multiples)


@dragon_layer("NNResize", "BilinearResize", source="Dragon")
def resize(layer: Layer, x: Tensor, like: Tensor | None = None) -> Tensor:
    """As in Dragon, fx and fy are not read."""
    dsize = tuple(layer.param.resize_param.shape.dim)
    require(bool(dsize) or like is not None, "it needs a shape or a second bottom")
    return images.resize(as_op(layer), x, dsize=dsize, shape_like=like)


@dragon_layer("ArgMax", source="Dragon")
def arg_max(layer: Layer, x: Tensor) -> Tensor:
    """int64 indices, along axis 0 unless given; out_max_val is not read."""
    p = layer.param.argmax_param
    indices, _ = reductions.arg_reduce(
        as_op(layer), x, operation="ARGMAX", axis=p.axis, top_k=p.top_k, keep_dims=True
    )
    return indices


@dragon_layer("Reduction", source="Dragon")
def reduction(layer: Layer, x: Tensor) -> Tensor:
    """SUM or MEAN of everything: as in Dragon, axis and coeff are not read."""
    operation = enum_name(layer.param.reduction_param, "operation")
    return reductions.reduce(as_op(layer), x, operation=operation)


@dragon_layer("MemoryData", source="Dragon")
def memory_data(layer: Layer, x: Tensor) -> Tensor:
    """Its bottom is NHWC."""
    transform = layer.param.transform_param
    require(transform.scale != 0, "its scale is 0")
    return images.image_data(
        as_op(layer),
        x,
        mean_values=tuple(transform.mean_value),
        std_values=() if transform.scale == 1 else (1 / transform.scale,) * 3,
        dtype=enum_name(layer.param.memory_data_param, "dtype"),
    )
