"""Forms that leave only the few kinds of node that `ncnn_layout` can place."""

from __future__ import annotations

from dataclasses import replace
from functools import reduce
from itertools import pairwise
from math import prod

import numpy as np
import onnx

from dragon_onnx.core.graph import FLOAT, INT64, Array
from dragon_onnx.core.sizes import is_dynamic
from dragon_onnx.export.targets import forms
from dragon_onnx.export.targets.base import Form, Results
from dragon_onnx.export.targets.forms import constant_input, halves, joined, operands
from dragon_onnx.export.targets.unrolling import fold, unroll_loop, unroll_scan
from dragon_onnx.ops.blocks import DepthToSpace, SpaceToDepth
from dragon_onnx.ops.builder import END, Builder
from dragon_onnx.ops.joining import with_size
from dragon_onnx.ops.recurrent import GRU, LSTM, Bidirectional, Recurrent
from dragon_onnx.ops.resize import Resize
from dragon_onnx.ops.value import OnnxNode, Value

LARGEST = float(np.finfo(FLOAT).max)
TYPES = ("float32", "bool", "int32", "int64")  # ncnn computes them all as float32
_TINY = 1e-37
_MOST_SLICES = 32  # for one Gather
_MOST_RANKED = 64  # by one TopK
_LONGEST_SUMMED = 4096  # by a CumSum, which takes a square matrix
_LONGEST_SAMPLED = 1 << 20  # for a float32 grid to tell the entries apart


def translate_cell(op: Recurrent, g: Builder, x: Value, *rest: Value) -> list[Value]:
    """Use ncnn's own cell where pnnx finds it: forwards, from zero, and with no final states."""
    is_usual = op.can_be_paired(x.dtype) and (not isinstance(op, GRU) or op.reset_after)
    if not is_usual or len(rest) > 3 or x.load or not all(w.load for w in rest):
        return op.emit_scan(g, x, *rest)
    steps, batch, _ = x.shape
    x = _flipped(g, x, 0) if op.reverse else x
    units, names = rest[1].shape[-1], op.onnx_names()
    y = g.emit(op.onnx_type, 1, x, *rest, hidden_size=units, activations=names, **op.attributes())
    outputs = g.Reshape(y[0], [steps, batch, units])
    states = [g.slice(outputs, 0, steps - 1)]
    if isinstance(op, LSTM):
        states.append(_last_cell(g, x, outputs, *rest))
    outputs = _flipped(g, outputs, 0) if op.reverse else outputs
    return [outputs, *(g.Reshape(state, [batch, units]) for state in states)]


def _last_cell(g: Builder, x: Value, y: Value, *weights: Value) -> Value:
    """Work an LSTM's last cell state out from its inputs and outputs, merging steps in pairs."""
    w, r, b = (np.asarray(value.load())[0] for value in weights if value.load)
    earlier = g.slice(g.pad(y, [1, 0, 0, 0, 0, 0]), 0, 0, -1)
    sums = g.MatMul(x, w.T) + g.MatMul(earlier, r.T) + b.reshape(2, -1).sum(0)
    admit, _, keep, candidate = g.emit("Split", 4, sums, axis=2, split=[y.shape[2]] * 4)
    keep, added = g.Sigmoid(keep), g.Sigmoid(admit) * g.Tanh(candidate)
    while (steps := added.shape[0]) > 1:
        pads = [steps % 2, 0, 0, 0, 0, 0]
        (keep, then_keep), (added, then_added) = (
            [g.Slice(g.pad(z, pads), [n], [END], [0], [2]) for n in (0, 1)] for z in (keep, added)
        )
        keep, added = keep * then_keep, added * then_keep + then_added
    return added


