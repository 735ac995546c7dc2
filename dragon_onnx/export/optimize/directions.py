"""Make one bidirectional operator of two recurrent ones that read a sequence in both directions."""

from __future__ import annotations

from collections.abc import Sequence

from dragon_onnx.core.graph import Graph, Names, Node, Tensor
from dragon_onnx.export.optimize.rewriter import Rewriter
from dragon_onnx.export.tensor_map import Aliases
from dragon_onnx.ops.recurrent import Bidirectional, Recurrent


def pair_directions(graph: Graph, names: Names, aliases: Aliases) -> Graph:
    unpaired: dict[Tensor, list[Node]] = {}
    partners: dict[Node, Node] = {}
    for node in graph.nodes:
        if isinstance(node.op, Recurrent) and node.op.can_be_paired(node.inputs[0].dtype):
            earlier = unpaired.setdefault(node.inputs[0], [])
            if first := next((x for x in earlier if _are_opposite(x, node)), None):
                earlier.remove(first)
                partners[first] = node
            else:
                earlier.append(node)
    return _Pairing(graph, names, aliases, partners).run() if partners else graph


def _are_opposite(first: Node, second: Node) -> bool:
    a, b = first.op, second.op
    assert isinstance(a, Recurrent) and isinstance(b, Recurrent)
    return (
        a.reverse != b.reverse
        and (a.onnx_type, a.attributes()) == (b.onnx_type, b.attributes())
        and [x.shape for x in first.inputs] == [x.shape for x in second.inputs]
        and not first.inputs[0].constant
        and all(x.constant for node in (first, second) for x in node.inputs[1:4])
        # The pair runs in the first one's place, so the second one's states must be there.
        and all(
            x.constant or not x.producer or x.producer.order < first.order for x in second.inputs
        )
    )


class _Pairing(Rewriter):
    def __init__(
        self, graph: Graph, names: Names, aliases: Aliases, partners: dict[Node, Node]
    ) -> None:
        super().__init__(graph, (), names, aliases)
        self._partners = partners

    def rewrite(self, node: Node) -> Sequence[Tensor]:
        if node.outputs[0] in self.new:
            return [self.new[y] for y in node.outputs]
        if (partner := self._partners.get(node)) is None:
            return super().rewrite(node)
        assert isinstance(node.op, Recurrent) and isinstance(partner.op, Recurrent)
        ahead, behind = (partner, node) if node.op.reverse else (node, partner)
        op = Bidirectional(partner.op if node.op.reverse else node.op)
        inputs = [self.new.get(x, x) for x in (*ahead.inputs, *behind.inputs[1:])]
        outputs = [*ahead.outputs, *behind.outputs]
        self.new.update(zip(outputs, self._add(op, inputs, outputs)))
        return [self.new[y] for y in node.outputs]
