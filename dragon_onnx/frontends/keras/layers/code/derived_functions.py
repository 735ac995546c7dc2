"""Functions that are a line or two of others."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from dragon_onnx.core.sizes import same_shape
from dragon_onnx.frontends.keras.functions.limits import require_few
from dragon_onnx.frontends.keras.layers.code.symbols import K, Symbol, composes, ops, tf


@composes("tf.expm1 ops.expm1")
def expm1(x: Symbol) -> Symbol:
    """Near 0, `exp(x) - 1` would lose its digits."""
    return ops.tanh(x / 2) * (ops.exp(x) + 1)


@composes("tf.atanh ops.arctanh")
def atanh(x: Symbol) -> Symbol:
    return (ops.log1p(x) - ops.log1p(-x)) / 2


@composes("tf.asinh ops.arcsinh")
def asinh(x: Symbol) -> Symbol:
    return ops.sign(x) * ops.log1p(abs(x) + x * x / (1 + ops.sqrt(1 + x * x)))


@composes("tf.is_finite ops.isfinite")
def is_finite(x: Symbol) -> Symbol:
    return abs(x) < np.inf


@composes("tf.crelu")
def crelu(features: Symbol, *, axis: int = -1) -> Symbol:
    return ops.relu(ops.concatenate([features, -features], axis))


@composes("tf.count_nonzero")
def count_nonzero(
    input: Symbol, axis: Any = None, keepdims: bool = False, dtype: str = "int64"
) -> Symbol:
    return ops.sum(input.astype("bool").astype("int32"), axis, keepdims).astype(dtype)


@composes("tf.reduce_euclidean_norm")
def euclidean_norm(input_tensor: Symbol, axis: Any = None, keepdims: bool = False) -> Symbol:
    return ops.sqrt(ops.sum(input_tensor * input_tensor, axis, keepdims))


@composes("tf.normalize")
def normalize(tensor: Symbol, ord: Any = "euclidean", axis: Any = None) -> tuple[Symbol, Symbol]:
    norm = tf.norm(tensor, ord, axis, True)
    return tensor / norm, norm


@composes("tf.clip_by_norm")
def clip_by_norm(t: Symbol, clip_norm: Any, axes: Any = None) -> Symbol:
    return t * clip_norm / ops.maximum(euclidean_norm(t, axes, True), clip_norm)


@composes("tf.matvec")
def matvec(a: Symbol, b: Symbol, transpose_a: bool = False) -> Symbol:
    return tf.matmul(a, ops.expand_dims(b, -1), transpose_a)[..., 0]


@composes("ops.outer")
def outer(x1: Symbol, x2: Symbol) -> Symbol:
    return ops.ravel(x1)[:, None] * ops.ravel(x2)


def _lags(rows: Any, columns: Any) -> Symbol:
    """Return how far above the diagonal each element is."""
    return tf.range(columns) - tf.range(rows)[:, None]


@composes("tf.eye")
def eye(num_rows: Any, num_columns: Any = None, *, dtype: str | None = None) -> Symbol:
    lags = _lags(num_rows, num_rows if num_columns is None else num_columns)
    return ops.equal(lags, 0).astype(dtype or "float32")


@composes("K.eye ops.eye")
def square_eye(size: Any, *, dtype: str | None = None) -> Symbol:
    return eye(size, dtype=dtype)


@composes("tf.band_part tf.matrix_band_part")
def band(input: Symbol, num_lower: int, num_upper: int) -> Symbol:
    """A negative count keeps that whole side."""
    lags = _lags(*input.shape[-2:])
    for count, distances in ((num_lower, -lags), (num_upper, lags)):
        if int(count) >= 0:
            input = ops.where(distances <= count, input, ops.zeros_like(input))
    return input


def _triangle(side: int, x: Symbol, k: int = 0) -> Symbol:
    return ops.where(side * _lags(*x.shape[-2:]) >= side * k, x, ops.zeros_like(x))


composes("ops.tril")(partial(_triangle, -1))
composes("ops.triu")(partial(_triangle, 1))


@composes("tf.linspace")
def linspace(start: float, stop: float, num: int) -> Symbol:
    require_few(int(num))
    return K.constant(np.linspace(float(start), float(stop), int(num)))


@composes("tf.meshgrid ops.meshgrid")
def meshgrid(first: Any, second: Any, *, indexing: str = "xy") -> list[Symbol]:
    shapes = {"xy": ((1, -1), (-1, 1)), "ij": ((-1, 1), (1, -1))}[indexing]
    x, y = map(ops.reshape, (first, second), shapes)
    return [ops.tile(x, y.shape), ops.tile(y, x.shape)]


@composes("tf.sort")
def sort(values: Symbol, axis: int = -1, direction: str = "ASCENDING") -> Symbol:
    sign = {"ASCENDING": -1, "DESCENDING": 1}[direction]
    ranked, _ = tf.top_k(ops.moveaxis(values, axis, -1) * sign, int(values.shape[axis]))
    return ops.moveaxis(ranked * sign, -1, axis)


@composes("tf.gather_nd")
def gather_nd(params: Symbol, indices: Any) -> Symbol:
    columns = ops.unstack(indices, axis=-1)
    places = columns[0]
    for column, size in zip(columns[1:], params.shape[1:]):
        places = places * size + column
    return tf.gather(params.reshape(-1, *params.shape[len(columns) :]), places)


@composes("ops.cond tf.cond")
def cond(pred: Any, true_fn: Any, false_fn: Any) -> Any:
    """Where the choice depends on the input, both sides are computed."""
    if not isinstance(pred, Symbol) or pred.tensor.constant:
        return true_fn() if pred else false_fn()
    x, y = (ops.convert_to_tensor(side()) for side in (true_fn, false_fn))
    same_shape(x.tensor.shape, y.tensor.shape, "the two sides of its `cond` differ in shape")
    return ops.where(pred, x, y)
