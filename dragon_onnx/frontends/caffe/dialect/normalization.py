"""Normalisations and scaling."""

from __future__ import annotations

from dragon_onnx.core.graph import Tensor
from dragon_onnx.frontends.caffe.dialect.operators import as_op, enum_name
from dragon_onnx.frontends.caffe.table import Layer, dragon_layer
from dragon_onnx.frontends.dragon.common.normalization import BY_PHASE
from dragon_onnx.frontends.dragon.v2019 import arithmetic, normalization
from dragon_onnx.ops.checks import axis_of
from dragon_onnx.ops.normalization import group_norm as standardize_groups


def _per_channel(layer: Layer, x: Tensor, count: int) -> list[Tensor]:
    return layer.weights(*[(x.shape[axis_of(1, x.rank)],)] * count)


@dragon_layer("BatchNorm", "BN", source="Dragon")
def batch_norm(layer: Layer, x: Tensor) -> Tensor:
    """Four blobs: mean, variance, scale and bias."""
    p = layer.param.batch_norm_param
    use_stats = int(p.use_global_stats) if p.HasField("use_global_stats") else BY_PHASE
    blobs = _per_channel(layer, x, 4)
    return normalization.batch_norm(as_op(layer), x, *blobs, axis=1, eps=p.eps, use_stats=use_stats)


@dragon_layer("GroupNorm", "GN", source="Dragon")
def group_norm(layer: Layer, x: Tensor) -> Tensor:
    p = layer.param.group_norm_param
    blobs = _per_channel(layer, x, 2)
    return normalization.group_norm(as_op(layer), x, *blobs, axis=1, group=p.group, eps=p.eps)


@dragon_layer("InstanceNorm", source="Dragon")
def instance_norm(layer: Layer, x: Tensor) -> Tensor:
    """As intended, without scale or bias; Dragon itself fails to build it."""
    layer.warn("Dragon cannot build this layer, so it is exported as it was meant")
    return standardize_groups(x, 0, layer.param.instance_norm_param.eps)


@dragon_layer("Scale", source="Dragon")
def scale(layer: Layer, x: Tensor) -> Tensor:
    """One bottom only; num_axes 0 acts as 1."""
    p = layer.param.scale_param
    shape = tuple(x.shape[axis] for axis in arithmetic.axis_span(x, p.axis, p.num_axes))
    blobs = layer.weights(shape, shape) if p.bias_term else layer.weights(shape)
    return arithmetic.affine(as_op(layer), x, *blobs, axis=p.axis, num_axes=p.num_axes)


@dragon_layer("Normalize", source="Dragon")
def normalize(layer: Layer, x: Tensor) -> Tensor:
    """It has a scale for each channel, even with channel_shared."""
    p, op = layer.param.normalize_param, as_op(layer)
    y = normalization.l2_norm(op, x, axis=1, num_axes=-1 if p.across_spatial else 1, eps=p.eps)
    return arithmetic.affine(op, y, *_per_channel(layer, x, 1))


@dragon_layer("LRN", source="Dragon")
def lrn(layer: Layer, x: Tensor) -> Tensor:
    """As in Dragon, k is always 2."""
    p = layer.param.lrn_param
    mode = enum_name(p, "norm_region")
    return normalization.lrn(
        as_op(layer), x, local_size=p.local_size, alpha=p.alpha, beta=p.beta, mode=mode
    )
