"""LiteRT, through onnx2tf 2.

The forms leave a small set of plain nodes, which `litert_layout` then puts into LiteRT's layout.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from math import prod
from typing import Any

import numpy as np

from dragon_onnx.core.graph import FLOAT, INT64
from dragon_onnx.core.sizes import is_dynamic
from dragon_onnx.export.targets.base import Form, Outcome, Results, RunData, Target, Toolchain
from dragon_onnx.export.targets.forms import (
    constant_input,
    crop_after_conv_transpose,
    halves,
    joined,
    operands,
    pad_before_pool,
    pool_by_planes,
    resize_by_planes,
    split_by_slices,
)
from dragon_onnx.export.targets.integers import check_int64, is_beyond_int32
from dragon_onnx.export.targets.litert_layout import in_litert_layout
from dragon_onnx.export.targets.unrolling import fold, unroll_loop, unroll_scan
from dragon_onnx.ops.builder import Builder
from dragon_onnx.ops.recurrent import LSTM, Bidirectional, Recurrent
from dragon_onnx.ops.value import OnnxNode, Value


def run_litert(runs: list[RunData]) -> Outcome:
    from importlib.metadata import version
    from pathlib import Path

    import numpy as np

    # Release 1 downloads pictures, and converts in another way.
    if tuple(map(int, version("onnx2tf").split(".")[:2])) < (2, 6):
        raise ImportError(f"onnx2tf {version('onnx2tf')} is too old")
    import onnx2tf
    from ai_edge_litert.interpreter import Interpreter

    if not Path("model.tflite").exists():  # from a call with other inputs
        onnx2tf.convert("model.onnx", output_folder_path="litert", verbosity="error")
        Path("litert", "model_float32.tflite").replace("model.tflite")
    net = Interpreter("model.tflite", num_threads=1)
    net.allocate_tensors()
    inputs, outputs = net.get_input_details(), net.get_output_details()
    # Where a shape cannot show these orders, the comparison of the results proves them.
    orders = {
        port["index"]: (0, *range(2, x.ndim), 1)
        for port, x in zip(inputs, runs[0][0].values(), strict=True)
        if 3 <= x.ndim <= 5
    }

    def result(index: int, like: Any) -> Any:
        y = net.get_tensor(index)
        if index in orders:  # an input that is an output too
            return np.moveaxis(y, -1, 1)
        return y if like.ndim else y.reshape(())

    results = []
    for feeds, expected in runs:
        for port, x in zip(inputs, feeds.values()):
            moved = x.transpose(orders.get(port["index"], range(x.ndim)))
            net.set_tensor(port["index"], np.ascontiguousarray(moved))
        net.invoke()
        results.append([result(port["index"], y) for port, y in zip(outputs, expected.values())])

    def facts(port: dict[str, Any]) -> dict[str, Any]:
        order = orders.get(port["index"])
        layout = f"axis 1 moved last, as by transpose{order}" if order else ""
        shape, dtype = port["shape"].tolist(), np.dtype(port["dtype"]).name
        return {"name": port["name"], "shape": shape, "dtype": dtype, "layout": layout}

    title = f"LiteRT {version('ai_edge_litert')}, through onnx2tf {version('onnx2tf')}"
    return title, list(map(facts, inputs)), list(map(facts, outputs)), results


def _recurrent(cell: Recurrent, g: Builder, x: Value, *rest: Value) -> list[Value]:
    """Unroll a cell, unless it is a plain LSTM that starts from zero."""
    unrolled = cell.emit_scan(g, x, *rest)
    is_plain = isinstance(cell, LSTM) and cell.can_be_paired(x.dtype) and len(rest) == 3
    if not is_plain or is_dynamic(*x.shape) or not all(weights.load for weights in rest):
        return unrolled
    # LiteRT's LSTM keeps its states between calls, unless they are computed. Then onnx2tf unrolls
    # a forward one, slowly, but not a reverse one.
    (steps, batch, _), units = x.shape, rest[1].shape[-1]
    turned: Callable[[Value], Value] = partial(_taken, g, axis=0, places=range(steps)[::-1])
    zeros = g.constant(np.zeros((1, batch, units), FLOAT))
    x = x if cell.reverse else turned(x)
    y = g.LSTM(x, *rest, None, zeros, zeros, hidden_size=units, direction="reverse")
    y = g.Reshape(y, [steps, batch, units])
    last = g.Reshape(g.slice(y, 0, 0, 1), [batch, units])
    # Its last cell state cannot be read safely. The unrolled steps are dropped if nothing needs it.
    return [y if cell.reverse else turned(y), last, unrolled[2]]


def _bidirectional(op: Bidirectional, g: Builder, x: Value, *rest: Value) -> list[Value]:
    return [y for cell, own in op.directions(rest) for y in _recurrent(cell, g, x, *own)]


def _taken(g: Builder, x: Value, axis: int, places: Any) -> Value:
    """Take fixed places along an axis."""
    places = np.array(places, INT64)
    if np.array_equal(places, range(x.shape[axis])):
        return x
    if len(places) and (np.diff(places) == 1).all():
        start, end = int(places[0]), int(places[-1]) + 1
        if _is_plain_cut(start, end, x.shape[axis]):
            return g.slice(x, axis, start, end)
    return g.Gather(x, places, axis=axis)


def _is_plain_cut(start: int, end: int, size: int) -> bool:
    """onnx2tf makes a Split of two or three single places, and then loses track of its axis."""
    return 0 <= start < end <= size and end - start < size and (end - start > 1 or size > 3)


def _reshape(g: Builder, node: OnnxNode) -> Value:
    return g.Reshape(operands(node)[0], np.array(node.outputs[0].shape, INT64))


def _shape(g: Builder, node: OnnxNode) -> Value:
    cut = slice(node.attributes.get("start"), node.attributes.get("end"))
    return g.constant(operands(node)[0].shape[cut], INT64)


def _transpose(g: Builder, node: OnnxNode) -> None:
    node.attributes.setdefault("perm", list(range(operands(node)[0].rank))[::-1])


def _slice(g: Builder, node: OnnxNode) -> Results:
    """Cut one axis at a time, by plain bounds."""
    x, starts, ends = operands(node)[0], constant_input(node, 1), constant_input(node, 2)
    axes = constant_input(node, 3, list(range(len(starts or ()))))
    steps = constant_input(node, 4, [1] * len(starts or ()))
    if None in (starts, ends, axes, steps):
        return None
    has_one_axis = len(operands(node)) == 4 and len(axes) == 1
    if has_one_axis and _is_plain_cut(starts[0], ends[0], x.shape[axes[0]]):
        return None
    for axis, start, end, step in zip(axes, starts, ends, steps):
        size = x.shape[axis]
        start = max(start, -size)  # going backwards, ONNX then starts at the first place
        x = _taken(g, x, axis % x.rank, range(size)[start:end:step])
    return x


def _concat(g: Builder, node: OnnxNode) -> Results:
    parts = [x for x in operands(node) if prod(x.shape)]
    if parts and (len(parts) == 1 or len(parts) < len(node.inputs)):
        return joined(g, parts, node.attributes["axis"])
    return None


def _pad(g: Builder, node: OnnxNode) -> Results:
    """Leave only Pads that add a constant."""
    x, mode = operands(node)[0], node.attributes.get("mode", "constant")
    pads, fill = constant_input(node, 1), constant_input(node, 2, 0)
    if pads is None or fill is None or (mode == "constant" and min(pads) >= 0):
        return None
    for axis, (before, after) in enumerate(zip(*halves(pads))):
        places = np.arange(max(-before, 0), x.shape[axis] + min(after, 0))
        if mode != "constant":
            places = np.pad(places, (max(before, 0), max(after, 0)), mode)
        x = _taken(g, x, axis, places)
    return g.pad(x, [max(n, 0) for n in pads], fill) if mode == "constant" else x


def _expand(g: Builder, node: OnnxNode) -> Value:
    x, shape = operands(node)[0], node.outputs[0].shape
    own = (1,) * (len(shape) - x.rank) + x.shape
    x = g.Reshape(x, np.array(own, INT64))
    return x if own == shape else g.Tile(x, [size // n for size, n in zip(shape, own)])


def _gather(g: Builder, node: OnnxNode) -> Results:
    (x, indices), axis = operands(node), node.attributes.setdefault("axis", 0)
    if indices.rank == 1:
        return None
    y = g.Gather(x, g.Reshape(indices, [-1]), axis=axis)
    return g.Reshape(y, np.array(node.outputs[0].shape, INT64))


def _from_the_front(g: Builder, indices: Value, sizes: Any) -> Value:
    indices = g.cast(indices, np.int32)
    return indices + g.cast(g.Less(indices, 0), np.int32) * sizes


def _gather_elements(g: Builder, node: OnnxNode) -> Value:
    x, indices = operands(node)
    axis = node.attributes.get("axis", 0) % x.rank
    size, places = x.shape[axis], np.indices(indices.shape)
    places[axis] = 0
    flat = _from_the_front(g, indices, size) * prod(x.shape[axis + 1 :]) + np.ravel_multi_index(
        tuple(places), x.shape
    )
    return g.Gather(g.Reshape(x, [-1]), flat)


def _gather_nd(g: Builder, node: OnnxNode) -> Results:
    x, indices = operands(node)
    if node.attributes.get("batch_dims"):
        return None
    sizes = np.array(x.shape[: indices.shape[-1]], INT64)
    terms = _from_the_front(g, indices, sizes) * (sizes.prod() // sizes.cumprod())
    flat = g.ReduceSum(terms, axes=[-1], keepdims=0)
    return g.Gather(g.Reshape(x, [-1, *x.shape[len(sizes) :]]), flat)


def _depth_to_space(g: Builder, node: OnnxNode) -> Value:
    [x], [y], k = operands(node), node.outputs, node.attributes["blocksize"]
    batch, _, height, width = x.shape
    if node.attributes.get("mode") == "CRD":
        blocks, perm = [-1, k, k], [0, 1, 4, 2, 5, 3]
    else:
        blocks, perm = [k, k, -1], [0, 3, 4, 1, 5, 2]
    return g.Reshape(g.Transpose(g.Reshape(x, [batch, *blocks, height, width]), perm=perm), y.shape)


def _space_to_depth(g: Builder, node: OnnxNode) -> Value:
    [x], [y], k = operands(node), node.outputs, node.attributes["blocksize"]
    blocks = g.Reshape(x, [*x.shape[:2], y.shape[2], k, y.shape[3], k])
    return g.Reshape(g.Transpose(blocks, perm=[0, 3, 5, 1, 2, 4]), y.shape)


def _reduce(g: Builder, node: OnnxNode) -> Results:
    """Name the axes, and keep them."""
    x, kind = operands(node)[0], node.type
    named = node.attributes.get("axes") or constant_input(node, 1, [])
    if kind.startswith("Global"):
        kind, named = "ReduceMax" if "Max" in kind else "ReduceMean", range(2, x.rank)
    if named is None or node.attributes.get("noop_with_empty_axes"):
        return None
    axes = [axis % x.rank for axis in named or range(x.rank)]
    if axes == named and axes and node.attributes.get("keepdims", True):
        return None
    y = g.emit(kind, 1, x, axes=axes)[0] if axes else x
    return g.Reshape(y, np.array(node.outputs[0].shape, INT64))


def _arg_extreme(g: Builder, node: OnnxNode) -> Results:
    [x], axis = operands(node), node.attributes.setdefault("axis", 0)
    takes_last = node.attributes.get("select_last_index")
    if node.attributes.get("keepdims", True) and not takes_last:
        return None
    size = x.shape[axis]
    x = _taken(g, x, axis, range(size)[::-1]) if takes_last else x
    [y] = g.emit(node.type, 1, x, axis=axis)
    return g.Reshape(size - 1 - y if takes_last else y, np.array(node.outputs[0].shape, INT64))


def _softmax(g: Builder, node: OnnxNode) -> None:
    node.attributes.setdefault("axis", -1)


def _top_k(g: Builder, node: OnnxNode) -> Results:
    """onnx2tf finds the smallest by negating, which overflows for the lowest integer."""
    (x, count), axis = operands(node), node.attributes.setdefault("axis", -1)
    if x.dtype == FLOAT or node.attributes.get("largest", True):
        return None
    values, indices = g.emit("TopK", 2, -1 - x, count, axis=axis)
    return [-1 - values, indices]


def _cast(g: Builder, node: OnnxNode) -> Results:
    """LiteRT clamps a float to a byte's range, but wraps an integer as the frameworks do."""
    [x], [y] = operands(node), node.outputs
    is_to_bytes = x.dtype == FLOAT and y.dtype.name in ("uint8", "int8")
    return g.cast(g.cast(x, np.int32), y.dtype) if is_to_bytes else None


