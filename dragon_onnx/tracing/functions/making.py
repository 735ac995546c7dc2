"""Functions that make arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from dragon_onnx.graph import DType, Tensor
from dragon_onnx.ops import joining, reshaping
from dragon_onnx.ops.creation import Range
from dragon_onnx.tracing.functions.table import RULES, rule
from dragon_onnx.tracing.operands import at_least, tensor, whole_numbers
from dragon_onnx.tracing.refusals import refuse


@rule(np.asarray, np.asanyarray, np.ascontiguousarray, np.copy)
def _asarray(
    result: DType, a: Any, dtype: Any = None, order: Any = None, copy: Any = None
) -> Tensor:
    return tensor(a, result)


@rule(np.array)
def _array(
    result: DType, a: Any, dtype: Any = None, copy: Any = None, order: Any = None, ndmin: int = 0
) -> Tensor:
    return at_least(tensor(a, result), ndmin)


@rule(np.full)
def _full(result: DType, shape: Any, fill_value: Any, dtype: Any = None) -> Tensor:
    return joining.expand(tensor(fill_value, result), whole_numbers(shape))


@rule(np.full_like)
def _full_like(result: DType, a: Any, fill_value: Any, dtype: Any = None) -> Tensor:
    return _full(result, tensor(a).shape, fill_value)


for _plain, _like, _value in (
    (np.zeros, np.zeros_like, 0),
    (np.empty, np.empty_like, 0),
    (np.ones, np.ones_like, 1),
):
    RULES[_plain] = lambda result, shape, dtype=None, *, _n=_value: _full(result, shape, _n)
    RULES[_like] = lambda result, a, dtype=None, *, _n=_value: _full_like(result, a, _n)


@rule(np.arange)
def _arange(result: DType, *bounds: Any, dtype: Any = None) -> Tensor:
    if not all(isinstance(bound, int | np.integer) for bound in bounds):
        refuse("numpy.arange needs whole numbers that do not depend on the values")
    return Range(*whole_numbers((0, *bounds) if len(bounds) == 1 else bounds))()


@rule(np.meshgrid)
def _meshgrid(result: DType, *vectors: Any, indexing: str = "xy") -> list[Tensor]:
    places = list(range(len(vectors)))
    if indexing == "xy":
        places[:2] = places[:2][::-1]
    lines = [reshaping.flatten(tensor(vector)) for vector in vectors]
    shape = tuple(lines[place].shape[0] for place in places)
    return [
        joining.expand(
            reshaping.reshape(line, (*line.shape, *[1] * (len(shape) - place - 1))), shape
        )
        for line, place in zip(lines, places)
    ]
