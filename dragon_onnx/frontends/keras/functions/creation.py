"""Operators that make a tensor of a size which the model computes."""

from __future__ import annotations

from typing import Any

from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.sizes import is_free
from dragon_onnx.frontends.keras.functions.operands import sizes_of, tensor_of, type_named
from dragon_onnx.frontends.keras.layer import Layer
from dragon_onnx.frontends.keras.table import keras_op
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.creation import Fill, Range
from dragon_onnx.ops.elementwise import cast
from dragon_onnx.ops.joining import expand


@keras_op("tf.fill", "tf.raw_ops.Fill")
def fill(layer: Layer, dims: Any, value: Any) -> Tensor:
    return expand(tensor_of(value), sizes_of(dims))


@keras_op("tf.zeros")
def zeros(layer: Layer, shape: Any, dtype: str = "float32") -> Tensor:
    return Fill(sizes_of(shape), 0, type_named(dtype))()


@keras_op("tf.ones")
def ones(layer: Layer, shape: Any, dtype: str = "float32") -> Tensor:
    return Fill(sizes_of(shape), 1, type_named(dtype))()


@keras_op("tf.range", "tf.raw_ops.Range")
def count(
    layer: Layer, start: Any, limit: Any = None, delta: Any = 1, dtype: str | None = None
) -> Tensor:
    """Of whole numbers."""
    bounds = [0, start, delta] if limit is None else [start, limit, delta]
    types = [tensor_of(bound).dtype for bound in bounds]
    require(all(x.kind == "i" for x in types), "only a range of whole numbers is supported")
    first, last, step = sizes_of(bounds)
    require(not is_free(step), "its step must be fixed")
    return cast(Range(first, last, step)(), type_named(dtype) if dtype else max(types))
