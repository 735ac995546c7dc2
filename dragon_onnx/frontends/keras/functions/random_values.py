"""Random values. Code may compute with them, as for training, if its results do not."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.graph import FLOAT, DType, Tensor, ancestors
from dragon_onnx.core.problems import Code
from dragon_onnx.core.sizes import Shape
from dragon_onnx.frontends.keras.functions.table import defines

if TYPE_CHECKING:
    from dragon_onnx.frontends.keras.layer import Layer

DRAWING = """K.random_normal K.random_uniform K.random_binomial K.random_bernoulli
    K.truncated_normal tf.random.normal tf.random.uniform tf.random.truncated_normal
    tf.random_normal tf.random_uniform tf.truncated_normal keras.random.normal keras.random.uniform
    keras.random.truncated_normal"""


class RandomValues(Tensor):
    """It has no producer, so it must not get into the graph."""


@defines(f"{DRAWING}(shape, ..., dtype)")
def draw(shape: Shape, dtype: DType | None = None) -> Tensor:
    return RandomValues(shape, FLOAT if dtype is None else dtype)


@defines(
    "K.dropout(x, level:rate, ...)",
    "tf.dropout(x, rate, ..., keep_prob)",
    "keras.random.dropout(inputs, rate, ...)",
)
def dropout(x: Tensor, rate: Any = None, keep_prob: Any = None) -> Tensor:
    """Only one that drops nothing has a fixed result."""
    return x if rate == 0 or keep_prob == 1 else RandomValues(x.shape, x.dtype)


def require_fixed(layer: Layer, results: Sequence[Tensor], inputs: Collection[Tensor]) -> None:
    results = [*results, *(layer.model.masks[y] for y in results if y in layer.model.masks)]
    read = (x for node in ancestors(results, inputs.__contains__) for x in node.reads)
    if any(isinstance(x, RandomValues) and x not in inputs for x in (*results, *read)):
        raise ModelError(
            "its result depends on random values, which the file does not hold",
            code=Code.UNSUPPORTED_LAYER,
        )
