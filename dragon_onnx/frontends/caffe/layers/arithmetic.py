"""Layers that add, multiply or compare values of several tensors."""

from __future__ import annotations

from typing import Any

from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.sizes import Shape, same_shape, show
from dragon_onnx.formats.binding import enum_name
from dragon_onnx.frontends.caffe.layers.bottoms import require_alike
from dragon_onnx.frontends.caffe.table import Layer, caffe_layer, filler, overwriting
from dragon_onnx.ops.checks import axis_of, require
from dragon_onnx.ops.elementwise import Identity, add, maximum, mul, sub
from dragon_onnx.ops.normalization import scale_and_shift
from dragon_onnx.ops.reshaping import Reshape, align


# SUM and MAX clear their top first.
@caffe_layer(
    "Eltwise", in_place=lambda param: enum_name(param.eltwise_param, "operation") == "PROD"
)
def eltwise(layer: Layer, first: Tensor, second: Tensor, *more: Tensor) -> Tensor:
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
        return maximum(*bottoms)
    coefficients = p.coeff or [1] * len(bottoms)
    total = mul(first, coefficients[0])
    for x, coefficient in zip(bottoms[1:], coefficients[1:]):
        total = sub(total, x) if coefficient == -1 else add(total, mul(x, coefficient))
    return total


def _viewed(x: Tensor) -> Tensor:
    """Return the tensor whose memory x may share."""
    while x.producer is not None and isinstance(x.producer.op, Identity | Reshape):
        x = x.producer.inputs[0]
    return x


@caffe_layer("Scale")
def scale(layer: Layer, x: Tensor, factor: Tensor | None = None) -> Tensor:
    p = layer.param.scale_param
    axis, shape = _operand_place(p, x, factor)
    fillers = [] if factor else [filler(p, "filler", 1)]
    fillers += [filler(p, "bias_filler")] if p.bias_term else []
    blobs = layer.weights(*[shape] * len(fillers), fillers=fillers)
    return scale_and_shift(x, factor or blobs[0], blobs[-1] if p.bias_term else None, axis)


@caffe_layer("Bias")
def bias(layer: Layer, x: Tensor, term: Tensor | None = None) -> Tensor:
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
