"""Layers that slide filters over their bottoms."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import Any

from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.sizes import Shape, larger, may_be_below, smaller
from dragon_onnx.frontends.caffe.table import (
    CaffeLayer,
    caffe_layer,
    filler,
    overwriting,
    require_alike,
)
from dragon_onnx.ops.checks import axis_of, require
from dragon_onnx.ops.convolution import Conv, ConvTranspose, patches
from dragon_onnx.ops.reshaping import reshape, unsqueeze


@caffe_layer("Convolution", "Deconvolution")
def convolution(layer: CaffeLayer, x: Tensor, *others: Tensor) -> list[Tensor]:
    p = layer.param.convolution_param
    require_alike(x, *others)
    axis = axis_of(p.axis, x.rank)
    channels, outputs, groups = x.shape[axis], p.num_output, p.group
    require(outputs > 0, "its num_output must be above 0")
    require(
        groups > 0 and int(channels) % groups == 0 and outputs % groups == 0,
        f"its {channels} inputs and {outputs} outputs do not both form {groups} groups",
    )
    window = window_of(p, x.rank - axis - 1)
    op: Conv | ConvTranspose
    if layer.param.type == "Deconvolution":
        op, matrix = ConvTranspose(*window, groups), (channels, outputs // groups)
    else:
        op, matrix = Conv(*window, groups), (outputs, channels // groups)
    blobs = filters_and_bias(layer, (*matrix, *op.kernel), outputs)
    tops = [slide(op, bottom, axis, *blobs) for bottom in (x, *others)]
    if in_place := [top for top in layer.param.top if top in layer.param.bottom]:
        # Caffe works on a copy of each item, except for a 1x1 kernel; the blob must keep its shape.
        is_safe = prod(op.kernel) > 1 and tops[0].shape == x.shape and not others
        require(is_safe or layer.copies, *overwriting(in_place[0]))
    return tops


@caffe_layer("Im2col", in_place=False)
def im2col(layer: CaffeLayer, x: Tensor) -> Tensor:
    p = layer.param.convolution_param
    axis = axis_of(p.axis, x.rank)
    y = reshape(x, (prod(x.shape[:axis]), *x.shape[axis:]))
    if y.rank > 2:
        y = patches(y, _with_overhang(Conv(*window_of(p, y.rank - 2)), y.shape))
    return reshape(y, (*x.shape[:axis], *y.shape[1:]))


def filters_and_bias(layer: CaffeLayer, filters: Shape, outputs: int) -> list[Tensor]:
    p = layer.param.convolution_param
    shapes = [filters, (outputs,)] if p.bias_term else [filters]
    return layer.weights(*shapes, fillers=[filler(p, "weight_filler"), filler(p, "bias_filler")])


def window_of(p: Any, axes: int) -> tuple[Shape, Shape, Shape, Shape, Shape]:
    """Return the kernel, the strides, the pads before and after, and the dilations."""
    pads = per_axis(p, "pad", "pad", axes, 0)
    return (
        per_axis(p, "kernel_size", "kernel", axes, 0),
        per_axis(p, "stride", "stride", axes, 1),
        pads,
        pads,
        spread("dilation", p.dilation or [1], axes),
    )


def per_axis(p: Any, name: str, stem: str, axes: int, default: int) -> Shape:
    height, width = f"{stem}_h", f"{stem}_w"
    if not (p.HasField(height) or p.HasField(width)):
        return spread(name, getattr(p, name) or [default], axes)
    require(axes == 2, f"{height} and {width} need 2 spatial axes, but its input has {axes}")
    require(not getattr(p, name), f"it has both {name} and {height} or {width}", "Keep one form.")
    return getattr(p, height), getattr(p, width)


def spread(name: str, values: Sequence[int], axes: int) -> Shape:
    require(len(values) in (1, axes), f"it has {len(values)} {name} values for {axes} spatial axes")
    return tuple(values) * (axes // len(values))


def slide(op: Conv | ConvTranspose, x: Tensor, axis: int, filters: Tensor, *bias: Tensor) -> Tensor:
    """Apply the operator, with all the axes before the channels' as its batch."""
    if not op.kernel:  # without spatial axes, each item is one pixel
        pointwise = type(op)((1,), (1,), (0,), (0,), groups=op.groups)
        y = slide(pointwise, unsqueeze(x, [-1]), axis, unsqueeze(filters, [-1]), *bias)
        return reshape(y, y.shape[:-1])
    items = reshape(x, (prod(x.shape[:axis]), *x.shape[axis:]))
    op = _with_overhang(op, items.shape) if isinstance(op, Conv) else op
    y = op(items, filters, *bias)
    return reshape(y, (*x.shape[:axis], *y.shape[1:]))


def _with_overhang(op: Conv, shape: Shape) -> Conv:
    """Pad for a kernel that exceeds the input by less than a stride, which Caffe allows."""
    after = []
    for size, span, stride, pad in zip(shape[2:], op.spans, op.strides, op.after):
        needed = span - 2 * pad
        may_overhang = stride > 1 and needed > 1 and may_be_below(size, needed)
        after.append(pad + smaller(larger(needed - size, 0), stride - 1) if may_overhang else pad)
    return replace(op, after=tuple(after))
