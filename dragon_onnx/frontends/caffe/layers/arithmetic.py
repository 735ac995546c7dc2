"""Layers that add, multiply, sum or rank values."""

from __future__ import annotations

from math import prod
from typing import Any

from dragon_onnx.core.graph import FLOAT, Tensor
from dragon_onnx.core.sizes import Shape, same_shape, show
from dragon_onnx.formats.binding import enum_name
from dragon_onnx.frontends.caffe.non_finite import last_maximum, may_be_non_finite
from dragon_onnx.frontends.caffe.table import (
    CaffeLayer,
    caffe_layer,
    filler,
    overwriting,
    require_alike,
)
from dragon_onnx.ops.checks import axis_of, require
from dragon_onnx.ops.creation import Fill
from dragon_onnx.ops.elementwise import Identity, add, apply, cast, maximum, mul, sub
from dragon_onnx.ops.joining import concat
from dragon_onnx.ops.linear import fully_connected
from dragon_onnx.ops.normalization import scale_and_shift
from dragon_onnx.ops.numerics import greater_or_else
from dragon_onnx.ops.reduction import TopK, reduce
from dragon_onnx.ops.reshaping import Reshape, align, flatten, reshape


# SUM and MAX clear their top first.
@caffe_layer(
    "Eltwise", in_place=lambda param: enum_name(param.eltwise_param, "operation") == "PROD"
)
def eltwise(layer: CaffeLayer, first: Tensor, second: Tensor, *more: Tensor) -> Tensor:
    p = layer.param.eltwise_param
    bottoms, operation = (first, second, *more), enum_name(p, "operation")
    require_alike(*bottoms)
    require(
        len(p.coeff) in (0, len(bottoms)), f"it has {len(p.coeff)} coeff for {len(bottoms)} inputs"
    )
    if operation == "PROD":
        require(not p.coeff, "PROD takes no coeff")
        if layer.param.top[:1] == layer.param.bottom[:1] and not layer.copies:
            # Caffe reads a third bottom only after it has written the first product.
            is_safe = all(_viewed(x) is not _viewed(first) for x in more)
            require(is_safe, *overwriting(layer.param.top[0]))
        return mul(*bottoms)
    if operation == "MAX":  # Caffe ignores coeff here
        return _maximum(*bottoms)
    terms = list(zip(bottoms, p.coeff or [1] * len(bottoms)))
    if 0 in p.coeff and may_be_non_finite(*bottoms):  # BLAS skips these, and 0 * inf is NaN
        terms = [term for term in terms if term[1]] or [(Fill(first.shape, 0.0)(), 1)]
    total = mul(*terms[0])
    for x, coefficient in terms[1:]:
        total = sub(total, x) if coefficient == -1 else add(total, mul(x, coefficient))
    return total


def _maximum(first: Tensor, second: Tensor, *more: Tensor) -> Tensor:
    if not may_be_non_finite(first, second, *more):
        return maximum(first, second, *more)
    best = greater_or_else(first, second)
    for x in more:
        best = greater_or_else(x, best)
    return best


def _viewed(x: Tensor) -> Tensor:
    """Return the tensor whose memory x may share."""
    while x.producer is not None and isinstance(x.producer.op, Identity | Reshape):
        x = x.producer.inputs[0]
    return x


@caffe_layer("Scale")
def scale(layer: CaffeLayer, x: Tensor, factor: Tensor | None = None) -> Tensor:
    p = layer.param.scale_param
    axis, shape = _operand_place(p, x, factor)
    fillers = [] if factor else [filler(p, "filler", 1)]
    fillers += [filler(p, "bias_filler")] if p.bias_term else []
    blobs = layer.weights(*[shape] * len(fillers), fillers=fillers)
    return scale_and_shift(x, factor or blobs[0], blobs[-1] if p.bias_term else None, axis)


@caffe_layer("Bias")
def bias(layer: CaffeLayer, x: Tensor, term: Tensor | None = None) -> Tensor:
    p = layer.param.bias_param
    axis, shape = _operand_place(p, x, term)
    term = term or layer.weights(shape, fillers=[filler(p, "filler")])[0]
    return add(x, align(term, x, axis))


def _operand_place(p: Any, x: Tensor, operand: Tensor | None) -> tuple[int, Shape]:
    """Return the first of x's axes that the operand covers, and the shape that it has."""
    count = operand.rank if operand else p.num_axes
    if count == 0:
        return 0, ()
    axis = axis_of(p.axis, x.rank)
    require(
        -1 <= count <= x.rank - axis,
        f"an input of {show(x.shape)} has no {count} axes from axis {axis} on",
    )
    shape = x.shape[axis:] if count == -1 else x.shape[axis : axis + count]
    if operand:
        complaint = (
            f"its second input is {show(operand.shape)}, but must be {show(shape)} "
            f"to meet {show(x.shape)} from axis {axis} on"
        )
        shape = same_shape(operand.shape, shape, complaint)
    return axis, shape


@caffe_layer("InnerProduct", in_place=False)
def inner_product(layer: CaffeLayer, x: Tensor) -> Tensor:
    p = layer.param.inner_product_param
    axis = axis_of(p.axis, x.rank)
    # Caffe stores (outputs, inputs) unless `transpose` is set.
    matrix = (p.num_output, prod(x.shape[axis:]))[:: -1 if p.transpose else 1]
    shapes = [matrix, (p.num_output,)] if p.bias_term else [matrix]
    blobs = layer.weights(*shapes, fillers=[filler(p, "weight_filler"), filler(p, "bias_filler")])
    return fully_connected(x, axis, *blobs, transposed=not p.transpose)


@caffe_layer("Reduction", in_place=False)
def reduction(layer: CaffeLayer, x: Tensor) -> Tensor:
    p = layer.param.reduction_param
    operation, axes = enum_name(p, "operation"), range(axis_of(p.axis, x.rank), x.rank)
    terms = apply("Abs", x) if operation == "ASUM" else mul(x, x) if operation == "SUMSQ" else x
    return mul(reduce("Mean" if operation == "MEAN" else "Sum", terms, axes), p.coeff)


@caffe_layer("ArgMax", in_place=False)
def argmax(layer: CaffeLayer, x: Tensor) -> Tensor:
    """Indices are float32, as in Caffe; among equal values the higher comes first."""
    p = layer.param.argmax_param
    if p.HasField("axis"):
        values, indices = _best(x, axis_of(p.axis, x.rank), p.top_k)
        return values if p.out_max_val else cast(indices, FLOAT)
    require(x.rank > 0, "its input is a scalar")
    values, indices = _best(flatten(x, 1), 1, p.top_k)
    y = concat([cast(indices, FLOAT), values], 1) if p.out_max_val else cast(indices, FLOAT)
    return reshape(y, (x.shape[0], 2 if p.out_max_val else 1, p.top_k, *[1] * (x.rank - 3)))


def _best(x: Tensor, axis: int, count: int) -> list[Tensor]:
    return last_maximum(x, axis) if count == 1 else TopK(axis, count, ties_last=True).apply(x)
