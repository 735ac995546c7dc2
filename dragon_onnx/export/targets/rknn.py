"""Rockchip's NPUs, through rknn-toolkit2 2.5. They compute in float16.

The toolkit's simulator runs any operator, but its compiler builds only those that are listed here.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np

from dragon_onnx.core.errors import ModelError, refusal
from dragon_onnx.core.graph import BOOL, FLOAT, INT64, Array, Graph, Node, Tensor
from dragon_onnx.core.operator import Operator
from dragon_onnx.core.problems import Code, Finding
from dragon_onnx.core.sizes import is_dynamic
from dragon_onnx.export.targets import forms
from dragon_onnx.export.targets.base import Form, Outcome, Results, RunData, Target, Toolchain
from dragon_onnx.export.targets.forms import constant_input, halves, operands
from dragon_onnx.export.targets.unrolling import fold, unroll_scan
from dragon_onnx.ops.activation import Relu
from dragon_onnx.ops.builder import END, Builder
from dragon_onnx.ops.convolution import Conv
from dragon_onnx.ops.elementwise import Cast
from dragon_onnx.ops.indexing import Gather
from dragon_onnx.ops.joining import with_size
from dragon_onnx.ops.normalization import Standardize
from dragon_onnx.ops.pooling import MaxPool, MaxPoolWithPositions
from dragon_onnx.ops.recurrent import LSTM, Bidirectional, Recurrent, SimpleRNN
from dragon_onnx.ops.value import OnnxNode, Value, needed_nodes

Readers = dict[Tensor, list[Operator | None]]  # None for an output of the model

_LARGEST = float(np.finfo(np.float16).max)
_LARGEST_WHOLE = 2048  # float16 skips whole numbers beyond it
_LARGEST_STRIDE = 7  # that the NPU's registers hold; a ConvTranspose's may be 1 more
_PATCH_SIDES = (8, 14, 16, 32)  # the toolkit splits a Conv with such a kernel and stride itself
_LARGEST_WHOLE_WINDOW = 5  # it splits a larger MaxPool, wrongly if the pads are lopsided
_MOST_AXES = 6
_MOST_UNROLLED = 1000  # nodes; the time that a build takes grows with their square

_RESHAPES = {"Reshape", "Squeeze", "Unsqueeze"}
_VIEWS = _RESHAPES | {"Transpose"}
_MOVES = _VIEWS | {"Concat", "Expand", "Gather", "Slice", "Split", "Tile"}
_ARITHMETIC: dict[str, Any] = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply}
# The toolkit drops these where they change nothing, or merges them into their neighbours.
_FUSED = {*_ARITHMETIC, "Div", "Pow", "BatchNormalization", "Cast", "Pad", "Resize"}
_BROADCASTING = {*_ARITHMETIC, "Div", "Pow", "Max", "Min", "PRelu", "Where"}
_ACTIVATIONS = {"Relu", "LeakyRelu", "PRelu", "Clip", "Sigmoid", "Tanh", "Elu", "HardSigmoid"}
_MADE_DEPTHWISE = {"AveragePool", "GlobalAveragePool", "ReduceMean", "ReduceSum"}
_FOR_FLOATS = """
    AveragePool BatchNormalization Clip Conv ConvTranspose Cos CumSum DepthToSpace Elu Erf Exp Floor
    GRU Gemm GlobalAveragePool GlobalMaxPool HardSigmoid LRN LSTM LayerNormalization LeakyRelu Log
    LogSoftmax MatMul MaxPool PRelu Pad Pow Reciprocal ReduceMean Relu Resize RoiAlign Round
    ScatterND Sigmoid Sin Softmax Softplus SpaceToDepth Sqrt Tanh ThresholdedRelu TopK
"""
_FOR_NUMBERS = """
    Abs Add ArgMax ArgMin Div GatherElements GatherND Greater Less LessOrEqual Max Min Mod Mul Neg
    ReduceMax ReduceMin ReduceSum Sub
