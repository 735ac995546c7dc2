"""What a data layer does to its images. A deployed net leaves that to its caller."""

from __future__ import annotations

import numpy as np

from dragon_onnx.core.random_inputs import PIXELS
from dragon_onnx.frontends.caffe.reader import LayerDef
from dragon_onnx.lowering.source import Transform

_USUAL_MEAN = 128  # stands in for a mean file, which is not read


def transform_of(layer: LayerDef) -> Transform | None:
    message = layer.message
    p, scale = message.transform_param, message.transform_param.scale
    if message.type == "WindowData" and message.window_data_param.HasField("scale"):
        scale = message.window_data_param.scale  # this layer reads its own
    flags = {}
    if any(p.mean_value):
        flags["--mean"] = ",".join(map(_shortest, p.mean_value))
    elif p.mean_file:
        flags["--mean"] = p.mean_file
    if scale != 1:
        flags["--scale"] = _shortest(scale)
    if not flags and not p.crop_size:
        return None
    means = p.mean_value or [_USUAL_MEAN if p.mean_file else 0]
    ends = (PIXELS[0] - max(means)) * scale, (PIXELS[1] - min(means)) * scale
    return Transform(layer.origin, flags, p.crop_size, (min(ends), max(ends)))


def _shortest(value: float) -> str:
    return str(np.float32(value)).removesuffix(".0")
