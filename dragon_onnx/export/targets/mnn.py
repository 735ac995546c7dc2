"""MNN 3.6, through its own converter. It computes in float32 and 32-bit integers."""

from __future__ import annotations

from math import prod

import numpy as np

from dragon_onnx.core.graph import BOOL, INT64, Graph
from dragon_onnx.core.sizes import is_dynamic
from dragon_onnx.export.targets import forms
from dragon_onnx.export.targets.base import Outcome, Results, RunData, Target, Toolchain
from dragon_onnx.export.targets.forms import operands
from dragon_onnx.export.targets.integers import check_int64, is_beyond_int32
from dragon_onnx.export.targets.unrolling import fold, unroll_loop, unroll_scan
from dragon_onnx.ops.blocks import DepthToSpace, SpaceToDepth
from dragon_onnx.ops.builder import Builder
from dragon_onnx.ops.convolution import Conv
from dragon_onnx.ops.pooling import lowest
from dragon_onnx.ops.recurrent import GRU, LSTM, Bidirectional, Recurrent
from dragon_onnx.ops.value import OnnxNode, Value

_FOR_FLOATS = """
    Acos Asin Atan AveragePool BatchNormalization Ceil Clip Conv ConvTranspose Cos CumSum
    Div Elu Erf Exp Floor GRU Gemm GlobalAveragePool GlobalMaxPool HardSigmoid LRN LSTM
    LayerNormalization LeakyRelu Log LogSoftmax MatMul MaxPool PRelu Pad Pow Reciprocal ReduceMean
    ReduceProd Relu Resize ScatterElements Selu Sigmoid Sign Sin Softmax Softsign
    Sqrt Tan Tanh TopK ArgMax ArgMin
"""
_FOR_NUMBERS = """
    Abs Add Greater LessOrEqual Max Min Mul Neg ReduceMax ReduceMin ReduceSum Sub
"""
_FOR_BOOL_TOO = """
    And Concat Equal Expand Gather GatherElements GatherND Identity Not Or Reshape Slice Split
    Squeeze Tile Transpose Unsqueeze Where Xor
"""
_NUMBERS = {"float32", "int32", "int64"}
_TYPES = {  # of an operator's first input
    **{kind: {"float32"} for kind in _FOR_FLOATS.split()},
    **dict.fromkeys(_FOR_NUMBERS.split(), _NUMBERS),
    **dict.fromkeys(_FOR_BOOL_TOO.split(), _NUMBERS | {"bool"}),
    "Cast": _NUMBERS | {"bool", "uint8"},
}
_MOST_AXES = 6


def run_mnn(runs: list[RunData]) -> Outcome:
    # MNN's own command would install a logging package, and report the machine's identifier.
    import _tools
    import MNN
    import numpy as np
    from MNN import expr, nn

    if int(MNN.version().split(".")[0]) < 3:
        raise ImportError(f"MNN {MNN.version()} is too old")
    feeds, expected = runs[0]
    _tools.mnnconvert(["", "-f", "ONNX", "--modelFile", "model.onnx", "--MNNModel", "model.mnn"])
    precision = expr.PrecisionMode.High
    net = nn.load_module_from_file("model.mnn", [*feeds], [*expected], precision_mode=precision)
    types = {"float32": expr.float, "int32": expr.int, "uint8": expr.uint8}
    results = []
    for values, wanted in runs:
        arrays = [np.array(x, order="C") for x in values.values()]
        given = [expr.const(x, [*x.shape], expr.NCHW, types[x.dtype.name]) for x in arrays]
        found = [np.array(expr.convert(y, expr.NCHW).read()) for y in net.forward(given)]
        results.append([y if x.ndim else y.reshape(()) for x, y in zip(wanted.values(), found)])
    inputs, outputs = (
        [{"name": k, "shape": x.shape, "dtype": x.dtype.name, "layout": ""} for k, x in ports]
        for ports in (feeds.items(), zip(expected, results[0]))
    )
    return f"MNN {MNN.version()}", inputs, outputs, results


def _recurrent(op: Recurrent | Bidirectional, g: Builder, x: Value, *rest: Value) -> Results:
    """MNN ignores a reverse direction, other activations, and where a GRU resets."""
    cell = op.cell if isinstance(op, Bidirectional) else op
    is_usual = isinstance(cell, LSTM) or (isinstance(cell, GRU) and cell.reset_after)
    is_fixed = all(weights.load for weights in rest[:3])
    if (
        is_usual
        and is_fixed
        and cell.can_be_paired(x.dtype)
        and not cell.reverse
        and x.shape[0] > 1
    ):
        return None
    return op.emit_scan(g, x, *rest)


