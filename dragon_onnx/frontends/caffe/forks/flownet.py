"""The layers for optical flow and disparity: FlowNet's, and PWC-Net's Warp."""

from __future__ import annotations

from collections.abc import Sequence
from math import nan
from typing import Any

import numpy as np

from dragon_onnx.core import reference
from dragon_onnx.core.graph import FLOAT, INT64, Tensor, constant
from dragon_onnx.core.sizes import Shape, ceil_div, is_dynamic, same_shape, same_size, show
from dragon_onnx.formats.binding import enum_name
from dragon_onnx.frontends.caffe.fork import Fork
from dragon_onnx.frontends.caffe.layers.convolutions import convolution
from dragon_onnx.frontends.caffe.table import (
    CaffeLayer,
    Fit,
    LayerEvidence,
    image_shape,
    require_alike,
)
from dragon_onnx.ops.activation import Relu
from dragon_onnx.ops.arrays import norm
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.creation import Range
from dragon_onnx.ops.elementwise import Where, add, apply, cast, div, maximum, minimum, mul, sub
from dragon_onnx.ops.flow import Correlate, warp
from dragon_onnx.ops.guards import with_least_sizes
from dragon_onnx.ops.indexing import Gather
from dragon_onnx.ops.joining import Pad, cut
from dragon_onnx.ops.pooling import AveragePool
from dragon_onnx.ops.reduction import reduce
from dragon_onnx.ops.reshaping import identical
from dragon_onnx.ops.resize import CUBIC, LINEAR, Resize, float_sizes, read_filtered

FLOWNET = Fork(
    "lmb-freiburg/flownet2",
    "FlowNet and DispNet",
    schema="flownet",
    inert_fields=frozenset({"reshape_every_iter"}),
)
PWC_NET = Fork("NVlabs/PWC-Net", "PWC-Net", base=FLOWNET)
_CROP_MARGIN = 1.05  # a crop reads no position beyond the size less this


@FLOWNET.layer("Correlation", "Correlation1D", evidence=Fit.PROOF, in_place=False)
def correlation(layer: CaffeLayer, a: Tensor, b: Tensor) -> Tensor:
    p = layer.param.correlation_param
    image_shape(a)
    require_alike(a, b)
    require(p.kernel_size % 2 == 1, "it needs an odd kernel_size")
    require(p.HasField("max_displacement"), "it needs a max_displacement")
    require(min(p.stride_1, p.stride_2) > 0, "its stride_1 and stride_2 must be above 0")
    steps, margin = p.max_displacement // p.stride_2, p.pad - p.max_displacement
    if layer.param.type == "Correlation":
        margins, displacements = (margin, margin), [range(-steps, steps + 1)] * 2
    else:
        margins, displacements = (0, margin), [range(1), _sideways(p, steps)]
    for size, amount in zip(a.shape[2:], margins):
        complaint = f"its kernel and displacements do not fit into an input of {show(a.shape)}"
        require(size + 2 * amount >= p.kernel_size, complaint, "It needs a larger input.")
    before = [amount - along[0] * p.stride_2 for amount, along in zip(margins, displacements)]
    after = [amount + along[-1] * p.stride_2 for amount, along in zip(margins, displacements)]
    counts = len(displacements[0]), len(displacements[1])
    compare = Correlate(counts, p.stride_2, enum_name(p, "correlation_type") == "SUBTRACT")
    y = compare(_framed(a, margins, margins), _framed(b, before, after))
    if p.kernel_size == p.stride_1 == 1:
        return y
    return AveragePool((p.kernel_size,) * 2, (p.stride_1,) * 2, (0, 0), (0, 0))(y)


def _sideways(p: Any, steps: int) -> range:
    """Return the horizontal displacements. Leftward, the fork starts a step too far and omits 0."""
    require(p.single_direction in (-1, 0, 1), "its single_direction must be -1, 0 or 1")
    if p.single_direction >= 0:
        return range(0 if p.single_direction else -steps, steps + 1)
    require(
        (steps + 1) * p.stride_2 <= p.max_displacement + p.pad,
        "with so small a pad, the fork's displacements to the left read the row above",
    )
    return range(-steps - 1, 0)


def _framed(x: Tensor, before: Sequence[int], after: Sequence[int]) -> Tensor:
    """Pad rows and columns with zeros; a negative amount crops."""
    pads = [(0, 0, *(max(n, 0) for n in amounts)) for amounts in (before, after)]
    x = Pad(pads[0], pads[1])(x) if any(pads[0] + pads[1]) else x
    for axis, first, last in zip((2, 3), before, after):
        if min(first, last) < 0:
            x = cut(x, axis, max(-first, 0), last if last < 0 else None)
    return x


