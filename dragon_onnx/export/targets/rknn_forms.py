"""Forms that rknn-toolkit2 builds, and computes correctly."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.graph import BOOL, FLOAT, INT64, Array
from dragon_onnx.core.operator import Operator
from dragon_onnx.core.problems import Code
from dragon_onnx.core.sizes import is_dynamic
from dragon_onnx.export.targets import forms
from dragon_onnx.export.targets.base import (
    Form,
    Results,
    Translator,
)
from dragon_onnx.export.targets.forms import constant_input, halves, operands
from dragon_onnx.export.targets.rknn_fusions import (
    FUSED,
    RESHAPES,
    VIEWS,
    barrier,
    source_of,
    traced_back,
)
from dragon_onnx.export.targets.unrolling import fold, unroll_scan
from dragon_onnx.ops.builder import END, Builder
from dragon_onnx.ops.convolution import Conv
from dragon_onnx.ops.joining import with_size
from dragon_onnx.ops.normalization import Standardize
from dragon_onnx.ops.recurrent import LSTM, Bidirectional, Recurrent, SimpleRNN
from dragon_onnx.ops.value import OnnxNode, Value, needed_nodes

_LARGEST = float(np.finfo(np.float16).max)
LARGEST_STRIDE = 7  # that the NPU's registers hold; a ConvTranspose's may be 1 more
_PATCH_SIDES = (8, 14, 16, 32)  # the toolkit splits a Conv with such a kernel and stride itself
_LARGEST_WHOLE_WINDOW = 5  # it splits a larger MaxPool, wrongly if the pads are lopsided
_MOST_UNROLLED = 1000  # nodes; the time that a build takes grows with their square
_ARITHMETIC: dict[str, Any] = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply}
BROADCASTING = {*_ARITHMETIC, "Div", "Pow", "Max", "Min", "PRelu", "Where"}
_ACTIVATIONS = {"Relu", "LeakyRelu", "PRelu", "Clip", "Sigmoid", "Tanh", "Elu", "HardSigmoid"}


def _convolution(g: Builder, node: OnnxNode) -> Results:
    """The compiler aborts on a window that holds only padding."""
    (x, *weights), window = operands(node), dict(node.attributes)
    before, after = halves(window.pop("pads", [0] * 2 * (x.rank - 2)))
    if _exceeds_window(node):
        return g.Conv(g.pad(x, [0, 0, *before, 0, 0, *after]), *weights, **window)
    strides, source = window["strides"], source_of(g, x, FUSED | _ACTIVATIONS)
    is_reshaped = x.rank != 4 or 1 in x.shape[2:] or (source and source.type in VIEWS)
    if set(window["kernel_shape"]) == {1} and max(strides) > 1 and is_reshaped:
        # The toolkit moves a Reshape past a pointwise Conv, whatever its strides.
        return g.Conv(
            _subsampled(g, x, strides), *weights, **window | {"strides": [1] * len(strides)}
        )
    if x.shape[2:] == (1,):
        planar = {key: [*window[key], 1] for key in ("kernel_shape", "strides", "dilations")}
        filters, pads = (
            forms.reshaped(g, weights[0], [*weights[0].shape, 1]),
            [*before, 0, *after, 0],
        )
        y = g.Conv(_as_pixel(g, x), filters, *weights[1:], pads=pads, **window | planar)
        return g.Reshape(y, [*node.outputs[0].shape])
    side = strides[0]
    is_patch = [*window["kernel_shape"], *window["strides"]] == [side] * 4 and side in _PATCH_SIDES
    if is_patch and not any([*before, *after, *(size % side for size in x.shape[2:])]):
        return None if window["group"] == 1 else _in_smaller_strides(g, node)
    return _in_smaller_strides(g, node)


def _as_pixel(g: Builder, x: Value) -> Value:
    """Add a fourth axis to (N, C, 1). If the toolkit adds it for a Conv, it never finishes."""
    return barrier(g, g.Reshape(x, [*x.shape, 1]))


def _gather(g: Builder, node: OnnxNode) -> Results:
    """The toolkit makes a Conv of one that picks channels."""
    x, indices = operands(node)
    if x.shape[2:] != (1,) or node.attributes.get("axis") != 1 or x.load or not indices.load:
        return None
    return g.Reshape(g.Gather(_as_pixel(g, x), indices, axis=1), [*node.outputs[0].shape])


def _sum(g: Builder, node: OnnxNode) -> Results:
    """The toolkit makes a Conv of one over channels."""
    x, axes = operands(node)[0], constant_input(node, 1)
    if x.shape[2:] != (1,) or not axes or 1 not in axes:
        return None
    return g.Reshape(g.ReduceSum(_as_pixel(g, x), axes=axes), [*node.outputs[0].shape])


def _exceeds_window(node: OnnxNode) -> bool:
    window = node.attributes
    spans = [(k - 1) * gap + 1 for k, gap in zip(window["kernel_shape"], window["dilations"])]
    return any(pad >= span for pad, span in zip(window.get("pads", ()), spans * 2))


def _largest_divisor(number: int, most: int) -> int:
    return max(n for n in range(1, most + 1) if number % n == 0)


def _in_smaller_strides(g: Builder, node: OnnxNode) -> Results:
    strides = list(node.attributes["strides"])
    smaller = [_largest_divisor(stride, LARGEST_STRIDE) for stride in strides]
    if smaller == strides or len(node.outputs) > 1:
        return None
    [y] = g.emit(node.type, 1, *node.inputs, **node.attributes | {"strides": smaller})
    return _subsampled(g, y, [a // b for a, b in zip(strides, smaller)])


def _subsampled(g: Builder, x: Value, steps: Sequence[int]) -> Value:
    return g.Slice(x, [0] * len(steps), [END] * len(steps), [*range(2, x.rank)], [*steps])


def _transposed_convolution(g: Builder, node: OnnxNode) -> Results:
    (x, *weights), window = operands(node), node.attributes
    if _exceeds_window(node):
        return forms.crop_after_conv_transpose(g, node)
    smaller = [_largest_divisor(stride, LARGEST_STRIDE + 1) for stride in window["strides"]]
    if smaller == list(window["strides"]):
        return None
    for axis, (stride, rest) in enumerate(zip(window["strides"], smaller), start=2):
        x = _with_zeros_between(g, x, axis, stride // rest - 1)
    extra = window.get("output_padding", [0] * len(smaller))
    if any(n >= stride for n, stride in zip(extra, smaller)):
        return None
    return g.ConvTranspose(x, *weights, **window | {"strides": smaller})


def _with_zeros_between(g: Builder, x: Value, axis: int, count: int) -> Value:
    if not count:
        return x
    size = x.shape[axis]
    places = np.full((size - 1) * (count + 1) + 1, size)
    places[:: count + 1] = np.arange(size)
    padded = g.pad(x, [int(n == x.rank + axis) for n in range(2 * x.rank)])
    return g.Gather(padded, places, axis=axis)


def _pool(g: Builder, node: OnnxNode) -> Results:
    [x], window = operands(node), node.attributes
    kernel, pads = window["kernel_shape"], window.get("pads", ())
    window.setdefault("strides", [1] * len(kernel))
    if len(node.outputs) > 1:
        return None
    if set(kernel) == {1}:
        return _subsampled(g, x, window["strides"])
    if x.rank != 4:
        return forms.pool_by_planes(g, node)
    is_lopsided = any(pad > k // 2 for pad, k in zip(pads, [*kernel] * 2))
    is_split = node.type == "MaxPool" and is_lopsided and max(kernel) > _LARGEST_WHOLE_WINDOW
    # The toolkit may take such a pool for a global one.
    is_wide = any(k > size for k, size in zip(kernel, x.shape[2:])) or tuple(kernel) == x.shape[2:]
    if any(pads) and (is_wide or is_split):
        return forms.pad_before_pool(g, node)
    return _in_smaller_strides(g, node)


def _resize(g: Builder, node: OnnxNode) -> Results:
    return None if operands(node)[0].rank == 4 else forms.resize_by_planes(g, node)


def _pad(g: Builder, node: OnnxNode) -> Results:
    """The compiler's Pad only adds, only to floats, and repeats only within an image."""
    x, pads = operands(node)[0], constant_input(node, 1)
    if pads is None:
        return None
    is_mirror = node.attributes["mode"] != "constant" and (x.rank != 4 or pads[0] or pads[4])
    is_lacking = is_mirror or min(pads) < 0 or x.dtype.kind != "f" or x.rank > 4
    return forms.pad_by_concat(g, node) if is_lacking else None


