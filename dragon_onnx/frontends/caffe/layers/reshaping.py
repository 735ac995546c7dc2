"""Layers that give the same values another shape or order."""

from __future__ import annotations

from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.sizes import show
from dragon_onnx.frontends.caffe.layers.bottoms import channels_of, image_shape
from dragon_onnx.frontends.caffe.table import Layer, caffe_layer
from dragon_onnx.ops.arrays import flip
from dragon_onnx.ops.checks import axis_of, require
from dragon_onnx.ops.reshaping import flatten, reshape, transpose


@caffe_layer("Reshape", is_view=True)
def reshape_(layer: Layer, x: Tensor) -> Tensor:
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
def flatten_(layer: Layer, x: Tensor) -> Tensor:
    p = layer.param.flatten_param
    start, stop = axis_of(p.axis, x.rank), axis_of(p.end_axis, x.rank) + 1
    require(start <= stop, f"its end_axis, {p.end_axis}, comes before its axis, {p.axis}")
    return flatten(x, start, stop)


# When no axis moves, the fork shares the bottom's memory.
@caffe_layer(
    "Permute",
    source="weiliu89/caffe",
    is_view=lambda param: all(i == axis for i, axis in enumerate(param.permute_param.order)),
)
def permute(layer: Layer, x: Tensor) -> Tensor:
    order = list(layer.param.permute_param.order)
    return transpose(x, order + [axis for axis in range(x.rank) if axis not in order])


@caffe_layer("Reverse", source="foss-for-synopsys-dwc-arc-processors/synopsys-caffe")
def reverse(layer: Layer, x: Tensor) -> Tensor:
    axes = {axis_of(axis, x.rank) for axis in layer.param.reverse_param.axis}
    require(
        bool(axes),
        "it names no axis, and the forks differ on what that means",
        "Write it out, such as: reverse_param { axis: 0 }",
    )
    return flip(x, list(axes))


@caffe_layer("ShuffleChannel", source="farmingyard/ShuffleNet")
def shuffle_channel(layer: Layer, x: Tensor) -> Tensor:
    groups, channels = layer.param.shuffle_channel_param.group, channels_of(x)
    require(
        groups > 0 and int(channels) % groups == 0, f"{channels} channels form no {groups} groups"
    )
    grouped = reshape(x, (x.shape[0], groups, channels // groups, *x.shape[2:]))
    return reshape(transpose(grouped, (0, 2, 1, *range(3, grouped.rank))), x.shape)


@caffe_layer("Reorg", source="eric612/MobileNet-YOLO")
def reorg(layer: Layer, x: Tensor) -> Tensor:
    """Darknet's order of values, which is not SpaceToDepth's."""
    p = layer.param.reorg_param
    (n, c, h, w), s = image_shape(x), p.stride
    complaint = f"an input of {show(x.shape)} cannot be rearranged with the stride {s}"
    require(s > 0 and int(c) % (s * s) == 0, complaint)
    depth = c // (s * s)
    if p.reverse:
        blocks = transpose(reshape(x, (n, s, s, depth, h, w)), (0, 3, 4, 1, 5, 2))
        return reshape(blocks, (n, depth, h * s, w * s))
    require(int(h) % s == 0 and int(w) % s == 0, complaint)
    blocks = transpose(reshape(x, (n, depth, h, s, w, s)), (0, 3, 5, 1, 2, 4))
    return reshape(blocks, (n, c * s * s, h // s, w // s))