@FLOWNET.layer("FlowWarp", evidence=Fit.PROOF, in_place=False)
def flow_warp(layer: CaffeLayer, x: Tensor, flow: Tensor) -> Tensor:
    fill = 0 if enum_name(layer.param.flow_warp_param, "fill_value") == "ZERO" else nan
    return warp(x, _flow_for(x, flow), fill, repeats_edge=True)


@PWC_NET.layer("Warp", evidence=Fit.PROOF, in_place=False)
def pwc_warp(layer: CaffeLayer, x: Tensor, flow: Tensor) -> Tensor:
    return warp(x, _flow_for(x, flow), 0, repeats_edge=False)


def _flow_for(x: Tensor, flow: Tensor) -> Tensor:
    needed = (image_shape(x)[0], 2, *x.shape[2:])
    same_shape(flow.shape, needed, f"its flow is {show(flow.shape)}, but must be {show(needed)}")
    return flow


@FLOWNET.layer("ChannelNorm", evidence=Fit.PROOF, in_place=False)
def channel_norm(layer: CaffeLayer, x: Tensor) -> Tensor:
    image_shape(x)
    return norm(x, 2, [1], keep=True)


@FLOWNET.layer("NegReLU", evidence=Fit.PROOF)
def negative_relu(layer: CaffeLayer, x: Tensor) -> Tensor:
    """It keeps the negative values; `negative_slope` scales the others."""
    slope = layer.param.relu_param.negative_slope
    return apply("Neg", Relu(slope)(apply("Neg", x)))


@FLOWNET.layer("Mean", evidence=Fit.PROOF)
def mean(layer: CaffeLayer, first: Tensor, *others: Tensor) -> list[Tensor]:
    """With `value`, not `file`."""
    p = layer.param.mean_param
    require(not p.HasField("file"), "its mean is in a file", "Write each channel's as a `value`.")
    require(p.HasField("operation") and len(p.value) > 0, "it needs an operation and a value")
    sign = -1 if enum_name(p, "operation") == "SUBTRACT" else 1
    tops = []
    for x in (first, *others):
        channels = int(image_shape(x)[1])
        complaint = f"it has {len(p.value)} values for {channels} channels"
        same_size(x.shape[1], channels - channels % len(p.value), complaint)
        shifts = np.resize(p.value, (channels, 1, 1)) * sign * p.mean_scale
        tops.append(mul(add(mul(x, p.input_scale), shifts), p.output_scale))
    return tops


@FLOWNET.layer("Resample", evidence=Fit.PROOF, in_place=False)
def resample(layer: CaffeLayer, x: Tensor, like: Tensor | None = None) -> Tensor:
    """NEAREST, LINEAR and CUBIC. Without a size, it scales by `factor`, as OpenVINO did."""
    p, old = layer.param.resample_param, image_shape(x)[2:]
    new = (p.height, p.width) if like is None else image_shape(like)[2:]
    method = enum_name(p, "type")
    if like is None and not (p.HasField("height") or p.HasField("width")):
        new = _scaled(old, p.factor, method)
    require(min(new) > 0, "it needs a height and a width above 0, or a second bottom")
    require(method != "AREA", "its type is AREA, which the fork refuses too")
    if identical(old, new):
        return x
    if method == "NEAREST":
        return _nearest(x, new)
    is_even = not is_dynamic(*old, *new) and old[0] * new[1] == old[1] * new[0]
    if method == "LINEAR" and is_even and (new[0] > old[0] or not p.antialias):
        return Resize(new, linear=True, grid="half_pixel")(x)
    ratios, positions = _resampled_positions(old, new)
    shrinks = apply("Greater", maximum(*ratios), 1)
    for axis in (3, 2):
        # If either axis shrinks, each one's filter is scaled by its ratio, even a ratio below 1.
        factor = Where()(shrinks, ratios[axis - 2], constant(1, FLOAT))
        stretch = (factor, ceil_div(old[axis - 2], new[axis - 2])) if p.antialias else None
        kind = LINEAR if method == "LINEAR" else CUBIC
        x = read_filtered(x, axis, positions[axis - 2], kind, stretch)
    return x


def _scaled(sizes: Shape, factor: float, method: str) -> Shape:
    """Multiply the sizes. The fork has no `factor`, so no rule says how a fraction rounds."""
    if factor >= 1 and factor.is_integer():
        return tuple(size * int(factor) for size in sizes)
    scaled = [int(size) * factor for size in sizes]
    require(
        method != "NEAREST" and not is_dynamic(*sizes) and all(n.is_integer() for n in scaled),
        f"its factor {factor:g} is not a whole number above 0, and its rounding is not defined",
        "Give it a height and a width.",
    )
    return tuple(map(int, scaled))