def _slice(g: Builder, node: OnnxNode) -> Results:
    """The compiler aborts on steps in a tensor of more than four axes."""
    x, windows = operands(node)[0], [constant_input(node, n) for n in (1, 2, 3, 4)]
    if x.rank <= 4 or None in windows or set(windows[-1]) == {1}:
        return None
    for start, end, axis, step in zip(*windows):
        planes = g.Reshape(x, [1, prod(x.shape[:axis]), x.shape[axis], -1])
        cut = g.Slice(planes, [start], [end], [2], [step])
        x = g.Reshape(cut, [*with_size(x.shape, axis, cut.shape[2])])
    return x


def _concat(g: Builder, node: OnnxNode) -> Results:
    """The toolkit fails on a reshaped value that is joined twice."""
    parts, axis = operands(node), node.attributes["axis"]
    keys = [object() if x.load else (traced_back(g, x, RESHAPES), x.shape) for x in parts]
    distinct = dict(zip(keys, parts))
    if len(distinct) == len(parts) or is_dynamic(*node.outputs[0].shape):
        return parts[0] if len(parts) == 1 else None
    ends = np.cumsum([x.shape[axis] for x in distinct.values()])
    places = {
        key: np.arange(end - x.shape[axis], end) for (key, x), end in zip(distinct.items(), ends)
    }
    order = np.concatenate([places[key] for key in keys]).astype(INT64)
    return g.Gather(forms.joined(g, [*distinct.values()], axis), order, axis=axis)


