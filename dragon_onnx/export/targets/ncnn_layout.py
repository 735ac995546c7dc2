"""Emit a finished graph again for pnnx: in float32, and with no node working along the batch."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import groupby
from math import prod

import numpy as np

from dragon_onnx.core.graph import BOOL, FLOAT, Graph
from dragon_onnx.core.sizes import Shape
from dragon_onnx.export.targets.forms import constant_input, halves, operands
from dragon_onnx.export.targets.ncnn_forms import LARGEST
from dragon_onnx.export.targets.ncnn_views import ARITHMETIC, MOST_AXES, WINDOWED, Views
from dragon_onnx.ops.builder import END, Builder
from dragon_onnx.ops.joining import with_size
from dragon_onnx.ops.value import OnnxNode, Value, needed_nodes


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
    for x in (x for node in g.nodes for x in operands(node) if x.load):
        # pnnx names a layer after it, in a file of words with at most 255 bytes each.
        x.name = re.sub(r"[^\w./]", "_", x.name, flags=re.ASCII)[-200:]
    g.values.update(zip(graph.inputs.values(), layout.ports.values()))
    return layout


class _Layout(Views):
    """Each public method emits one kind of node, and returns where its result is placed."""

    def __init__(
        self, opset: int, inputs: list[Value], nodes: list[OnnxNode], has_parts: bool
    ) -> None:
        super().__init__(opset, inputs, has_parts)
        self._uses = Counter(x for node in nodes for x in node.inputs)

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
        elif not 2 <= len(shape) <= MOST_AXES or shape[0] != batch:
            axes = [n for n in range(int(batch > 1), len(shape)) if shape[n] > 1]
            spread = {n: [own[n] > 1 for own in shapes.values()] for n in axes}
            runs = [list(run) for _, run in groupby(axes, spread.get)]
            if len(runs) >= MOST_AXES:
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
            whole = replace(x, shape=shape, load=lambda: np.broadcast_to(load(), shape))
            return self.view(whole, view)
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
        if axis and len(shape) <= MOST_AXES and shape[0] == batch:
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
            columns = self.view(y, (batch, size, 1, after))
            return self.emit("ReduceSum", (batch, 1, 1, after), columns, [1, 2])
        if after > 1:
            turned = self._transposed(y, (batch, before, size, after), [0, 1, 3, 2])
            y = self._stand_in(turned, x.shape)
        rows = self.view(y, (batch, before * after, 1, size))
        return self.emit("ReduceSum", (*rows.shape[:3], 1), rows, [2, 3])

    def transpose(self, node: OnnxNode) -> Value:
        [x] = operands(node)
        order = list(node.attributes.get("perm", range(x.rank)[::-1]))
        batch = self.batch(x) if order[:1] == [0] else 1
        moved = [axis for axis in order[int(batch > 1) :] if x.shape[axis] > 1]
        if moved == sorted(moved):
            return self.placed[x]
        if x.rank <= MOST_AXES and order[0] == 0 and x.shape[0] == batch:
            return self._transposed(x, x.shape, order)
        # Axes that stay side by side move as one.
        shift = {axis: sorted(moved).index(axis) - place for place, axis in enumerate(moved)}
        runs = [list(run) for _, run in groupby(moved, shift.get)]
        now = sorted(runs)

        def size(part: list[list[int]]) -> int:
            return prod(x.shape[axis] for run in part for axis in run)

        if len(runs) < MOST_AXES:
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
        # pnnx would store shared weights again for each Linear, such as every step of a cell.
        is_linear = b.load and b.rank == 2 and self._uses[b] == 1 and depth * width > 1
        if is_linear and rows == 1:
            vector = self.view(bias[0], (width,)) if bias else np.zeros(width, FLOAT)
            inputs = self.view(a, (batch, depth)), self.view(b, b.shape), vector
            return self.emit("Gemm", (batch, width), *inputs, **node.attributes)
        if is_transposed:
            b = self.g.derived(b, np.transpose, lambda: b)
        if is_linear:  # pnnx garbles a batch of matrices
            x = self.view(a, (1, batch * rows, depth))
            y = self.emit("MatMul", (1, batch * rows, width), x, self.view(b, b.shape))
        else:
            y = self._matrix_product(a, b)
        return self.emit("Add", y.shape, y, self.view(bias[0], (1, 1, width))) if bias else y

    def _matrix_product(self, a: Value, b: Value) -> Value:
        *_, height, depth = (1, *a.shape)
        width = b.shape[-1] if b.rank > 1 else 1
        stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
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
_FUNCTIONS = {*ARITHMETIC, "Elu", "LeakyRelu", "Relu", "Sigmoid", "Softplus", "Tanh"} - {*_FORMULAS}
ELEMENTWISE = {*_FORMULAS, *_FUNCTIONS, "Clip"}
ON_IMAGES = (
    *WINDOWED,
    *("BatchNormalization", "DepthToSpace", "GlobalAveragePool", "GlobalMaxPool"),
    *("LRN", "PRelu", "Resize"),
)
RESHAPES = ("Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze")
PLACERS: dict[str, Callable[[_Layout, OnnxNode], Value]] = {
    **{kind: partial(_Layout.elementwise, formula=x) for kind, x in _FORMULAS.items()},
    **dict.fromkeys(_FUNCTIONS, _Layout.function),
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
