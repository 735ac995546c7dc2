"""Random values. Code may compute with them, as for training, if its results do not."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.graph import Tensor, ancestors
from dragon_onnx.core.problems import Code
from dragon_onnx.frontends.keras.functions.operands import sizes_of, type_named
from dragon_onnx.frontends.keras.functions.table import defines
from dragon_onnx.frontends.keras.layer import Layer

DRAWING = """K.random_normal K.random_uniform K.random_binomial K.random_bernoulli
    K.truncated_normal tf.random.normal tf.random.uniform tf.random.truncated_normal
    tf.random_normal tf.random_uniform tf.truncated_normal keras.random.normal keras.random.uniform
    keras.random.truncated_normal"""


class RandomValues(Tensor):
    """It has no producer, so it must not get into the graph."""


@defines(DRAWING)
def draw(layer: Layer, shape: Any, *_: Any, dtype: str | None = None, **__: Any) -> Tensor:
    return RandomValues(sizes_of(shape), type_named(dtype or "float32"))


@defines("K.dropout tf.dropout keras.random.dropout")
def dropout(layer: Layer, x: Tensor, *amounts: Any, **keywords: Any) -> Tensor:
    """An amount by position is the share to drop, or in TensorFlow 1 the share to keep."""
    drops_none = keywords.get("rate", keywords.get("level")) == 0 or keywords.get("keep_prob") == 1
    return x if drops_none else RandomValues(x.shape, x.dtype)


def require_fixed(layer: Layer, results: Sequence[Tensor], inputs: Collection[Tensor]) -> None:
    results = [*results, *(layer.model.masks[y] for y in results if y in layer.model.masks)]
    read = (x for node in ancestors(results, inputs.__contains__) for x in node.reads)
    if any(isinstance(x, RandomValues) and x not in inputs for x in (*results, *read)):
        raise ModelError(
            "its result depends on random values, which the file does not hold",
            code=Code.UNSUPPORTED_LAYER,
        )
