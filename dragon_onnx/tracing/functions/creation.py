"""Functions that make arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from dragon_onnx.core.graph import DType, Tensor
from dragon_onnx.core.sizes import larger
from dragon_onnx.ops import joining, reshaping
from dragon_onnx.ops.creation import Range
from dragon_onnx.ops.elementwise import add, div, mul, sub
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
def _full(
    result: DType, shape: Any, fill_value: Any, dtype: Any = None, order: Any = None
) -> Tensor:
    return joining.expand(tensor(fill_value, result), whole_numbers(shape))


@rule(np.full_like)
def _full_like(
    result: DType, a: Any, fill_value: Any, dtype: Any = None, order: Any = None
) -> Tensor:
    return _full(result, tensor(a).shape, fill_value)


for _plain, _like, _value in (
    (np.zeros, np.zeros_like, 0),
    (np.empty, np.empty_like, 0),
    (np.ones, np.ones_like, 1),
):
    RULES[_plain] = lambda result, shape, dtype=None, order=None, *, _n=_value: _full(
        result, shape, _n
    )
    RULES[_like] = lambda result, a, dtype=None, order=None, *, _n=_value: _full_like(result, a, _n)


@rule(np.arange)
def _arange(result: DType, *bounds: Any, dtype: Any = None) -> Tensor:
    if not all(isinstance(bound, int | np.integer) for bound in bounds):
        refuse("numpy.arange needs whole numbers that do not depend on the values")
    return Range(*whole_numbers((0, *bounds) if len(bounds) == 1 else bounds))()


@rule(np.linspace)
def _linspace(
    result: DType, start: Any, stop: Any, num: Any = 50, endpoint: bool = True, *, dtype: Any = None
) -> Tensor:
    [count], (first, last) = whole_numbers(num), (tensor(x, np.float64) for x in (start, stop))
    if first.rank or last.rank or result.kind != "f":
        refuse("numpy.linspace is supported between two numbers, with a result of floats")
    gaps = tensor(larger(count - bool(endpoint), 1), np.float64)
    return add(first, mul(tensor(Range(0, count)(), np.float64), div(sub(last, first), gaps)))


@rule(np.indices)
def _indices(result: DType, dimensions: Any, dtype: Any = None) -> Tensor:
    return _mgrid(result, tuple(map(slice, whole_numbers(dimensions))))


@rule(np.mgrid.__getitem__)
def _mgrid(result: DType, key: Any) -> Tensor:
    if isinstance(key, slice):
        return _arange(result, 0 if key.start is None else key.start, key.stop, key.step or 1)
    lines = [_mgrid(result, part) for part in key]
    return joining.stack(_meshgrid(result, *lines, indexing="ij"), 0)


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