def _log_softmax(g: Builder, node: OnnxNode) -> Value:
    """onnx2tf takes the logarithm of a Softmax, which underflows."""
    [x], axes = operands(node), [node.attributes.get("axis", -1)]
    x = x - g.ReduceMax(x, axes=axes)
    return x - g.Log(g.ReduceSum(g.Exp(x), axes=axes))


def _elu(g: Builder, node: OnnxNode) -> Results:
    """onnx2tf ignores alpha."""
    [x], alpha = operands(node), node.attributes.get("alpha", 1)
    return None if alpha == 1 else g.Relu(x) + g.Elu(g.Min(x, 0.0)) * alpha


def _prelu(g: Builder, node: OnnxNode) -> Results:
    """Keep it only for fixed slopes along one axis."""
    x, slopes = operands(node)
    if slopes.load and prod(slopes.shape) == max(slopes.shape, default=1) > 1:
        return None
    return g.Relu(x) + g.Min(x, 0.0) * slopes


def _clip(g: Builder, node: OnnxNode) -> Results:
    """onnx2tf takes a lone upper bound for the lower one."""
    x, low, high = [*node.inputs, None, None][:3]
    if (constant_input(node, 1), constant_input(node, 2)) == (0, 6) and x and x.dtype == FLOAT:
        return None
    x = g.Max(x, low) if low else x
    return g.Min(x, high) if high else x