def _cast(g: Builder, node: OnnxNode) -> Results:
    """The compiler makes int32 only of int64."""
    [x], [y] = operands(node), node.outputs
    if y.dtype == np.int32 and x.dtype != INT64:
        return g.cast(g.cast(x, INT64), y.dtype)
    return None


def _where(g: Builder, node: OnnxNode) -> Results:
    condition, a, b = operands(node)
    if a.dtype == np.int32:
        return g.cast(g.Where(condition, g.cast(a, INT64), g.cast(b, INT64)), a.dtype)
    return _on_four_axes(g, node)


def _on_four_axes(g: Builder, node: OnnxNode) -> Results:
    """Merge the axes that broadcast alike, since the toolkit often fails to."""
    inputs, [y] = operands(node), node.outputs
    if y.rank <= 4 or is_dynamic(*y.shape):
        return None
    shapes = np.array([(*[1] * (y.rank - x.rank), *x.shape) for x in inputs])
    groups = [[axis] for axis, size in enumerate(y.shape) if size > 1]
    for n in reversed(range(len(groups) - 1)):
        first, second = (shapes[:, group[0]] > 1 for group in groups[n : n + 2])
        if len(groups) > 4 and (first == second).all():
            groups[n] += groups.pop(n + 1)
    if len(groups) > 4:
        return None
    merged = [
        forms.reshaped(
            g, x, [1] * (4 - len(groups)) + [int(prod(shape[group])) for group in groups]
        )
        for x, shape in zip(inputs, shapes)
    ]
    return g.Reshape(g.emit(node.type, 1, *merged, **node.attributes)[0], list(y.shape))


def _arithmetic(g: Builder, node: OnnxNode) -> Results:
    (a, b), [y] = operands(node), node.outputs
    is_twice = a.shape == b.shape and traced_back(g, a, RESHAPES) is traced_back(g, b, RESHAPES)
    if is_twice and node.type != "Mul" and a.load is None:  # the toolkit may rewrite that forever
        return a * 2 if node.type == "Add" else _zeros_like(g, a)
    if y.rank > 4:
        return _on_four_axes(g, node)
    x, constant = (b, a) if a.load else (a, b)
    if constant.load is None or x.load or is_dynamic(*y.shape):
        return None
    values = constant.load()
    if node.type == "Mul" and not values.any():  # the toolkit would drop an output that is 0
        return _zeros_like(g, x) if x.shape == y.shape else g.Expand(_zeros_like(g, x), [*y.shape])
    # A mask's penalty is infinite in float16, and 0 times that is NaN.
    if x.shape == y.shape and is_beyond_float16(values) and (choice := _choice_of(g, node)):
        return g.Where(choice[0], *(g.constant(n, y.dtype) for n in choice[1]))
    return None


