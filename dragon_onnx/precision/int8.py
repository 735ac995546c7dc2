"""Quantise some of a model's nodes to static QDQ, through onnxruntime's quantiser."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np
import onnx
from onnx import NodeProto, helper, numpy_helper

from dragon_onnx.core.graph import FLOAT
from dragon_onnx.export.assemble import Assembly, Initializer
from dragon_onnx.precision.network import Network, Scheme

LOWEST_OPSET = 13  # with a scale for each channel
LARGEST = float(np.finfo(FLOAT).max) / 4  # so that the width of a range is finite
_OPERATORS = """Conv ConvTranspose Gemm MatMul Gather Relu Clip Add Mul MaxPool AveragePool
    GlobalAveragePool Concat Pad Reshape Flatten Squeeze Unsqueeze Transpose"""
SCHEME = Scheme(set(_OPERATORS.split()), rounds_operands=False)

Ranges = Mapping[str, tuple[float, float]]


def in_int8(
    network: Network, nodes: Sequence[NodeProto], ranges: Ranges, *, symmetric: bool = False
) -> Assembly:
    """Quantise those nodes. The quantiser sees only them, so other nodes' inputs stay exact.

    `symmetric` gives TensorRT's form: signed results, zero points of 0, and biases in float32.
    """
    graph = _quantised(_part(network, nodes), ranges, symmetric).graph
    _rename(graph, network, nodes)
    weights = [
        Initializer(
            x.name,
            helper.tensor_dtype_to_np_dtype(x.data_type),
            tuple(x.dims),
            partial(numpy_helper.to_array, x),
        )
        for x in graph.initializer
    ]
    return network.rebuilt(nodes, _with_float_dense_biases(graph.node, nodes), weights)


def _with_float_dense_biases(new: Sequence[NodeProto], old: Sequence[NodeProto]) -> list[NodeProto]:
    """Keep Gemm biases in float: OpenCV cannot load quantised ones; onnxruntime converts them."""
    biases = {node.name: node.input[2:] for node in old if node.op_type == "Gemm"}
    replaced = set[str]()
    for node in (node for node in new if node.name in biases):
        replaced.update(node.input[2:])
        node.input[2:] = biases[node.name]
    replaced.difference_update(name for node in new for name in node.input)
    return [node for node in new if node.output[0] not in replaced]


def _part(network: Network, nodes: Sequence[NodeProto]) -> onnx.ModelProto:
    def infos(names: Sequence[str]) -> list[onnx.ValueInfoProto]:
        return [helper.make_tensor_value_info(name, network.types[name], None) for name in names]

    made = dict.fromkeys(name for node in nodes for name in node.output)
    read = dict.fromkeys(name for node in nodes for name in node.input if name and name not in made)
    outside, weights, whole = network.read_outside(nodes), network.weights, network.assembly.model
    graph = helper.make_graph(
        nodes,
        "part",
        infos([name for name in read if name not in weights]),
        infos([name for name in made if name in outside]),
        [numpy_helper.from_array(weights[name].load(), name) for name in read if name in weights],
        value_info=infos([name for name in made if name not in outside]),
    )
    return helper.make_model(graph, opset_imports=whole.opset_import, ir_version=whole.ir_version)


def _quantised(model: onnx.ModelProto, ranges: Ranges, symmetric: bool) -> onnx.ModelProto:
    from onnxruntime import quantization
    from onnxruntime.quantization.calibrate import TensorsData

    bounds = {name: tuple(np.array([x], FLOAT) for x in pair) for name, pair in ranges.items()}
    types = quantization.QuantType
    with _root_logger_untouched():
        quantiser = quantization.QDQQuantizer(
            model,
            per_channel=True,
            # With all 8 bits of the weights, sums saturate on x86 processors that lack VNNI.
            reduce_range=True,
            weight_qType=types.QInt8,
            # With signed ones, onnxruntime on x86 runs a branching net partly in floats.
            activation_qType=types.QInt8 if symmetric else types.QUInt8,
            tensors_range=TensorsData(quantization.CalibrationMethod.MinMax, bounds),
            nodes_to_quantize=[],
            nodes_to_exclude=[],
            op_types_to_quantize=list(SCHEME.operators),
            extra_options={
                "ForceQuantizeNoInputCheck": True,
                "ActivationSymmetric": symmetric,
                "QuantizeBias": not symmetric,
            },
        )
        quantised: onnx.ModelProto = quantiser.quantize_model()
    return quantised


@contextmanager
def _root_logger_untouched() -> Iterator[None]:
    """Keep the quantiser from adding a permanent handler to the root logger."""
    handler = logging.NullHandler()
    logging.root.addHandler(handler)
    try:
        yield
    finally:
        logging.root.removeHandler(handler)


def _rename(graph: onnx.GraphProto, network: Network, old: Sequence[NodeProto]) -> None:
    """Give each layer's name back to its quantised result, and short names to new tensors.

    Before it is quantised, a result lacks the ReLU that its range implies. In a small model, the
    quantiser's own long names would be a good part of the file.
    """
    own = {name for node in old for name in node.output}
    sources = {x.output[0]: x.input[0] for x in graph.node if x.op_type == "QuantizeLinear"}
    names, new = network.fresh_names(), dict[str, str]()
    for node in graph.node:
        if node.op_type == "DequantizeLinear" and (name := sources.get(node.input[0])) in own:
            new[name], new[node.output[0]] = names.fresh("q"), name
        elif node.output[0] in network.weights:  # a bias, which others may still read as it was
            new[node.output[0]] = names.fresh("q")

    def renamed(name: str) -> str:
        if name and name not in new and name not in network.types:
            new[name] = names.fresh("q")
        return new.get(name, name)

    for node in graph.node:
        node.name = node.name if node.name in network.layers else names.fresh("n")
        node.input[:], node.output[:] = (list(map(renamed, x)) for x in (node.input, node.output))
    for tensor in graph.initializer:
        tensor.name = renamed(tensor.name)