def _in_pairs(g: Builder, node: OnnxNode) -> Results:
    xs = operands(node)
    return None if len(xs) == 2 else reduce(getattr(g, node.type.replace("Sum", "Add")), xs)


def _batch_normalization(g: Builder, node: OnnxNode) -> Value:
    x, *vectors = operands(node)
    scale, bias, mean, variance = (g.Reshape(v, [-1, *[1] * (x.rank - 2)]) for v in vectors)
    factor = scale / g.Sqrt(variance + node.attributes["epsilon"])
    return x * factor + (bias - mean * factor)


def _layer_normalization(g: Builder, node: OnnxNode) -> Value:
    x, scale, bias = operands(node)
    axes = list(range(node.attributes["axis"] % x.rank, x.rank))
    x = x - g.ReduceMean(x, axes=axes)
    return x / g.Sqrt(g.ReduceMean(x * x, axes=axes) + node.attributes["epsilon"]) * scale + bias


def _gemm(g: Builder, node: OnnxNode) -> Results:
    x, weights, *bias = operands(node)
    if weights.load and all(b.load and b.shape == node.outputs[0].shape[1:] for b in bias):
        return None
    y = g.MatMul(x, g.Transpose(weights) if node.attributes.get("transB") else weights)
    return y + bias[0] if bias else y