def _volume_convolution(
    op: Conv, g: Builder, x: Value, weights: Value, bias: Value | None = None
) -> Results:
    return op.emit_by_slices(g, x, weights, bias) if x.rank > 4 else None


def _transposed_convolution(g: Builder, node: OnnxNode) -> Results:
    """Over three axes, MNN misplaces the bias and uses only the leading pads."""
    x, weights, *bias = operands(node)
    if x.rank < 5:
        return None
    if not bias:
        return forms.crop_after_conv_transpose(g, node)
    y = g.ConvTranspose(x, weights, **node.attributes)
    return y + forms.reshaped(g, bias[0], [bias[0].shape[0], 1, 1, 1])


def _pool(g: Builder, node: OnnxNode) -> Results:
    [x] = operands(node)
    node.attributes.setdefault("strides", [1] * (x.rank - 2))
    if x.rank != 4:
        return forms.pool_by_planes(g, node)
    is_too_wide = any(k > size for k, size in zip(node.attributes["kernel_shape"], x.shape[2:]))
    return forms.pad_before_pool(g, node) if is_too_wide else None


def _resize(g: Builder, node: OnnxNode) -> Results:
    return None if operands(node)[0].rank == 4 else forms.resize_by_planes(g, node)


def _block_move(op: DepthToSpace | SpaceToDepth, g: Builder, x: Value) -> Results:
    """MNN's own operators mistake the layout of their input."""
    fine, order, result = op.plan(x.shape)
    return g.Reshape(g.Transpose(g.Reshape(x, fine), perm=order), result)


def _slice(g: Builder, node: OnnxNode) -> Results:
    """MNN reads outside the tensor for some backward steps."""
    x, *_ = operands(node)
    starts, ends, axes, steps = (forms.constant_input(node, n) for n in range(1, 5))
    if None in (starts, ends, axes, steps) or min(steps) > 0 or is_dynamic(*x.shape):
        return None
    for axis, *window in zip(axes, starts, ends, steps):
        x = g.Gather(x, np.arange(x.shape[axis], dtype=INT64)[slice(*window)], axis=axis)
    return x


def _transpose(g: Builder, node: OnnxNode) -> Results:
    """MNN takes a swap of two groups of axes for the opposite swap, if the sizes fit that too."""
    [x], [y] = operands(node), node.outputs
    if _type_of_source(g, x) == "Pad":  # it would merge the two wrongly
        return g.Transpose(_barrier(g, x), **node.attributes)
    if x.rank < 4 or is_dynamic(*x.shape):
        return None
    moved = [axis for axis in node.attributes["perm"] if x.shape[axis] > 1]
    for cut in range(2, x.rank):
        rows, columns = prod(x.shape[1:cut]), prod(x.shape[cut:])
        swap = [axis for axis in (0, *range(cut, x.rank), *range(1, cut)) if x.shape[axis] > 1]
        fits_both = x.shape[1] == columns or y.shape[1] == rows
        if moved == swap and fits_both and rows != columns and min(rows, columns) > 1:
            places = np.arange(rows * columns, dtype=INT64).reshape(rows, columns).T.ravel()
            flat = g.Gather(g.Reshape(x, [x.shape[0], -1]), places, axis=1)
            return g.Reshape(flat, list(y.shape))
    return None


def _constant_last(g: Builder, node: OnnxNode) -> Results:
    """After a convolution, MNN misplaces a constant that comes first, or that is the larger."""
    (a, b), [y] = operands(node), node.outputs
    if b.load and not a.load and a.rank > 2 and a.shape != y.shape and not is_dynamic(*y.shape):
        node.inputs[0] = g.Expand(g.Reshape(a, list(a.shape)), list(y.shape))
    if a.load is None or b.load or b.rank < 3:
        return None
    if node.type == "Sub":
        return g.Neg(b) + a
    return g.Reciprocal(b) * a if node.type == "Div" else g.emit(node.type, 1, b, a)


def _layer_norm(g: Builder, node: OnnxNode) -> Results:
    """MNN normalises the wrong axes if they include the first."""
    x, *weights = operands(node)
    if node.attributes["axis"] % x.rank:
        return None
    rows = [g.Reshape(x, [1, -1]), *(forms.reshaped(g, w, [-1]) for w in weights)]
    return g.Reshape(g.LayerNormalization(*rows, **node.attributes | {"axis": 1}), list(x.shape))


