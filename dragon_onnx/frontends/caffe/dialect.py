"""The layers of Dragon's dialect, which mean what its 2019 operators compute."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import Any

from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.sizes import Shape, show
from dragon_onnx.formats.binding import enum_name
from dragon_onnx.frontends.caffe.table import CaffeLayer, dragon_layer
from dragon_onnx.frontends.dragon.common import operators
from dragon_onnx.frontends.dragon.common.normalization import BY_PHASE
from dragon_onnx.frontends.dragon.common.windows import per_axis
from dragon_onnx.frontends.dragon.table import Ints, Op, choice
from dragon_onnx.frontends.dragon.v2019 import (
    arithmetic,
    arrays,
    normalization,
    reductions,
    regions,
    windows,
)
from dragon_onnx.ops.checks import axis_of, require
from dragon_onnx.ops.normalization import group_norm as standardize_groups


def as_op(layer: CaffeLayer, op_type: str | None = None) -> Op:
    """Return the layer as a Dragon operator. A handler of several types passes `op_type`."""
    origin = layer.origin if op_type is None else replace(layer.origin, type=op_type)
    return Op(origin, layer.param.bottom, layer.param.top, False, layer.options, layer.log)


def weights_and_bias(layer: CaffeLayer, p: Any, shape: Shape) -> list[Tensor]:
    """Return a layer's weights and bias, given a `p` with `num_output` and `bias_term`."""
    require(p.num_output > 0, "it needs a num_output")
    return layer.weights(shape, (p.num_output,)) if p.bias_term else layer.weights(shape)


@dragon_layer("InnerProduct", source="Dragon")
def inner_product(layer: CaffeLayer, x: Tensor) -> Tensor:
    p = layer.param.inner_product_param
    matrix = p.num_output, prod(x.shape[axis_of(p.axis, x.rank) :])
    blobs = weights_and_bias(layer, p, matrix[::-1] if p.transpose else matrix)
    return reductions.fully_connected(
        as_op(layer), x, *blobs, axis=p.axis, transW=not p.transpose, num_output=p.num_output
    )


def _sides(p: Any, name: str, otherwise: Sequence[int]) -> Ints:
    """Return a height and a width, preferring `<name>_h` and `<name>_w`."""
    if not p.HasField(f"{name}_h"):
        return tuple(otherwise)
    require(p.HasField(f"{name}_w"), f"it has {name}_h, but no {name}_w")
    return getattr(p, f"{name}_h"), getattr(p, f"{name}_w")


def _window(p: Any, x: Tensor) -> dict[str, Any]:
    require(x.rank == 4, f"its input is {show(x.shape)}, but it needs 4 axes")
    return {
        "kernel_shape": per_axis("kernel_size", _sides(p, "kernel", p.kernel_size), 2),
        "strides": _sides(p, "stride", p.stride or [1]),
        "pads": _sides(p, "pad", p.pad or [0]),
        "num_output": p.num_output,
    }


