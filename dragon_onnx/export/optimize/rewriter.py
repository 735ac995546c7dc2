"""Rebuild a graph node by node, letting each pass replace a node by something simpler."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

from dragon_onnx.core.graph import Graph, Names, Node, Tensor, ancestors
from dragon_onnx.core.operator import Operator
from dragon_onnx.core.problems import Origin
from dragon_onnx.core.sizes import Shape, SymbolicDim
from dragon_onnx.export.tensor_map import Aliases, Location
from dragon_onnx.ops.reshaping import Transpose

# Returns a tensor with the value of the node's one result, or None to leave the node.
Pass = Callable[["Rewriter", Node], Tensor | None]
Kind = TypeVar("Kind", bound=Operator)
Result = TypeVar("Result")


def made_by(tensor: Tensor, kind: type[Kind]) -> tuple[Kind, Tensor] | None:
    """Return the operator that makes a tensor and its first input, if it is of that kind."""
    node = tensor.producer
    if node is None or tensor.constant or not isinstance(node.op, kind):
        return None
    return node.op, node.inputs[0]


class Rewriter:
    """Builds the new graph. The old one is unchanged, as the reference for verification."""

    def __init__(
        self, graph: Graph, passes: Sequence[Pass], names: Names, aliases: Aliases
    ) -> None:
        self.graph, self.passes = graph, passes
        self._names, self._aliases = names, aliases
        self.seen: dict[Any, Tensor] = {}  # for passes that look for something equal
        self.new: dict[Tensor, Tensor] = {}  # for each old tensor that has been rebuilt
        self._analyses: dict[object, Any] = {}
        self._origin: Origin | None = None
        self._carriers: dict[int, Tensor] = {}  # the newest tensor with each dynamic size
        self._readers = Counter(x for node in graph.nodes for x in node.inputs)
        self._readers.update(graph.outputs.values())

    def run(self) -> Graph:
        graph = self.graph
        # Sizes that are read from a tensor's values name that very tensor.
        sources = (
            s.terms[0]
            for n in graph.nodes
            if n.measured
            for s in n.op.symbolic_dims()
            if s.rule == "element"
        )
        kept = set(ancestors(sources))
        new = self.new
        for tensor in graph.inputs.values():
            self._carry(tensor)
        for node in graph.nodes:
            if node not in kept and not all(x.constant for x in node.outputs):
                self._origin = node.origin
                new.update(zip(node.outputs, self.rewrite(node)))
            for tensor in node.outputs:
                self._carry(new.get(tensor, tensor))
        return Graph(graph.name, graph.inputs, {k: new.get(x, x) for k, x in graph.outputs.items()})

    def rewrite(self, node: Node) -> Sequence[Tensor]:
        return self._add(node.op, [self.new.get(x, x) for x in node.inputs], node.outputs)

    def analysis(self, analyse: Callable[[Rewriter], Result]) -> Result:
        """Return what `analyse` finds in the old graph. It is called once."""
        if analyse not in self._analyses:
            self._analyses[analyse] = analyse(self)
        return cast(Result, self._analyses[analyse])

    def is_shared(self, tensor: Tensor) -> bool:
        """Whether another node reads the tensor, or a tensor that it is a view of."""
        while self._readers[tensor] <= 1 and tensor.constant and tensor.producer:
            if not (tensor.producer.op.moves_values or tensor.producer.op.keeps_order):
                break
            tensor = tensor.producer.inputs[0]
        return self._readers[tensor] > 1

    def make(
        self,
        op: Operator,
        inputs: Sequence[Tensor],
        like: Tensor,
        shape: Shape | None = None,
        origin: Origin | None = None,
    ) -> Tensor:
        """Add a node that computes `like`'s value or, given `shape`, an intermediate result."""
        if shape is not None:
            name = self._names.fresh(f"{like.name}/{type(op).__name__}")
            like = Tensor(shape, like.dtype, name)
            self._readers[like] = 1
        [result] = self._add(op, list(inputs), [like], origin)
        return result

    def _add(
        self, op: Operator, inputs: list[Tensor], like: list[Tensor], origin: Origin | None = None
    ) -> list[Tensor]:
        node = Node(op, inputs, origin=origin or self._origin)
        if sizes := op.symbolic_dims():
            in_sight = {id(size) for x in inputs for size in x.shape}
            node.measured = [
                self._carriers.get(id(s), s.terms[0]) for s in sizes if id(s) not in in_sight
            ]
        for old in like:
            tensor = old if old.constant else Tensor(old.shape, old.dtype, old.name, node)
            self._readers[tensor] = self._readers[old]
            node.outputs.append(tensor)
        if isinstance(op, Transpose):
            self._note(like[0], inputs[0], op.order)
        for simplify in self.passes if len(like) == 1 else ():
            if (simpler := simplify(self, node)) is not None:
                if simpler.name != like[0].name:  # an older tensor, which gains this one's readers
                    self._note(like[0], simpler)
                    released = simpler is inputs[0] or not self.is_shared(inputs[0])
                    self._readers[simpler] += self._readers[like[0]] - released
                return [simpler]
        return node.outputs

    def _note(self, tensor: Tensor, other: Tensor, order: tuple[int, ...] = ()) -> None:
        self._aliases.setdefault(tensor.name, []).append(Location(other.name, order))

    def _carry(self, tensor: Tensor) -> None:
        for size in tensor.shape:
            if isinstance(size, SymbolicDim):
                self._carriers[id(size)] = tensor