"""
_FLOATS = {"float32", "float16"}
_NUMBERS = _FLOATS | {"int32", "int64"}
_TYPES = {  # of an operator's first input
    **dict.fromkeys(_FOR_FLOATS.split(), _FLOATS),
    **dict.fromkeys(_FOR_NUMBERS.split(), _NUMBERS),
    **dict.fromkeys([*_MOVES, "Cast", "Equal"], _NUMBERS | {"bool"}),
    **dict.fromkeys(["And", "Not", "Where"], frozenset(["bool"])),
}
_WEIGHTED = {"Conv", "ConvTranspose", "Div", "GRU", "Gemm", "LSTM", "MatMul", "Mul", "PRelu", "Sub"}


def run_rknn(runs: list[RunData]) -> Outcome:
    from importlib.metadata import version

    import numpy as np
    from rknn.api import RKNN

    release, net = version("rknn-toolkit2"), RKNN()
    if int(release.split(".")[0]) < 2:
        raise ImportError(f"rknn-toolkit2 {release} is too old")
    net.config(target_platform="rk3588")
    # Only a device runs the .rknn file. Without one, the simulator runs the graph it was built of.
    if (
        net.load_onnx("model.onnx")
        or net.build(do_quantization=False)
        or net.export_rknn("model.rknn")
        or net.init_runtime()
    ):
        raise RuntimeError("the toolkit could not build the model")
    results = []
    for feeds, expected in runs:
        given = net.inference([*feeds.values()], data_format=["nchw"] * len(feeds))
        # A scalar comes back as a vector of one value.
        results.append([y if x.ndim else y.reshape(()) for x, y in zip(expected.values(), given)])
    inputs, outputs = (
        [{"name": k, "shape": x.shape, "dtype": x.dtype.name, "layout": ""} for k, x in ports]
        for ports in (runs[0][0].items(), zip(runs[0][1], map(np.asarray, results[0])))
    )
    for port in inputs:
        if len(port["shape"]) == 4:
            port["shape"] = [port["shape"][axis] for axis in (0, 2, 3, 1)]
            port["layout"] = 'axis 1 moved last, unless the simulator is given data_format="nchw"'
    return f"the simulator of rknn-toolkit2 {release}, built for rk3588", inputs, outputs, results


def _convolution(g: Builder, node: OnnxNode) -> Results:
    """The compiler aborts on a window that holds only padding."""
    (x, *weights), window = operands(node), dict(node.attributes)
    before, after = halves(window.pop("pads", [0] * 2 * (x.rank - 2)))
    if _exceeds_window(node):
        return g.Conv(g.pad(x, [0, 0, *before, 0, 0, *after]), *weights, **window)
    strides, source = window["strides"], _source_of(g, x, _FUSED | _ACTIVATIONS)
    is_reshaped = x.rank != 4 or 1 in x.shape[2:] or (source and source.type in _VIEWS)
    if set(window["kernel_shape"]) == {1} and max(strides) > 1 and is_reshaped:
        # The toolkit moves a Reshape past a pointwise Conv, whatever its strides.
        return g.Conv(
            _subsampled(g, x, strides), *weights, **window | {"strides": [1] * len(strides)}
        )
    if x.shape[2:] == (1,):
        planar = {key: [*window[key], 1] for key in ("kernel_shape", "strides", "dilations")}
        filters, pads = _reshape(g, weights[0], [*weights[0].shape, 1]), [*before, 0, *after, 0]
        y = g.Conv(_as_pixel(g, x), filters, *weights[1:], pads=pads, **window | planar)
        return g.Reshape(y, [*node.outputs[0].shape])
    side = strides[0]
    is_patch = [*window["kernel_shape"], *window["strides"]] == [side] * 4 and side in _PATCH_SIDES
    if is_patch and not any([*before, *after, *(size % side for size in x.shape[2:])]):
        return None if window["group"] == 1 else _in_smaller_strides(g, node)
    return _in_smaller_strides(g, node)


def _as_pixel(g: Builder, x: Value) -> Value:
    """Add a fourth axis to (N, C, 1). If the toolkit adds it for a Conv, it never finishes."""
    return _barrier(g, g.Reshape(x, [*x.shape, 1]))


def _gather(g: Builder, node: OnnxNode) -> Results:
    """The toolkit makes a Conv of one that picks channels."""
    x, indices = operands(node)
    if x.shape[2:] != (1,) or node.attributes.get("axis") != 1 or x.load or not indices.load:
        return None
    return g.Reshape(g.Gather(_as_pixel(g, x), indices, axis=1), [*node.outputs[0].shape])


def _exceeds_window(node: OnnxNode) -> bool:
    window = node.attributes
    spans = [(k - 1) * gap + 1 for k, gap in zip(window["kernel_shape"], window["dilations"])]
    return any(pad >= span for pad, span in zip(window.get("pads", ()), spans * 2))


def _largest_divisor(number: int, most: int) -> int:
    return max(n for n in range(1, most + 1) if number % n == 0)


def _in_smaller_strides(g: Builder, node: OnnxNode) -> Results:
    strides = list(node.attributes["strides"])
    smaller = [_largest_divisor(stride, _LARGEST_STRIDE) for stride in strides]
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
    smaller = [_largest_divisor(stride, _LARGEST_STRIDE + 1) for stride in window["strides"]]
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

        def over(planes: Value, pick: Callable[[Sequence[int], int], list[int]]) -> Value:
            before, after = halves(pads or [0] * 2 * len(kernel))
            own = {key: pick(window[key], 1) for key in ("kernel_shape", "strides")}
            own["pads"] = pick(before, 0) + pick(after, 0)
            return g.emit(node.type, 1, planes, **window | own)[0]

        return _axis_by_axis(g, node, over)
    is_lopsided = any(pad > k // 2 for pad, k in zip(pads, [*kernel] * 2))
    is_split = node.type == "MaxPool" and is_lopsided and max(kernel) > _LARGEST_WHOLE_WINDOW
    # The toolkit may take such a pool for a global one.
    is_wide = any(k > size for k, size in zip(kernel, x.shape[2:])) or tuple(kernel) == x.shape[2:]
    if any(pads) and (is_wide or is_split):
        return forms.pad_before_pool(g, node)
    return _in_smaller_strides(g, node)


def _resize(g: Builder, node: OnnxNode) -> Results:
    (x, *_), [y] = operands(node), node.outputs

    def over(planes: Value, pick: Callable[[Sequence[int], int], list[int]]) -> Value:
        sizes = [*planes.shape[:2], *pick(y.shape[2:], planes.shape[3])]
        if tuple(sizes) == planes.shape:
            return planes
        if node.attributes["mode"] == "nearest":
            scales = np.divide(sizes, planes.shape).astype(FLOAT)
            return g.Resize(planes, scales=scales, **node.attributes)
        return g.Resize(planes, sizes=sizes, **node.attributes)

    return None if x.rank == 4 else _axis_by_axis(g, node, over)


def _axis_by_axis(g: Builder, node: OnnxNode, over: Callable[..., Value]) -> Value:
    """Emit a separable operator on four axes, of which it changes only the third, for each axis.

    `over` gets those planes, and a function that picks that axis's entry of a list and adds one.
    """
    y, shape = operands(node)[0], node.outputs[0].shape
    old = y.shape
    for axis in range(2, len(shape)):
        planes = g.Reshape(y, [old[0], prod(shape[1:axis]), old[axis], prod(old[axis + 1 :])])
        y = over(planes, lambda values, other, axis=axis: [values[axis - 2], other])
    return g.Reshape(y, list(shape))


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
    keys = [object() if x.load else (_before(g, x, _RESHAPES), x.shape) for x in parts]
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
        _reshape(g, x, [1] * (4 - len(groups)) + [int(prod(shape[group])) for group in groups])
        for x, shape in zip(inputs, shapes)
    ]
    return g.Reshape(g.emit(node.type, 1, *merged, **node.attributes)[0], list(y.shape))


def _reshape(g: Builder, x: Value, shape: list[int]) -> Value:
    return g.derived(x, lambda values: values.reshape(shape), lambda: g.Reshape(x, shape))


def _arithmetic(g: Builder, node: OnnxNode) -> Results:
    (a, b), [y] = operands(node), node.outputs
    is_twice = a.shape == b.shape and _before(g, a, _RESHAPES) is _before(g, b, _RESHAPES)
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
    if x.shape == y.shape and _is_beyond_float16(values) and (choice := _choice_of(g, node)):
        return g.Where(choice[0], *(g.constant(n, y.dtype) for n in choice[1]))
    return None


def _zeros_like(g: Builder, x: Value) -> Value:
    """Return zeros that the toolkit does not know to be constant."""
    return g.Min(g.Abs(x), 0)


def _is_beyond_float16(values: Array) -> bool:
    return (
        values.dtype.kind == "f" and max(values.max(initial=0), -values.min(initial=0)) > _LARGEST
    )


def _choice_of(g: Builder, node: OnnxNode) -> tuple[Value, Array] | None:
    """If a node's result is one of two numbers, return the condition and those numbers."""
    inputs, y = operands(node), node.outputs[0]
    numbers = [x.load().item() if x.load and prod(x.shape) == 1 else None for x in inputs]
    source = _source_of(g, y, _VIEWS | {"Expand", "Tile"}) if y in g.producers else None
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
    if node is None or node.type not in _VIEWS | {"Add", "Where"} or not depth:
        return x
    inputs = [_with_finite_mask(g, value, depth - 1) for value in operands(node)]
    return x if inputs == operands(node) else g.emit(node.type, 1, *inputs, **node.attributes)[0]