def _mean(g: Builder, node: OnnxNode) -> Results:
    """MNN takes a mean of squares for a normalisation over the last axes, whichever they are."""
    [x], [y] = operands(node), node.outputs
    if _type_of_source(g, x) not in ("Mul", "Pow") or is_dynamic(*x.shape):
        return None
    return g.ReduceSum(x, **node.attributes) * (prod(y.shape) / prod(x.shape))


def _add(g: Builder, node: OnnxNode) -> Results:
    """MNN takes a constant after a product for its bias, along whichever axis it runs."""
    a, b = operands(node)
    for position, (x, other) in enumerate([(a, b), (b, a)]):
        is_bias = other.shape[-1:] == x.shape[-1:] == (prod(other.shape),)
        if other.load and not is_bias and _type_of_source(g, x) in ("Gemm", "MatMul"):
            node.inputs[position] = _barrier(g, x)
    return _constant_last(g, node)


def _type_of_source(g: Builder, x: Value) -> str | None:
    return g.producers[x].type if x in g.producers else None


def _barrier(g: Builder, x: Value) -> Value:
    """Return a copy that MNN neither removes nor merges with another node."""
    return g.Or(x, x) if x.dtype == BOOL else g.Max(x, x)


def _protect_outputs(graph: Graph, g: Builder) -> Builder:
    """MNN merges or moves the nodes that read a value, even if that is an output."""
    read = {x for node in g.nodes for x in node.inputs}
    for tensor in dict.fromkeys(graph.outputs.values()):
        y = g.value_for(tensor)
        if y in read and y in g.producers:
            g.bind(tensor, _barrier(g, y))
    return g


def _prelu(g: Builder, node: OnnxNode) -> Results:
    """MNN finds the channels by the slope's own axes, as if it had as many as x."""
    x, slope = operands(node)
    shape = [*[1] * (x.rank - slope.rank), *slope.shape]
    if slope.load is None or prod(shape) not in (1, *shape[1:2]):
        return g.Relu(x) + g.Min(x, 0) * slope
    node.inputs[1] = forms.reshaped(g, slope, shape)
    return None


def _pad(g: Builder, node: OnnxNode) -> Results:
    """MNN repeats or mirrors the border rightly only for four axes or fewer."""
    is_constant = node.attributes.get("mode", "constant") == "constant"
    return None if is_constant or operands(node)[0].rank <= 4 else forms.pad_by_concat(g, node)


def _gemm(g: Builder, node: OnnxNode) -> Results:
    a, b, *bias = operands(node)
    given = node.attributes
    is_plain = not given.get("transA") and given.get("alpha", 1) == given.get("beta", 1) == 1
    if is_plain and b.load and all(x.load and x.shape == node.outputs[0].shape[1:] for x in bias):
        return None
    a, b = (g.Transpose(x) if given.get(f"trans{k}") else x for k, x in zip("AB", (a, b)))
    y = g.MatMul(a, b) * given.get("alpha", 1)
    return y + bias[0] * given.get("beta", 1) if bias else y


def _matmul(g: Builder, node: OnnxNode) -> Results:
    a, b = operands(node)
    if min(a.rank, b.rank) > 1:
        return None
    a = forms.reshaped(g, a, [1, *a.shape]) if a.rank == 1 else a
    b = forms.reshaped(g, b, [*b.shape, 1]) if b.rank == 1 else b
    return g.Reshape(g.MatMul(a, b), list(node.outputs[0].shape))


def _shape(g: Builder, node: OnnxNode) -> Results:
    [x] = operands(node)
    return None if is_dynamic(*x.shape) else g.constant(x.shape, INT64)


def _cast(g: Builder, node: OnnxNode) -> Results:
    """MNN's bool is an integer, which a Cast does not bring to 0 or 1."""
    [x], [y] = operands(node), node.outputs
    return g.Not(g.Equal(x, 0)) if y.dtype == BOOL else None


def _less(g: Builder, node: OnnxNode) -> Results:
    """MNN's Less is true for some equal values."""
    return g.Greater(*node.inputs[::-1])


def _softmax(g: Builder, node: OnnxNode) -> Results:
    """Along an inner axis, MNN is wrong if all the values are far below 0."""
    [x], axis = operands(node), node.attributes["axis"]
    if axis % x.rank != x.rank - 1:
        node.inputs[0] = x - g.ReduceMax(x, axes=[axis], keepdims=1)
    return None


def _softplus(g: Builder, node: OnnxNode) -> Results:
    """MNN's own stops growing where its exponential does."""
    [x] = operands(node)
    return g.Relu(x) + g.Log(g.Exp(g.Neg(g.Abs(x))) + 1)


