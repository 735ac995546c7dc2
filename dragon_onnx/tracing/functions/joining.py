"""Functions that join, cut, repeat and pick."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np

from dragon_onnx.core.graph import BOOL, DType, Tensor
from dragon_onnx.core.sizes import is_dynamic, smaller
from dragon_onnx.ops import joining, reshaping
from dragon_onnx.ops.arrays import roll, take_along_axis
from dragon_onnx.ops.checks import axis_of
from dragon_onnx.ops.elementwise import apply
from dragon_onnx.ops.indexing import Gather
from dragon_onnx.tracing.functions.table import RULES, rule
from dragon_onnx.tracing.indexing import select
from dragon_onnx.tracing.operands import along, at_least, tensor, varies, whole_numbers
from dragon_onnx.tracing.refusals import refuse


@rule(np.concatenate)
def _concatenate(result: DType, arrays: Any, axis: int | None = 0, dtype: Any = None) -> Tensor:
    return joining.concat([along(tensor(x, result), axis)[0] for x in _listed(arrays)], axis or 0)


def _listed(arrays: Any) -> Any:
    if not isinstance(arrays, Tensor):
        return arrays
    if is_dynamic(arrays.shape[0]):
        refuse("the number of arrays to join is a dynamic size")
    return [select(arrays, position).values for position in range(arrays.shape[0])]


@rule(np.append)
def _append(result: DType, arr: Any, values: Any, axis: int | None = None) -> Tensor:
    return _concatenate(result, [arr, values], axis)


@rule(np.delete)
def _delete(result: DType, arr: Any, obj: Any, axis: int | None = None) -> Tensor:
    x, axis = along(arr, axis)
    if varies(obj) or is_dynamic(x.shape[axis]):
        refuse("numpy.delete needs constant positions on a fixed axis")
    return Gather(axis)(x, tensor(np.delete(np.arange(x.shape[axis]), obj)))


@rule(np.diff)
def _diff(result: DType, a: Any, n: int = 1, axis: int = -1) -> Tensor:
    x, axis = along(a, axis)
    for _ in range(n):
        later, earlier = joining.cut(x, axis, 1, None), joining.cut(x, axis, 0, -1)
        x = apply("Xor" if result == BOOL else "Sub", later, earlier)
    return x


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


@rule(np.dstack)
def _dstack(result: DType, tup: Any) -> Tensor:
    parts = [at_least(tensor(x, result), 2) for x in _listed(tup)]
    return joining.concat([reshaping.unsqueeze(x, [2]) if x.rank == 2 else x for x in parts], 2)


def _bracketed(result: DType, key: Any) -> list[Tensor]:
    items = key if isinstance(key, tuple) else (key,)
    if any(isinstance(item, slice | str) for item in items):
        refuse("numpy.r_ and numpy.c_ are supported with arrays and numbers only")
    return [at_least(tensor(item, result), 1) for item in items]


@rule(np.r_.__getitem__)
def _by_rows(result: DType, key: Any) -> Tensor:
    return joining.concat(_bracketed(result, key), 0)


@rule(np.c_.__getitem__)
def _by_columns(result: DType, key: Any) -> Tensor:
    parts = [reshaping.unsqueeze(x, [1]) if x.rank == 1 else x for x in _bracketed(result, key)]
    return joining.concat(parts, parts[0].rank - 1)


@rule(np.split, np.array_split)
def _split(result: DType, ary: Tensor, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    """Split an array. If the parts cannot be equal, the first ones are longer by one."""
    axis, cuts = axis_of(axis, ary.rank), whole_numbers(indices_or_sections)
    if isinstance(indices_or_sections, int | np.integer):
        [count], size = cuts, ary.shape[axis]
        if is_dynamic(count):
            refuse("the number of parts is a dynamic size")
        cuts = tuple(size // count * i + smaller(size % count, i) for i in range(1, count))
    return [joining.cut(ary, axis, start, stop) for start, stop in pairwise((None, *cuts, None))]


RULES[np.vsplit] = lambda result, ary, parts: _split(result, ary, parts, 0)
RULES[np.hsplit] = lambda result, ary, parts: _split(result, ary, parts, min(ary.rank - 1, 1))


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
def _roll(result: DType, a: Tensor, shift: Any, axis: Any = None) -> Tensor:
    return roll(tensor(a), whole_numbers(shift), None if axis is None else whole_numbers(axis))


@rule(np.pad)
def _pad(
    result: DType, array: Tensor, pad_width: Any, mode: str = "constant", constant_values: Any = 0
) -> Tensor:
    fills = [] if varies(constant_values) else np.unique(constant_values).tolist()
    if mode not in ("constant", "reflect", "edge") or len(fills) != 1:
        refuse("numpy.pad is supported with one constant, with 'reflect' and with 'edge'")
    widths = np.broadcast_to(np.array(pad_width, object), (array.rank, 2))
    before, after = (list(whole_numbers(side)) for side in widths.T)
    for axis, size in enumerate(array.shape):
        pair = before[axis], after[axis]
        if mode == "reflect" and not is_dynamic(size, *pair) and max(pair) >= size:
            # ONNX reflects only once.
            array = Gather(axis)(array, tensor(np.pad(np.arange(size), pair, "reflect")))
            before[axis] = after[axis] = 0
    return joining.Pad(tuple(before), tuple(after), mode, float(fills[0]))(array)


@rule(np.take)
def _take(result: DType, a: Any, indices: Any, axis: int | None = None) -> Tensor:
    x, axis = along(a, axis)
    return Gather(axis)(x, tensor(indices, np.int64))


@rule(np.take_along_axis)
def _take_along_axis(result: DType, arr: Any, indices: Any, axis: int | None = -1) -> Tensor:
    return take_along_axis(tensor(arr), tensor(indices, np.int64), axis)
