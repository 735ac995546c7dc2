"""Look up an operator's ONNX schema at an opset."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, numpy_helper

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.graph import DType

_ONNX_NAMES = {"float32": "float", "float64": "double"}
_NUMPY_NAMES = {f"tensor({onnx_name})": name for name, onnx_name in _ONNX_NAMES.items()}


class OpsetError(ModelError):
    """The chosen opset cannot express an operator. The exporter looks for one that can."""


@dataclass(frozen=True)
class Parameter:
    name: str
    type_variable: str
    types: frozenset[str]

    def takes(self, dtype: DType) -> bool:
        return f"tensor({_ONNX_NAMES.get(dtype.name, dtype.name)})" in self.types

    def usual_type(self) -> DType:
        """The only type allowed, or int64 for sizes and indices."""
        name = min(self.types) if len(self.types) == 1 else "tensor(int64)"
        return np.dtype(_NUMPY_NAMES.get(name, name[len("tensor(") : -1]))


@dataclass(frozen=True)
class Schema:
    inputs: tuple[Parameter, ...]
    outputs: tuple[Parameter, ...]
    attributes: dict[str, Any]  # name -> AttributeProto type
    positions: dict[str, int]  # an input's name in lower case -> its position


@cache
def schema_of(op_type: str, opset: int) -> Schema:
    try:
        schema = onnx.defs.get_schema(op_type, opset)
    except onnx.defs.SchemaError:
        raise OpsetError(f"opset {opset} has no {op_type}") from None
    inputs, outputs = (
        tuple(Parameter(p.name, p.type_str, frozenset(p.types)) for p in side)
        for side in (schema.inputs, schema.outputs)
    )
    declared: dict[str, Any] = schema.attributes
    attributes = {name: int(attribute.type) for name, attribute in declared.items()}
    return Schema(inputs, outputs, attributes, {p.name.lower(): i for i, p in enumerate(inputs)})


@cache
def element_type(dtype: DType) -> int:
    return onnx.helper.np_dtype_to_tensor_dtype(dtype)


def set_attribute(attribute: AttributeProto, value: Any) -> None:
    """Set an attribute with the type that it has been given, so that an int can be a float."""
    if attribute.type == AttributeProto.TENSOR:
        attribute.t.CopyFrom(numpy_helper.from_array(value))
    elif attribute.type == AttributeProto.INT:
        attribute.i = element_type(value) if isinstance(value, np.dtype) else int(value)
    elif attribute.type == AttributeProto.FLOAT:
        attribute.f = float(value)
    elif attribute.type == AttributeProto.STRING:
        attribute.s = value.encode()
    elif attribute.type == AttributeProto.INTS:
        attribute.ints.extend(map(int, value))
    elif attribute.type == AttributeProto.FLOATS:
        attribute.floats.extend(map(float, value))
    else:
        attribute.strings.extend(item.encode() for item in value)
