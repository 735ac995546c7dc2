"""What the operators that choose among boxes share."""

from __future__ import annotations

import numpy as np

from dragon_onnx.core.graph import FLOAT, INT64, Array, DType
from dragon_onnx.core.sizes import Shape, is_free, smaller
from dragon_onnx.ops.builder import Builder
from dragon_onnx.ops.value import Value

_MOST_IN_A_ROUND = 3839
_MOST_ROUNDS = 8  # each one reads all the values


def best_first(scores: Array, limit: int | None = None) -> Array:
    """Return the positions of the highest scores; among equals the earlier wins, as in TopK."""
    return np.argsort(-scores, kind="stable")[:limit]


def at_most(count: int, limit: int | None) -> int:
    return count if limit is None else smaller(count, limit)


def emit_best_first(g: Builder, scores: Value, axis: int, total: int, count: int) -> list[Value]:
    """Return the `count` highest of `total` scores along the last axis, and their positions.

    OpenVINO's TopK takes any of several equal values, and a sure detector gives many scores of 1.
    So a second TopK goes by how many distinct scores are better, and then by position.
    """
    best, places = _emit_highest(g, scores, axis, count)
    previous = g.slice(g.Concat(g.slice(best, axis, 0, 1), best, axis=axis), axis, 0, -1)
    grades = g.CumSum(g.cast(g.Less(best, previous), FLOAT), axis)
    # Those left out come last, unless they equal the last one taken.
    others = g.cast(g.Less(scores, g.slice(best, axis, -1)), FLOAT) + g.slice(grades, axis, -1)
    grades = g.ScatterElements(others, places, grades, axis=axis)
    if is_free(total):
        fractions = emit_counting(g, total) / g.constant(-2 * total, FLOAT)
    else:
        fractions = g.constant(np.arange(total) / (-2 * total), FLOAT)
    return [best, _emit_highest(g, fractions - grades, axis, count)[1]]


def _emit_highest(g: Builder, values: Value, axis: int, count: int) -> list[Value]:
    """As TopK, but in several rounds if TensorRT's table allows no such count in one."""
    if is_free(count) or not _MOST_IN_A_ROUND < count <= _MOST_ROUNDS * _MOST_IN_A_ROUND:
        return g.emit("TopK", 2, values, k=[count], axis=axis)
    left = g.Max(values, np.finfo(FLOAT).min)  # only those already taken are minus infinity
    rounds: list[Value] = []
    for start in range(0, count, _MOST_IN_A_ROUND):
        if rounds:
            taken = g.full(g.Shape(rounds[-1]), -np.inf, FLOAT)
            left = g.ScatterElements(left, rounds[-1], taken, axis=axis)
        rounds += g.emit("TopK", 2, left, k=[min(count - start, _MOST_IN_A_ROUND)], axis=axis)[1:]
    places = g.Concat(*rounds, axis=axis)
    return [g.GatherElements(values, places, axis=axis), places]


def emit_counting(g: Builder, count: int, shape: Shape = (-1,), dtype: DType = FLOAT) -> Value:
    """Return 0, 1, ... up to, not including, `count`."""
    numbers = g.Range(*(g.constant(n, INT64) for n in (0, count, 1)))
    return g.cast(numbers if shape == (-1,) else g.Reshape(numbers, shape), dtype)


def emit_rows_or(g: Builder, rows: Value, chosen: Value, stand_ins: Value, count: int) -> Value:
    """Return the chosen rows or, if there are none, the `count` stand-ins."""
    flags = g.cast(chosen, FLOAT)
    nothing = g.Expand(1 - g.ReduceMax(flags), [count])
    wanted = g.Greater(g.Concat(flags, nothing, axis=0), 0)
    return g.compress(g.Concat(rows, stand_ins, axis=0), wanted, 0)
