"""A builder that knows every value's shape, and emits each node in its target's form."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

import onnx
from onnx import helper, numpy_helper

from dragon_onnx.core.sizes import SymbolicDim, is_dynamic
from dragon_onnx.export.targets.base import Target
from dragon_onnx.ops.builder import Builder
from dragon_onnx.ops.schema import element_type, schema_of, set_attribute
from dragon_onnx.ops.value import Body, OnnxNode, Value

_MOST_VALUES_FOR_SHAPES = 64  # no larger constant decides a shape


class TargetBuilder(Builder):
    """An inferred size that is not fixed is a `SymbolicDim` that cannot be emitted."""

    def __init__(self, opset: int, targets: Sequence[Target]) -> None:
        super().__init__(opset)
        self.targets = targets
        self._of_unknown_rank: dict[Value, object] = {}  # with the shape that stands for that

    def add(self, node: OnnxNode) -> list[Value]:
        self._infer_shapes(node)
        is_end_of_body = node.type == "Identity" and self._sink is not self.nodes
        for target in () if is_end_of_body else self.targets:
            form = target.forms.get(node.type)
            if form and (results := form(self, node)) is not None:
                return [results] if isinstance(results, Value) else list(results)
        return super().add(node)

    def _infer_shapes(self, node: OnnxNode) -> None:
        types = (
            {} if any(isinstance(x, Body) for x in node.attributes.values()) else self._run(node)
        )
        for position, y in enumerate(node.outputs):
            inferred = types.get(f"y{position}", onnx.TypeProto()).tensor_type
            if inferred.HasField("shape"):
                dims = inferred.shape.dim
                y.shape = tuple(
                    x.dim_value if x.HasField("dim_value") else SymbolicDim(1) for x in dims
                )
            else:
                y.shape = self._of_unknown_rank[y] = (SymbolicDim(1),)

    def _run(self, node: OnnxNode) -> dict[str, onnx.TypeProto]:
        """Run ONNX's own shape inference on a graph of that node.

        `infer_node_outputs` would do, but in onnx 1.17 it fails for an input that is left out.
        """
        graph = onnx.GraphProto(node=[node_proto(node, self.opset)])
        for name, x in {f"x{n}": x for n, x in enumerate(node.inputs) if x}.items():
            if x.load and prod(x.shape) <= _MOST_VALUES_FOR_SHAPES:
                graph.initializer.append(numpy_helper.from_array(x.load(), name))
            else:
                graph.input.add(name=name, type=self._type_of(x))
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)])
        inferred = onnx.shape_inference.infer_shapes(model).graph
        return {info.name: info.type for info in inferred.value_info}

    def _type_of(self, x: Value) -> onnx.TypeProto:
        dims = [None if is_dynamic(size) else size for size in x.shape]
        is_unknown = self._of_unknown_rank.get(x) is x.shape
        return helper.make_tensor_type_proto(element_type(x.dtype), None if is_unknown else dims)


def node_proto(node: OnnxNode, opset: int) -> onnx.NodeProto:
    """Return a node that has no subgraph by itself, with the inputs x0, x1... and outputs y0..."""
    names = [f"x{n}" if x else "" for n, x in enumerate(node.inputs)]
    proto = helper.make_node(node.type, names, [f"y{n}" for n in range(len(node.outputs))])
    kinds = schema_of(node.type, opset).attributes
    for name, value in node.attributes.items():
        set_attribute(proto.attribute.add(name=name, type=kinds[name]), value)
    return proto