def _matmul(g: Builder, node: OnnxNode) -> Results:
    """Leave a Gemm for fixed weights, and otherwise a product of equal stacks."""
    (a, b), [y] = operands(node), node.outputs
    if a.rank == b.rank == 3 and a.shape[0] == b.shape[0]:
        return None
    if b.rank == 2 and b.load:
        product = g.Gemm(g.Reshape(a, [-1, b.shape[0]]), b)
    else:
        a = g.Reshape(a, [1, -1]) if a.rank == 1 else a
        b = g.Reshape(b, [-1, 1]) if b.rank == 1 else b
        stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        a, b = (
            g.Reshape(g.Expand(x, [*stack, *x.shape[-2:]]), [-1, *x.shape[-2:]]) for x in (a, b)
        )
        product = g.MatMul(a, b)
    return g.Reshape(product, np.array(y.shape, INT64))


def _in_a_plane(g: Builder, node: OnnxNode) -> Value:
    """Emit a convolution along one axis as one of two."""
    x, weights, *bias = operands(node)
    window = dict(node.attributes)
    for key, unit in {"kernel_shape": 1, "strides": 1, "dilations": 1, "output_padding": 0}.items():
        if key in window:
            window[key] = [unit, *window[key]]
    before, after = window.pop("pads", (0, 0))
    x, weights = (g.Unsqueeze(v, axes=[2]) for v in (x, weights))
    [y] = g.emit(node.type, 1, x, weights, *bias, pads=[0, before, 0, after], **window)
    return g.Squeeze(y, axes=[2])