def _layer_norm(g: Builder, node: OnnxNode) -> Results:
    """The toolkit fails on some other axes than the last."""
    x, *weights = operands(node)
    if x.rank == 3 and node.attributes["axis"] == 2:
        return None
    size = prod(weights[0].shape)
    rows, flat = g.Reshape(x, [1, -1, size]), (_reshape(g, w, [size]) for w in weights)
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
    states = [_reshape(g, x, [*x.shape, 1, 1]) for x in states]
    rows = [
        g.emit("Split", steps, _reshape(g, x, [-1, x.shape[2], 1, 1]), split=[batch] * steps)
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
            values[x] = _reshape(g, turned, [*turned.shape, 1, 1])
    inputs = [x and values.get(x, x) for x in node.inputs]
    if node.type == "MatMul":
        point = dict.fromkeys(["kernel_shape", "strides", "dilations"], (1, 1))
        return [g.Conv(*inputs, group=1, **point)]
    if node.type == "Identity":
        return [values[operands(node)[0]]]
    return g.emit(node.type, len(node.outputs), *inputs, **node.attributes)


def _source_of(g: Builder, x: Value, passing: set[str]) -> OnnxNode | None:
    return g.producers.get(_before(g, x, passing))


def _before(g: Builder, x: Value, passing: set[str]) -> Value:
    """Return what x is made of, looking past the listed nodes that read one computed value."""
    while (node := g.producers.get(x)) and node.type in passing:
        computed = {value for value in operands(node) if value.load is None}
        if len(computed) != 1:
            break
        [x] = computed
    return x


def _barrier(g: Builder, x: Value) -> Value:
    """Return a copy that the toolkit neither removes nor merges with another node."""
    return g.And(x, x) if x.dtype == BOOL else g.Max(x, x)


def _would_be_misfused(g: Builder, node: OnnxNode, x: Value) -> bool:
    if node.type in ("Conv", "MaxPool", "AveragePool"):
        # Merging a Pad fails, or takes its values for the pool's own padding.
        pad = _source_of(g, x, _VIEWS | _FUSED - {"Pad"})
        if pad is None or pad.type != "Pad":
            return False
        return node.type != "Conv" or pad.attributes.get("mode", "constant") == "constant"
    if node.type in ("ReduceSum", "ReduceMean"):
        # It takes a sum of squares for a normalisation, and fails unless the axes are usual ones.
        axes = sorted(
            axis % x.rank for axis in node.attributes.get("axes") or constant_input(node, 1)
        )
        is_usual = axes[0] > 0 and (len(axes) == 1 or axes == [*range(axes[0], x.rank)])
        return not is_usual and x in g.producers and g.producers[x].type in ("Mul", "Pow")
    if node.type == "Concat":  # it crashes on the parts of one value in another order
        wholes = {_before(g, part, {"Slice"}) for part in operands(node)}
        return len(wholes) == 1 and x not in wholes
    if node.type == "MatMul":  # if both operands become one value, it may rewrite that forever
        return _before(g, x, _VIEWS) is _before(g, operands(node)[1], _VIEWS)
    # Channels that are shuffled after a grouped Conv end up in the wrong group.
    conv = _source_of(g, x, _FUSED) if node.type in _MOVES else None
    if conv is not None and conv.type == "Conv" and conv.attributes["group"] > 1:
        return True
    is_shuffle = node.type == "Transpose" and _before(g, x, _RESHAPES) is not x
    mean = _source_of(g, x, _VIEWS | _FUSED) if is_shuffle or node.type == "Gather" else None
    return mean is not None and mean.type in _MADE_DEPTHWISE


def _rebuild(graph: Graph, g: Builder) -> Builder:
    outputs = list(dict.fromkeys(graph.outputs.values()))
    nodes = needed_nodes(g.nodes, [g.value_for(tensor) for tensor in outputs])
    _add_barriers(g, nodes)
    _keep_outputs(g, outputs)
    read = {x for node in nodes for x in node.inputs} | set(map(g.value_for, outputs))
    for x in map(g.value_for, graph.inputs.values()):
        if x not in read:
            _keep_input(g, x, max(outputs, key=lambda tensor: tensor.producer is not None))
    return g


def _add_barriers(g: Builder, nodes: Sequence[OnnxNode]) -> None:
    """Emit the nodes again, keeping those apart that the toolkit would merge wrongly."""
    g.nodes.clear()
    axes_cut: dict[Value, int] = {}
    for node in nodes:
        x, y = operands(node)[0], node.outputs[0]
        is_apart = _would_be_misfused(g, node, x)
        if node.type == "Slice":  # it fails to compare two that cut different numbers of axes
            whole = _before(g, x, {"Slice"})
            count = sum(a != b for a, b in zip(whole.shape, y.shape))
            is_apart |= count > 1 and axes_cut.setdefault(whole, count) != count
        if is_apart:
            node.inputs[0] = _barrier(g, x)
        g.nodes.append(node)


def _keep_outputs(g: Builder, outputs: Sequence[Tensor]) -> None:
    """The toolkit drops an output that it finds to be equal to another."""
    seen = set()
    for tensor in outputs:
        y = g.value_for(tensor)
        source = _before(g, y, _MOVES | _FUSED | {"MaxPool", "AveragePool", "Relu", "Clip"})
        if (source, y.shape) in seen and tensor.producer:
            g.bind(tensor, _barrier(g, y))
        seen.add((source, y.shape))


def _keep_input(g: Builder, x: Value, output: Tensor) -> None:
    """Let an output read an input, to no effect. The toolkit would drop one that nothing reads."""
    y = g.cast(g.value_for(output), FLOAT if output.dtype == BOOL else output.dtype)
    first = g.cast(g.slice(g.Reshape(x, [-1]), 0, 0, 1), y.dtype)
    same = g.Reshape(g.Max(y, g.Min(y, first)), [*y.shape])
    g.bind(output, g.cast(same, output.dtype))


def objection(node: OnnxNode) -> str | None:
    kind, inputs = node.type, operands(node)
    if kind not in _TYPES:
        return kind
    if inputs[0].dtype.name not in _TYPES[kind]:
        return f"{kind} of {inputs[0].dtype}"
    for x in (*inputs, *node.outputs):
        if x.dtype.name not in _NUMBERS | {"bool"}:
            return f"{x.dtype} values"
        if is_dynamic(*x.shape):
            return f"{kind} with a size that depends on values"
        if x.rank > _MOST_AXES:
            return f"{kind} of {x.rank} axes"
        if 0 in x.shape and (x.load is None or kind != "Reshape"):
            return f"{kind} of an empty tensor"
    return _objection_to_arguments(node) or _objection_to_numbers(node)


def _objection_to_arguments(node: OnnxNode) -> str | None:
    kind, (x, *others) = node.type, operands(node)
    has_fixed_others = all(other.load for other in others)
    if kind == "MaxPool" and len(node.outputs) > 1:
        return "MaxPool with indices"
    if kind == "ConvTranspose" and x.rank > 4:
        return f"ConvTranspose over {x.rank - 2} axes"
    if kind in _BROADCASTING and node.outputs[0].rank > 4:
        return f"{kind} that broadcasts over more than 4 axes"
    if kind == "ConvTranspose" and max(node.attributes["strides"]) > _LARGEST_STRIDE + 1:
        return "ConvTranspose with these strides"
    if kind in ("Div", "Mod") and x.dtype.kind != "f" and not has_fixed_others:
        return "division by computed integers"
    if kind == "Pow" and x.load:
        return "powers of a constant that is not positive"
    needs_constants = ("BatchNormalization", "Conv", "ConvTranspose", "LayerNormalization", "PRelu")
    if kind in (*needs_constants, "Pad", "Slice") and not has_fixed_others:
        return f"{kind} with computed parameters"
    return None


def _objection_to_numbers(node: OnnxNode) -> str | None:
    """Name what float16 cannot hold. A huge negative number only ever marks a value as masked."""
    kind, inputs = node.type, operands(node)
    # The toolkit makes a product of a choice between two constants.
    is_factor = kind in _WEIGHTED or (kind == "Where" and all(x.load for x in inputs[1:]))
    if kind in _WEIGHTED | {"Add", "Less", "LessOrEqual", "Greater", "Where"}:
        for values in (x.load() for x in inputs if x.load and x.dtype.kind == "f"):
            counted = values if is_factor else values[np.isfinite(values) & (values > 0)]
            if _is_beyond_float16(counted):
                return f"{kind} with a constant of {np.abs(counted).max():.2g} in float16"
    if kind.startswith("Gather") or kind == "ScatterND":
        x, indices, *_ = inputs
        size = max(x.shape) if kind.endswith("ND") else x.shape[node.attributes.get("axis", 0)]
        if size > _LARGEST_WHOLE and any(_casts_floats(y) for y in _integer_steps(indices)):
            return f"indices above {_LARGEST_WHOLE} in float16"
    if kind in ("Div", "Mod") and any(map(_casts_floats, _integer_steps(inputs[0]))):
        return "exact division of what was float16"
    if kind == "Cast" and node.outputs[0].dtype.kind == "f":
        for step in _integer_steps(inputs[0]):
            is_ranking = step.type in ("ArgMax", "ArgMin", "TopK")
            if is_ranking and operands(step)[0].shape[step.attributes["axis"]] > _LARGEST_WHOLE + 1:
                return f"indices above {_LARGEST_WHOLE} in float16"
    return None


def _casts_floats(node: OnnxNode) -> bool:
    return node.type == "Cast" and operands(node)[0].dtype.kind == "f"


def _integer_steps(x: Value) -> set[OnnxNode]:
    """Return the nodes that compute integers, back to the floats or inputs that they come from."""
    found, pending = set[OnnxNode](), [x]
    while pending:
        y = pending.pop()
        if y.dtype.kind == "i" and (node := y.builder.producers.get(y)) and node not in found:
            found.add(node)
            pending += operands(node)
    return found


def check_graph(graph: Graph) -> None:
    readers: Readers = {y: [None] for y in graph.outputs.values()}
    for node in graph.nodes:
        for x in node.inputs:
            readers.setdefault(x, []).append(node.op)
    problems = [
        Finding(message, hint, origin, Code.UNSUPPORTED_BY_TARGET)
        for origin, message, hint in (
            *((None, *found) for found in _port_problems(graph)),
            *((node.origin, *found) for node in graph.nodes for found in _problems(node, readers)),
        )
    ]
    if problems:
        raise refusal("RKNN cannot run the model", problems)


def _port_problems(graph: Graph) -> Iterator[tuple[str, str]]:
    for name, x in graph.inputs.items():
        if not x.rank:
            yield f"RKNN takes no scalar, such as the input {name!r}", f"Pass --input {name}=1."
    for name, y in graph.outputs.items():
        if y.constant or graph.inputs.get(name) is y:
            what = "depends on no input" if y.constant else "is an input"
            yield f"RKNN drops the output {name!r}, which {what}", "Name the others with --output."


def _problems(node: Node, readers: Readers) -> Iterator[tuple[str, str]]:
    op, cut = node.op, "Cut the model before this layer with --output."
    too_many = f"float16, which holds no odd number above {_LARGEST_WHOLE}"
    if isinstance(op, Gather) and node.inputs[0].shape[op.axis] > _LARGEST_WHOLE:
        x = node.inputs[1]
        while x.producer and (x.producer.op.moves_values or isinstance(x.producer.op, Cast)):
            x = x.producer.inputs[0]
        if x.dtype.kind == "f" and not (x.producer or x.constant):
            hint = f"Feed them as integers, with --dtype {x.name}=int32."
            yield f"RKNN would read its indices as {too_many}", hint
    is_mask = isinstance(op, MaxPoolWithPositions) and node.outputs[1] in readers
    if is_mask and prod(node.inputs[0].shape[2:]) > _LARGEST_WHOLE:
        yield f"RKNN would keep the positions of its maxima as {too_many}", cut
    if isinstance(op, MaxPool | MaxPoolWithPositions):
        shape = node.inputs[0].shape
        geometry = zip(shape[2:], op.positions(shape), op.kernel, op.strides, op.before)
        is_empty = any(pad >= k or (n - 1) * s - pad >= size for size, n, k, s, pad in geometry)
        if is_empty and any(reader != Relu() for reader in readers.get(node.outputs[0], ())):
            yield "a window of only padding gives -3.4e38, which is beyond RKNN's float16", cut


_OWN_QUANTISER = (
    "Leave out --precision. To quantise, build the ONNX file with rknn-toolkit2's "
    "`build(do_quantization=True, dataset='samples.txt')`, where each line of samples.txt names "
    "an .npy file of one input."
)

TARGET = Target(
    "rknn",
    "RKNN",
    translators={
        Recurrent: _recurrent,
        Bidirectional: _recurrent,
        Standardize: _standardize,
        Conv: _volume_convolution,
    },
    forms={
        **{kind: _formula(emit) for kind, emit in _FORMULAS.items()},
        **dict.fromkeys([*_BROADCASTING, "Abs", "Neg", "Reciprocal"], _on_four_axes),
        **dict.fromkeys(_ARITHMETIC, _arithmetic),
        "AveragePool": _pool,
        "BatchNormalization": _batch_norm,
        "Cast": _cast,
        "Concat": _concat,
        "ConstantOfShape": fold,
        "Conv": _convolution,
        "ConvTranspose": _transposed_convolution,
        "Gather": _gather,
        "Identity": _formula(_barrier),
        "LayerNormalization": _layer_norm,
        "LogSoftmax": _softmax,
        "MatMul": _matmul,
        "MaxPool": _pool,
        "Pad": _pad,
        "Pow": _power,
        "Range": fold,
        "ReduceProd": _product,
        "Resize": _resize,
        "Scan": _scan,
        "Slice": _slice,
        "Softmax": _softmax,
        "Where": _where,
    },
    objection=objection,
    check_graph=check_graph,
    rebuild=_rebuild,
    needs_fixed_sizes=True,
    input_types=("float32", "float16", "int32", "int64", "bool"),
    opsets=(17,),
    refused_precisions={
        "int8": _OWN_QUANTISER,
        "float16": "Leave out --precision: rknn-toolkit2 turns a float32 file into float16 itself.",
    },
    toolchain=Toolchain(
        run_rknn,
        ("rknn",),
        "Run `pip install rknn-toolkit2 'setuptools<80'` in an environment of its own, on Linux "
        "(or WSL) with Python 3.10 to 3.12.",
        (".rknn",),
        precision="float16",
        tolerance=2e-2,
    ),
)
