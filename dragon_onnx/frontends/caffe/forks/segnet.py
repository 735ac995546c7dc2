"""SegNet, Bayesian SegNet, ENet and DeconvNet."""

from __future__ import annotations

from typing import Any

from dragon_onnx.core.graph import FLOAT, INT64, Tensor
from dragon_onnx.core.sizes import Shape, show
from dragon_onnx.formats.binding import enum_name
from dragon_onnx.frontends.caffe.fork import Fork
from dragon_onnx.frontends.caffe.forks.hed import HED
from dragon_onnx.frontends.caffe.layers.activations import dropout
from dragon_onnx.frontends.caffe.layers.normalizations import by_the_batch, refuse_dialects_bn
from dragon_onnx.frontends.caffe.layers.pooling import pair_of
from dragon_onnx.frontends.caffe.table import (
    CaffeLayer,
    Fit,
    LayerEvidence,
    channels_of,
    filler,
    image_shape,
    require_alike,
)
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.creation import Fill
from dragon_onnx.ops.elementwise import (
    apply,
    cast,
    mul,
)
from dragon_onnx.ops.normalization import scale_and_shift
from dragon_onnx.ops.random_values import Random
from dragon_onnx.ops.reshaping import flatten, reshape
from dragon_onnx.ops.scatter import ScatterElements

SEGNET = Fork(
    "alexgkendall/caffe-segnet",
    "SegNet, Bayesian SegNet and ENet",
    schema="segnet",
    lacks=("Crop",),
)
SEGNET_EPSILON = 1e-9


@SEGNET.layer("BN", evidence=lambda evidence: Fit.NO if evidence.stored_shapes[2:] else Fit.YES)
def bn(layer: CaffeLayer, x: Tensor) -> Tensor:
    """With two blobs."""
    p = layer.param.bn_param
    refuse_dialects_bn(layer)
    shapes = [(1, channels_of(x), 1, 1)] * 2
    blobs = layer.weights(*shapes, fillers=[filler(p, "scale_filler"), filler(p, "shift_filler")])
    if enum_name(p, "bn_mode") == "LEARN":
        x = by_the_batch(layer, x, SEGNET_EPSILON, "bn_mode: INFERENCE, with converted weights")
    scale, shift = map(flatten, blobs)
    return scale_and_shift(x, scale, shift)


@SEGNET.layer("Dropout", evidence=Fit.IF_KNOWN, meaning="the field is sample_weights_test")
def sampled_dropout(layer: CaffeLayer, x: Tensor) -> Tensor:
    """`sample_weights_test` keeps it random, in the export too."""
    p = layer.param.dropout_param
    if not (p.sample_weights_test and p.dropout_ratio) or layer.ignores("sample_weights_test"):
        return dropout(layer, x)
    require(0 < p.dropout_ratio < 1, "its dropout_ratio must be between 0 and 1")
    layer.log.warnings.append(
        "Dropout layers with sample_weights_test stay random, as in Bayesian SegNet: every run "
        "gives another result. --ignore-field sample_weights_test turns that off"
    )
    stays = apply("GreaterOrEqual", Random(x.shape, normal=False)(), p.dropout_ratio)
    return mul(x, cast(stays, FLOAT), 1 / (1 - p.dropout_ratio))


def _has_mask(evidence: LayerEvidence) -> Fit:
    return Fit.YES if evidence.definition.message.bottom[1:] else Fit.NO


@SEGNET.layer("Upsample", evidence=_has_mask)
def unpool(layer: CaffeLayer, x: Tensor, mask: Tensor) -> Tensor:
    """With two bottoms: values go where a pooling's mask says."""
    return unpooled(x, mask, *_unpooled_sizes(layer.param.upsample_param, *image_shape(x)[2:]))


def unpooled(x: Tensor, mask: Tensor, height: int, width: int) -> Tensor:
    items, channels = image_shape(x)[:2]
    require_alike(x, mask)
    require(min(height, width) > 0, f"it would make an image of {show((height, width))}")
    # ONNX's MaxUnpool counts through the whole tensor, and OpenCV lacks it.
    zeros = Fill((items, channels, height * width))()
    planes = ScatterElements(2)(zeros, cast(flatten(mask, 2), INT64), flatten(x, 2))
    return reshape(planes, (items, channels, height, width))


def _unpooled_sizes(p: Any, height: int, width: int) -> Shape:
    for pair in (("upsample_h", "upsample_w"), ("scale_h", "scale_w")):
        require(len(set(map(p.HasField, pair))) == 1, f"it needs both {' and '.join(pair)}")
    if p.HasField("upsample_h"):
        return p.upsample_h, p.upsample_w
    scale_h, scale_w = (p.scale_h, p.scale_w) if p.HasField("scale_h") else (p.scale, p.scale)
    return height * scale_h - p.pad_out_h, width * scale_w - p.pad_out_w


DECONVNET = Fork("HyeonwooNoh/caffe", "DeconvNet", schema="deconvnet", base=HED)


@DECONVNET.layer("Unpooling", in_place=False)
def unpooling(layer: CaffeLayer, x: Tensor, mask: Tensor) -> Tensor:
    """MAX, with a pooling's mask."""
    p = layer.param.unpooling_param
    method = enum_name(p, "unpool")
    require(method == "MAX", f"its unpool is {method}, and only MAX is supported")
    sizes = pair_of(p, "unpool_size", "unpool")
    require(min(sizes) > 0, "it needs an unpool_size above 0")
    return unpooled(x, mask, *sizes)
