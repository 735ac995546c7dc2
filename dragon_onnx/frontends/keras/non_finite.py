"""The backends' rules for NaN and for -0, where ONNX leaves them to the runtime.

They cost nodes, so only a model that can compute such a value from ordinary inputs gets them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from math import inf, nan

import numpy as np

from dragon_onnx.core.graph import FLOAT, Tensor, ancestors, constant
from dragon_onnx.frontends.keras.layer import KerasLayer
from dragon_onnx.ops import numerics
from dragon_onnx.ops.domains import may_leave_its_domain
from dragon_onnx.ops.elementwise import Apply, Where, apply, cast
from dragon_onnx.ops.pooling import lowest
from dragon_onnx.ops.reduction import TopK, reduce

_GIVE_SIGNED_ZEROS = tuple(map(Apply, ("Mul", "Div", "Neg", "Ceil", "Round")))


def may_be_nan(x: Tensor) -> bool:
    return x.dtype.kind == "f" and any(map(may_leave_its_domain, ancestors([x])))


def reduced(kind: str, x: Tensor, axes: Iterable[int], keep: bool = False) -> Tensor:
    """A reduction. As a sum does, a Max or Min gives NaN wherever one is among the values."""
    if kind in ("Max", "Min") and may_be_nan(x):
        return numerics.extreme(kind, x, list(axes), keep)
    return reduce(kind, x, axes, keep)


def position_of_extreme(layer: KerasLayer, x: Tensor, axis: int, largest: bool) -> Tensor:
    """TensorFlow passes over a NaN, and JAX takes the first. The axis stays, with length 1."""
    if may_be_nan(x):
        if not layer.on_tensorflow:
            return numerics.position_of_extreme(x, axis, largest)
        x = numerics.without_nan(x, -inf if largest else inf)
    return TopK(axis, 1, largest).apply(x)[1]


def rising_order(x: Tensor, axis: int) -> Tensor:
    """The indices of a stable sort. JAX puts NaN last."""
    if may_be_nan(x):
        return numerics.rising_order(x, axis)
    return TopK(axis, x.shape[axis], False).apply(x)[1]


def max_pooled(layer: KerasLayer, pool: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """TensorFlow passes over a NaN, starting from the lowest number. JAX gives NaN."""
    if not may_be_nan(x):
        return pool(x)
    if layer.on_tensorflow:
        return pool(numerics.greater_or_else(x, constant(lowest(x.dtype), x.dtype)))
    has_nan = pool(cast(apply("IsNaN", x), x.dtype))
    return Where()(has_nan, constant(nan, x.dtype), pool(numerics.without_nan(x, 0)))


def with_nan_of(x: Tensor, y: Tensor) -> Tensor:
    """Return y, but NaN wherever x is."""
    return Where()(apply("IsNaN", x), x, y) if may_be_nan(x) else y


def with_zeros_apart(x: Tensor) -> Tensor:
    """Return values to rank x by, with -0 below 0. A product with a mask has both."""
    node = x.producer
    while node is not None and node.op.moves_values and node.inputs:
        node = node.inputs[0].producer
    if x.dtype.kind != "f" or node is None or node.op not in _GIVE_SIGNED_ZEROS:
        return x
    x = cast(x, np.promote_types(x.dtype, FLOAT))
    below = constant(-np.finfo(x.dtype).tiny, x.dtype)
    return Where()(apply("Equal", apply("Reciprocal", x), -inf), below, x)
