"""Emit a graph in LiteRT's own layout, so that onnx2tf has nothing to guess.

onnx2tf wraps each convolution and pool in Transposes, and then moves those through the graph by
hundreds of patterns. Many go by a shape or a permutation alone, and are wrong. Here each such node
is wrapped in the opposite Transposes, which cancel at once, and the other nodes work on values in
whatever order they are held. A Transpose that must stay is put between Reshapes, where no pattern
finds it. So onnx2tf always moves an input's axis 1 last, and leaves every output as it is.

Integers are held as int32: onnx2tf narrows only some int64 values, and then misreads the others.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from itertools import accumulate, groupby
from math import prod
from operator import mul
from typing import Any, NamedTuple

import numpy as np

from dragon_onnx.core.graph import BOOL, FLOAT, INT64, DType, Graph, Tensor
from dragon_onnx.core.sizes import Shape
from dragon_onnx.export.targets.forms import constant_input, halves, operands
from dragon_onnx.ops.builder import Builder
from dragon_onnx.ops.value import OnnxNode, Value, needed_nodes

Order = tuple[int, ...]

_INT32 = np.dtype(np.int32)
_MOVED_RANKS = (3, 4, 5)  # of the inputs whose axis 1 onnx2tf moves last
_WINDOWED = ("Conv", "ConvTranspose", "MaxPool", "AveragePool", "Resize", "LRN")
_ALONG_AN_AXIS = ("Concat", "Slice", "Gather", "ArgMax", "ArgMin", "CumSum")
_ALONG_THE_LAST_AXIS = ("Softmax", "TopK")
_DISCRETE = ("Floor", "Ceil", "Round", "Cast", "Equal")
_MIXING = ("Conv", "ConvTranspose", "Gemm", "MatMul")


class Held(NamedTuple):
    """A tensor of `shape`, whose elements `value` holds with the axes in `order`.

    The value itself may have any shape of that size.
    """

    value: Value
    shape: Shape
    order: Order


def in_litert_layout(graph: Graph, source: Builder) -> Builder:
    """Emit the nodes again. They must be those that `litert.objection` accepts."""
    ends = [source.value_for(tensor) for tensor in graph.outputs.values()]
    nodes = needed_nodes(source.nodes, ends)
    g = _LayoutBuilder(source.opset, _rounded_later(nodes))
    for name, tensor in graph.inputs.items():
        g.scope = name
        g.take_input(source.value_for(tensor), g.value_for(tensor))
    for node in nodes:
        g.scope = node.name
        g.held.update(zip(node.outputs, g.rebuilt(node), strict=True))
    g.give_outputs({y: old for y, old in zip(graph.outputs.values(), ends) if y not in g.values})
    for tensor, old in source.values.items():
        if old in g.kept and tensor not in g.values:
            g.bind(tensor, g.kept[old])
    return g


def _rounded_later(nodes: Sequence[OnnxNode]) -> set[Value]:
    """Return the values whose last digit can decide a whole number."""
    values: set[Value] = set()
    for node in reversed(nodes):
        if node.type in _DISCRETE or (node.type not in _MIXING and values & set(node.outputs)):
            values.update(operands(node))
    return values


def _narrow(dtype: DType) -> DType:
    return _INT32 if dtype == INT64 else dtype


def _plain(rank: int) -> Order:
    return tuple(range(rank))


def _last(order: Order, axis: int) -> Order:
    return (*(other for other in order if other != axis), axis)


def _picked(items: Sequence[int], order: Sequence[int]) -> tuple[int, ...]:
    return tuple(items[axis] for axis in order)


def _long_axes(shape: Shape, order: Order) -> list[int]:
    return [axis for axis in order if shape[axis] > 1]


def _runs(axes: Sequence[int], within: Sequence[int]) -> list[list[int]]:
    """Group the axes that follow each other in both sequences."""
    groups = groupby(enumerate(axes), lambda pair: within.index(pair[1]) - pair[0])
    return [[axis for _, axis in group] for _, group in groups]


def _order_after_reshape(x: Held, shape: Shape) -> Order | None:
    """Return the order in which x's value holds the reshaped tensor, if there is one."""
    if x.shape == shape:
        return x.order
    old, new = ([1, *accumulate(sizes, mul)] for sizes in (x.shape, shape))
    axes = _long_axes(x.shape, x.order)
    runs = _runs(axes, sorted(axes))
    if len(runs) <= 1:
        return _plain(len(shape))
    order = [axis for axis, size in enumerate(shape) if size == 1]
    for run in runs:
        start, end = old[run[0]], old[run[-1] + 1]
        if start not in new:
            return None
        order += [axis for axis, size in enumerate(shape) if size > 1 and start <= new[axis] < end]
    return tuple(order)


