"""Caffe with warp-ctc, as CRNN uses it."""

from __future__ import annotations

from dragon_onnx.core.graph import Tensor
from dragon_onnx.frontends.caffe.fork import Fork
from dragon_onnx.frontends.caffe.table import Layer
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.creation import Fill
from dragon_onnx.ops.joining import concat

WARPCTC = Fork("xmfbit/warpctc-caffe", "CRNN with warp-ctc", schema="warpctc")


@WARPCTC.layer("ContinuationIndicator")
def continuation_indicator(layer: Layer) -> Tensor:
    p = layer.param.continuation_indicator_param
    require(p.time_step > 0 and p.batch_size > 0, "its time_step and batch_size must be above 0")
    return concat([Fill((1, p.batch_size), 0)(), Fill((p.time_step - 1, p.batch_size), 1)()], 0)
