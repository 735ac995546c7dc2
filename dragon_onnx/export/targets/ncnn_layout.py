"""Emit a finished graph again, in float32 and in shapes whose batch axis pnnx cannot mistake.

ncnn holds a batch of tensors of up to four axes. pnnx guesses each tensor's batch axis from its
neighbours, and gives wrong numbers for a node that works along that axis, or broadcasts across it.
So every tensor here has the batch as axis 0, which is 1 where the model has no such axis, and no
node works along it. Only the order of a tensor's values is kept: each reader gives it a shape.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import groupby
from math import prod
from typing import Any

import numpy as np

from dragon_onnx.core.graph import BOOL, FLOAT, Graph
from dragon_onnx.core.sizes import Shape
from dragon_onnx.export.targets.forms import constant_input, halves, operands
from dragon_onnx.export.targets.ncnn_forms import LARGEST
from dragon_onnx.ops.builder import END, Builder
from dragon_onnx.ops.joining import with_size
from dragon_onnx.ops.value import OnnxNode, Value, needed_nodes

_MOST_AXES = 4  # unless pnnx sees a batch axis, as it does beside a convolution or a pool
_WINDOWED = ("Conv", "ConvTranspose", "MaxPool", "AveragePool")


def lay_out(graph: Graph, old: Builder) -> Builder:
    """Return a builder with new nodes. The old ones must all be of the kinds in `PLACERS`."""
    # pnnx merges equal constants, even of one part of a graph with a batch and one without. So if
    # there can be several parts, it is shown the batch in each.
    layout = _laid_out(graph, old, has_parts=len(graph.inputs) > 1)
    return (_laid_out(graph, old, has_parts=True) if layout.changes_batch else layout).g


def _laid_out(graph: Graph, old: Builder, has_parts: bool) -> _Layout:
    inputs = list(map(old.value_for, graph.inputs.values()))
    nodes = needed_nodes(old.nodes, list(map(old.value_for, graph.outputs.values())))
    layout = _Layout(old.opset, inputs, nodes, has_parts)
    g = layout.g
    for node in nodes:
        g.scope, start = node.name, len(g.nodes)
        [y], new = node.outputs, PLACERS[node.type](layout, node)
        if new.shape == y.shape and any(new in x.outputs for x in g.nodes[start:]):
            new.name = y.name
        layout.placed[y] = new
    for tensor, value in old.values.items():
        if (kept := layout.placed.get(value)) and (kept.shape, kept.dtype) == tensor.spec:
            g.values[tensor] = kept
    for name, tensor in graph.outputs.items():
        if tensor not in graph.inputs.values():
            g.scope = name
            g.values[tensor] = layout.output(old.value_for(tensor))
    g.values.update(zip(graph.inputs.values(), layout.ports.values()))
    return layout


class _Builder(Builder):
    def Identity(self, x: Value) -> Value:
        """Copy a port in a way that pnnx can neither drop nor merge with another copy."""
        y = self.Clip(x, -LARGEST * (1 - len(self.nodes) / 2**23), LARGEST)
        return self.MaxPool(y, kernel_shape=[1, 1, 1]) if x.rank > _MOST_AXES else y


class _Layout:
    def __init__(
        self, opset: int, inputs: list[Value], nodes: list[OnnxNode], has_parts: bool
    ) -> None:
        self.g = _Builder(opset)
        self.ports = {x: replace(x, builder=self.g) for x in inputs}
        self.placed: dict[Value, Value] = {}
        self.changes_batch = False
        self._uses = Counter(x for node in nodes for x in node.inputs)
        self._views: dict[tuple[Value, Shape], Value] = {}
        self._kinds: dict[Value, object] = {x: x for x in self.ports.values()}
        self._ends = set(self._kinds.values())
        for x, port in self.ports.items():
            self.g.scope = x.name
            y = port if x.rank > 1 else self._reshape(port, (1, prod(x.shape)))
            self.placed[x] = self._anchored(y) if has_parts or x.rank > _MOST_AXES else y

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
        y = self.emit("MaxPool", image.shape, image, kernel_shape=[1] * (image.rank - 2))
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
        if x.rank > _MOST_AXES and (source is None or source.type not in _WINDOWED):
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

    def same_values(self, node: OnnxNode) -> Value:
        return self.placed[operands(node)[0]]

    def elementwise(self, node: OnnxNode, formula: Callable[..., Value]) -> Value:
        views = self._broadcast(operands(node), node.outputs[0].shape)
        start = len(self.g.nodes)
        y = formula(self.g, *views)
        for new in self.g.nodes[start:]:
            new.outputs[0].shape = np.broadcast_shapes(*(x.shape for x in operands(new)))
        return y

    def _broadcast(self, inputs: list[Value], shape: Shape) -> list[Value]:
        """Return views that have one rank, of at most four axes, and one batch."""
        arrays = [x for x in inputs if not x.load or prod(x.shape) > 1]
        computed = [x for x in inputs if not x.load]
        shapes = {x: (1,) * (len(shape) - x.rank) + x.shape for x in arrays}
        placed, batch = self.placed[computed[0]].shape, self.batch(*computed)
        if any(shapes[x][:1] != ((1,) if x.load else (batch,)) for x in arrays):
            batch = 1
        if set(shapes.values()) == {shape} and (placed[0] == 1 or arrays == computed):
            shapes = dict.fromkeys(arrays, placed)
        elif not 2 <= len(shape) <= _MOST_AXES or shape[0] != batch:
            axes = [n for n in range(int(batch > 1), len(shape)) if shape[n] > 1]
            runs = [
                list(r) for _, r in groupby(axes, lambda n: [s[n] > 1 for s in shapes.values()])
            ]
            if len(runs) >= _MOST_AXES:
                return [self._expanded(x, shape, (1, prod(shape))) for x in inputs]
            shapes = {
                x: (1 if x.load else batch, *(prod(own[n] for n in run) for run in runs or [[]]))
                for x, own in shapes.items()
            }
        return [self.view(x, shapes.get(x, ())) for x in inputs]

    def _stand_in(self, y: Value, shape: Shape) -> Value:
        """Return a tensor for a step between two of the old graph, which is placed as y."""
        x = replace(y, shape=shape)
        self.placed[x] = y
        return x

    def _expanded(self, x: Value, shape: Shape, view: Shape) -> Value:
        if (load := x.load) is not None:
            return self.view(
                replace(x, shape=shape, load=lambda: np.broadcast_to(load(), shape)), view
            )
        return self.view(self._expand(x, shape), view)

    def _expand(self, x: Value, shape: Shape) -> Value:
        x = self._stand_in(self.placed[x], (1,) * (len(shape) - x.rank) + x.shape)
        for axis, size in enumerate(shape):
            if x.shape[axis] != size:
                [view], place = self._around([x], axis)
                wanted = with_size(view.shape, place, size)
                y = self.emit("Expand", wanted, view, list(wanted))
                x = self._stand_in(y, with_size(x.shape, axis, size))
        return x

    def expand(self, node: OnnxNode) -> Value:
        return self.placed[self._expand(operands(node)[0], node.outputs[0].shape)]

    def _around(self, inputs: list[Value], axis: int) -> tuple[list[Value], int]:
        """Return views in which an axis is not the batch, and its place in them."""
        shape = inputs[0].shape
        axis %= len(shape)
        batch = self.batch(*inputs) if axis else 1
        if axis and len(shape) <= _MOST_AXES and shape[0] == batch:
            return [self.view(x, x.shape) for x in inputs], axis
        sizes = prod(shape[:axis]) // batch, prod(shape[axis + 1 :])
        before, after = ([size] if size > 1 else [] for size in sizes)
        views = [self.view(x, (batch, *before, x.shape[axis], *after)) for x in inputs]
        return views, 1 + len(before)

    def concat(self, node: OnnxNode) -> Value:
        views, axis = self._around(operands(node), node.attributes["axis"])
        views = list(map(self._as_tensor, views))
        shape = with_size(views[0].shape, axis, sum(x.shape[axis] for x in views))
        return self.emit("Concat", shape, *views, axis=axis) if len(views) > 1 else views[0]

    def slice(self, node: OnnxNode) -> Value:
        x = operands(node)[0]
        start, end, old, step = (constant_input(node, n, [int(n == 4)])[0] for n in (1, 2, 3, 4))
        places = range(x.shape[old])[start:end:step]
        if list(places) == list(range(x.shape[old])):
            return self.placed[x]
        [view], axis = self._around([x], old)
        start, end = (places.start, places.stop) if step == 1 else (-1, -END)
        shape = with_size(view.shape, axis, len(places))
        return self.emit("Slice", shape, view, [start], [end], [axis], [step])

    def softmax(self, node: OnnxNode) -> Value:
        [view], axis = self._around(operands(node), node.attributes["axis"])
        return self.emit("Softmax", view.shape, view, axis=axis)

    def reduce(self, node: OnnxNode) -> Value:
        x = operands(node)[0]
        named = node.attributes.get("axes") or constant_input(node, 1) or range(x.rank)
        axes = sorted(axis % x.rank for axis in named if x.shape[axis] > 1)
        for _, run in groupby(enumerate(axes), lambda pair: pair[1] - pair[0]):
            first, *others = (axis for _, axis in run)
            last = first + len(others) + 1
            merged = (prod(x.shape[first:last]), *[1] * len(others))
            shape = (*x.shape[:first], *merged, *x.shape[last:])
            [view], axis = self._around([self._stand_in(self.placed[x], shape)], first)
            if node.type == "ReduceSum":
                y = self._sum(view, axis)
            else:
                y = self.emit(node.type, with_size(view.shape, axis, 1), view, axes=[axis])
            x = self._stand_in(y, with_size(shape, first, 1))
        return self.placed[x]

    def _sum(self, x: Value, axis: int) -> Value:
        """pnnx drops a sum over one axis, so this adds up two."""
        batch, size = x.shape[0], x.shape[axis]
        before, after = prod(x.shape[1:axis]), prod(x.shape[axis + 1 :])
        y = self._stand_in(x, x.shape)
        if before == 1:
            return self.emit(
                "ReduceSum", (batch, 1, 1, after), self.view(y, (batch, size, 1, after)), [1, 2]
            )
        if after > 1:
            y = self._stand_in(
                self._transposed(y, (batch, before, size, after), [0, 1, 3, 2]), x.shape
            )
        rows = self.view(y, (batch, before * after, 1, size))
        return self.emit("ReduceSum", (*rows.shape[:3], 1), rows, [2, 3])

    def transpose(self, node: OnnxNode) -> Value:
        [x] = operands(node)
        order = list(node.attributes.get("perm", range(x.rank)[::-1]))
        batch = self.batch(x) if order[:1] == [0] else 1
        moved = [axis for axis in order[int(batch > 1) :] if x.shape[axis] > 1]
        if moved == sorted(moved):
            return self.placed[x]
        if x.rank <= _MOST_AXES and order[0] == 0 and x.shape[0] == batch:
            return self._transposed(x, x.shape, order)
        ranks = [sorted(moved).index(axis) for axis in moved]
        runs = [
            list(run) for _, run in groupby(moved, lambda n: ranks[moved.index(n)] - moved.index(n))
        ]
        now, size = sorted(runs), lambda runs: prod(x.shape[n] for run in runs for n in run)
        if len(runs) < _MOST_AXES:
            shape = (batch, *(size([run]) for run in now))
            return self._transposed(x, shape, [0, *(now.index(run) + 1 for run in runs)])
        y = x
        for done, run in enumerate(runs):  # bring each forward in turn
            if (place := now.index(run)) > done:
                parts = now[:done], now[done:place], [run], now[place + 1 :]
                y = self._stand_in(self._swapped(y, batch, *map(size, parts)), x.shape)
                now.insert(done, now.pop(place))
        return self.placed[y]

    def _swapped(
        self, x: Value, batch: int, lead: int, first: int, second: int, rest: int
    ) -> Value:
        """Swap the middle two of four axes, by two Transposes of three."""
        y = self._transposed(x, (batch, lead, first, second * rest), [0, 1, 3, 2])
        if rest == 1:
            return y
        y = self._stand_in(y, y.shape)
        return self._transposed(y, (batch, lead * second, rest, first), [0, 1, 3, 2])

    def _transposed(self, x: Value, shape: Shape, order: Sequence[int]) -> Value:
        return self.emit("Transpose", [shape[n] for n in order], self.view(x, shape), perm=order)

    def pad(self, node: OnnxNode) -> Value:
        x, y = operands(node)[0], node.outputs[0]
        (before, after), batch = halves(constant_input(node, 1)), self.batch(x)
        lead = batch, prod(x.shape[:-2]) // batch
        pads = [0, 0, *before[-2:], 0, 0, *after[-2:]]
        fill = [self.view(z, ()) for z in operands(node)[2:]]
        view, mode = self.view(x, lead + x.shape[-2:]), node.attributes.get("mode", "constant")
        return self.emit("Pad", lead + y.shape[-2:], view, pads, *fill, mode=mode)

    def on_images(self, node: OnnxNode) -> Value:
        """Place a node whose own first axis pnnx knows to be the batch."""
        x, y = operands(node)[0], node.outputs[0]
        rest = [z and replace(z, builder=self.g) for z in node.inputs[1:]]
        if "Conv" in node.type and len(operands(node)) == 2:
            rest[1:] = [self.g.constant(np.zeros(y.shape[1], FLOAT))]  # or pnnx takes a later Add
        return self.emit(node.type, y.shape, self.view(x, x.shape), *rest, **node.attributes)

    def layer_norm(self, node: OnnxNode) -> Value:
        x, scale, bias = operands(node)
        size, batch = prod(scale.shape), self.batch(x) if scale.rank < x.rank else 1
        rows = self.view(x, (batch, prod(x.shape) // size // batch, size))
        vectors = (self._constant(z, (size,)) for z in (scale, bias))
        epsilon = node.attributes["epsilon"]
        return self.emit(node.type, rows.shape, rows, *vectors, axis=-1, epsilon=epsilon)

    def product(self, node: OnnxNode) -> Value:
        a, b, *bias = operands(node)
        is_transposed = bool(node.attributes.get("transB"))
        depth, width = a.shape[-1], node.outputs[0].shape[-1] if b.rank > 1 else 1
        batch = self.batch(a)
        rows = prod(a.shape) // depth // batch
        is_linear = b.load and b.rank == 2 and self._uses[b] == 1 and depth * width > 1
        if is_linear and rows == 1:
            vector = self.g.constant(np.zeros(width, FLOAT)) if not bias else bias[0]
            vector, matrix = (replace(z, builder=self.g) for z in (vector, b))
            x = self.view(a, (batch, depth))
            return self.emit(
                "Gemm", (batch, width), x, matrix, vector, transB=is_transposed or None
            )
        if is_transposed:
            b = self.g.derived(b, np.transpose, lambda: b)
        if is_linear:
            x = self.view(a, (1, batch * rows, depth))
            y = self.emit("MatMul", (1, batch * rows, width), x, self.view(b, b.shape))
        else:
            y = self._matrix_product(a, b)
        return (
            self.emit("Add", y.shape, y, self.view(bias[0], (1,) * (y.rank - 1) + (width,)))
            if bias
            else y
        )

    def _matrix_product(self, a: Value, b: Value) -> Value:
        *_, height, depth = (1, *a.shape)
        width, stack = (
            b.shape[-1] if b.rank > 1 else 1,
            np.broadcast_shapes(a.shape[:-2], b.shape[:-2]),
        )
        if prod(b.shape[:-2]) == 1:
            height *= prod(stack)
            left, right = self.view(a, (1, height, depth)), self.view(b, (1, depth, width))
        else:
            left = self._expanded(a, (*stack, height, depth), (1, prod(stack), height, depth))
            right = self._expanded(b, (*stack, depth, width), (1, prod(stack), depth, width))
        if depth == 1:
            return self.emit("Mul", (*left.shape[:-1], width), left, right)
        source = self.g.producers.get(left)
        while source and source.type in ("Reshape", "Transpose"):
            source = self.g.producers.get(operands(source)[0])
        if source and source.type == "Softmax":  # keep pnnx from guessing a kind of attention
            left = self.emit("Relu", left.shape, left)
        return self.emit("MatMul", (*left.shape[:-1], width), left, right)

    def sample(self, node: OnnxNode) -> Value:
        views = (self._as_tensor(self.view(x, x.shape)) for x in operands(node))
        return self.emit(node.type, node.outputs[0].shape, *views, **node.attributes)

    def cell(self, node: OnnxNode) -> Value:
        """Here alone the batch is axis 1, which pnnx follows through the Transposes."""
        x, *weights = operands(node)
        (steps, batch, features), units = x.shape, node.attributes["hidden_size"]
        if batch > 1:
            x = self._stand_in(self._transposed(x, (1, *x.shape), [0, 2, 1, 3]), x.shape)
        y = self._transposed(x, (batch, steps, features), [1, 0, 2])
        weights = [replace(z, builder=self.g) for z in weights]
        y = self.emit(node.type, (steps, 1, batch, units), y, *weights, **node.attributes)
        y = self.emit("Squeeze", (steps, batch, units), y, axes=[1])
        y = self.emit("Transpose", (batch, steps, units), y, perm=[1, 0, 2])
        if batch > 1:
            return self._transposed(self._stand_in(y, y.shape), (1, *y.shape), [0, 2, 1, 3])
        return y

    def cast(self, node: OnnxNode) -> Value:
        [x], [y] = operands(node), node.outputs
        if y.dtype == BOOL:
            return self.elementwise(node, lambda g, x: g.Abs(g.Sign(x)))
        if x.dtype == FLOAT and y.dtype != FLOAT:
            return self.elementwise(node, lambda g, x: g.Sign(x) * g.Floor(g.Abs(x)))
        return self.placed[x]

    def function(self, node: OnnxNode) -> Value:
        def formula(g: Builder, *views: Value) -> Value:
            return g.emit(node.type, 1, *views, **node.attributes)[0]

        return self.elementwise(node, formula)

    def clip(self, node: OnnxNode) -> Value:
        x = self.placed[operands(node)[0]]
        bounds = constant_input(node, 1, -LARGEST), constant_input(node, 2, LARGEST)
        return self.emit("Clip", x.shape, x, *np.clip(bounds, -LARGEST, LARGEST).tolist())


def _less(g: Builder, a: Value, b: Value) -> Value:
    return g.Relu(g.Sign(b - a))


def _where(g: Builder, condition: Value, a: Value, b: Value) -> Value:
    """Select by bounds, since a product of 0 and an infinity would be NaN."""
    if (load := condition.load) is not None:
        bounds = [g.constant((load() * 2 - 1) * sign * LARGEST, FLOAT) for sign in (1, -1)]
    else:
        bounds = [(condition * 2 - 1) * (sign * LARGEST) for sign in (1, -1)]
    parts = [
        g.constant(np.minimum(x.load(), bound.load())) if x.load and bound.load else g.Min(x, bound)
        for x, bound in zip((a, b), bounds)
    ]
    return g.Max(*parts)


def _made_by(x: Value, kind: str) -> bool:
    return x in x.builder.producers and x.builder.producers[x].type == kind


# pnnx would find a softsign, a tanhshrink or a softmin, which ncnn lacks, in the plain forms.
_FORMULAS: dict[str, Callable[..., Value]] = {
    "Add": lambda g, a, b: b + a if b.load and _made_by(a, "Abs") else a + b,
    "Sub": lambda g, a, b: b * -1 + a if _made_by(b, "Tanh") else a - b,
    "Neg": lambda g, x: x * -1,
    "Max": lambda g, *inputs: reduce(g.Max, sorted(inputs, key=lambda x: bool(x.load))),
    "Min": lambda g, *inputs: reduce(g.Min, sorted(inputs, key=lambda x: bool(x.load))),
    "Less": _less,
    "Greater": lambda g, a, b: _less(g, b, a),
    "LessOrEqual": lambda g, a, b: 1 - _less(g, b, a),
    "GreaterOrEqual": lambda g, a, b: 1 - _less(g, a, b),
    "Equal": lambda g, a, b: 1 - g.Abs(g.Sign(a - b)),
    "Not": lambda g, x: 1 - x,
    "And": lambda g, a, b: a * b,
    "Or": lambda g, a, b: g.Max(a, b),
    "Xor": lambda g, a, b: g.Abs(a - b),
    "Where": _where,
}
_FUNCTIONS = """
    Abs Acos Asin Atan Ceil Cos Cosh Div Elu Erf Exp Floor LeakyRelu Log Mul Reciprocal Relu Round
    Sigmoid Sign Sin Sinh Softplus Sqrt Tan Tanh
