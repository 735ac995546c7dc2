"""What translators pass around: ONNX values, and the nodes that connect them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from dragon_onnx.core.graph import Array, DType
from dragon_onnx.core.sizes import Shape
from dragon_onnx.core.stored import StoredArray

if TYPE_CHECKING:
    from dragon_onnx.ops.builder import Builder

_FIXED_LAYOUTS = ("Conv", "Pool", "Normalization", "Reshape", "MatMul", "Gemm", "Shape")


@dataclass(eq=False, repr=False, slots=True)
class Value:
    """An ONNX tensor. `name` is a suggestion; the final one is chosen at assembly."""

    builder: Builder
    dtype: DType
    name: str
    shape: Shape = ()  # known for a translator's inputs, constants, subgraphs and forms
    load: Callable[[], Array] | None = None  # set for a constant
    stored: StoredArray | None = None  # and this too, if it is still in its file

    @property
    def rank(self) -> int:
        return len(self.shape)

    def __add__(self, other: Any) -> Value:
        return self.builder.Add(self, other)

    def __radd__(self, other: Any) -> Value:
        return self.builder.Add(other, self)

    def __sub__(self, other: Any) -> Value:
        return self.builder.Sub(self, other)

    def __rsub__(self, other: Any) -> Value:
        return self.builder.Sub(other, self)

    def __mul__(self, other: Any) -> Value:
        return self.builder.Mul(self, other)

    def __rmul__(self, other: Any) -> Value:
        return self.builder.Mul(other, self)

    def __truediv__(self, other: Any) -> Value:
        return self.builder.Div(self, other)

    def __rtruediv__(self, other: Any) -> Value:
        return self.builder.Div(other, self)


@dataclass(eq=False, slots=True)
class OnnxNode:
    type: str
    inputs: list[Value | None]
    outputs: list[Value]
    attributes: dict[str, Any]
    name: str

    @property
    def stops_transposes(self) -> bool:
        """Whether onnxruntime moves no Transpose past it."""
        return any(word in self.type for word in _FIXED_LAYOUTS)

    def reads(self) -> list[Value]:
        """Return the inputs, and whatever the node's subgraphs read."""
        values = [value for value in self.inputs if value is not None]
        for body in self.attributes.values():
            if isinstance(body, Body):
                values += body.outputs + [value for node in body.nodes for value in node.reads()]
        return values

    def with_inner_nodes(self) -> list[OnnxNode]:
        """Return this node, and those that its subgraphs need."""
        bodies = (x for x in self.attributes.values() if isinstance(x, Body))
        inner = (node for body in bodies for node in needed_nodes(body.nodes, body.outputs))
        return [self, *(x for node in inner for x in node.with_inner_nodes())]


@dataclass(eq=False)
class Body:
    """The subgraph of a Loop, Scan or If."""

    inputs: list[Value]
    nodes: list[OnnxNode] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)


def needed_nodes(nodes: list[OnnxNode], results: list[Value]) -> list[OnnxNode]:
    """Drop unused nodes. Translators may emit more than is needed, such as TopK's values."""
    wanted, kept = set(results), []
    for node in reversed(nodes):
        if not wanted.isdisjoint(node.outputs):
            kept.append(node)
            wanted.update(node.reads())
    return kept[::-1]