def _zeros_like(g: Builder, x: Value) -> Value:
    """Return zeros that the toolkit does not know to be constant."""
    return g.Min(g.Abs(x), 0)


def is_beyond_float16(values: Array) -> bool:
    return (
        values.dtype.kind == "f" and max(values.max(initial=0), -values.min(initial=0)) > _LARGEST
    )


def _choice_of(g: Builder, node: OnnxNode) -> tuple[Value, Array] | None:
    """If a node's result is one of two numbers, return the condition and those numbers."""
    inputs, y = operands(node), node.outputs[0]
    numbers = [x.load().item() if x.load and prod(x.shape) == 1 else None for x in inputs]
    source = source_of(g, y, VIEWS | {"Expand", "Tile"}) if y in g.producers else None
    if source and source.type == "Cast" and operands(source)[0].dtype == BOOL:
        return g.Greater(y, 0.5), np.array([1, 0], y.dtype)
    if node.type == "Where" and None not in numbers[1:]:
        return inputs[0], np.array(numbers[1:], y.dtype)
    if node.type in _ARITHMETIC and numbers.count(None) == 1:
        earlier = g.producers.get(inputs[numbers.index(None)])
        if choice := earlier and _choice_of(g, earlier):
            terms = (choice[1] if n is None else y.dtype.type(n) for n in numbers)
            return choice[0], _ARITHMETIC[node.type](*terms)
    return None


def _softmax(g: Builder, node: OnnxNode) -> Results:
    """Keep masked scores finite, so that a row that is all masked gives no NaN."""
    [x] = operands(node)
    axis = node.attributes["axis"] % x.rank
    if x.shape[axis] == 1:  # which the compiler cannot build
        return _zeros_like(g, x) + 1 if node.type == "Softmax" else _zeros_like(g, x)
    if node.type == "Softmax" and (finite := _with_finite_mask(g, x)) is not x:
        x = node.inputs[0] = g.clip(finite, -_LARGEST / 2, None)  # masked scores become equal
    if x.rank <= 4 or is_dynamic(*x.shape):
        return None
    planes = g.Reshape(x, [1, prod(x.shape[:axis]), x.shape[axis], -1])
    return g.Reshape(g.emit(node.type, 1, planes, axis=2)[0], list(x.shape))


def _with_finite_mask(g: Builder, x: Value, depth: int = 5) -> Value:
    """Compute scores again if a huge negative constant is chosen for some, or is added to them."""
    if x.load:
        is_huge = x.dtype.kind == "f" and x.load().min(initial=0) < -_LARGEST
        return g.constant(np.maximum(x.load(), -_LARGEST), x.dtype) if is_huge else x
    node = g.producers.get(x)
    if node is None or node.type not in VIEWS | {"Add", "Where"} or not depth:
        return x
    inputs = [_with_finite_mask(g, value, depth - 1) for value in operands(node)]
    return x if inputs == operands(node) else g.emit(node.type, 1, *inputs, **node.attributes)[0]


def _layer_norm(g: Builder, node: OnnxNode) -> Results:
    """The toolkit fails on some other axes than the last."""
    x, *weights = operands(node)
    if x.rank == 3 and node.attributes["axis"] == 2:
        return None
    size = prod(weights[0].shape)
    rows, flat = g.Reshape(x, [1, -1, size]), (forms.reshaped(g, w, [size]) for w in weights)
    y = g.LayerNormalization(rows, *flat, **node.attributes | {"axis": 2})
    return g.Reshape(y, list(x.shape))


def _batch_norm(g: Builder, node: OnnxNode) -> Results:
    x, *weights = operands(node)
    if x.rank <= 4:
        return None
    planes = g.Reshape(x, [*x.shape[:3], -1])
    return g.Reshape(g.BatchNormalization(planes, *weights, **node.attributes), [*x.shape])


def _matmul(g: Builder, node: OnnxNode) -> Results:
    """The toolkit hangs on weights times columns, and misplaces a bias on five axes."""
    (a, b), [y] = operands(node), node.outputs
    if a.load and a.rank == 2 and b.rank > 2 and b.shape[-1] == 1:
        turned = g.derived(a, np.transpose, lambda: g.Transpose(a))
        return g.Reshape(g.MatMul(g.Reshape(b, [-1, a.shape[1]]), turned), [*y.shape])
    if a.rank <= 4 or b.rank != 2:
        return None
    return g.Reshape(g.MatMul(g.Reshape(a, [1, -1, a.shape[-1]]), b), [*y.shape])


