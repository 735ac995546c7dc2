"""Layers without bottoms, whose tops are the same on every run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.graph import Tensor
from dragon_onnx.frontends.caffe.table import Layer, caffe_layer
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.creation import Fill


@caffe_layer("Parameter")
def parameter(layer: Layer) -> list[Tensor]:
    return layer.weights(tuple(layer.param.parameter_param.shape.dim))


@caffe_layer("DummyData")
def dummy_data(layer: Layer) -> list[Tensor]:
    """Constant fillers only. To feed a top instead, name it with `--input`."""
    p, tops = layer.param.dummy_data_param, layer.tops
    older = {name: getattr(p, name) for name in ("num", "channels", "height", "width")}
    if any(older.values()):
        require(not p.shape, "it has both shape and num, channels, height or width")
        shapes = list(zip(*(_for_each_top(name, sizes, tops) for name, sizes in older.items())))
    else:
        shapes = [tuple(shape.dim) for shape in _for_each_top("shape", p.shape, tops)]
    fillers = _for_each_top("data_filler", p.data_filler or [None], tops)
    flags = [
        f"--input {top}={','.join(map(str, shape))}" for top, shape in zip(layer.param.top, shapes)
    ]
    for one in filter(None, fillers):
        if one.type != "constant":
            raise ModelError(
                f"its filler is {one.type!r}, and only a constant one can be exported",
                f"To feed those values yourself, pass: {' '.join(flags)}",
            )
    return [Fill(shape, one.value if one else 0)() for shape, one in zip(shapes, fillers)]


def _for_each_top(name: str, values: Sequence[Any], tops: int) -> list[Any]:
    require(len(values) in (1, tops), f"it has {len(values)} {name} for {tops} tops")
    return list(values) * (tops // len(values))
