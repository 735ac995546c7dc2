"""Layers that give the same values another shape or order."""

from __future__ import annotations

from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.sizes import show
from dragon_onnx.frontends.caffe.table import Layer, caffe_layer
from dragon_onnx.ops.checks import axis_of, require
from dragon_onnx.ops.reshaping import flatten, reshape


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
