"""Convolutions and pooling."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.sizes import show
from dragon_onnx.frontends.caffe.dialect.operators import as_op, enum_name
from dragon_onnx.frontends.caffe.dialect.products import weights_and_bias
from dragon_onnx.frontends.caffe.table import Layer, dragon_layer
from dragon_onnx.frontends.dragon.common.windows import per_axis
from dragon_onnx.frontends.dragon.table import Ints, choice
from dragon_onnx.frontends.dragon.v2019 import windows
from dragon_onnx.ops.checks import require


def _sides(p: Any, name: str, otherwise: Sequence[int]) -> Ints:
    """Prefer `<name>_h` and `<name>_w`."""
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
def convolution(layer: Layer, x: Tensor) -> Tensor:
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
def depthwise_convolution(layer: Layer, x: Tensor) -> Tensor:
    """As in Dragon, group and dilation are not read."""
    p = layer.param.convolution_param
    window = _window(p, x)
    blobs = weights_and_bias(layer, p, (p.num_output, 1, *window["kernel_shape"]))
    return windows.conv(as_op(layer, "DepthwiseConv2d"), x, *blobs, **window, dilations=(1,))


@dragon_layer("Pooling", source="Dragon")
def pooling(layer: Layer, x: Tensor) -> Tensor:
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
