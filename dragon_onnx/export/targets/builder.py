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
        """Run ONNX's own shape inference on the node."""
        inputs = {f"x{n}": x for n, x in enumerate(node.inputs) if x}
        proto = node_proto(node, self.opset)
        data = {
            name: numpy_helper.from_array(x.load(), name)
            for name, x in inputs.items()
            if x.load and prod(x.shape) <= _MOST_VALUES_FOR_SHAPES
        }
        types = {name: self._type_of(x) for name, x in inputs.items()}
        schema = onnx.defs.get_schema(node.type, self.opset)
        try:
            return onnx.shape_inference.infer_node_outputs(
                schema, proto, {"": onnx.TypeProto()} | types, data
            )
        except onnx.shape_inference.InferenceError:  # the checker reports it, for the whole file
            return {}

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
