"""Quantise some of a model's nodes to static QDQ."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from onnx import NodeProto, helper

from dragon_onnx.core.graph import FLOAT, Array
from dragon_onnx.export.assemble import Assembly, Initializer
from dragon_onnx.precision import weights
from dragon_onnx.precision.calibration import STEPS, Statistics
from dragon_onnx.precision.network import WEIGHT_PLACES, Network, Scheme

LOWEST_OPSET = 13  # with a scale for each channel
LARGEST = float(np.finfo(FLOAT).max) / 4  # so that the width of a range is finite
_MOVES = "MaxPool Pad Resize Slice Split Reshape Flatten Squeeze Unsqueeze Transpose"
_OTHERS = """Conv ConvTranspose Gemm MatMul Gather Relu LeakyRelu Clip Add Mul Concat AveragePool
    GlobalAveragePool"""
SCHEME = Scheme({*_MOVES.split(), *_OTHERS.split()}, rounds_operands=False)
_LARGEST_BIAS = 2**30  # leaves half of an int32 for the sum of products


def in_int8(
    network: Network,
    nodes: Sequence[NodeProto],
    statistics: Mapping[str, Statistics],
    *,
    symmetric: bool = False,
) -> Assembly:
    """Quantise those nodes. What other nodes read of the same inputs stays exact.

    `symmetric` gives TensorRT's form: signed results, zero points of 0, and biases in float32.
    """
    edit = _Edit(network, nodes, statistics, symmetric)
    for node in nodes:
        edit.add(node)
    return network.rebuilt(nodes, edit.nodes, edit.weights)


def is_affine(node: NodeProto) -> bool:
    """Whether it weighs the channels of its input, and adds a bias for each of its own."""
    factors = [_attribute(node, name, 1) for name in ("alpha", "beta")]
    is_plain = factors == [1, 1] and not _attribute(node, "transA", 0)
    return node.op_type in ("Conv", "Gemm") and is_plain


class _Grid(NamedTuple):
    """The values that a quantised tensor can take."""

    scale: float
    zero_point: int


class _Edit:
    def __init__(
        self,
        network: Network,
        nodes: Sequence[NodeProto],
        statistics: Mapping[str, Statistics],
        symmetric: bool,
    ) -> None:
        self.network, self.statistics, self.symmetric = network, statistics, symmetric
        # With signed results, onnxruntime on x86 runs a branching net partly in floats.
        self.dtype = np.dtype("int8" if symmetric else "uint8")
        self.inner, self.names = {node.name for node in nodes}, network.fresh_names()
        self.nodes: list[NodeProto] = []
        self.weights: list[Initializer] = []
        self._rounded: dict[str, str] = {}  # what quantised nodes read in a tensor's place
        self._grids: dict[str, _Grid] = {}
        self._stored: dict[object, str] = {}  # so that what layers share is stored once

    def add(self, old: NodeProto) -> None:
        node = NodeProto()
        node.CopyFrom(old)
        has_weights = old.op_type in WEIGHT_PLACES
        operands = self.network.floats(old.input[:1]) if has_weights else self.network.operands(old)
        for place, name in enumerate(old.input):
            if name in operands and name not in self.network.weights:
                node.input[place] = self._rounded.get(name) or self._round(name, name)
        self.nodes.append(node)
        if old.op_type == "Gather":
            self._quantise_table(node)
        elif has_weights:
            self._quantise_weights(node, old.input[0])
        if old.op_type == "Gemm" and is_affine(old) and self._is_last(old.output[0]):
            # Its result needs no rounding. With a float bias, onnxruntime would multiply in floats.
            if len(node.input) > 2:
                node.output[0] = self.names.fresh("q")
                self._node("Add", [node.output[0], node.input.pop()], old.output[0])
            return
        for place, name in enumerate(old.output):
            if _keeps_values(old):
                self._grids[name] = self._grid(old.input[0])
            elif self._only_reader(name, "Relu", "Clip"):  # runtimes fuse it, and round once
                self._rounded[name] = name
                continue
            node.output[place] = self.names.fresh("q")
            self._round(name, node.output[place], name)

    def _only_reader(self, name: str, *kinds: str) -> NodeProto | None:
        readers = self.network.readers[name]
        if len(readers) != 1 or name in self.network.outputs:
            return None
        return readers[0] if readers[0].name in self.inner and readers[0].op_type in kinds else None

    def _is_last(self, name: str) -> bool:
        """Whether no quantised node reads it."""
        return self.inner.isdisjoint(node.name for node in self.network.readers[name])

    def _grid(self, name: str) -> _Grid:
        if name not in self._grids:
            # On the grid of their Concat, its inputs are rounded once, and then only copied.
            if concat := self._only_reader(name, "Concat"):
                self._grids[name] = self._grid(concat.output[0])
            elif self._is_last(name):  # its rare extremes may be the answers, as in a detector
                self._grids[name] = self._covering(*self.statistics[name].extremes())
            else:
                self._grids[name] = self._covering(
                    *self.statistics[name].best_range(self.symmetric)
                )
        return self._grids[name]

    def _covering(self, low: float, high: float) -> _Grid:
        step = max(-low, high) / weights.EIGHT_BITS if self.symmetric else (high - low) / STEPS
        scale = float(np.float32(max(step or 1, weights.SMALLEST_SCALE)))
        return _Grid(scale, 0 if self.symmetric else round(-low / scale))

    def _round(self, name: str, source: str, result: str = "") -> str:
        grid = self._grid_inputs(name)
        integers = self._node("QuantizeLinear", [source, *grid])
        self._rounded[name] = self._node("DequantizeLinear", [integers, *grid], result)
        return self._rounded[name]

    def _grid_inputs(self, name: str) -> list[str]:
        grid = zip(self._grid(name), (FLOAT, self.dtype))
        return [self._constant(np.array(value, dtype)) for value, dtype in grid]

    def _quantise_table(self, node: NodeProto) -> None:
        """Put an embedding on its result's grid, so that a runtime can look up the integers."""
        name = node.input[0]
        values = self.network.weights[name].load()
        low, high = float(values.min(initial=0)), float(values.max(initial=0))
        grid = self._grids[name] = self._grids[node.output[0]] = self._covering(low, high)
        steps = np.minimum(np.rint(values / grid.scale) + grid.zero_point, STEPS)
        table = self._constant(steps.astype(self.dtype), name)
        node.input[0] = self._node("DequantizeLinear", [table, *self._grid_inputs(name)])

    def _quantise_weights(self, node: NodeProto, source: str) -> None:
        """Round the weights, and let the bias make up for their mean error."""
        values = self.network.weights[node.input[1]].load()
        axis = _channel_axis(node, values.ndim)
        by_output = values[None] if axis is None else np.moveaxis(values, axis, 0)
        kernels = by_output.reshape(*by_output.shape[:2], -1)
        if node.op_type != "Conv":
            kernels = kernels.reshape(len(kernels), -1, 1)
        # Depthwise kernels multiply in 32 bits.
        is_depthwise = kernels.shape[1] == 1 < len(kernels) == _attribute(node, "group", 1)
        limit = weights.EIGHT_BITS if is_depthwise else weights.SEVEN_BITS
        bias = self._bias(node, len(kernels)) if source in self.statistics else None
        if bias is None:
            rounded = weights.rounded(kernels, limit)
        else:
            step = self._grid(source).scale
            rounded = weights.rounded(kernels, limit, np.abs(bias) / (step * _LARGEST_BIAS))
            bias = bias - rounded.mean_error(self.statistics[source].mean)
            if self.symmetric or node.op_type == "Gemm":  # OpenCV cannot load an int32 one there
                node.input[2:] = [self._constant(bias)]
            else:
                scales = rounded.scales * np.float32(step)
                steps = self._constant(np.rint(bias / scales).astype(np.int32))
                node.input[2:] = [self._dequantised(steps, np.int32, scales, 0)]
        integers = rounded.integers.reshape(by_output.shape)
        integers = integers[0] if axis is None else np.moveaxis(integers, 0, axis)
        stored = self._constant(
            integers, (node.input[1], node.op_type, axis, rounded.scales.tobytes())
        )
        node.input[1] = self._dequantised(stored, np.int8, rounded.scales, axis)

    def _bias(self, node: NodeProto, channels: int) -> Array | None:
        """Return a bias that can be corrected. If the node has none, it is zeros."""
        if not is_affine(node):
            return None
        if not any(node.input[2:]):
            return np.zeros(channels, FLOAT)
        bias = self.network.weights.get(node.input[2])
        return bias.load() if bias and bias.shape == (channels,) else None

    def _dequantised(self, name: str, dtype: type, scales: Array, axis: int | None) -> str:
        scales = scales.reshape(()) if axis is None else scales
        inputs = [name, self._constant(scales), self._constant(np.zeros(scales.shape, dtype))]
        return self._node("DequantizeLinear", inputs, axis=axis)

    def _constant(self, values: Array, key: object = None) -> str:
        """Add an initializer. `key` stands for the values of a large one."""
        key = key or (values.dtype, values.shape, values.tobytes())
        if key not in self._stored:
            name = self._stored[key] = self.names.fresh("w")
            stored = np.asarray(values, order="C")
            self.weights.append(Initializer(name, stored.dtype, stored.shape, lambda: stored))
        return self._stored[key]

    def _node(self, kind: str, inputs: list[str], result: str = "", axis: int | None = None) -> str:
        # The names are short, since in a small model long ones would be a good part of the file.
        result, name = result or self.names.fresh("q"), self.names.fresh("n")
        self.nodes.append(helper.make_node(kind, inputs, [result], name, axis=axis))
        return result


def _attribute(node: NodeProto, name: str, default: Any) -> Any:
    return next((helper.get_attribute_value(x) for x in node.attribute if x.name == name), default)


def _keeps_values(node: NodeProto) -> bool:
    """Whether it only moves or selects its first input's values, or adds zeros."""
    if node.op_type == "Pad":
        return not any(node.input[2:3])
    if node.op_type == "Resize":
        return bool(_attribute(node, "mode", b"nearest") == b"nearest")
    return node.op_type in (*_MOVES.split(), "Gather")


def _channel_axis(node: NodeProto, rank: int) -> int | None:
    """Return the axis of the weights that counts the outputs, if one does."""
    if node.op_type == "Conv" or _attribute(node, "transB", 0):
        return 0
    if node.op_type == "ConvTranspose":
        return 1 if _attribute(node, "group", 1) == 1 else None
    return 1 if rank == 2 else None