def translate_pair(op: Bidirectional, g: Builder, x: Value, *rest: Value) -> Results:
    cells = (op.cell, replace(op.cell, reverse=True))
    inputs = rest[: len(rest) // 2], rest[len(rest) // 2 :]
    return [y for cell, own in zip(cells, inputs) for y in translate_cell(cell, g, x, *own)]


def _flipped(g: Builder, x: Value, axis: int) -> Value:
    return g.Slice(x, [-1], [-END], [axis], [-1])


def _times_matrix(g: Builder, x: Value, axis: int, matrix: Array) -> Value:
    """Multiply one axis by an (old size, new size) matrix."""
    order = [*range(axis), *range(axis + 1, x.rank), axis]
    y = g.MatMul(g.Transpose(g.cast(x, FLOAT), perm=order), matrix.astype(FLOAT))
    return g.cast(g.Transpose(y, perm=np.argsort(order).tolist()), x.dtype)


def _repeated(g: Builder, x: Value, axis: int, count: int, run: int) -> Value:
    """Lengthen an axis by repeating each `run` of its entries."""
    inner = run * prod(x.shape[axis + 1 :])
    lead = [*x.shape[: min(axis, 1)], prod(x.shape[min(axis, 1) :]) // inner]
    copies = g.Expand(g.Reshape(x, [*lead, 1, inner]), [*lead, count, inner])
    return g.Reshape(copies, with_size(x.shape, axis, x.shape[axis] * count))


def _tile(g: Builder, node: OnnxNode) -> Results:
    x, counts = operands(node)[0], constant_input(node, 1)
    for axis, count in enumerate(counts or ()):
        x = _repeated(g, x, axis, count, x.shape[axis]) if count > 1 else x
    return None if counts is None else x


def _resize(g: Builder, node: OnnxNode) -> Results:
    x, y = operands(node)[0], node.outputs[0]
    grid = node.attributes["coordinate_transformation_mode"]
    is_linear = node.attributes["mode"] == "linear"
    # ncnn's bilinear reads outside an axis of one entry, and has no asymmetric grid.
    is_known = grid != "asymmetric" and min(x.shape[2:] + y.shape[2:]) > 1
    if x.rank == 4 and x.shape != y.shape and (is_known or not is_linear):
        return None
    for axis, (old, new) in enumerate(zip(x.shape, y.shape)):
        if old != new and is_linear:
            x = _times_matrix(g, x, axis, Resize((new,), True, grid).run(np.eye(old)[None])[0])
        elif old != new:
            x = _repeated(g, x, axis, new // old, 1)
    return x


def _slice(g: Builder, node: OnnxNode) -> Results:
    """Leave one axis to a node, which is either cut without steps or flipped."""
    x, starts, ends = operands(node)[0], constant_input(node, 1), constant_input(node, 2)
    axes, steps = constant_input(node, 3, range(x.rank)), constant_input(node, 4, [1] * x.rank)
    if None in (starts, ends, axes, steps):
        return None
    windows = list(zip(starts, ends, steps))
    if len(windows) == 1 and (steps[0] == 1 or windows[0] == (-1, -END, -1)):
        return None
    for axis, window in zip(axes, windows):
        axis %= x.rank
        places = range(x.shape[axis])[slice(*window)]
        first, last, step = min(places), max(places), abs(places.step)
        x = g.slice(x, axis, first, last + 1)
        if step > 1 and first != last:
            x = g.Concat(x, g.slice(x, axis, 0, step - 1), axis=axis)  # to fill the last step
            x = g.Reshape(x, [*x.shape[:axis], len(places), step, *x.shape[axis + 1 :]])
            x = g.Squeeze(g.slice(x, axis + 1, 0, 1), axes=[axis + 1])
        x = _flipped(g, x, axis) if places.step < 0 else x
    return x


def _gather(g: Builder, node: OnnxNode) -> Results:
    (x, indices), shape = operands(node), node.outputs[0].shape
    axis = node.attributes.get("axis", 0) % x.rank
    size, count = x.shape[axis], prod(indices.shape)
    if indices.load:
        places = indices.load().ravel() % size
        cuts = [0, *(np.flatnonzero(np.diff(places) != 1) + 1), count]
        if len(cuts) <= _MOST_SLICES:
            runs = [g.slice(x, axis, places[a], places[b - 1] + 1) for a, b in pairwise(cuts)]
            return g.Reshape(joined(g, runs, axis), shape)
    if size > _LONGEST_SAMPLED or x.dtype.name not in TYPES:
        return None
    # ncnn's Embed needs an integer input, which pnnx fills with stray values and then fails on.
    column = g.Reshape(g.cast(indices, FLOAT), [1, 1, count, 1])
    column += g.cast(g.Less(column, 0), FLOAT) * size
    grid = g.Concat((column * 2 + 1) / size - 1, np.zeros(column.shape, FLOAT), axis=3)
    order = [*range(axis), *range(axis + 1, x.rank), axis]
    rows = g.Transpose(g.cast(x, FLOAT), perm=order)
    y = g.GridSample(g.Reshape(rows, [1, -1, 1, size]), grid, mode="nearest")
    y = g.Transpose(g.Reshape(y, [*rows.shape[:-1], count]), perm=np.argsort(order).tolist())
    return g.cast(g.Reshape(y, shape), x.dtype)


def _pad(g: Builder, node: OnnxNode) -> Results:
    x, pads = operands(node)[0], constant_input(node, 1)
    if pads is None or constant_input(node, 2, 0) is None:
        return None
    is_of_planes = x.rank >= 3 and not any(any(side[:-2]) for side in halves(pads))
    if is_of_planes and min(pads) >= 0 and node.attributes.get("mode") != "wrap":
        return None
    return forms.pad_by_concat(g, node)


def _pool(g: Builder, node: OnnxNode) -> Results:
    """pnnx takes only equal pads, but ncnn can round the number of windows up."""
    window, [x] = node.attributes, operands(node)
    before, after = halves(window.get("pads", ()))
    if x.rank == 4 and before == after:
        return None
    strides = window.setdefault("strides", [1] * (x.rank - 2))
    spare = [n + 2 * pad - k for n, pad, k in zip(x.shape[2:], before, window["kernel_shape"])]
    rounded = [pad + -n % stride for pad, n, stride in zip(before, spare, strides)]
    if x.rank == 4 and after == rounded and min(spare) >= 0 and not window.get("count_include_pad"):
        window.update(pads=before * 2, ceil_mode=1)
        return None
    return forms.pad_before_pool(g, node)


def _convolution(g: Builder, node: OnnxNode) -> Results:
    (x, weights, *bias), window = operands(node), dict(node.attributes)
    before, after = halves(window.get("pads") or [0] * 2 * (x.rank - 2))
    if x.rank == 3:
        window["pads"] = [0, *before, 0, *after]
        for name in window.keys() & {"kernel_shape", "strides", "dilations", "output_padding"}:
            window[name] = [int(name != "output_padding"), *window[name]]
        planes = (g.Unsqueeze(z, axes=[2]) for z in (x, weights))
        return g.Squeeze(g.emit(node.type, 1, *planes, *bias, **window)[0], axes=[2])
    if before == after:
        return None
    if node.type == "ConvTranspose":
        return forms.crop_after_conv_transpose(g, node)
    window["pads"] = [0] * len(before) * 2
    return g.Conv(g.pad(x, [0, 0, *before, 0, 0, *after]), weights, *bias, **window)


def _gemm(g: Builder, node: OnnxNode) -> Results:
    x, weights, *bias = operands(node)
    is_stored = all(z.load for z in (weights, *bias)) and all(z.rank == 1 for z in bias)
    if is_stored or node.attributes.keys() - {"transB"}:
        return None
    matrix = g.Transpose(weights, perm=[1, 0]) if node.attributes.get("transB") else weights
    return reduce(g.Add, bias, g.MatMul(x, matrix))


def _batch_norm(g: Builder, node: OnnxNode) -> Results:
    x, *vectors = operands(node)
    if x.rank == 4 and all(vector.load for vector in vectors):
        return None
    scale, bias, mean, variance = (g.Reshape(z, [-1, *[1] * (x.rank - 2)]) for z in vectors)
    return (x - mean) * (scale / g.Sqrt(variance + node.attributes["epsilon"])) + bias


def _layer_norm(g: Builder, node: OnnxNode) -> Results:
    x, scale, bias = operands(node)
    if scale.load and bias.load and prod(scale.shape) > 1:
        return None
    axes = list(range(node.attributes["axis"] % x.rank, x.rank))
    centred = x - g.ReduceMean(x, axes=axes)
    variance = g.ReduceMean(centred * centred, axes=axes)
    return centred / g.Sqrt(variance + node.attributes["epsilon"]) * scale + bias


def _prelu(g: Builder, node: OnnxNode) -> Results:
    x, slopes = operands(node)
    if slopes.load and prod(slopes.shape) == 1:
        return g.LeakyRelu(x, alpha=slopes.load().item())
    if slopes.load and x.rank == 4 and (1, *slopes.shape)[-4:] == (1, x.shape[1], 1, 1):
        return None
    return g.Relu(x) + g.Min(x, 0) * slopes


def _log_softmax(g: Builder, node: OnnxNode) -> Results:
    """pnnx takes the logarithm of a Softmax, which underflows."""
    [x], axes = operands(node), [node.attributes["axis"]]
    shifted = x - g.ReduceMax(x, axes=axes)
    return shifted - g.Log(g.ReduceSum(g.Exp(shifted), axes=axes))


def _power(g: Builder, node: OnnxNode) -> Results:
    """ncnn takes the base's logarithm, which neither 0 nor a negative number has."""
    x, exponent = operands(node)
    if x.dtype != FLOAT or exponent.dtype != FLOAT:
        return None
    if x.load and (x.load() > 0).all():
        return g.Exp(exponent * g.Log(x))
    if not exponent.load:
        return None
    if (y := forms.power_by_products(g, node)) is not None:
        return y
    powers = exponent.load()
    if powers.size == 1 and powers.item() == 0.5 and x.shape == node.outputs[0].shape:
        return g.Sqrt(x)
    size = g.Exp(g.Log(g.Max(g.Abs(x), _TINY)) * exponent)
    sign, is_odd = g.Sign(x), powers % 2 != 0
    if is_odd.all():
        return size * sign
    return size * (sign * is_odd + g.Abs(sign) * (~is_odd & (powers != 0)) + (powers == 0))


def _first_place(g: Builder, mask: Value, axis: int) -> Value:
    size = mask.shape[axis]
    countdown = np.arange(size, 0, -1).reshape(-1, *[1] * (mask.rank - 1 - axis))
    return size - g.ReduceMax(g.cast(mask, FLOAT) * countdown, axes=[axis])


def _arg_extreme(g: Builder, node: OnnxNode) -> Results:
    [x], axis = operands(node), node.attributes.get("axis", 0)
    axis %= x.rank
    mask = g.Equal(x, g.emit(node.type.replace("Arg", "Reduce"), 1, x, axes=[axis])[0])
    if node.attributes.get("select_last_index"):
        place = x.shape[axis] - 1 - _first_place(g, _flipped(g, mask, axis), axis)
    else:
        place = _first_place(g, mask, axis)
    return g.Reshape(g.cast(place, INT64), node.outputs[0].shape)


def _top_k(g: Builder, node: OnnxNode) -> Results:
    """Take the best of what is left, k times."""
    x = operands(node)[0]
    axis, sign = node.attributes["axis"] % x.rank, 1 if node.attributes.get("largest", 1) else -1
    if (count := node.outputs[0].shape[axis]) > _MOST_RANKED:
        return None
    positions = np.arange(x.shape[axis]).reshape(-1, *[1] * (x.rank - 1 - axis))
    rest, values, places = g.cast(x, FLOAT) * sign, [], []
    for _ in range(count):
        values.append(g.ReduceMax(rest, axes=[axis]))
        places.append(_first_place(g, g.Equal(rest, values[-1]), axis))
        rest = g.Where(g.Equal(places[-1], positions), -LARGEST, rest)
    return [g.cast(joined(g, values, axis) * sign, x.dtype), g.cast(joined(g, places, axis), INT64)]


def _cumulative_sum(g: Builder, node: OnnxNode) -> Results:
    x, axis = operands(node)[0], constant_input(node, 1)
    if axis is None or (size := x.shape[axis]) > _LONGEST_SUMMED:
        return None
    matrix = np.triu(np.ones((size, size)), int(node.attributes.get("exclusive", 0)))
    return _times_matrix(
        g, x, axis % x.rank, matrix.T if node.attributes.get("reverse") else matrix
    )


def _move_blocks(g: Builder, node: OnnxNode) -> Results:
    """pnnx takes every block to be in PyTorch's order."""
    [x], is_channel_first = operands(node), node.attributes.get("mode") == "CRD"
    if is_channel_first:
        return None
    kind = DepthToSpace if node.type == "DepthToSpace" else SpaceToDepth
    fine, order, shape = kind(node.attributes["blocksize"]).plan(x.shape)
    return g.Reshape(g.Transpose(g.Reshape(x, fine), perm=order), shape)


def _hard_sigmoid(g: Builder, node: OnnxNode) -> Results:
    """pnnx rounds a slope that is near 1/6."""
    line = operands(node)[0] * node.attributes["alpha"] + node.attributes["beta"]
    return g.clip(line, 0, 1)


def _selu(g: Builder, node: OnnxNode) -> Results:
    return g.Elu(*node.inputs, alpha=node.attributes["alpha"]) * node.attributes["gamma"]


def _softsign(g: Builder, node: OnnxNode) -> Results:
    [x] = operands(node)
    return x / (g.Abs(x) + 1)


def _thresholded_relu(g: Builder, node: OnnxNode) -> Results:
    [x] = operands(node)
    return x * g.cast(g.Greater(x, node.attributes["alpha"]), x.dtype)


_RULES: dict[str, Form] = {
    "ArgMax": _arg_extreme,
    "ArgMin": _arg_extreme,
    "AveragePool": _pool,
    "BatchNormalization": _batch_norm,
    "Conv": _convolution,
    "ConvTranspose": _convolution,
    "CumSum": _cumulative_sum,
    "DepthToSpace": _move_blocks,
    "Gather": _gather,
    "Gemm": _gemm,
    "HardSigmoid": _hard_sigmoid,
    "LayerNormalization": _layer_norm,
    "LogSoftmax": _log_softmax,
    "MaxPool": _pool,
    "PRelu": _prelu,
    "Pad": _pad,
    "Pow": _power,
    "Resize": _resize,
    "Selu": _selu,
    "Slice": _slice,
    "Softsign": _softsign,
    "SpaceToDepth": _move_blocks,
    "Split": forms.split_by_slices,
    "ThresholdedRelu": _thresholded_relu,
    "Tile": _tile,
    "TopK": _top_k,
}


def _form(g: Builder, node: OnnxNode) -> Results:
    inputs = operands(node)
    if node.type == "Shape" and not node.attributes and not is_dynamic(*inputs[0].shape):
        return g.constant(inputs[0].shape, INT64)
    if (constants := fold(g, node)) is not None:
        return constants
    sizes = [size for x in inputs + node.outputs for size in x.shape]
    if node.type not in _RULES or is_dynamic(*sizes) or 0 in sizes:
        return None
    return _RULES[node.type](g, node)


FORMS: dict[str, Form] = {x.name: _form for x in onnx.defs.get_all_schemas() if x.name != "If"}
FORMS |= {"Scan": unroll_scan, "Loop": unroll_loop}
