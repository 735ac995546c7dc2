"""Give tensors shapes whose batch axis pnnx cannot mistake.

ncnn holds a batch of tensors of up to four axes. pnnx guesses each tensor's batch axis from its
neighbours, and gives wrong numbers for a node that works along that axis, or broadcasts across it.
So every tensor here has the batch as axis 0, which is 1 where the model has no such axis. Only the
order of a tensor's values is kept: each reader asks for the shape that suits it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from dragon_onnx.core.graph import FLOAT
from dragon_onnx.core.sizes import Shape
from dragon_onnx.export.targets.forms import operands
from dragon_onnx.export.targets.ncnn_forms import LARGEST
from dragon_onnx.ops.builder import Builder
from dragon_onnx.ops.joining import with_size
from dragon_onnx.ops.value import OnnxNode, Value

MOST_AXES = 4  # unless pnnx sees a batch axis, as it does beside a convolution or a pool
_MOST_TERMS = 500
ARITHMETIC = (  # which pnnx joins into formulas
    *("Abs", "Acos", "Add", "Asin", "Atan", "Ceil", "Cos", "Cosh", "Div", "Erf", "Exp", "Floor"),
    *("Log", "Max", "Min", "Mul", "Reciprocal", "Round", "Sign", "Sin", "Sinh", "Sqrt", "Sub"),
    "Tan",
)
WINDOWED = ("Conv", "ConvTranspose", "MaxPool", "AveragePool")


class _Builder(Builder):
    def __init__(self, opset: int) -> None:
        super().__init__(opset)
        self._results: dict[object, list[Value]] = {}
        self._terms: Counter[Value | None] = Counter()

    def add(self, node: OnnxNode) -> list[Value]:
        """Add no node twice: pnnx searches the whole graph again for each one that it merges."""
        key = node.type, *node.inputs, repr(node.attributes)
        if key not in self._results:
            self._results[key] = [self._cut_short(node, *super().add(node))]
        return self._results[key]

    def _cut_short(self, node: OnnxNode, y: Value) -> Value:
        """End a long formula. pnnx spells it out as a name, which may double with each step."""
        if node.type in ARITHMETIC or node.type in ("Reshape", "Transpose"):
            self._terms[y] = 1 + sum(self._terms[x] for x in node.inputs)
        return self.Clip(y, -LARGEST, LARGEST) if self._terms[y] > _MOST_TERMS else y

    def Identity(self, x: Value) -> Value:
        """Copy a port in a way that pnnx can neither drop nor merge with another copy."""
        y = self.Clip(x, -LARGEST * (1 - len(self.nodes) / 2**23), LARGEST)
        return self.AveragePool(y, kernel_shape=[1, 1, 1]) if x.rank > MOST_AXES else y


class Views:
    """Where each tensor of the old graph is placed in the new one, and its other shapes."""

    def __init__(self, opset: int, inputs: list[Value], has_parts: bool) -> None:
        self.g = _Builder(opset)
        self.ports = {x: replace(x, builder=self.g) for x in inputs}
        self.placed: dict[Value, Value] = {}
        self.changes_batch = False
        self._views: dict[tuple[Value, Shape], Value] = {}
        self._kinds: dict[Value, object] = {x: x for x in self.ports.values()}
        self._ends = set(self._kinds.values())
        for x, port in self.ports.items():
            self.g.scope = x.name
            y = port if x.rank > 1 else self._reshape(port, (1, prod(x.shape)))
            self.placed[x] = self._anchored(y) if has_parts or x.rank > MOST_AXES else y

    def emit(self, kind: str, shape: Sequence[int], *inputs: Any, **attributes: Any) -> Value:
        [y] = self.g.emit(kind, 1, *inputs, **attributes)
        y.shape = tuple(shape)
        return y

    def _reshape(self, x: Value, shape: Shape) -> Value:
        if not shape:  # pnnx cannot read an empty shape
            return self.emit("ReduceMax", (), self._reshape(x, (1,)), axes=[0], keepdims=0)
        return x if x.shape == shape else self.emit("Reshape", shape, x, np.array(shape, np.int64))

    def _anchored(self, x: Value) -> Value:
        """Show pnnx that axis 0 is the batch, by a pool that changes nothing."""
        image = self._reshape(x, (x.shape[0], *[1] * (4 - x.rank), *x.shape[1:]))
        y = self.emit("AveragePool", image.shape, image, kernel_shape=[1] * (image.rank - 2))
        return self._reshape(y, x.shape)

    def view(self, x: Value, shape: Sequence[int]) -> Value:
        """Return the values of a tensor of the old graph in a shape."""
        source, shape = self.placed.get(x, x), tuple(shape)
        if (source, shape) not in self._views:
            view = self._constant(x, shape) if x.load else self._reshaped(source, shape)
            self._views[source, shape] = view
        return self._views[source, shape]

    def _constant(self, x: Value, shape: Shape) -> Value:
        load = x.load
        assert load is not None
        if prod(shape) == 1:  # pnnx writes it as text, and reads neither infinities nor subnormals
            number = np.clip(load().astype(FLOAT), -LARGEST, LARGEST)
            return self.g.constant(np.where(abs(number) < 1e-37, 0, number).reshape(shape), FLOAT)
        if (x.shape, x.dtype) == (shape, FLOAT):
            return replace(x, builder=self.g)
        return Value(self.g, FLOAT, x.name, shape, lambda: load().astype(FLOAT).reshape(shape))

    def _reshaped(self, x: Value, shape: Shape) -> Value:
        if len(shape) < 2 or x.rank < 2 or x.shape[0] == shape[0]:
            return self._reshape(x, shape)
        # The batch can change only by way of a vector, which has none.
        size, self.changes_batch = prod(shape), True
        if size in (x.shape[0], shape[0]):  # pnnx would take the vector itself for the batch
            column = self._reshape(x, (x.shape[0], size // x.shape[0], 1))
            pairs = self.emit("Concat", with_size(column.shape, 2, 2), column, column, axis=2)
            pairs = self._reshaped(pairs, (shape[0], size // shape[0], 2))
            first = self.emit("Slice", with_size(pairs.shape, 2, 1), pairs, [0], [1], [2])
            return self._reshape(first, shape)
        # pnnx drops this Transpose, but only after it has merged neighbouring Reshapes.
        vector = self.emit("Transpose", [size], self._reshape(x, (size,)), perm=[0])
        return self._anchored(self._reshape(vector, shape))

    def batch(self, *inputs: Value) -> int:
        """Return the batch that the tensors have both as their first axis and as placed, or 1."""
        sizes = {x.shape[0] if x.rank > 1 and not x.load else 1 for x in inputs}
        sizes |= {self.placed[x].shape[0] for x in inputs if not x.load}
        return sizes.pop() if len(sizes) == 1 else 1

    def _computed(self, constant: Value) -> Value:
        """Return a constant as the result of a node, by adding an input's first value times 0."""
        first = next(iter(self.ports))
        flat = self.view(first, (1, size := prod(first.shape)))
        one = self.emit("Slice", (1, 1), flat, [0], [1], [1]) if size > 1 else flat
        zero = self._reshape(self.emit("Clip", (1, 1), one, 0, 0), (1,) * constant.rank)
        return self.emit("Add", constant.shape, zero, constant)

    def _as_tensor(self, x: Value) -> Value:
        """pnnx makes a number of a constant with one value, which only arithmetic can take."""
        return self._computed(x) if x.load and prod(x.shape) == 1 else x

    def output(self, x: Value) -> Value:
        """Return an output, which must be computed, and be unlike any other port."""
        if x.load:
            y = self._reshaped(self._computed(self.view(x, (1, prod(x.shape)))), x.shape)
        else:
            y = self.view(x, x.shape)
        source = self.g.producers.get(y)
        if x.rank > MOST_AXES and (source is None or source.type not in WINDOWED):
            y = self._anchored(y)
        if (kind := self._kind_of(y)) in self._ends:
            y = self.emit("Clip", y.shape, y, -LARGEST * (1 - len(self.g.nodes) / 2**23), LARGEST)
        self._ends.add(kind)
        return y

    def _kind_of(self, x: Value) -> object:
        """Return the same for any two tensors that pnnx's simplifications might merge."""
        numbers: dict[object, int] = {}
        kinds = dict(self._kinds)
        for node in self.g.nodes:
            [y], read = node.outputs, tuple(kinds[z] for z in operands(node) if not z.load)
            may_vanish = ("Reshape", "Transpose", "Add", "Sub", "Mul", "Div")
            is_thin = len(read) == 1 and node.type in may_vanish
            key = node.type, prod(y.shape), read
            kinds[y] = read[0] if is_thin else numbers.setdefault(key, len(numbers))
        return kinds[x]
