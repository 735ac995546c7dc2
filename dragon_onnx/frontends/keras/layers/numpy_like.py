"""Operators that mean what NumPy's do, and so use the tracer's rules."""

from __future__ import annotations

from typing import Any

import numpy as np

from dragon_onnx.core.graph import Tensor
from dragon_onnx.frontends.keras.layer import Layer
from dragon_onnx.frontends.keras.layers.operands import axes_of, promoted, real
from dragon_onnx.frontends.keras.table import keras_op
from dragon_onnx.ops.checks import require
from dragon_onnx.tracing.functions import RULES


def _like(function: Any, x: Tensor, *arguments: Any) -> Tensor:
    return RULES[function](x.dtype, x, *arguments)


@keras_op("Roll", "tf.roll")
def roll(layer: Layer, x: Tensor, shift: Any, axis: Any = None) -> Tensor:
    return _like(np.roll, x, shift, axis)


@keras_op("TakeAlongAxis")
def take_along_axis(layer: Layer, x: Tensor, indices: Tensor, axis: int | None = None) -> Tensor:
    return _like(np.take_along_axis, x, indices, axis)


@keras_op("Dot")
def dot(layer: Layer, a: Any, b: Any) -> Tensor:
    return _like(np.dot, *promoted(a, b))


@keras_op("Tensordot", "tf.tensordot")
def tensordot(layer: Layer, a: Any, b: Any, axes: Any = 2) -> Tensor:
    return _like(np.tensordot, *promoted(a, b), axes)


@keras_op("Norm", "tf.norm", "tf.compat.v1.norm", renamed={"keep_dims": "keepdims"})
def norm(
    layer: Layer, x: Tensor, ord: Any = None, axis: Any = None, keepdims: bool | None = None
) -> Tensor:
    """The Euclidean norm, or any other along one axis."""
    order = None if ord == "euclidean" else ord
    is_plain = order in (None, "fro") or len(axes_of(axis, x)) == 1
    require(is_plain, f"the order {ord!r} is supported only along one axis")
    return _like(np.linalg.norm, real(x), order, axis, bool(keepdims))
