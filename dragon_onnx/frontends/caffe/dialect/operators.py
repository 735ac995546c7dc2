"""Let a layer call the handler of the operator that it becomes."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from dragon_onnx.frontends.caffe.table import Layer
from dragon_onnx.frontends.dragon.table import Op


def as_op(layer: Layer, op_type: str | None = None) -> Op:
    """`op_type` is needed where one handler serves several types."""
    origin = layer.origin if op_type is None else replace(layer.origin, type=op_type)
    return Op(origin, layer.param.bottom, layer.param.top, False, layer.options, layer.log)


def enum_name(message: Any, field: str) -> str:
    values = message.DESCRIPTOR.fields_by_name[field].enum_type.values_by_number
    return values[getattr(message, field)].name
