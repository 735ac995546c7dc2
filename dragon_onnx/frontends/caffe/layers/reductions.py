"""Layers that sum or rank values."""

from __future__ import annotations

from dragon_onnx.core.graph import FLOAT, Tensor
from dragon_onnx.formats.binding import enum_name
from dragon_onnx.frontends.caffe.table import Layer, caffe_layer
from dragon_onnx.ops.checks import axis_of, require
from dragon_onnx.ops.elementwise import apply, cast, mul
from dragon_onnx.ops.joining import concat
from dragon_onnx.ops.reduction import TopK, reduce
from dragon_onnx.ops.reshaping import flatten, reshape


@caffe_layer("Reduction", in_place=False)
def reduction(layer: Layer, x: Tensor) -> Tensor:
    p = layer.param.reduction_param
    operation, axes = enum_name(p, "operation"), range(axis_of(p.axis, x.rank), x.rank)
    terms = apply("Abs", x) if operation == "ASUM" else mul(x, x) if operation == "SUMSQ" else x
    return mul(reduce("Mean" if operation == "MEAN" else "Sum", terms, axes), p.coeff)


@caffe_layer("ArgMax", in_place=False)
def argmax(layer: Layer, x: Tensor) -> Tensor:
    """Indices are float32, as in Caffe; among equal values the higher comes first."""
    p = layer.param.argmax_param
    if p.HasField("axis"):
        values, indices = TopK(axis_of(p.axis, x.rank), p.top_k, ties_last=True).apply(x)
        return values if p.out_max_val else cast(indices, FLOAT)
    require(x.rank > 0, "its input is a scalar")
    values, indices = TopK(1, p.top_k, ties_last=True).apply(flatten(x, 1))
    y = concat([cast(indices, FLOAT), values], 1) if p.out_max_val else cast(indices, FLOAT)
    return reshape(y, (x.shape[0], 2 if p.out_max_val else 1, p.top_k, *[1] * (x.rank - 3)))
