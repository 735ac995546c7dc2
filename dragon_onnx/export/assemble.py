"""Name the emitted values and nodes, and put them into protos, leaving the weights aside."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import onnx
from onnx import AttributeProto, helper

from dragon_onnx import __version__
from dragon_onnx.core.graph import Array, DType, Names
from dragon_onnx.core.sizes import Shape, SymbolicDim
from dragon_onnx.core.stored import StoredArray
from dragon_onnx.export.translate import Translation
from dragon_onnx.ops.schema import element_type, schema_of, set_attribute
from dragon_onnx.ops.value import Body, OnnxNode, Value, needed_nodes


@dataclass(frozen=True)
class Initializer:
    """An initializer, whose values are fetched or computed only when they are written."""

    name: str
    dtype: DType
    shape: Shape
    load: Callable[[], Array]
    stored: StoredArray | None = None  # the same values, to be copied a part at a time

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize

    def header(self) -> onnx.TensorProto:
        return onnx.TensorProto(name=self.name, data_type=element_type(self.dtype), dims=self.shape)


@dataclass
class Assembly:
    model: onnx.ModelProto  # without initializers
    weights: list[Initializer]
    # For each tensor of the operator graph that a node computes, by its name there.
    computed: dict[str, onnx.ValueInfoProto]

    @property
    def nbytes(self) -> int:
        """An upper estimate of the size of the serialised model."""
        return self.model.ByteSize() + sum(x.nbytes + len(x.name) + 128 for x in self.weights)

    def whole(self) -> onnx.ModelProto:
        """Return the model with a copy of every weight in it."""
        model = onnx.ModelProto()
        model.CopyFrom(self.model)
        for weight in self.weights:
            initializer = model.graph.initializer.add()
            initializer.CopyFrom(weight.header())
            initializer.raw_data = weight.load().tobytes()
        return model


def assemble(
    translation: Translation,
    renamed_inputs: Mapping[str, str] | None = None,
    output_labels: Mapping[str, Mapping[int, str | None]] | None = None,
    spare_constants: Mapping[str, Array] | None = None,
    metadata: Mapping[str, str] | None = None,
) -> Assembly:
    graph, builder = translation.graph, translation.builder
    inputs = {(renamed_inputs or {}).get(name, name): x for name, x in graph.inputs.items()}
    outputs = graph.outputs
    spare = [
        Initializer(name, x.dtype, x.shape, x.view) for name, x in (spare_constants or {}).items()
    ]
    namer = _Namer([*inputs, *outputs, *(weight.name for weight in spare)], builder.opset)
    namer.names.update((builder.value_for(tensor), name) for name, tensor in inputs.items())
    results = []
    for name, tensor in outputs.items():
        value = builder.value_for(tensor)
        if value.load is not None or namer.names.get(value, name) != name:
            builder.scope = name
            value = builder.Identity(value)
        namer.names[value] = name
        results.append(value)
    model = onnx.ModelProto(producer_name="dragon-onnx", producer_version=__version__)
    model.opset_import.add(domain="", version=builder.opset)
    # IR 3 would force every weight to be an input.
    model.ir_version = max(helper.find_min_ir_version_for(list(model.opset_import)), 4)
    helper.set_model_props(model, dict(metadata or {}))
    model.graph.name = graph.name or "model"
    namer.add_nodes(model.graph, builder.nodes, results)
    model.graph.input.extend(_info(name, x.dtype, x.shape) for name, x in inputs.items())
    model.graph.output.extend(
        _info(name, x.dtype, x.shape, (output_labels or {}).get(name))
        for name, x in outputs.items()
    )
    computed = {
        tensor.name: _info(namer.names[value], tensor.dtype, None)
        for tensor, value in builder.values.items()
        if value in namer.computed
    }
    return Assembly(model, namer.weights + spare, computed)


def _info(
    name: str, dtype: DType, shape: Shape | None, labels: Mapping[int, str | None] | None = None
) -> onnx.ValueInfoProto:
    dims = None
    if shape is not None:
        dims = [
            (labels or {}).get(axis) or size.label if isinstance(size, SymbolicDim) else size
            for axis, size in enumerate(shape)
        ]
    return helper.make_tensor_value_info(name, element_type(dtype), dims)


class _Namer:
    def __init__(self, reserved: Sequence[str], opset: int) -> None:
        self.opset = opset
        self.names: dict[Value, str] = {}
        self.weights: list[Initializer] = []
        self.computed: set[Value] = set()
        self._value_names, self._node_names = Names(reserved), Names()

    def name(self, value: Value | None) -> str:
        if value is None:
            return ""
        if value not in self.names:
            name = self.names[value] = self._value_names.fresh(value.name)
            if value.load is not None:
                self.weights.append(
                    Initializer(
                        name, value.dtype, tuple(map(int, value.shape)), value.load, value.stored
                    )
                )
        return self.names[value]

    def add_nodes(
        self, graph: onnx.GraphProto, nodes: list[OnnxNode], results: list[Value]
    ) -> None:
        for node in needed_nodes(nodes, results):
            inputs = list(map(self.name, node.inputs))
            while inputs and not inputs[-1]:
                inputs.pop()
            proto = graph.node.add(
                op_type=node.type, name=self._node_names.fresh(node.name or node.type)
            )
            proto.input.extend(inputs)
            proto.output.extend(map(self.name, node.outputs))
            kinds = schema_of(node.type, self.opset).attributes
            for name, value in node.attributes.items():
                self._set(proto.attribute.add(name=name, type=kinds[name]), value)
            self.computed.update(node.outputs)

    def _set(self, attribute: AttributeProto, value: Any) -> None:
        if isinstance(value, Body):
            attribute.g.name = self._node_names.fresh("body")
            attribute.g.input.extend(_info(self.name(x), x.dtype, x.shape) for x in value.inputs)
            self.add_nodes(attribute.g, value.nodes, value.outputs)
            attribute.g.output.extend(_info(self.name(x), x.dtype, None) for x in value.outputs)
        else:
            set_attribute(attribute, value)