def _resampled_positions(old: Shape, new: Shape) -> tuple[list[Tensor], list[Tensor]]:
    """Return each axis's ratio and positions. The fork shifts by half the other axis's ratio."""
    ratios = [div(float_sizes(before), float_sizes(after)) for before, after in zip(old, new)]
    return ratios, [
        sub(add(mul(cast(Range(0, size)(), FLOAT), own), mul(other, 0.5)), 0.5)
        for size, own, other in zip(new, ratios, ratios[::-1])
    ]


def _nearest(x: Tensor, new: Shape) -> Tensor:
    old = x.shape[2:]
    down, across = old[0] * new[1], old[1] * new[0]
    room = [2 * down - across, 2 * across - down]
    need = "to scale neither axis twice as much as the other, or the fork reads beyond the input"
    require(min(room) > 0, f"it needs {need}")
    x = with_least_sizes(x, [(n, 1) for n in room], need)
    for axis, positions in zip((2, 3), _resampled_positions(old, new)[1]):
        cells = minimum(apply("RoundHalfAway", positions), float_sizes(x.shape[axis] - 1))
        x = Gather(axis)(x, cast(cells, INT64))
    return x


@FLOWNET.layer("DataAugmentation", evidence=Fit.PROOF, in_place=False)
def data_augmentation(layer: CaffeLayer, x: Tensor) -> Tensor:
    """As deployed: it crops the centre and subtracts a mean. Random changes are refused."""
    p, channels = layer.param.augmentation_param, image_shape(x)[1]
    if p.HasField("crop_height") and p.HasField("crop_width"):
        x = _centre(_centre(x, 3, p.crop_width), 2, p.crop_height)
    if p.recompute_mean:
        return sub(x, _stored_mean(layer, x.shape))
    layer.weights(*layer.stored_shapes)  # a count of calls, and perhaps means that it does not use
    if len(p.mean) != 3 or p.mean_per_pixel:
        return x
    same_size(channels, 3, f"it has three mean values for {channels} channels")
    return sub(x, np.reshape(p.mean, (3, 1, 1)))


def _centre(x: Tensor, axis: int, length: int) -> Tensor:
    size = x.shape[axis]
    require(
        0 < length <= size and size > 1,
        f"it cannot crop axis {axis} of {show(x.shape)} to {length}",
        "Give the size that the prototxt was filled in for with --input.",
    )
    x = with_least_sizes(x, [(size, length)], "an input no smaller than its crop")
    positions = add(mul(float_sizes(size - length), 0.5), np.arange(length))
    return read_filtered(x, axis, minimum(positions, sub(float_sizes(size), _CROP_MARGIN)))


def _stored_mean(layer: CaffeLayer, shape: Shape) -> Tensor:
    p, stored = layer.param.augmentation_param, layer.stored_shapes
    area = stored[1][2:] if len(stored) > 1 and len(stored[1]) == 4 else (1, 1)
    calls, pixels, channels = layer.weights((1,) * 4, (1, shape[1], *area), (1, shape[1], 1, 1))
    count = reference.value_of(calls).item()
    require(
        not stored or count >= p.recompute_mean,
        f"its mean is of {count:g} batches, and every call changes it up to {p.recompute_mean}",
        f"To keep the stored mean, lower its recompute_mean to {count:g}.",
    )
    if not p.mean_per_pixel:
        return channels
    if area != shape[2:]:
        return reduce("Mean", pixels, (2, 3), keep=True)
    return pixels


def _has_one_bottom(evidence: LayerEvidence) -> Fit:
    return Fit.IF_KNOWN if len(evidence.definition.message.bottom) == 1 else Fit.NO


@FLOWNET.layer("Eltwise", evidence=_has_one_bottom)
def eltwise(layer: CaffeLayer, x: Tensor) -> Tensor:
    """A SUM of one bottom, which its `coeff` scales."""
    p = layer.param.eltwise_param
    require(enum_name(p, "operation") == "SUM", "only SUM takes a single bottom")
    require(len(p.coeff) <= 1, f"it has {len(p.coeff)} coeff for one input")
    return mul(x, p.coeff[0] if p.coeff else 1)


def _has_diagonal_filler(evidence: LayerEvidence) -> Fit:
    kind = evidence.definition.message.convolution_param.weight_filler.type
    return Fit.PROOF if kind == "diagonal" else Fit.NO


@FLOWNET.layer("Convolution", evidence=_has_diagonal_filler)
def diagonal_convolution(layer: CaffeLayer, x: Tensor, *others: Tensor) -> list[Tensor]:
    """With the filler `diagonal`."""
    return convolution(layer, x, *others)
