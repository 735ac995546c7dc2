"""What the operators that choose among boxes share."""

from __future__ import annotations

import numpy as np

from dragon_onnx.core.graph import FLOAT, INT64, Array, DType
from dragon_onnx.core.sizes import Shape, smaller
from dragon_onnx.ops.builder import Builder
from dragon_onnx.ops.value import Value


def best_first(scores: Array, limit: int | None = None) -> Array:
    """Return the positions of the highest scores; among equals the earlier wins, as in TopK."""
    return np.argsort(-scores, kind="stable")[:limit]


def at_most(count: int, limit: int | None) -> int:
    return count if limit is None else smaller(count, limit)


def emit_best_first(g: Builder, scores: Value, axis: int, count: int) -> list[Value]:
    """Return the highest scores and their positions."""
    return g.emit("TopK", 2, scores, k=[count], axis=axis)


def emit_counting(g: Builder, count: int, shape: Shape = (-1,), dtype: DType = FLOAT) -> Value:
    """Return 0, 1, ... up to, not including, `count`."""
    numbers = g.Range(*(g.constant(n, INT64) for n in (0, count, 1)))
    return g.cast(numbers if shape == (-1,) else g.Reshape(numbers, shape), dtype)


def emit_rows_or(g: Builder, rows: Value, chosen: Value, stand_ins: Value, count: int) -> Value:
    """Return the chosen rows or, if there are none, the `count` stand-ins."""
    flags = g.cast(chosen, FLOAT)
    nothing = g.Expand(1 - g.ReduceMax(flags), [count])
    wanted = g.Greater(g.Concat(flags, nothing, axis=0), 0)
    return g.Compress(g.Concat(rows, stand_ins, axis=0), wanted, axis=0)