def _round(g: Builder, node: OnnxNode) -> Results:
    """MNN rounds halves away from 0, and ONNX to the even neighbour."""
    [x] = operands(node)
    below = g.Floor(x)
    rest, is_odd = x - below, g.Greater(below, g.Floor(below * 0.5) * 2)
    goes_up = g.Or(g.Greater(rest, 0.5), g.And(g.Equal(rest, 0.5), is_odd))
    return below + g.cast(goes_up, x.dtype)


def _erf(g: Builder, node: OnnxNode) -> Results:
    """MNN would replace an exact GELU by the approximate one. It does not know -erf(-x)."""
    [x] = operands(node)
    return None if _type_of_source(g, x) == "Neg" else g.Neg(g.Erf(g.Neg(x)))


def objection(node: OnnxNode) -> str | None:
    kind, inputs = node.type, operands(node)
    if kind not in _TYPES:
        return kind
    if inputs[0].dtype.name not in _TYPES[kind]:
        return f"{kind} of {inputs[0].dtype}"
    for x in (*inputs[kind == "Cast" :], *node.outputs):
        if x.dtype.name not in _NUMBERS | {"bool"}:
            return f"{x.dtype} values"
        if is_dynamic(*x.shape):
            return f"{kind} with a size that depends on values"
        if x.rank > _MOST_AXES:
            return f"{kind} of {x.rank} axes"
        if not (x.load or prod(x.shape)):
            return f"{kind} of an empty tensor"
        if kind != "Slice" and is_beyond_int32(x):
            return "integers beyond 32 bits"
    if kind == "MaxPool" and len(node.outputs) > 1:
        return "MaxPool with indices"
    if kind == "MaxPool" and _has_empty_window(node):
        return "MaxPool with a window of only padding"
    if kind == "ConvTranspose" and inputs[0].rank > 4:
        window = node.attributes
        if max(*window["dilations"], window["group"]) > 1 or any(window.get("output_padding", ())):
            return "ConvTranspose over three axes with groups, dilation or added rows"
    return None


def _has_empty_window(pool: OnnxNode) -> bool:
    """MNN's maximum is never as low as the padding, which marks such a window."""
    [x], [y, *_], window = operands(pool), pool.outputs, pool.attributes
    pad = x.builder.producers.get(x)
    if not (pad and pad.type == "Pad" and forms.constant_input(pad, 2, 0) == lowest(x.dtype)):
        return False
    before, after = forms.halves(forms.constant_input(pad, 1))
    return any(
        before[axis] >= k or (y.shape[axis] - 1) * stride >= x.shape[axis] - after[axis]
        for axis, k, stride in zip((2, 3), window["kernel_shape"], window["strides"])
    )


_OWN_COMPRESSION = "Leave out --precision, and convert the float32 file with MNNConvert's {}."

TARGET = Target(
    "mnn",
    "MNN",
    translators={
        Recurrent: _recurrent,
        Bidirectional: _recurrent,
        Conv: _volume_convolution,
        DepthToSpace: _block_move,
        SpaceToDepth: _block_move,
    },
    forms={
        **dict.fromkeys(["Div", "Max", "Min", "Mul", "Sub"], _constant_last),
        "Add": _add,
        "ArgMax": forms.last_index_by_reversal,
        "ArgMin": forms.last_index_by_reversal,
        "AveragePool": _pool,
        "Cast": _cast,
        "ConstantOfShape": fold,
        "ConvTranspose": _transposed_convolution,
        "Erf": _erf,
        "Gemm": _gemm,
        "LayerNormalization": _layer_norm,
        "Less": _less,
        "Loop": unroll_loop,
        "MatMul": _matmul,
        "MaxPool": _pool,
        "PRelu": _prelu,
        "Pad": _pad,
        "Range": fold,
        "ReduceMean": _mean,
        "Resize": _resize,
        "Round": _round,
        "Scan": unroll_scan,
        "Shape": _shape,
        "Slice": _slice,
        "Softmax": _softmax,
        "Softplus": _softplus,
        "Transpose": _transpose,
    },
    objection=objection,
    check_graph=lambda graph: check_int64(graph, "MNN"),
    rebuild=_protect_outputs,
    needs_fixed_sizes=True,
    input_types=("float32", "int32", "uint8"),
    opsets=(17,),
    refused_precisions={
        "int8": _OWN_COMPRESSION.format("--weightQuantBits 8"),
        "float16": _OWN_COMPRESSION.format("--fp16"),
    },
    toolchain=Toolchain(run_mnn, ("MNN",), "Run `pip install MNN`.", (".mnn",)),
)
