"""Operators that mean what NumPy's do."""

from __future__ import annotations

from typing import Any

from dragon_onnx.core.graph import INT64, Tensor
from dragon_onnx.frontends.keras.functions.operands import (
    axes_of,
    promoted,
    real,
    sizes_of,
    tensor_of,
)
from dragon_onnx.frontends.keras.layer import Layer
from dragon_onnx.frontends.keras.table import keras_op
from dragon_onnx.ops import arrays
from dragon_onnx.ops.elementwise import cast


@keras_op("Roll", "tf.roll")
def roll(layer: Layer, x: Tensor, shift: Any, axis: Any = None) -> Tensor:
    return arrays.roll(x, sizes_of(shift), None if axis is None else sizes_of(axis))


@keras_op("TakeAlongAxis")
def take_along_axis(layer: Layer, x: Any, indices: Any, axis: int | None = None) -> Tensor:
    return arrays.take_along_axis(tensor_of(x), cast(tensor_of(indices), INT64), axis)


@keras_op("Dot")
def dot(layer: Layer, a: Any, b: Any) -> Tensor:
    return arrays.dot(*promoted(a, b))


@keras_op("Tensordot", "tf.tensordot")
def tensordot(layer: Layer, a: Any, b: Any, axes: Any = 2) -> Tensor:
    left, right = promoted(a, b)
    return arrays.tensordot(left, right, axes)


@keras_op("Norm", "tf.norm", "tf.compat.v1.norm", renamed={"keep_dims": "keepdims"})
def norm(
    layer: Layer, x: Tensor, ord: Any = None, axis: Any = None, keepdims: bool | None = None
) -> Tensor:
    """The Euclidean norm, or any other along one axis."""
    order = None if ord == "euclidean" else ord
    return arrays.norm(real(x), order, axes_of(axis, x), bool(keepdims))
