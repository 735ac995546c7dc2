"""Functions that join, cut, repeat and pick."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np

from dragon_onnx.graph import DType, Tensor
from dragon_onnx.ops import joining, reshaping
from dragon_onnx.ops.base import axis_of
from dragon_onnx.ops.indexing import Gather, GatherElements
from dragon_onnx.tracing.functions.table import rule
from dragon_onnx.tracing.operands import along, at_least, tensor, whole_numbers
from dragon_onnx.tracing.refusals import refuse


@rule(np.concatenate)
def _concatenate(result: DType, arrays: Any, axis: int | None = 0, dtype: Any = None) -> Tensor:
    return joining.concat([along(tensor(x, result), axis)[0] for x in _listed(arrays)], axis or 0)


def _listed(arrays: Any) -> Any:
    if isinstance(arrays, Tensor):
        refuse("the arrays to join must be in a list")
    return arrays


@rule(np.stack)
def _stack(result: DType, arrays: Any, axis: int = 0) -> Tensor:
    return joining.stack([tensor(x, result) for x in _listed(arrays)], axis)


@rule(np.vstack)
def _vstack(result: DType, tup: Any) -> Tensor:
    return joining.concat([at_least(tensor(x, result), 2) for x in _listed(tup)], 0)


@rule(np.hstack)
def _hstack(result: DType, tup: Any) -> Tensor:
    parts = [at_least(tensor(x, result), 1) for x in _listed(tup)]
    return joining.concat(parts, min(parts[0].rank - 1, 1))


@rule(np.column_stack)
def _column_stack(result: DType, tup: Any) -> Tensor:
    parts = [tensor(x, result) for x in _listed(tup)]
    return joining.concat(
        [reshaping.reshape(x, (x.size, 1)) if x.rank < 2 else x for x in parts], 1
    )


@rule(np.split)
def _split(result: DType, ary: Tensor, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    axis, cuts = axis_of(axis, ary.rank), whole_numbers(indices_or_sections)
    if isinstance(indices_or_sections, int | np.integer):
        cuts = tuple(ary.shape[axis] // cuts[0] * i for i in range(1, cuts[0]))
    return [joining.cut(ary, axis, start, stop) for start, stop in pairwise((None, *cuts, None))]


@rule(np.tile)
def _tile(result: DType, A: Any, reps: Any) -> Tensor:
    counts = whole_numbers(reps)
    x = at_least(tensor(A), len(counts))
    return joining.Tile((1,) * (x.rank - len(counts)) + counts)(x)


@rule(np.repeat)
def _repeat(result: DType, a: Any, repeats: Any, axis: int | None = None) -> Tensor:
    (x, axis), counts = along(a, axis), whole_numbers(repeats)
    if len(counts) == 1:
        return joining.repeat(x, axis, counts[0])
    return Gather(axis)(x, tensor(np.repeat(np.arange(len(counts)), counts)))


@rule(np.roll)
def _roll(result: DType, a: Tensor, shift: int, axis: int | None = None) -> Tensor:
    x, line = along(a, axis)
    size = x.shape[line]
    start = (size - shift % size) if shift >= 0 else -shift % size
    rolled = joining.concat(
        [joining.cut(x, line, start, None), joining.cut(x, line, 0, start)], line
    )
    return reshaping.reshape(rolled, a.shape)


@rule(np.pad)
def _pad(
    result: DType, array: Tensor, pad_width: Any, mode: str = "constant", constant_values: Any = 0
) -> Tensor:
    if mode not in ("constant", "reflect", "edge") or not isinstance(
        constant_values, int | float | np.number
    ):
        refuse("numpy.pad is supported with one constant, with 'reflect' and with 'edge'")
    widths = np.broadcast_to(np.array(pad_width, object), (array.rank, 2))
    return joining.Pad(
        whole_numbers(widths[:, 0]), whole_numbers(widths[:, 1]), mode, float(constant_values)
    )(array)


@rule(np.take)
def _take(result: DType, a: Any, indices: Any, axis: int | None = None) -> Tensor:
    x, axis = along(a, axis)
    return Gather(axis)(x, tensor(indices, np.int64))


@rule(np.take_along_axis)
def _take_along_axis(result: DType, arr: Any, indices: Any, axis: int | None = -1) -> Tensor:
    (x, axis), positions = along(arr, axis), tensor(indices, np.int64)
    return GatherElements(axis)(
        x, joining.expand(positions, joining.with_size(x.shape, axis, positions.shape[axis]))
    )