def _power(g: Builder, node: OnnxNode) -> Results:
    base, exponent = operands(node)
    if base.load and (values := base.load()).min(initial=1) > 0:
        return g.Exp(exponent * np.log(values))
    return _on_four_axes(g, node)


def _product(g: Builder, node: OnnxNode) -> Results:
    [y], shape = operands(node), node.outputs[0].shape
    if is_dynamic(*y.shape) or y.dtype.kind != "f":
        return None
    for axis in node.attributes["axes"]:
        while (size := y.shape[axis]) > 1:
            half = size // 2
            pairs = g.slice(y, axis, 0, half) * g.slice(y, axis, half, 2 * half)
            y = g.Concat(pairs, g.slice(y, axis, -1), axis=axis) if size % 2 else pairs
    return g.Reshape(y, list(shape))


def _formula(emit: Callable[..., Value]) -> Form:
    return lambda g, node: emit(g, *node.inputs, **node.attributes)


def _sign(g: Builder, x: Value) -> Value:
    above, below = (g.cast(flag, FLOAT) for flag in (g.Greater(x, 0), g.Less(x, 0)))
    return g.cast(above - below, x.dtype)


_FORMULAS: dict[str, Callable[..., Value]] = {  # for what the compiler lacks
    "Ceil": lambda g, x: g.Neg(g.Floor(g.Neg(x))),
    "Cosh": lambda g, x: (g.Exp(x) + g.Exp(g.Neg(x))) * 0.5,
    "IsNaN": lambda g, x: g.Not(g.Equal(x, x)),
    "Or": lambda g, a, b: g.Not(g.And(g.Not(a), g.Not(b))),
    "Selu": lambda g, x, alpha, gamma: g.Elu(x, alpha=alpha) * gamma,
    "Sign": _sign,
    "Sinh": lambda g, x: g.Tanh(x) * g.Cosh(x),
    "Softsign": lambda g, x: x / (g.Abs(x) + 1),
    "Tan": lambda g, x: g.Sin(x) / g.Cos(x),
    "Xor": lambda g, a, b: g.And(g.Or(a, b), g.Not(g.And(a, b))),
}


def _standardize(op: Standardize, g: Builder, x: Value) -> Results:
    """The toolkit fuses this into one operator, but only rightly over the last axes."""
    others = [axis for axis in range(x.rank) if axis not in op.axes]
    order = [*others, *op.axes]
    if is_dynamic(*x.shape):
        return None
    moved = x if order == sorted(order) else g.Transpose(x, perm=order)
    rows = g.Reshape(moved, [1, prod(x.shape[axis] for axis in others), -1])
    y = g.Reshape(Standardize((2,), op.epsilon).translate(g, rows), list(moved.shape))
    return y if moved is x else g.Transpose(y, perm=np.argsort(order).tolist())


def _volume_convolution(
    op: Conv, g: Builder, x: Value, weights: Value, bias: Value | None = None
) -> Results:
    """The toolkit's own way to split a Conv over three axes is often wrong."""
    return op.emit_by_slices(g, x, weights, bias) if x.rank > 4 else None


def _recurrent(op: Recurrent | Bidirectional, g: Builder, x: Value, *rest: Value) -> Results:
    """The compiler has LSTM and GRU with their usual activations.

    It fails if their last result is read and an earlier one is not.
    """
    cell = op.cell if isinstance(op, Bidirectional) else op
    is_fixed = all(weights.load for weights in rest[:3])
    if isinstance(cell, SimpleRNN) or not (is_fixed and cell.can_be_paired(x.dtype)):
        return op.emit_scan(g, x, *rest)
    results = op.translate(g, x, *rest)
    for first in range(0, len(results), 1 + cell.state_count):
        y, h = results[first : first + 2]
        step = g.slice(y, 0, 0, 1) if first or cell.reverse else g.slice(y, 0, -1)
        last = g.Squeeze(step, axes=[0])
        if isinstance(cell, LSTM):  # this equals c, and reads the other results if c is read
            c = results[first + 2]
            results[first + 2] = g.Max(c, g.Min(c, g.Max(h, last)))
        else:
            results[first + 1] = last
    return results