"""
ELEMENTWISE = {*_FORMULAS, *_FUNCTIONS.split(), "Clip"}
ON_IMAGES = (
    *_WINDOWED,
    *("BatchNormalization", "DepthToSpace", "GlobalAveragePool", "GlobalMaxPool"),
    *("LRN", "PRelu", "Resize"),
)
RESHAPES = ("Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze")
PLACERS: dict[str, Callable[[_Layout, OnnxNode], Value]] = {
    **{kind: partial(_Layout.elementwise, formula=x) for kind, x in _FORMULAS.items()},
    **dict.fromkeys(_FUNCTIONS.split(), _Layout.function),
    **dict.fromkeys(ON_IMAGES, _Layout.on_images),
    **dict.fromkeys(RESHAPES, _Layout.same_values),
    **{f"Reduce{kind}": _Layout.reduce for kind in ("Max", "Mean", "Min", "Prod", "Sum")},
    **dict.fromkeys(["Gemm", "MatMul"], _Layout.product),
    **dict.fromkeys(["GRU", "LSTM", "RNN"], _Layout.cell),
    "Cast": _Layout.cast,
    "Clip": _Layout.clip,
    "Concat": _Layout.concat,
    "Expand": _Layout.expand,
    "GridSample": _Layout.sample,
    "LayerNormalization": _Layout.layer_norm,
    "Pad": _Layout.pad,
    "Slice": _Layout.slice,
    "Softmax": _Layout.softmax,
    "Transpose": _Layout.transpose,
}
