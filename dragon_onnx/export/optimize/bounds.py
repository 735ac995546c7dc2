"""Worst-case bounds for each channel: how large its values get, and how much a change matters.

Both are float64 vectors with a value per channel, or one value for all.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

import numpy as np

from dragon_onnx.core import reference
from dragon_onnx.core.graph import FLOAT, Array, Graph, Node, Tensor
from dragon_onnx.export.optimize.affine import as_affine
from dragon_onnx.ops.activation import Clip, Elu, Gelu, HardSigmoid, Mish, PRelu, Relu
from dragon_onnx.ops.convolution import Conv, ConvTranspose
from dragon_onnx.ops.elementwise import Apply, Cast, Elementwise
from dragon_onnx.ops.joining import Pad
from dragon_onnx.ops.linear import WEIGHTS_PER_STEP, Dense
from dragon_onnx.ops.normalization import BatchNorm
from dragon_onnx.ops.pooling import AveragePool, MaxPool, Pool
from dragon_onnx.ops.reduction import Reduce
from dragon_onnx.ops.resize import Resize

LARGEST_INPUT = 2.0**24  # assumed of float inputs, unless a sample is larger
_ABSORBED = 2.0**-26  # adding less than this share of a float32 leaves it as it is
# Infinity would give NaN with a weight of 0. No float32 factor brings this one back into range.
_UNBOUNDED = np.array([1e150])
_FLOAT_RANGE = float(np.finfo(FLOAT).max)


@dataclass(frozen=True)
class Product:
    """A convolution or inner product with constant float32 weights.

    The weights are seen as (groups, rows, columns, taps). Rows are outputs and columns are inputs,
    or the other way round.
    """

    node: Node
    groups: int
    rows_are_outputs: bool

    @classmethod
    def of(cls, node: Node) -> Product | None:
        op = node.op
        if not isinstance(op, Conv | ConvTranspose | Dense) or node.outputs[0].dtype != FLOAT:
            return None
        if node.inputs[0].constant or not all(x.constant and x.size for x in node.inputs[1:]):
            return None
        if isinstance(op, Dense):
            return cls(node, 1, op.transposed)
        return cls(node, op.groups, isinstance(op, Conv))

    @property
    def weights(self) -> Tensor:
        return self.node.inputs[1]

    @property
    def inputs_per_output(self) -> int:
        rows, columns = self.weights.shape[:2]
        return columns if self.rows_are_outputs else rows // self.groups

    def bias(self) -> Array:
        biases = self.node.inputs[2:]
        return np.abs(reference.value_of(biases[0]), dtype=np.float64) if biases else np.zeros(1)

    def by_row(self, vector: Array) -> Array:
        return np.broadcast_to(vector, self.weights.shape[0]).reshape(self.groups, -1)

    def by_column(self, vector: Array) -> Array:
        return np.broadcast_to(vector, self.groups * self.weights.shape[1]).reshape(self.groups, -1)

    def magnitudes(self) -> Iterator[tuple[slice, Array]]:
        """Yield the weights' absolute values, some rows at a time, so that memory stays flat."""
        weights = self.weights
        values = reference.value_of(weights) if weights.stored is None else weights.stored
        count, columns, taps = len(values), weights.shape[1], prod(weights.shape[2:])
        step = count if self.groups > 1 else max(WEIGHTS_PER_STEP // (columns * taps), 1)
        for start in range(0, count, step):
            rows = slice(start, start + step)
            yield rows, np.abs(values[rows]).reshape(self.groups, -1, columns, taps)

    def weighted(self, vector: Array, *, forward: bool) -> Array:
        """Multiply by the absolute weights: from inputs to outputs, or the other way."""
        blocks = ((rows, x.sum(3, np.float64)) for rows, x in self.magnitudes())
        if forward == self.rows_are_outputs:
            columns = self.by_column(vector)[..., None]
            return np.concatenate([(x @ columns).ravel() for _, x in blocks])
        return np.ravel(sum(self.by_row(vector)[:, None, rows] @ x for rows, x in blocks))


class _Slopes(NamedTuple):
    """A result changes by at most the sum of each input's change times its slope.

    Its magnitude is at most the same sum of the inputs' magnitudes, plus `offset`, or `ceiling`.
    """

    slopes: list[Array | float]  # for the first inputs; the others have no effect
    offset: Array | float = 0.0
    ceiling: float = np.inf


class Bounds:
    """The bounds of a graph's tensors. Around an operator without a rule, there are none."""

    def __init__(self, graph: Graph) -> None:
        self._magnitudes = {x: _input_magnitude(x) for x in graph.inputs.values()}
        self._sensitivities = dict.fromkeys(graph.outputs.values(), _UNBOUNDED)
        nodes = [node for node in graph.nodes if not all(y.constant for y in node.outputs)]
        with np.errstate(all="ignore"):
            for node in nodes:
                self._magnitudes.update(dict.fromkeys(node.outputs, _limited(self._forward(node))))
            for node in reversed(nodes):
                for x, found in zip(node.inputs, self._backward(node)):
                    self._sensitivities[x] = np.maximum(_limited(found), self._sensitivity(x))

    def magnitude(self, x: Tensor) -> Array:
        """Return a bound of the tensor's absolute values."""
        if x.constant:
            return _limited(np.array([np.abs(reference.value_of(x), dtype=float).max(initial=0)]))
        return self._magnitudes.get(x, _UNBOUNDED)

    def sensitivity(self, product: Product, *, by_own_bias: bool = False) -> Array:
        """Return 1 / the change of each output that is lost in a bias: its own, or later ones."""
        with np.errstate(all="ignore"):
            own = _limited(1 / (_ABSORBED * product.bias()))
        return own if by_own_bias else np.minimum(own, self._sensitivity(product.node.outputs[0]))

    def _sensitivity(self, x: Tensor) -> Array:
        return self._sensitivities.get(x, np.array([1 / _FLOAT_RANGE]))

    def _forward(self, node: Node) -> Array:
        if product := Product.of(node):
            return product.weighted(self.magnitude(node.inputs[0]), forward=True) + product.bias()
        if (rule := self._slopes(node)) is None:
            return _UNBOUNDED
        terms = (
            slope * _across(node, x, self.magnitude(x))
            for x, slope in zip(node.inputs, rule.slopes)
        )
        return np.minimum(sum(terms, np.zeros(1)) + rule.offset, rule.ceiling)

    def _backward(self, node: Node) -> list[Array]:
        if product := Product.of(node):
            # Half of what an output may change is shared by its inputs, and half by its weights.
            shares = 2 * product.inputs_per_output
            return [shares * product.weighted(self.sensitivity(product), forward=False)]
        if (rule := self._slopes(node)) is None:
            return [_UNBOUNDED] * len(node.inputs)
        most = np.zeros(1)
        for y in node.outputs:
            most = np.maximum(most, _across(node, node.inputs[0], self._sensitivity(y)))
        shares = len(rule.slopes)
        return [_across(node, x, shares * k * most) for x, k in zip(node.inputs, rule.slopes)]

    def _slopes(self, node: Node) -> _Slopes | None:
        op, inputs = node.op, node.inputs
        if any(y.dtype != FLOAT for y in node.outputs):
            return None
        if (affine := as_affine(node)) and affine.x is inputs[0]:
            offset = np.abs(affine.mean * affine.scale) + np.abs(affine.shift)
            return _Slopes([np.abs(affine.scale)], offset)
        if isinstance(op, Apply) and op.name == "Mul":
            return _Slopes([_across(node, x, self.magnitude(x)) for x in inputs[::-1]])
        if isinstance(op, PRelu) and inputs[1].constant:
            return _Slopes([np.maximum(self.magnitude(inputs[1]), 1)])
        return _fixed_slopes(node)


def _fixed_slopes(node: Node) -> _Slopes | None:
    op = node.op
    name = op.name if isinstance(op, Apply) else op.kind if isinstance(op, Reduce) else None
    if op.moves_values or name in ("Add", "Sub", "Max", "Min", "Mean", "Abs", "Neg"):
        return _Slopes([1.0] * len(node.inputs))
    if isinstance(op, Cast | AveragePool | Resize):
        return _Slopes([1.0])
    if isinstance(op, MaxPool):  # a window that holds only padding gives the lowest float
        pool = op.trimmed(node.inputs[0].shape)
        pads = zip(pool.before, pool.after, pool.kernel)
        is_filled = not pool.has_dynamic_pads() and all(max(b, a) < k for b, a, k in pads)
        return _Slopes([1.0]) if is_filled else None
    if isinstance(op, Pad):
        return _Slopes([1.0], abs(op.value))
    if isinstance(op, Relu):
        return _Slopes([max(abs(op.slope), 1)])
    if isinstance(op, Elu):
        return _Slopes([abs(op.gamma) * max(abs(op.alpha), 1)])
    if isinstance(op, Gelu | Mish):
        return _Slopes([1.2])  # their steepest slopes are 1.13 and 1.09
    if isinstance(op, Clip):
        low, high = -np.inf if op.low is None else op.low, np.inf if op.high is None else op.high
        return _Slopes([1.0], max(low, -high, 0), max(abs(low), abs(high)))
    if isinstance(op, HardSigmoid):
        return _Slopes([abs(op.alpha)], 1, 1)
    return _Slopes([1.0], 1, 1) if name in ("Sigmoid", "Tanh") else None


def _across(node: Node, x: Tensor, vector: Array) -> Array:
    """Carry a vector between an input and the result. If channels move, one value is for all."""
    y = node.outputs[0]
    is_channelwise = isinstance(node.op, Elementwise | Pool | Resize | BatchNorm)
    if is_channelwise and x.rank == y.rank > 1 and x.shape[1] == y.shape[1]:
        return vector
    return np.array([vector.max(initial=0)])


def _input_magnitude(x: Tensor) -> Array:
    if x.dtype.kind in "iu":
        return np.array([np.iinfo(x.dtype).max + 1.0])
    known = [LARGEST_INPUT, *(x.known_range or ())]
    if x.sample is not None:
        known.append(np.abs(x.sample).max(initial=0))
    return _limited(np.array([np.abs(np.array(known, float)).max()]))


def _limited(vector: Array) -> Array:
    """Count NaN, and what exceeds float32, as unbounded."""
    return np.where(vector < _FLOAT_RANGE, vector, _UNBOUNDED)
