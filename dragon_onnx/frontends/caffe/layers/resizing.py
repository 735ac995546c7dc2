"""Layers that change an image's height and width."""

from __future__ import annotations

from typing import Any

from dragon_onnx.core.graph import INT64, Tensor
from dragon_onnx.core.sizes import Shape, show
from dragon_onnx.frontends.caffe.layers.bottoms import image_shape, require_alike
from dragon_onnx.frontends.caffe.table import Layer, caffe_layer
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.creation import Fill
from dragon_onnx.ops.elementwise import cast
from dragon_onnx.ops.joining import Slice, repeat
from dragon_onnx.ops.reshaping import flatten, identical, reshape
from dragon_onnx.ops.resize import FIRST_INEXACT_FACTOR, Resize
from dragon_onnx.ops.scatter import ScatterElements

_SEGNET_FIELDS = ("scale_h", "scale_w", "pad_out_h", "pad_out_w", "upsample_h", "upsample_w")


@caffe_layer("Interp", source="hszhao/PSPNet")
def interp(layer: Layer, x: Tensor) -> Tensor:
    """`zoom_factor: z` gives `(n - 1) * z + 1`, as in DeepLab and OpenCV."""
    p = layer.param.interp_param
    require(max(p.pad_beg, p.pad_end) <= 0, "its pad_beg and pad_end must be 0 or negative")
    require(
        min(image_shape(x)[2:]) + p.pad_beg + p.pad_end > 0,
        f"its pads leave nothing of an input of {show(x.shape)}",
    )
    if p.pad_beg or p.pad_end:
        x = Slice(((None, None, 1),) * 2 + ((-p.pad_beg, p.pad_end or None, 1),) * 2)(x)
    sizes = _interp_sizes(p, x.shape[2:])
    return x if identical(sizes, x.shape[2:]) else Resize(sizes, True, "align_corners")(x)


def _interp_sizes(p: Any, sizes: Shape) -> Shape:
    factors = p.HasField("shrink_factor") + p.HasField("zoom_factor")
    if factors != 1 and p.HasField("height") and p.HasField("width"):
        return p.height, p.width
    require(factors > 0, "it needs a shrink_factor, a zoom_factor, or both height and width")
    require(min(p.shrink_factor, p.zoom_factor) > 0, "its factors must be above 0")
    return tuple((size - 1) // p.shrink_factor * p.zoom_factor + 1 for size in sizes)


@caffe_layer("Upsample", source="eric612/MobileNet-YOLO, alexgkendall/caffe-segnet")
def upsample(layer: Layer, x: Tensor, mask: Tensor | None = None) -> Tensor:
    """With one bottom it repeats values; with a pooling mask it is SegNet's unpooling."""
    return _repeat_pixels(layer, x) if mask is None else _unpool(layer, x, mask)


def _repeat_pixels(layer: Layer, x: Tensor) -> Tensor:
    p = layer.param.upsample_param
    layer.refuse_fields(p, _SEGNET_FIELDS, "is SegNet's, but the layer has no mask")
    scale = p.scale if p.HasField("scale") else 1  # the schema's default is SegNet's
    require(scale > 0, "its scale must be above 0")
    require(x.rank >= 2, f"its input is {show(x.shape)}, but it needs 2 axes or more")
    if x.rank == 4 and scale < FIRST_INEXACT_FACTOR:
        return Resize(tuple(size * scale for size in x.shape[2:]), linear=False)(x)
    return repeat(repeat(x, x.rank - 1, scale), x.rank - 2, scale)


def _unpool(layer: Layer, x: Tensor, mask: Tensor) -> Tensor:
    items, channels, *sizes = image_shape(x)
    require_alike(x, mask)
    height, width = _unpooled_sizes(layer.param.upsample_param, *sizes)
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