class _LayoutBuilder(Builder):
    def __init__(self, opset: int, rounded_later: set[Value]) -> None:
        super().__init__(opset)
        self.held: dict[Value, Held] = {}  # by the source's values
        self.kept: dict[Value, Value] = {}  # those that are computed just as they were
        self._rounded_later = rounded_later
        self._inputs: dict[Value, Value] = {}  # the source's values, by the new ones
        self._copies: dict[Value, Value] = {}
        self._views: dict[tuple[Any, ...], Value] = {}

    def take_input(self, old: Value, x: Value) -> None:
        self._inputs[x], order = old, _plain(x.rank)
        if x.rank in _MOVED_RANKS:
            x = self._transposed(x, order := _last(order, 1))
        self.held[old] = Held(x, old.shape, order)

    def add(self, node: OnnxNode) -> list[Value]:
        """Copy a value that the assembly gives a second name: onnx2tf would lose an Identity."""
        x = node.inputs[0]
        if node.type != "Identity" or x is None or x.load:
            return super().add(node)
        return [self._computed_copy(self.as_it_was(self._inputs[x]) if x in self._inputs else x)]

    def give_outputs(self, outputs: Mapping[Tensor, Value]) -> None:
        """onnx2tf may fuse an output away if anything else reads it, so give a copy of that."""
        ys = {tensor: self.as_it_was(old) for tensor, old in outputs.items()}
        readers = [x for node in self.nodes if node.type != "Reshape" for x in operands(node)]
        counts = Counter(map(self._unshaped, [*readers, *ys.values()]))
        for tensor, y in ys.items():
            is_shared = not y.load and counts[self._unshaped(y)] > 1
            self.bind(tensor, self.cast(self._computed_copy(y) if is_shared else y, tensor.dtype))

    def as_it_was(self, old: Value) -> Value:
        return self._view(self._held(old), _plain(old.rank), old.shape)

    def rebuilt(self, node: OnnxNode) -> list[Held]:
        kind, y = node.type, node.outputs[0]
        if kind == "Reshape":
            return [self._reshaped(self._held(operands(node)[0]), y.shape)]
        if kind == "Transpose":
            x, perm = self._held(operands(node)[0]), list(node.attributes["perm"])
            return [Held(x.value, y.shape, tuple(map(perm.index, x.order)))]
        if kind in _WINDOWED:
            return [self._windowed(node)]
        if kind in _ALONG_AN_AXIS or kind in _ALONG_THE_LAST_AXIS:
            return self._along_an_axis(node)
        if kind in ("Pad", "Tile") or kind.startswith("Reduce"):
            return [self._for_each_axis(node)]
        if kind in ("Gemm", "MatMul", "LSTM"):
            inputs = [x and self.as_it_was(x) for x in node.inputs]
            if kind == "LSTM":
                inputs[5:] = [x and self._computed_copy(x) for x in inputs[5:]]
            return self._copy(node, inputs, _plain(y.rank))
        return self._prelu(node) if kind == "PRelu" else [self._elementwise(node)]

    def _held(self, old: Value) -> Held:
        if old not in self.held:  # a constant
            x = self.constant(old.load(), _INT32) if old.load and old.dtype == INT64 else old
            self.held[old] = Held(x, old.shape, _plain(old.rank))
        return self.held[old]

    def _copy(
        self,
        node: OnnxNode,
        inputs: Sequence[Value | None],
        order: Order,
        shape_of: Callable[[Shape], Shape] = lambda shape: shape,
        **changes: Any,
    ) -> list[Held]:
        """Emit the node with other inputs. `shape_of` makes a shape of a result's ordered sizes."""
        outputs = [Value(self, _narrow(y.dtype), f"{self.scope}/{node.type}") for y in node.outputs]
        if node.type in ("ArgMax", "ArgMin", "TopK"):
            outputs[-1].dtype = INT64
        if node.type == "Cast":
            changes["to"] = outputs[0].dtype
        self.add(OnnxNode(node.type, list(inputs), outputs, node.attributes | changes, node.name))
        results = []
        for old, new in zip(node.outputs, outputs):
            y = self.cast(new, _narrow(old.dtype))
            y.shape = shape_of(_picked(old.shape, order))
            if (y.dtype, y.shape, order) == (old.dtype, old.shape, _plain(old.rank)):
                self.kept[old], y.name = y, old.name
            results.append(Held(y, old.shape, order))
        return results

    def _once_for(self, key: tuple[Any, ...], shape: Shape, emit: Callable[[], Value]) -> Value:
        if key not in self._views:
            self._views[key] = emit()
            self._views[key].shape = shape
        return self._views[key]

    def _transposed(self, x: Value, perm: Order) -> Value:
        emit = partial(self.Transpose, x, perm=list(perm))
        if x.load:
            emit = partial(self.derived, x, lambda array: array.transpose(perm), emit)
        return self._once_for((x, "Transpose", perm), _picked(x.shape, perm), emit)

    def _unshaped(self, x: Value) -> Value:
        node = self.producers.get(x)
        return operands(node)[0] if node and node.type == "Reshape" else x

    def _with_shape(self, x: Value, shape: Shape) -> Value:
        if x.shape == shape or (x := self._unshaped(x)).shape == shape:
            return x
        emit = partial(self.Reshape, x, np.array(shape, INT64))
        if x.load:
            emit = partial(self.derived, x, lambda array: array.reshape(shape), emit)
        return self._once_for((x, "Reshape", shape), shape, emit)

    def _view(self, x: Held, order: Order, shape: Shape | None = None) -> Value:
        """Return x with its axes in that order, and then reshaped if a shape is given."""
        old, new = (_long_axes(x.shape, axes) for axes in (x.order, order))
        value = x.value
        if old != new:
            runs = _runs(old, new)
            sizes = tuple(prod(_picked(x.shape, run)) for run in runs)
            perm = sorted(range(len(runs)), key=lambda n: new.index(runs[n][0]))
            # With one more axis at its end, it cannot be taken for a change of layout.
            value = self._transposed(self._with_shape(value, (*sizes, 1)), (*perm, len(runs)))
        return self._with_shape(value, _picked(x.shape, order) if shape is None else shape)

    def _reshaped(self, x: Held, shape: Shape) -> Held:
        if (order := _order_after_reshape(x, shape)) is not None:
            return Held(x.value, shape, order)
        return Held(self._view(x, _plain(len(x.shape)), shape), shape, _plain(len(shape)))

    @cached_property
    def _false(self) -> Value:
        """A false that is not known to be constant."""
        x = self.held[next(iter(self._inputs.values()))].value
        first = self.cast(self.slice(self._with_shape(x, (prod(x.shape),)), 0, 0, 1), FLOAT)
        return self.Less(first, first)

    def _computed_copy(self, x: Value) -> Value:
        """Return x as a value that onnx2tf can neither fold nor merge with x."""
        wide = FLOAT if x.dtype == FLOAT else _INT32
        zero = self._once_for(("zero", wide), (1,), partial(self.cast, self._false, wide))
        flat = self._with_shape(x, (prod(x.shape),))
        # Each copy is made from the one before, as equal nodes would be merged.
        last = self._copies.get(flat) or self.cast(flat, wide)
        self._copies[flat] = self.Add(last, zero)
        y = self.cast(self._copies[flat], x.dtype)
        y.shape = flat.shape
        return self._with_shape(y, x.shape)

    def _hidden(self, x: Value) -> Value:
        """Return a constant as a computed value."""
        x = self._with_shape(x, x.shape or (1,))
        return self._once_for((x, "hidden"), x.shape, partial(self._computed_copy, x))

    def _windowed(self, node: OnnxNode) -> Held:
        x, y = operands(node)[0], node.outputs[0]
        order = _last(_plain(x.rank), 1)
        back = tuple(map(order.index, range(x.rank)))
        x = self._transposed(self._view(self._held(x), order), back)
        [result] = self._copy(node, [x, *node.inputs[1:]], _plain(y.rank))
        return Held(self._transposed(result.value, order), y.shape, order)

    def _along_an_axis(self, node: OnnxNode) -> list[Held]:
        kind, inputs = node.type, operands(node)
        xs = list(map(self._held, inputs if kind == "Concat" else inputs[:1]))
        rest = [self.as_it_was(inputs[1])] if kind == "Gather" else inputs[len(xs) :]
        order = _leader(xs).order
        if kind == "Slice":
            [axis] = constant_input(node, 3)
        else:
            axis = constant_input(node, 1) if kind == "CumSum" else node.attributes["axis"]
        axis %= len(order)
        if kind in _ALONG_THE_LAST_AXIS:
            order = _last(order, axis)
        place = order.index(axis)
        # onnx2tf takes axis 1 of some shapes of four axes for the channels, and moves it.
        is_merged = len(order) > 4 or (len(order) == 4 and place < 3)
        is_merged |= len(order) == 1 and kind.startswith("Arg")  # it would give a scalar

        def shape_of(sizes: Shape) -> Shape:
            if not is_merged:
                return sizes
            inner = (prod(sizes[place + 1 :]),) if place < len(sizes) - 1 else ()
            return (prod(sizes[:place]), sizes[place], *inner)

        views = [self._view(x, order, shape_of(_picked(x.shape, order))) for x in xs]
        new = 1 if is_merged else place
        if kind == "Slice":
            return self._copy(
                node, [*views, *rest[:2], self.constant([new], INT64)], order, shape_of
            )
        if kind == "CumSum":
            return self._copy(node, [*views, self.constant(new, INT64)], order, shape_of)
        return self._copy(node, [*views, *rest], order, shape_of, axis=new)

    def _for_each_axis(self, node: OnnxNode) -> Held:
        old, *rest = operands(node)
        x = self._held(old)
        view, order = self._view(x, x.order), x.order
        if node.type == "Pad":
            pads = [n for side in halves(constant_input(node, 1)) for n in _picked(side, order)]
            fill = map(self.as_it_was, rest[1:])
            return self._copy(node, [view, self.constant(pads, INT64), *fill], order)[0]
        if node.type == "Tile":
            counts = self.constant(_picked(constant_input(node, 1), order), INT64)
            return self._copy(node, [view, counts], order)[0]
        axes = sorted(map(order.index, node.attributes.get("axes") or constant_input(node, 1)))
        if rest:
            return self._copy(node, [view, self.constant(axes, INT64)], order)[0]
        return self._copy(node, [view], order, axes=axes)[0]

    def _prelu(self, node: OnnxNode) -> list[Held]:
        """onnx2tf takes slopes only along axis 1, so make the rows of a matrix."""
        x, slopes = map(self._held, operands(node))
        count = prod(slopes.shape)
        order = _last(x.order, len(x.shape) - len(slopes.shape) + slopes.shape.index(count))
        shape = prod(x.shape) // count, count
        views = [self._view(x, order, shape), self._with_shape(slopes.value, (count,))]
        return self._copy(node, views, order, lambda _: shape)

    def _elementwise(self, node: OnnxNode) -> Held:
        y, inputs = node.outputs[0], operands(node)
        xs = [
            self._reshaped(self._held(x), (1,) * (y.rank - x.rank) + x.shape)
            for x in (inputs[:1] if node.type == "Clip" else inputs)
        ]
        order = _leader(xs).order
        full, *shapes = _broadcasting(
            [_picked(x, order) for x in (y.shape, *(x.shape for x in xs))]
        )
        # onnx2tf's Where broadcasts by multiplying, which makes NaN of an infinity.
        is_tiled = node.type == "Where" or (len(full) > 3 and not _is_by_channel(full, shapes))
        views = []
        for x, shape in zip(xs, shapes):
            view = self._view(x, order, () if x.value.load and prod(shape) == 1 else shape)
            views.append(self._tiled(view, shape, full) if is_tiled else view)
        if node.type == "Div" and views[1].load and (y.dtype != FLOAT or y in self._rounded_later):
            # It would multiply by the reciprocal, or divide integers as floats.
            views[1] = self._hidden(views[1])
        if node.type in ("Max", "Min") and y.dtype == FLOAT:
            # XNNPACK fails on a fixed bound that follows a convolution or a pool.
            views = [self._hidden(x) if x.load and not x.shape else x for x in views]
        rest = node.inputs[len(xs) :]
        return self._copy(node, [*views, *rest], order, lambda _: full)[0]

    def _tiled(self, x: Value, shape: Shape, full: Shape) -> Value:
        x = self._with_shape(x, shape)
        if shape == full:
            return x
        if x.load and x.dtype != BOOL:  # onnx2tf would store it at its full size
            x = self._hidden(x)
        counts = [size // own for size, own in zip(full, shape)]
        return self._once_for((x, "Tile", full), full, partial(self.Tile, x, counts))


def _leader(xs: Sequence[Held]) -> Held:
    """Return the operand whose order the others take: the largest that is computed."""
    return max(xs, key=lambda x: (not x.value.load, prod(x.shape)))


def _is_by_channel(full: Shape, shapes: Sequence[Shape]) -> bool:
    """Whether these are the usual shapes of NHWC operands, which onnx2tf leaves alone."""
    usual = (full, (1, 1, 1, 1), (1, 1, 1, full[-1]), (full[0], 1, 1, full[-1]))
    return len(full) == 4 and full in shapes and all(shape in usual for shape in shapes)


def _broadcasting(shapes: Sequence[Shape]) -> Sequence[Shape]:
    """Merge the axes of a result and its operands that broadcast alike, unless all is usual."""
    full, *others = shapes
    if 0 < len(full) < 4 or (full and _is_by_channel(full, others)):
        return shapes
    axes = _long_axes(full, _plain(len(full)))
    groups = [list(x) for _, x in groupby(axes, lambda axis: [s[axis] == 1 for s in others])]
    return [tuple(prod(_picked(shape, group)) for group in groups) or (1,) for shape in shapes]
