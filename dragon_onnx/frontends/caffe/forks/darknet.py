"""darknet2caffe, whose patched Pooling keeps a map's size as Darknet does in YOLOv3-tiny."""

from __future__ import annotations

from typing import Any

from dragon_onnx.core.graph import Tensor
from dragon_onnx.frontends.caffe.fork import Fork
from dragon_onnx.frontends.caffe.forks.mobilenet_yolo import YOLO
from dragon_onnx.frontends.caffe.layers import pooling
from dragon_onnx.frontends.caffe.layers.bottoms import image_shape
from dragon_onnx.frontends.caffe.table import Fit, Layer
from dragon_onnx.frontends.caffe.wiring import Wiring
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.pooling import MaxPool

DARKNET = Fork("ChenYingpeng/darknet2caffe", "YOLOv3-tiny, from Darknet", base=YOLO)


@DARKNET.layer(
    "Pooling", in_place=False, evidence=Fit.IF_KNOWN, meaning="it keeps the size at stride 1"
)
def darknet_pooling(layer: Layer, x: Tensor) -> list[Tensor]:
    """A kernel of 2 with a stride of 1 keeps the map's size."""
    p = layer.param.pooling_param
    if _is_darknets(p) and layer.tops == 1:
        image_shape(x)
        return [MaxPool((2, 2), (1, 1), (0, 0), (1, 1))(x)]
    height = image_shape(x)[2] if p.global_pooling else p.kernel_h or p.kernel_size
    excess = int(height) - (p.stride_h or p.stride)
    require(
        excess < 0 or excess % 2 == 0,
        "darknet2caffe adds a row and a column to it, which is followed only for MAX with a "
        "kernel_size of 2 and a stride of 1",
        "Check --fork.",
    )
    return pooling.pooling(layer, x)


def _is_darknets(p: Any) -> bool:
    others = {field.name for field, _ in p.ListFields()} - {"pool", "kernel_size", "stride", "pad"}
    return not others and (p.pool, p.kernel_size, p.stride, p.pad) == (p.MAX, 2, 1, 0)


def hint_about_pooling(net: Wiring) -> tuple[str, list[Fork]] | None:
    """For maps that do not fit together."""
    for layer in net.layers:
        if layer.message.type == "Pooling" and _is_darknets(layer.message.pooling_param):
            return (
                f"In a net from Darknet, {layer.origin} may be meant to keep its input's size: "
                f"for that, pass --fork {DARKNET.name}. Otherwise check --input."
            ), [DARKNET]
    return None
