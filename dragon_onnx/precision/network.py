"""Analyse the float32 model: which nodes may be reduced, and which layer each belongs to."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter

import onnx
from onnx import NodeProto, helper

from dragon_onnx.core.graph import Graph, Names
from dragon_onnx.export.assemble import Assembly, Initializer
from dragon_onnx.ops import detection
from dragon_onnx.ops.schema import element_type

# Operators that apply weights, and the input that holds those.
WEIGHT_PLACES = dict.fromkeys(("Conv", "ConvTranspose", "Gemm", "MatMul", "LSTM", "GRU", "RNN"), 1)
WEIGHT_PLACES["Gather"] = 0


@dataclass(frozen=True)
class Scheme:
    """The operators that a precision supports."""

    operators: Collection[str]
    rounds_operands: bool  # whether a constant that is no weight may be rounded too


class Network:
    def __init__(self, assembly: Assembly, graph: Graph) -> None:
        """`graph` holds the operators that the assembly was translated from."""
        self.assembly, self.nodes = assembly, list(assembly.model.graph.node)
        self.weights = {weight.name: weight for weight in assembly.weights}
        self.outputs = [output.name for output in assembly.model.graph.output]
        self.types = _element_types(assembly)
        self.readers = defaultdict[str, list[NodeProto]](list)
        for node in self.nodes:
            for name in dict.fromkeys(reads(node)):
                self.readers[name].append(node)
        self.layers = self._layers(graph)
        detectors = {
            node.origin.name
            for node in graph.nodes
            if node.origin and type(node.op).__module__.startswith(detection.__name__)
        }
        self._others = [node for node in self.nodes if self.layer_of(node) not in detectors]
        self._weighted = {node.name for node in self._others if self._applies_weights(node)}

    def layer_of(self, node: NodeProto) -> str:
        return self.layers[node.name]

    def weighted_layers(self, nodes: Iterable[NodeProto]) -> list[str]:
        return list(dict.fromkeys(self.layer_of(x) for x in nodes if x.name in self._weighted))

    def floats(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if self.types.get(name) == onnx.TensorProto.FLOAT]

    def operands(self, node: NodeProto) -> list[str]:
        """Return the inputs that have the type of the results. Resize's scales do not."""
        return self.floats(node.input[:1] if node.op_type == "Resize" else node.input)

    def reducible(self, scheme: Scheme, kept: Collection[str] = ()) -> list[NodeProto]:
        """Return the nodes that apply weights, and the plain ones on the way between those.

        So preprocessing, sizes, and all after the last weights, such as a softmax or the decoding
        and suppression of boxes, stay as they are.
        """
        weighted_layers = set(self.weighted_layers(self.nodes))
        # A normalisation's squares and sums would overflow long before its input does.
        delicate = {
            self.layer_of(node)
            for node in self._others
            if node.op_type not in scheme.operators and self.floats(node.output)
        } - weighted_layers
        before_weights, reduced, found = self._before_weights(), set[str](), []
        for node in self._others:
            layer = self.layer_of(node)
            if node.op_type not in scheme.operators or layer in kept or layer in delicate:
                continue
            operands = self.operands(node)
            computed = [name for name in operands if name not in self.weights]
            follows = bool(computed) and reduced.issuperset(computed)
            if not scheme.rounds_operands and node.op_type not in ("Clip", "Pad"):
                follows &= computed == operands and node.op_type not in WEIGHT_PLACES
            # With a last ReLU, int8 spends no steps on negative values.
            is_int8_relu = node.op_type == "Relu" and not scheme.rounds_operands
            follows &= node.name in before_weights or is_int8_relu
            follows &= self.floats(node.output) == node.output
            if follows or node.name in self._weighted:
                reduced.update(node.output)
                found.append(node)
        return found

    def read_outside(self, inner: Sequence[NodeProto]) -> set[str]:
        """Return the outputs, and the tensors that any other node reads."""
        names = {node.name for node in inner}
        return {*self.outputs, *(x for n in self.nodes if n.name not in names for x in reads(n))}

    def fresh_names(self) -> Names:
        return Names([*self.types, *self.layers, *(x for n in self.nodes for x in _defines(n))])

    def rebuilt(
        self, old: Sequence[NodeProto], new: Sequence[NodeProto], weights: Iterable[Initializer]
    ) -> Assembly:
        """Return the model with some nodes replaced, and with those weights that it then reads."""
        gone = {node.name for node in old}
        nodes = _in_running_order([*(x for x in self.nodes if x.name not in gone), *new])
        model = onnx.ModelProto()
        model.CopyFrom(self.assembly.model)
        del model.graph.node[:]
        model.graph.node.extend(nodes)
        read = {name for node in nodes for name in reads(node)}
        known = self.weights | {weight.name: weight for weight in weights}
        return Assembly(model, [x for name, x in known.items() if name in read], {})

    def _applies_weights(self, node: NodeProto) -> bool:
        if node.op_type not in WEIGHT_PLACES:
            return False
        name = node.input[WEIGHT_PLACES[node.op_type]]
        weight = self.weights.get(name)
        return weight is not None and len(weight.shape) > 1 and bool(self.floats([name]))

    def _before_weights(self) -> set[str]:
        wanted, found = set[str](), set()
        for node in reversed(self.nodes):
            if node.name in self._weighted or not wanted.isdisjoint(node.output):
                wanted.update(reads(node))
                found.add(node.name)
        return found

    def _layers(self, graph: Graph) -> dict[str, str]:
        """Map nodes to layers. An operator's nodes are adjacent, and the last gives its result."""
        results = {
            info.name: node.origin.name
            for node in reversed(graph.nodes)
            for tensor in node.outputs
            if node.origin and (info := self.assembly.computed.get(tensor.name))
        }
        layers, layer = {}, ""
        for proto in reversed(self.nodes):
            layer = next((results[name] for name in proto.output if name in results), layer)
            layers[proto.name] = layer
        return layers


def _inner_nodes(node: NodeProto) -> Iterator[NodeProto]:
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield inner
            yield from _inner_nodes(inner)


def reads(node: NodeProto) -> list[str]:
    """Return a node's inputs, and those of its subgraphs' nodes."""
    return [name for x in (node, *_inner_nodes(node)) for name in x.input if name]


def _defines(node: NodeProto) -> list[str]:
    return [name for x in (node, *_inner_nodes(node)) for name in (*x.input, *x.output)]


def _in_running_order(nodes: Sequence[NodeProto]) -> list[NodeProto]:
    makers = {name: place for place, node in enumerate(nodes) for name in node.output}
    needs = {i: [makers[x] for x in reads(node) if x in makers] for i, node in enumerate(nodes)}
    return [nodes[place] for place in TopologicalSorter(needs).static_order()]


def _element_types(assembly: Assembly) -> dict[str, int]:
    model = onnx.ModelProto()
    model.CopyFrom(assembly.model)
    model.graph.input.extend(
        helper.make_tensor_value_info(x.name, element_type(x.dtype), x.shape)
        for x in assembly.weights
    )
    graph = onnx.shape_inference.infer_shapes(model).graph
    infos = (*graph.input, *graph.value_info, *graph.output)
    return {info.name: info.type.tensor_type.elem_type for info in infos}
