"""Forms that several targets can use. Each returns None for a node that it does not apply to."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import accumulate, pairwise
from math import prod
from typing import Any

import numpy as np

from dragon_onnx.core.sizes import is_dynamic
from dragon_onnx.export.targets.base import Results
from dragon_onnx.ops.builder import Builder
from dragon_onnx.ops.joining import with_size
from dragon_onnx.ops.pooling import lowest
from dragon_onnx.ops.value import OnnxNode, Value


def operands(node: OnnxNode) -> list[Value]:
    return [x for x in node.inputs if x]


def constant_input(node: OnnxNode, position: int, default: Any = None) -> Any:
    """Return an input as a number or a list: `default` if it is left out, None if computed."""
    x = node.inputs[position] if position < len(node.inputs) else None
    if x is None:
        return default
    return x.load().tolist() if x.load else None


def halves(pads: Sequence[int]) -> tuple[list[int], list[int]]:
    """Part ONNX's pads into the leading and the trailing ones."""
    return list(pads[: len(pads) // 2]), list(pads[len(pads) // 2 :])


def joined(g: Builder, parts: Sequence[Value], axis: int) -> Value:
    return g.Concat(*parts, axis=axis) if len(parts) > 1 else parts[0]


def pad_before_pool(g: Builder, node: OnnxNode) -> Results:
    """Emit a padded MaxPool or AveragePool as a Pad and a pool without pads."""
    [x], window = operands(node), dict(node.attributes)
    before, after = halves(window.pop("pads", ()))
    counts_pads = window.pop("count_include_pad", False)
    if not any(before + after) or len(node.outputs) > 1:
        return None
    pads = [0, 0, *before, 0, 0, *after]
    if node.type == "MaxPool":
        return g.MaxPool(g.pad(x, pads, lowest(x.dtype)), **window)
    if not counts_pads and is_dynamic(*x.shape[2:]):
        return None
    y = g.AveragePool(g.pad(x, pads), **window)
    return y if counts_pads else y * _inverse_shares(node).astype(x.dtype)


def _inverse_shares(pool: OnnxNode) -> Any:
    """Return the size of each window, divided by how much of it lies inside the input."""
    window, [x], [y] = pool.attributes, operands(pool), pool.outputs
    factors = np.ones((1, 1))
    for size, count, k, stride, pad in zip(
        x.shape[2:], y.shape[2:], window["kernel_shape"], window["strides"], window["pads"]
    ):
        starts = np.arange(count) * stride - pad
        inside = np.minimum(starts + k, size) - np.maximum(starts, 0)
        factors = np.multiply.outer(factors, k / inside)
    return factors


def crop_after_conv_transpose(g: Builder, node: OnnxNode) -> Results:
    """Emit a padded ConvTranspose as one without pads, and a Slice."""
    attributes = dict(node.attributes)
    before, after = halves(attributes.pop("pads", ()))
    if not any(before + after):
        return None
    y = g.ConvTranspose(*node.inputs, **attributes)
    return _cropped(g, y, [0, 0, *before], [0, 0, *after])


def _cropped(g: Builder, x: Value, before: Sequence[int], after: Sequence[int]) -> Value:
    for axis, (first, last) in enumerate(zip(before, after)):
        if first or last:
            x = g.slice(x, axis, first, -last) if last else g.slice(x, axis, first)
    return x


def pad_by_concat(g: Builder, node: OnnxNode) -> Results:
    """Emit a Pad of fixed sizes as Slices and Concats."""
    x, mode = operands(node)[0], node.attributes.get("mode", "constant")
    pads, fill = constant_input(node, 1), constant_input(node, 2, 0)
    if pads is None or fill is None or is_dynamic(*x.shape):
        return None
    x = _cropped(g, x, *halves([max(-amount, 0) for amount in pads]))
    for axis, (before, after) in enumerate(zip(*halves([max(amount, 0) for amount in pads]))):
        if mode == "constant":
            first, last = (
                [g.constant(np.full(with_size(x.shape, axis, n), fill, x.dtype))] if n else []
                for n in (before, after)
            )
        else:
            places = np.pad(np.arange(x.shape[axis]), (before, after), mode).tolist()
            first, last = (
                [g.slice(x, axis, n, n + 1) for n in part]
                for part in (places[:before], places[len(places) - after :])
            )
        x = joined(g, [*first, x, *last], axis)
    return x


def tile_by_concat(g: Builder, node: OnnxNode) -> Results:
    x, counts = operands(node)[0], constant_input(node, 1)
    if counts is None or 0 in counts:
        return None
    for axis, count in enumerate(counts):
        x = joined(g, [x] * count, axis)
    return x


def split_by_slices(g: Builder, node: OnnxNode) -> Results:
    x = operands(node)[0]
    axis = node.attributes.get("axis", 0) % x.rank
    lengths = [y.shape[axis] for y in node.outputs]
    if is_dynamic(*lengths):
        return None
    return [g.slice(x, axis, start, end) for start, end in pairwise([0, *accumulate(lengths)])]


def power_by_products(g: Builder, node: OnnxNode) -> Results:
    """Emit a Pow of floats with one whole exponent as Muls, which suit a negative base."""
    x, exponent = operands(node)
    values = np.unique(exponent.load() if exponent.load else np.zeros(0))
    if len(values) != 1 or x.dtype.kind != "f" or x.shape != node.outputs[0].shape:
        return None
    if not (power := float(values[0])).is_integer() or not power:
        return None
    factors = []
    for bit in reversed(f"{abs(int(power)):b}"):
        if bit == "1":
            factors.append(x)
        x = x * x
    y = reduce(g.Mul, factors)
    return y if power > 0 else 1 / y


def reshaped(g: Builder, x: Value, shape: list[int]) -> Value:
    return g.derived(x, lambda values: values.reshape(shape), lambda: g.Reshape(x, shape))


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


def pool_by_planes(g: Builder, node: OnnxNode) -> Value:
    """Emit a pool over any number of axes as pools over two."""
    axes = len(node.attributes["kernel_shape"])
    window = {"strides": [1] * axes, "pads": [0] * 2 * axes} | node.attributes

    def over(planes: Value, pick: Callable[[Sequence[int], int], list[int]]) -> Value:
        before, after = halves(window["pads"])
        own = {key: pick(window[key], 1) for key in ("kernel_shape", "strides")}
        own["pads"] = pick(before, 0) + pick(after, 0)
        return g.emit(node.type, 1, planes, **window | own)[0]

    return _axis_by_axis(g, node, over)


def resize_by_planes(g: Builder, node: OnnxNode) -> Value:
    """Emit a Resize over any number of axes as Resizes over two."""
    [y] = node.outputs

    def over(planes: Value, pick: Callable[[Sequence[int], int], list[int]]) -> Value:
        sizes = [*planes.shape[:2], *pick(y.shape[2:], planes.shape[3])]
        if tuple(sizes) == planes.shape:
            return planes
        if node.attributes["mode"] == "nearest":
            scales = np.divide(sizes, planes.shape).astype(np.float32)
            return g.Resize(planes, scales=scales, **node.attributes)
        return g.Resize(planes, sizes=sizes, **node.attributes)

    return _axis_by_axis(g, node, over)


def last_index_by_reversal(g: Builder, node: OnnxNode) -> Results:
    """Emit an ArgMax or ArgMin that takes the last of equal values as one that takes the first."""
    [x], attributes = operands(node), dict(node.attributes)
    size = x.shape[attributes["axis"]]
    if not attributes.pop("select_last_index", None) or is_dynamic(size):
        return None
    backward = g.Gather(x, np.arange(size, dtype=np.int64)[::-1].copy(), axis=attributes["axis"])
    return size - 1 - g.emit(node.type, 1, backward, **attributes)[0]