@dragon_layer("Convolution", "Deconvolution", source="Dragon")
def convolution(layer: CaffeLayer, x: Tensor) -> Tensor:
    p = layer.param.convolution_param
    window = _window(p, x)
    sides, handler = (p.num_output, x.shape[1]), windows.conv
    if layer.origin.type == "Deconvolution":
        sides, handler = sides[::-1], windows.conv_transpose
    whole = p.group > 0 and not any(int(side) % p.group for side in sides)
    require(whole, f"{x.shape[1]} inputs and {p.num_output} outputs form no {p.group} groups")
    blobs = weights_and_bias(layer, p, (sides[0], sides[1] // p.group, *window["kernel_shape"]))
    dilations = tuple(p.dilation or [1])
    return handler(as_op(layer), x, *blobs, **window, dilations=dilations, group=p.group)


@dragon_layer("DepthwiseConvolution", source="Dragon")
def depthwise_convolution(layer: CaffeLayer, x: Tensor) -> Tensor:
    """As in Dragon, group and dilation are not read."""
    p = layer.param.convolution_param
    window = _window(p, x)
    blobs = weights_and_bias(layer, p, (p.num_output, 1, *window["kernel_shape"]))
    return windows.conv(as_op(layer, "DepthwiseConv2d"), x, *blobs, **window, dilations=(1,))


@dragon_layer("Pooling", source="Dragon")
def pooling(layer: CaffeLayer, x: Tensor) -> Tensor:
    """Unlike BVLC's, it keeps a last window that starts in the padding."""
    p = layer.param.pooling_param
    layer.refuse_fields(p, ["round_mode", "ceil_mode"], "is not part of Dragon's dialect")
    return windows.pool(
        as_op(layer),
        x,
        kernel_shape=_sides(p, "kernel", [p.kernel_size]),
        strides=_sides(p, "stride", [p.stride]),
        pads=_sides(p, "pad", [p.pad]),
        mode=choice("pool", enum_name(p, "pool"), "MAX", "AVE").replace("AVE", "AVG"),
        global_pooling=p.global_pooling,
    )


@dragon_layer("ROIPooling", "ROIAlign", source="Dragon")
def roi_pooling(layer: CaffeLayer, x: Tensor, rois: Tensor) -> Tensor:
    """Both read roi_pooling_param; ROIAlign takes 2x2 samples in each bin."""
    p = layer.param.roi_pooling_param
    pool = regions.roi_align if layer.origin.type == "ROIAlign" else regions.roi_pool
    return pool(
        as_op(layer), x, rois, pool_h=p.pooled_h, pool_w=p.pooled_w, spatial_scale=p.spatial_scale
    )


@dragon_layer("Proposal", source="Dragon")
def proposal(layer: CaffeLayer, *bottoms: Tensor) -> list[Tensor]:
    """Its scores are for the foreground only. The number of rois varies."""
    p = layer.param.proposal_param
    return regions.proposal(
        as_op(layer),
        *bottoms,
        strides=tuple(p.stride),
        ratios=tuple(p.ratio),
        scales=tuple(p.scale),
        pre_nms_top_n=p.pre_nms_top_n,
        post_nms_top_n=p.post_nms_top_n,
        nms_thresh=p.nms_thresh,
        min_size=p.min_size,
        min_level=p.min_level,
        max_level=p.max_level,
        canonical_scale=p.canonical_scale,
        canonical_level=p.canonical_level,
    )


@dragon_layer("ReLU", source="Dragon")
def relu(layer: CaffeLayer, x: Tensor) -> Tensor:
    return arithmetic.relu(as_op(layer), x, slope=layer.param.relu_param.negative_slope)


@dragon_layer("PReLU", source="Dragon")
def prelu(layer: CaffeLayer, x: Tensor) -> Tensor:
    shared = layer.param.prelu_param.channel_shared
    [slopes] = layer.weights((1 if shared else x.shape[axis_of(1, x.rank)],))
    return arithmetic.prelu(as_op(layer), x, slopes, channel_shared=shared)


@dragon_layer("ELU", source="Dragon")
def elu(layer: CaffeLayer, x: Tensor) -> Tensor:
    return operators.elu(as_op(layer), x, alpha=layer.param.elu_param.alpha)


@dragon_layer("SELU", source="Dragon")
def selu(layer: CaffeLayer, x: Tensor) -> Tensor:
    return arithmetic.selu(as_op(layer), x)


@dragon_layer("Sigmoid", "TanH", source="Dragon")
def squashing(layer: CaffeLayer, x: Tensor) -> Tensor:
    return operators.function(as_op(layer, layer.origin.type.title()), x)


@dragon_layer("Softmax", source="Dragon")
def softmax(layer: CaffeLayer, x: Tensor) -> Tensor:
    return arithmetic.softmax(as_op(layer), x, axis=layer.param.softmax_param.axis)


@dragon_layer("Dropout", source="Dragon")
def dropout(layer: CaffeLayer, x: Tensor) -> Tensor:
    p = layer.param.dropout_param
    return arithmetic.dropout(as_op(layer), x, prob=p.dropout_ratio, scale=p.scale_train)


@dragon_layer("DropBlock", "StopGradient", source="Dragon")
def copy(layer: CaffeLayer, x: Tensor) -> Tensor:
    return x


@dragon_layer("Power", source="Dragon")
def power(layer: CaffeLayer, x: Tensor) -> Tensor:
    p = layer.param.power_param
    return arithmetic.pow_(as_op(layer), x, power=p.power, scale=p.scale, shift=p.shift)


@dragon_layer("Add", source="Dragon")
def add(layer: CaffeLayer, a: Tensor, b: Tensor) -> Tensor:
    return arithmetic.arithmetic(as_op(layer), a, b)


@dragon_layer("Eltwise", source="Dragon")
def eltwise(layer: CaffeLayer, first: Tensor, second: Tensor, *rest: Tensor) -> Tensor:
    """SUM and PROD: Dragon cannot run MAX."""
    p = layer.param.eltwise_param
    operation = enum_name(p, "operation")
    return arithmetic.eltwise(
        as_op(layer), first, second, *rest, operation=operation, coef=tuple(p.coeff)
    )


@dragon_layer("Cast", source="Dragon")
def cast(layer: CaffeLayer, x: Tensor) -> Tensor:
    return arithmetic.cast(as_op(layer), x, dtype=layer.param.cast_param.dtype)


def _per_channel(layer: CaffeLayer, x: Tensor, count: int) -> list[Tensor]:
    return layer.weights(*[(x.shape[axis_of(1, x.rank)],)] * count)


@dragon_layer("BatchNorm", "BN", source="Dragon")
def batch_norm(layer: CaffeLayer, x: Tensor) -> Tensor:
    """Four blobs: mean, variance, scale and bias."""
    p = layer.param.batch_norm_param
    use_stats = int(p.use_global_stats) if p.HasField("use_global_stats") else BY_PHASE
    blobs = _per_channel(layer, x, 4)
    return normalization.batch_norm(as_op(layer), x, *blobs, axis=1, eps=p.eps, use_stats=use_stats)


@dragon_layer("GroupNorm", "GN", source="Dragon")
def group_norm(layer: CaffeLayer, x: Tensor) -> Tensor:
    p = layer.param.group_norm_param
    blobs = _per_channel(layer, x, 2)
    return normalization.group_norm(as_op(layer), x, *blobs, axis=1, group=p.group, eps=p.eps)


@dragon_layer("InstanceNorm", source="Dragon")
def instance_norm(layer: CaffeLayer, x: Tensor) -> Tensor:
    """As intended, without scale or bias; Dragon itself fails to build it."""
    layer.warn("Dragon cannot build this layer, so it is exported as it was meant")
    return standardize_groups(x, 0, layer.param.instance_norm_param.eps)


@dragon_layer("Scale", source="Dragon")
def scale(layer: CaffeLayer, x: Tensor) -> Tensor:
    """One bottom only; num_axes 0 acts as 1."""
    p = layer.param.scale_param
    shape = tuple(x.shape[axis] for axis in arithmetic.axis_span(x, p.axis, p.num_axes))
    blobs = layer.weights(shape, shape) if p.bias_term else layer.weights(shape)
    return arithmetic.affine(as_op(layer), x, *blobs, axis=p.axis, num_axes=p.num_axes)


@dragon_layer("Normalize", source="Dragon")
def normalize(layer: CaffeLayer, x: Tensor) -> Tensor:
    """It has a scale for each channel, even with channel_shared."""
    p, op = layer.param.normalize_param, as_op(layer)
    y = normalization.l2_norm(op, x, axis=1, num_axes=-1 if p.across_spatial else 1, eps=p.eps)
    return arithmetic.affine(op, y, *_per_channel(layer, x, 1))


@dragon_layer("LRN", source="Dragon")
def lrn(layer: CaffeLayer, x: Tensor) -> Tensor:
    """As in Dragon, k is always 2."""
    p = layer.param.lrn_param
    mode = enum_name(p, "norm_region")
    return normalization.lrn(
        as_op(layer), x, local_size=p.local_size, alpha=p.alpha, beta=p.beta, mode=mode
    )


@dragon_layer("Concat", source="Dragon")
def concat(layer: CaffeLayer, first: Tensor, *rest: Tensor) -> Tensor:
    """As in Dragon, concat_dim is not read."""
    return operators.concat(as_op(layer), first, *rest, axis=layer.param.concat_param.axis)


@dragon_layer("Crop", source="Dragon")
def crop(layer: CaffeLayer, x: Tensor, like: Tensor) -> Tensor:
    p = layer.param.crop_param
    return arrays.crop(as_op(layer), x, start_axis=p.axis, offsets=tuple(p.offset), shape_like=like)


@dragon_layer("Reshape", source="Dragon")
def reshape(layer: CaffeLayer, x: Tensor) -> Tensor:
    """As in Dragon, axis and num_axes are not read."""
    return arrays.reshape(as_op(layer), x, dims=tuple(layer.param.reshape_param.shape.dim))


@dragon_layer("Flatten", source="Dragon")
def flatten(layer: CaffeLayer, x: Tensor) -> Tensor:
    p = layer.param.flatten_param
    return arrays.flatten(as_op(layer), x, axis=p.axis, num_axes=p.end_axis - p.axis + 1)


@dragon_layer("ExpandDims", source="Dragon")
def expand_dims(layer: CaffeLayer, x: Tensor) -> Tensor:
    return arrays.expand_dims(as_op(layer), x, axis=layer.param.expand_dims_param.axis)


@dragon_layer("Permute", source="Dragon")
def permute(layer: CaffeLayer, x: Tensor) -> Tensor:
    return operators.transpose(as_op(layer), x, perm=tuple(layer.param.permute_param.order))


@dragon_layer("Tile", source="Dragon")
def tile(layer: CaffeLayer, x: Tensor) -> Tensor:
    """It takes multiples, not axis and tiles."""
    multiples = tuple(layer.param.tile_param.multiples.dim)
    require(len(multiples) == x.rank, f"its multiples must have a dim for each of {x.rank} axes")
    return arrays.tile(as_op(layer), x, multiples=multiples)


@dragon_layer("NNResize", "BilinearResize", source="Dragon")
def resize(layer: CaffeLayer, x: Tensor, like: Tensor | None = None) -> Tensor:
    """As in Dragon, fx and fy are not read."""
    dsize = tuple(layer.param.resize_param.shape.dim)
    require(bool(dsize) or like is not None, "it needs a shape or a second bottom")
    return windows.resize(as_op(layer), x, dsize=dsize, shape_like=like)


@dragon_layer("ArgMax", source="Dragon")
def arg_max(layer: CaffeLayer, x: Tensor) -> Tensor:
    """int64 indices, along axis 0 unless given; out_max_val is not read."""
    p = layer.param.argmax_param
    indices, _ = reductions.arg_reduce(
        as_op(layer), x, operation="ARGMAX", axis=p.axis, top_k=p.top_k, keep_dims=True
    )
    return indices


@dragon_layer("Reduction", source="Dragon")
def reduction(layer: CaffeLayer, x: Tensor) -> Tensor:
    """SUM or MEAN of everything: as in Dragon, axis and coeff are not read."""
    operation = enum_name(layer.param.reduction_param, "operation")
    return reductions.reduce(as_op(layer), x, operation=operation)


@dragon_layer("MemoryData", source="Dragon")
def memory_data(layer: CaffeLayer, x: Tensor) -> Tensor:
    """Its bottom is NHWC."""
    transform = layer.param.transform_param
    require(transform.scale != 0, "its scale is 0")
    return windows.image_data(
        as_op(layer),
        x,
        mean_values=tuple(transform.mean_value),
        std_values=() if transform.scale == 1 else (1 / transform.scale,) * 3,
        dtype=enum_name(layer.param.memory_data_param, "dtype"),
    )
