"""Deformable convolution, in which a second bottom moves each tap of the kernel."""

from __future__ import annotations

from math import prod

import numpy as np

from dragon_onnx.core.graph import FLOAT, Tensor
from dragon_onnx.core.sizes import Shape, same_shape, show
from dragon_onnx.frontends.caffe.fork import Fork
from dragon_onnx.frontends.caffe.layers.convolutions import window_of
from dragon_onnx.frontends.caffe.table import CaffeLayer, filler, image_shape
from dragon_onnx.ops.bilinear import read_inside
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.convolution import Conv
from dragon_onnx.ops.creation import Range
from dragon_onnx.ops.elementwise import add, cast
from dragon_onnx.ops.joining import cut
from dragon_onnx.ops.reshaping import reshape

DEFORMABLE = Fork("unsky/Deformable-ConvNets-caffe", "Deformable ConvNets", schema="deformable")


@DEFORMABLE.layer("DeformableConvolution", in_place=False)
def deformable_convolution(layer: CaffeLayer, x: Tensor, offsets: Tensor) -> Tensor:
    """A tap reads 0 as soon as it leaves the image, unlike in ONNX's DeformConv."""
    p, (items, channels, *_) = layer.param.deformable_convolution_param, image_shape(x)
    require(p.axis in (1, -3), "its axis must be 1")
    outputs, groups, parts = p.num_output, p.group, p.deformable_group
    require(
        min(outputs, groups, parts) > 0
        and not any((int(channels) % groups, outputs % groups, int(channels) % parts)),
        f"its {channels} inputs and {outputs} outputs do not form {groups} groups, and "
        f"{parts} deformable ones",
    )
    window = Conv(*window_of(p, 2))
    require(
        window.strides == (1, 1),
        "its stride is not 1, and the fork runs only with offsets of its input's size",
        "Supply the layer with --plugin.",
    )
    window.check(x)
    cells, taps = window.positions(x.shape), prod(window.kernel)
    needed = (items, parts * taps * 2, *cells)
    same_shape(offsets.shape, needed, f"its offsets are {show(offsets.shape)}, not {show(needed)}")
    filters, *bias = layer.weights(
        *[(outputs, channels // groups, *window.kernel), (outputs,)][: 1 + p.bias_term],
        fillers=[filler(p, "weight_filler"), filler(p, "bias_filler")],
    )
    planes = reshape(x, (items * parts, channels // parts, *x.shape[2:]))
    moves = reshape(offsets, (items * parts, taps * 2, *cells))
    positions = [_positions(window, moves, cells, axis) for axis in (0, 1)]
    values = read_inside(planes, positions, 0, repeats_edge=True)
    values = reshape(values, (items, channels * taps, *cells))
    filters = reshape(filters, (outputs, channels // groups * taps, 1, 1))
    return Conv((1, 1), (1, 1), (0, 0), (0, 0), groups=groups)(values, filters, *bias)


def _positions(window: Conv, moves: Tensor, cells: Shape, axis: int) -> Tensor:
    """Return where each tap reads along one axis, with the taps laid out one below the other."""
    taps = np.indices(window.kernel)[axis].reshape(-1, 1, 1)
    steps = reshape(cast(Range(0, cells[axis])(), FLOAT), (cells[axis], 1)[: 2 - axis])
    plain = add(steps, taps * window.dilations[axis] - window.before[axis])
    moved = add(plain, cut(moves, 1, axis, None, 2))
    return reshape(moved, (moves.shape[0], len(taps) * cells[0], cells[1]))
