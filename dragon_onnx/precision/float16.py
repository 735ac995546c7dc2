"""Move some of a model's nodes to float16."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from onnx import NodeProto, TensorProto, helper

from dragon_onnx.core.graph import FLOAT, Array, DType
from dragon_onnx.export.assemble import Assembly, Initializer
from dragon_onnx.precision.network import WEIGHT_PLACES, Network, Scheme

HALF = np.dtype("float16")
LARGEST = float(np.finfo(HALF).max) / 2  # other inputs may give more than the samples do
_PLAIN = """Relu LeakyRelu PRelu Elu Selu Sigmoid HardSigmoid HardSwish Tanh Clip Abs Neg
    Add Sub Mul Sum Max Min BatchNormalization MaxPool AveragePool GlobalMaxPool GlobalAveragePool
    Concat Split Slice Pad Resize Reshape Flatten Squeeze Unsqueeze Transpose Identity
    DepthToSpace SpaceToDepth"""
SCHEME = Scheme({*WEIGHT_PLACES, *_PLAIN.split()}, rounds_operands=True)


def in_float16(network: Network, nodes: Sequence[NodeProto]) -> Assembly:
    """Convert those nodes to float16, with casts where they meet the others."""
    # onnxruntime 1.32 crashes as it loads a float16 MatMul of some float16 Transposes.
    factors = {name for node in nodes if node.op_type == "MatMul" for name in node.input}
    nodes = [x for x in nodes if x.op_type != "Transpose" or x.output[0] not in factors]
    edit, outside = _Edit(network), network.read_outside(nodes)
    halves: dict[str, str] = {}
    for node in nodes:
        operands = network.operands(node)
        for name in (name for name in operands if name not in halves):
            is_weight = name in network.weights
            halves[name] = edit.weight(name, HALF) if is_weight else edit.cast(name, HALF)
        for name in filter(None, node.output):
            halves[name] = edit.names.fresh(f"{name}/float16") if name in outside else name
            if name in outside:
                edit.cast(halves[name], FLOAT, name)
        inputs = [halves[name] if name in operands else name for name in node.input]
        edit.copy(node, inputs, [halves.get(name, "") for name in node.output])
    return network.rebuilt(nodes, edit.nodes, edit.weights)


def as_on_a_device(network: Network, nodes: Sequence[NodeProto]) -> Assembly:
    """Return a float32 model that rounds and overflows as `in_float16` does on a device.

    On most processors, onnxruntime runs float16 nodes in float32 and hides both.
    """
    edit = _Edit(network)
    rounded: dict[str, str] = {}
    for node in nodes:
        operands = network.operands(node)
        for name in (name for name in operands if name not in rounded):
            is_weight = name in network.weights
            rounded[name] = edit.weight(name, FLOAT) if is_weight else edit.round(name)
        exact = [name and edit.names.fresh(f"{name}/exact") for name in node.output]
        edit.copy(node, [rounded[x] if x in operands else x for x in node.input], exact)
        rounded.update((new, edit.round(old, new)) for old, new in zip(exact, node.output) if old)
    return network.rebuilt(nodes, edit.nodes, edit.weights)


@dataclass
class _Edit:
    network: Network
    nodes: list[NodeProto] = field(default_factory=list)
    weights: list[Initializer] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.names = self.network.fresh_names()

    def copy(self, node: NodeProto, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        self.nodes.append(helper.make_node(node.op_type, inputs, outputs, node.name))
        self.nodes[-1].attribute.extend(node.attribute)

    def cast(self, name: str, dtype: DType, result: str | None = None) -> str:
        result = result or self.names.fresh(f"{name}/{dtype}")
        to = TensorProto.FLOAT16 if dtype == HALF else TensorProto.FLOAT
        own = self.names.fresh(f"{result}/Cast")
        self.nodes.append(helper.make_node("Cast", [name], [result], own, to=to))
        return result

    def round(self, name: str, result: str | None = None) -> str:
        return self.cast(self.cast(name, HALF), FLOAT, result)

    def weight(self, name: str, dtype: DType) -> str:
        """Add the weight's values as float16 has them, in that type."""
        weight = self.network.weights[name]

        def load() -> Array:
            return weight.load().astype(HALF).astype(dtype, copy=False)

        self.weights.append(
            Initializer(self.names.fresh(f"{name}/float16"), dtype, weight.shape, load)
        )
        return self.weights[-1].name