def _plane_by_plane(g: Builder, node: OnnxNode) -> Value:
    """Emit a convolution of three axes as a sum of flat ones. LiteRT's own can give garbage."""
    (x, weights, *bias), [y], window = operands(node), node.outputs, dict(node.attributes)
    before, after = halves(window.pop("pads", [0] * 6))
    inner = {key: value if key == "group" else value[1:] for key, value in window.items()}
    depth, stride, steps = x.shape[2], window["strides"][0], np.arange(y.shape[2])
    stack = g.Transpose(g.pad(x, [0, 0, 0, 0, 0, 0, 0, 1, 0, 0]), perm=[0, 2, 1, 3, 4])
    terms: list[Value] = []
    for tap in range(weights.shape[2]):
        offset = tap * window["dilations"][0] - before[0]
        if node.type == "Conv":
            places = steps * stride + offset
        else:
            places = np.where((steps - offset) % stride, -1, (steps - offset) // stride)
        places[(places < 0) | (places > depth)] = depth  # the plane of zeros
        planes = g.Reshape(_taken(g, stack, 1, places), [-1, *stack.shape[2:]])
        rest = [g.Gather(weights, tap, axis=2), *([] if terms else bias)]
        terms += g.emit(node.type, 1, planes, *rest, pads=before[1:] + after[1:], **inner)
    total = g.Reshape(reduce(g.Add, terms), [y.shape[axis] for axis in (0, 2, 1, 3, 4)])
    return g.Transpose(total, perm=[0, 2, 1, 3, 4])


def _conv(g: Builder, node: OnnxNode) -> Results:
    x, window = operands(node)[0], dict(node.attributes)
    if x.rank in (3, 5):
        return _in_a_plane(g, node) if x.rank == 3 else _plane_by_plane(g, node)
    before, after = halves(window.pop("pads", ()))
    # onnx2tf takes pads that keep the size for TensorFlow's "same", whatever the strides.
    keeps_size = x.shape[2:] == node.outputs[0].shape[2:] and max(window["strides"]) > 1
    if any(before + after) and keeps_size:
        return g.Conv(g.pad(x, [0, 0, *before, 0, 0, *after]), *node.inputs[1:], **window)
    return None


def _conv_transpose(g: Builder, node: OnnxNode) -> Results:
    (x, weights, *bias), window = operands(node), dict(node.attributes)
    if x.rank in (3, 5):
        return _in_a_plane(g, node) if x.rank == 3 else _plane_by_plane(g, node)
    if not (extra := window.pop("output_padding", None)):
        return crop_after_conv_transpose(g, node)
    before, after = halves(window.pop("pads"))
    pads = [0, 0, *(-n for n in before), 0, 0, *(e - n for e, n in zip(extra, after))]
    y = g.pad(g.ConvTranspose(x, weights, **window), pads)
    return y + g.Reshape(bias[0], [-1, *[1] * len(extra)]) if bias else y


def _pool(g: Builder, node: OnnxNode) -> Results:
    [x], kernel = operands(node), node.attributes["kernel_shape"]
    strides = node.attributes.setdefault("strides", [1] * len(kernel))
    if len(node.outputs) > 1:
        return None
    if set(kernel) == {1}:
        return g.Slice(x, [0] * len(kernel), x.shape[2:], list(range(2, x.rank)), strides)
    if x.rank != 4:
        return pool_by_planes(g, node)
    return pad_before_pool(g, node) if node.type == "AveragePool" else None


def _resize(g: Builder, node: OnnxNode) -> Results:
    return None if operands(node)[0].rank == 4 else resize_by_planes(g, node)


def _for_fixed_sizes(form: Form | None, g: Builder, node: OnnxNode) -> Results:
    """Apply a form, after folding constants. Other sizes are refused, or become fixed later."""
    if results := fold(g, node):
        return results
    if form is None or any(is_dynamic(*x.shape) for x in (*operands(node), *node.outputs)):
        return None
    return form(g, node)


_FORMS: dict[str, Form] = {
    **dict.fromkeys(["Squeeze", "Unsqueeze", "Flatten", "Identity"], _reshape),
    **dict.fromkeys(["ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd"], _reduce),
    **dict.fromkeys(["GlobalAveragePool", "GlobalMaxPool"], _reduce),
    **dict.fromkeys(["ArgMax", "ArgMin"], _arg_extreme),
    **dict.fromkeys(["MaxPool", "AveragePool"], _pool),
    **dict.fromkeys(["Max", "Min"], _in_pairs),
    "BatchNormalization": _batch_normalization,
    "Cast": _cast,
    "Clip": _clip,
    "Concat": _concat,
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "DepthToSpace": _depth_to_space,
    "Elu": _elu,
    "Expand": _expand,
    "Gather": _gather,
    "GatherElements": _gather_elements,
    "GatherND": _gather_nd,
    "Gemm": _gemm,
    "LayerNormalization": _layer_normalization,
    "LogSoftmax": _log_softmax,
    "MatMul": _matmul,
    "Pad": _pad,
    "PRelu": _prelu,
    "Resize": _resize,
    "Shape": _shape,
    "Slice": _slice,
    "Softmax": _softmax,
    "SpaceToDepth": _space_to_depth,
    "Split": split_by_slices,
    "TopK": _top_k,
    "Transpose": _transpose,
}

_FOR_FLOATS = """
    Acos Asin Atan AveragePool Ceil Clip Conv ConvTranspose Cos Cosh Elu Erf Exp Floor Gemm
    HardSigmoid IsNaN LeakyRelu Log LRN LSTM MatMul MaxPool Pow PRelu Reciprocal ReduceMean Relu
    Resize Round Selu Sigmoid Sin Sinh Softmax Softplus Softsign Sqrt Tan Tanh ThresholdedRelu
"""
_FOR_NUMBERS = """
    Abs Add ArgMax ArgMin CumSum Div Greater GreaterOrEqual Less LessOrEqual Max Min Mod Mul Neg Pad
    ReduceMax ReduceMin ReduceProd ReduceSum Sign Sub TopK
"""
_NUMBERS = ("float32", "int32", "int64")  # int64 is computed as int32
_MOVED = (*_NUMBERS, "bool", "uint8", "int8")
_TYPES: dict[str, tuple[str, ...]] = {  # of a node's operands
    **dict.fromkeys(_FOR_FLOATS.split(), ("float32",)),
    **dict.fromkeys(_FOR_NUMBERS.split(), _NUMBERS),
    **dict.fromkeys(["And", "Not", "Or", "Xor"], ("bool",)),
    **dict.fromkeys(["Equal", "Where", "Tile"], (*_NUMBERS, "bool")),
    **dict.fromkeys(["Cast", "Concat", "Gather", "Reshape", "Slice", "Transpose"], _MOVED),
}
_MOST_AXES = {"Conv": 4, "ConvTranspose": 4, "Pad": 5}
# From this position on, a node's inputs must be constants.
_FIRST_CONSTANT = dict.fromkeys(
    ["Conv", "ConvTranspose", "CumSum", "Pad", "ReduceSum", "Resize", "Slice", "Tile", "TopK"], 1
)


def objection(node: OnnxNode) -> str | None:
    kind, inputs = node.type, operands(node)
    if kind not in _TYPES:
        return kind
    x, values = inputs[0], [*inputs, *node.outputs]
    if any(is_dynamic(*v.shape) for v in values):
        return "a tensor whose size depends on the input's values"
    if not all(prod(v.shape) for v in (x, *node.outputs)):
        return "an empty tensor"
    for v in values:
        if v.dtype.name not in (_TYPES[kind] if v is x else _MOVED):
            return f"{kind} of {v.dtype}"
        if is_beyond_int32(v):
            return "integers beyond 32 bits"
    if not all(v.load for v in inputs[_FIRST_CONSTANT.get(kind, len(inputs)) :]):
        return f"{kind} with computed {'weights' if 'Conv' in kind else 'arguments'}"
    if (rank := max(v.rank for v in values)) > _MOST_AXES.get(kind, 6):
        return f"{kind} of {rank} axes"
    if kind == "MaxPool" and len(node.outputs) > 1:
        return "MaxPool with indices"
    if kind == "Mod" and node.attributes.get("fmod"):
        return "a remainder with the dividend's sign"
    if kind == "LRN" and rank != 4:
        return f"LRN of {rank} axes"
    return None


TARGET = Target(
    "litert",
    "LiteRT",
    translators={Recurrent: _recurrent, Bidirectional: _bidirectional},
    forms={
        **{
            kind: partial(_for_fixed_sizes, _FORMS.get(kind))
            for kind in (*_TYPES, *_FORMS, "ConstantOfShape", "Range", "ScatterElements")
        },
        "Scan": unroll_scan,
        "Loop": unroll_loop,
    },
    objection=objection,
    check_graph=lambda graph: check_int64(graph, "LiteRT"),
    rebuild=in_litert_layout,
    needs_fixed_sizes=True,
    input_types=("float32", "int32", "uint8", "bool"),
    opsets=(17,),
    refused_precisions={
        "float16": "Leave out --precision. onnx2tf would compute it in float32, and LiteRT's GPU "
        "delegate can run the float32 file in float16.",
        "int8": "Leave out --precision, and quantise a copy of the export with `onnx2tf -i "
        "MODEL.onnx -o OUT -oiqt -cind INPUT SAMPLES.npy 0 1`. The samples are float32, with axis "
        "1 moved last. Check the accuracy of OUT/MODEL_integer_quant.tflite.",
    },
    toolchain=Toolchain(
        run_litert,
        ("onnx2tf", "ai_edge_litert"),
        "In a new environment of Python 3.12 or later, run `pip install onnx2tf==2.6.9`.",
        (".tflite",),
    ),
)