def _scan(g: Builder, node: OnnxNode) -> Results:
    """Unroll a recurrence on four axes. The toolkit is slow to add them to each step."""
    body, count = node.attributes["body"], node.attributes["num_scan_inputs"]
    states, scanned = operands(node)[:-count], operands(node)[-count:]
    nodes, steps = needed_nodes(body.nodes, body.outputs), scanned[0].shape[0]
    if is_dynamic(steps):
        return None
    if steps * len(nodes) > _MOST_UNROLLED:
        raise ModelError(
            f"RKNN runs no loop, and would take too long to build its {steps} steps one by one",
            f"Give at most {_MOST_UNROLLED // len(nodes)} steps with --input, or cut the model "
            "before it with --output.",
            Code.UNSUPPORTED_BY_TARGET,
        )
    if any(x.rank != 2 for x in body.inputs) or not all(map(_suits_four_axes, nodes)):
        return unroll_scan(g, node)
    batch = body.inputs[0].shape[0]
    states = [forms.reshaped(g, x, [*x.shape, 1, 1]) for x in states]
    rows = [
        g.emit("Split", steps, forms.reshaped(g, x, [-1, x.shape[2], 1, 1]), split=[batch] * steps)
        for x in scanned
    ]
    results: dict[int, Value] = {}
    values: dict[Value, Value] = {}
    for step in range(steps)[:: -1 if "scan_input_directions" in node.attributes else 1]:
        values.update(zip(body.inputs, [*states, *(parts[step] for parts in rows)]))
        for inner in nodes:
            values.update(zip(inner.outputs, _step_on_four_axes(g, inner, values)))
        *states, results[step] = (values[y] for y in body.outputs)
    sequence = forms.joined(g, [results[step] for step in range(steps)], 0)
    return [
        *(g.Reshape(x, [batch, -1]) for x in states),
        g.Reshape(sequence, [steps, batch, -1]),
    ]


def _suits_four_axes(node: OnnxNode) -> bool:
    if node.type == "MatMul":
        return operands(node)[1].load is not None
    return node.type in _ACTIVATIONS | {*_ARITHMETIC, "Identity", "Split", "Where"}


def _step_on_four_axes(g: Builder, node: OnnxNode, values: dict[Value, Value]) -> list[Value]:
    """Emit a node of (batch, units) values for (batch, units, 1, 1). `values` gains its weights."""
    for x in operands(node):
        if x not in values and x.rank and x.dtype.kind == "f":
            plane = np.transpose if node.type == "MatMul" else np.atleast_2d
            turned = g.derived(x, plane, partial(g.Reshape, x, [-1, x.shape[-1]]))
            values[x] = forms.reshaped(g, turned, [*turned.shape, 1, 1])
    inputs = [x and values.get(x, x) for x in node.inputs]
    if node.type == "MatMul":
        point = dict.fromkeys(["kernel_shape", "strides", "dilations"], (1, 1))
        return [g.Conv(*inputs, group=1, **point)]
    if node.type == "Identity":
        return [values[operands(node)[0]]]
    return g.emit(node.type, len(node.outputs), *inputs, **node.attributes)


TRANSLATORS: dict[type[Operator], Translator] = {
    Recurrent: _recurrent,
    Bidirectional: _recurrent,
    Standardize: _standardize,
    Conv: _volume_convolution,
}
FORMS: dict[str, Form] = {
    **{kind: _formula(emit) for kind, emit in _FORMULAS.items()},
    **dict.fromkeys([*BROADCASTING, "Abs", "Neg", "Reciprocal"], _on_four_axes),
    **dict.fromkeys(_ARITHMETIC, _arithmetic),
    "AveragePool": _pool,
    "BatchNormalization": _batch_norm,
    "Cast": _cast,
    "Concat": _concat,
    "ConstantOfShape": fold,
    "Conv": _convolution,
    "ConvTranspose": _transposed_convolution,
    "Gather": _gather,
    "Identity": _formula(barrier),
    "LayerNormalization": _layer_norm,
    "LogSoftmax": _softmax,
    "MatMul": _matmul,
    "MaxPool": _pool,
    "Pad": _pad,
    "Pow": _power,
    "Range": fold,
    "ReduceProd": _product,
    "ReduceSum": _sum,
    "Resize": _resize,
    "Scan": _scan,
    "Slice": _slice,
    "Softmax": _softmax,
    "Where": _where,
}
