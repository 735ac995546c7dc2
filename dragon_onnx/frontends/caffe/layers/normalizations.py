"""Layers that divide by a statistic, stored or measured."""

from __future__ import annotations

from typing import Any

import numpy as np

from dragon_onnx.core import native
from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.sizes import show
from dragon_onnx.formats.binding import enum_name
from dragon_onnx.frontends.caffe.layers.bottoms import channels_of, image_shape
from dragon_onnx.frontends.caffe.table import DIALECT_HINT, Layer, caffe_layer, filler
from dragon_onnx.ops import normalization
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.creation import Fill
from dragon_onnx.ops.elementwise import add, apply, div, mul, sub
from dragon_onnx.ops.normalization import BatchNorm, l2_normalize, scale_and_shift
from dragon_onnx.ops.reduction import reduce
from dragon_onnx.ops.reshaping import flatten, reshape

SEGNET_EPSILON = 1e-9
_PSPNET_FIELDS = ("slope_filler", "bias_filler", "momentum", "eps", "frozen")


@caffe_layer("BatchNorm")
def batch_norm(layer: Layer, x: Tensor) -> Tensor:
    p = layer.param.batch_norm_param
    require(len(layer.stored_shapes) != 4, "it has 4 blobs, where Caffe's has 3", DIALECT_HINT)
    vector = (channels_of(x),)
    is_stored = p.use_global_stats if p.HasField("use_global_stats") else not layer.trains
    if not is_stored:
        if layer.stored_shapes:
            layer.weights(vector, vector, (1,))
        return _by_the_batch(layer, x, p.eps, "use_global_stats: true")
    mean, variance, factor = layer.weights(vector, vector, (1,))
    # The blobs are running sums, and the factor is their total weight.
    total = native.value_of(factor)[0]
    share = float(np.float32(1) / total) if total else 0
    ones, zeros = Fill(mean.shape, 1)(), Fill(mean.shape, 0)()
    return BatchNorm(p.eps)(x, ones, zeros, mul(mean, share), mul(variance, share))


@caffe_layer("BN", source="alexgkendall/caffe-segnet, hszhao/PSPNet")
def bn(layer: Layer, x: Tensor) -> Tensor:
    """SegNet's if it has two blobs, PSPNet's if it has four."""
    p, stored = layer.param.bn_param, layer.stored_shapes
    require(not layer.param.HasField("batch_norm_param"), "it has a batch_norm_param", DIALECT_HINT)
    require(
        layer.param.HasField("bn_param") or [len(shape) for shape in stored] != [1] * 4,
        "its blobs are four vectors, which neither SegNet's BN nor PSPNet's has",
        DIALECT_HINT,
    )
    is_pspnet = len(stored) > 2 if stored else any(map(p.HasField, _PSPNET_FIELDS))
    return (_pspnet_bn if is_pspnet else _segnet_bn)(layer, x)


def _segnet_bn(layer: Layer, x: Tensor) -> Tensor:
    p = layer.param.bn_param
    layer.refuse_fields(p, ["eps", "frozen"], "is PSPNet's, but the layer has SegNet's two blobs")
    shapes = [(1, channels_of(x), 1, 1)] * 2
    blobs = layer.weights(*shapes, fillers=[filler(p, "scale_filler"), filler(p, "shift_filler")])
    if enum_name(p, "bn_mode") == "LEARN":
        x = _by_the_batch(layer, x, SEGNET_EPSILON, "bn_mode: INFERENCE, with converted weights")
    scale, shift = map(flatten, blobs)
    return scale_and_shift(x, scale, shift)


def _pspnet_bn(layer: Layer, x: Tensor) -> Tensor:
    p = layer.param.bn_param
    layer.refuse_fields(p, ["bn_mode"], "is SegNet's, but the layer has PSPNet's four blobs")
    scale, shift, mean, variance = map(flatten, layer.weights(*[(1, channels_of(x), 1, 1)] * 4))
    if layer.trains and not p.frozen:
        return scale_and_shift(_by_the_batch(layer, x, p.eps, "frozen: true"), scale, shift)
    return BatchNorm(p.eps)(x, scale, shift, mean, variance)


def _by_the_batch(layer: Layer, x: Tensor, epsilon: float, remedy: str) -> Tensor:
    layer.log.warnings.append(
        f"{layer.param.type} layers use each batch's own statistics here, as Caffe would; "
        f"a deployed net usually has `{remedy}`"
    )
    return normalization.batch_statistics_norm(x, epsilon)


@caffe_layer("LRN", in_place=lambda param: _is_within_channel(param.lrn_param))
def lrn(layer: Layer, x: Tensor) -> Tensor:
    p = layer.param.lrn_param
    image_shape(x)
    if _is_within_channel(p):  # Caffe ignores k here
        return normalization.lrn_within_channel(x, p.local_size, p.alpha, p.beta)
    return normalization.LRN(p.local_size, p.alpha, p.beta, p.k)(x)


def _is_within_channel(p: Any) -> bool:
    return enum_name(p, "norm_region") == "WITHIN_CHANNEL"


@caffe_layer("MVN")
def mvn(layer: Layer, x: Tensor) -> Tensor:
    p = layer.param.mvn_param
    require(x.rank <= 4, f"its input is {show(x.shape)}, but it takes at most 4 axes")
    x = reshape(x, x.shape + (1,) * (4 - x.rank))
    axes = range(1 if p.across_channels else 2, 4)
    centred = sub(x, reduce("Mean", x, axes, keep=True))
    if not p.normalize_variance:
        return centred
    deviation = apply("Sqrt", reduce("Mean", mul(centred, centred), axes, keep=True))
    return div(centred, add(deviation, p.eps))  # eps is outside the root


@caffe_layer("Normalize", source="weiliu89/caffe")
def normalize(layer: Layer, x: Tensor) -> Tensor:
    p = layer.param.norm_param
    channels = channels_of(x)
    shape = () if p.channel_shared else (channels,)
    [scale] = layer.weights(shape, fillers=[filler(p, "scale_filler", 1)])
    axes = range(1, x.rank) if p.across_spatial else [1]
    return scale_and_shift(l2_normalize(x, axes, p.eps), scale, None)
