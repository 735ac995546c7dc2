"""Rules for NumPy's functions. Each takes the result's type, and then NumPy's own parameters.

An argument that a rule lacks is refused. NumPy has already accepted the call, on the shadows.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise
from math import prod
from typing import Any, TypeVar

import numpy as np

from dragon_onnx.graph import BOOL, FLOAT, DType, Tensor
from dragon_onnx.ops import joining, reshaping
from dragon_onnx.ops.base import axis_of
from dragon_onnx.ops.creation import Range
from dragon_onnx.ops.elementwise import Where, apply, cast, div, mul
from dragon_onnx.ops.indexing import Gather, GatherElements
from dragon_onnx.ops.linear import MatMul
from dragon_onnx.ops.reduction import CumSum, TopK, moments, reduce
from dragon_onnx.sizes import is_free
from dragon_onnx.tracing.operands import axes_of, tensor, whole_numbers
from dragon_onnx.tracing.refusals import refuse

Rule = TypeVar("Rule", bound=Callable[..., Any])

RULES: dict[Any, Callable[..., Any]] = {}
VALUE_DEPENDENT = (np.nonzero, np.flatnonzero, np.argwhere, np.unique, np.compress, np.extract)


def rule(*functions: Any) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(functions, function))
        return function

    return register


# Making arrays


@rule(np.asarray, np.asanyarray, np.ascontiguousarray, np.copy)
def _asarray(
    result: DType, a: Any, dtype: Any = None, order: Any = None, copy: Any = None
) -> Tensor:
    return tensor(a, result)


@rule(np.array)
def _array(
    result: DType, a: Any, dtype: Any = None, copy: Any = None, order: Any = None, ndmin: int = 0
) -> Tensor:
    return _at_least(tensor(a, result), ndmin)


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


# Shapes


def _at_least(x: Tensor, rank: int) -> Tensor:
    return reshaping.reshape(x, (1,) * (rank - x.rank) + x.shape)


@rule(np.reshape)
def _reshape(result: DType, a: Any, shape: Any = None, *, newshape: Any = None) -> Tensor:
    return reshaping.reshape(tensor(a), whole_numbers(newshape if shape is None else shape))


@rule(np.ravel)
def _ravel(result: DType, a: Any) -> Tensor:
    return reshaping.flatten(tensor(a))


@rule(np.squeeze)
def _squeeze(result: DType, a: Tensor, axis: Any = None) -> Tensor:
    if axis is None and is_free(*a.shape):
        refuse("numpy.squeeze without an axis gives a rank that depends on a dynamic size")
    return reshaping.squeeze(a, [i for i in axes_of(axis, a) if a.shape[i] == 1])


@rule(np.expand_dims)
def _expand_dims(result: DType, a: Tensor, axis: Any) -> Tensor:
    return reshaping.unsqueeze(a, whole_numbers(axis))


@rule(np.transpose)
def _transpose(result: DType, a: Tensor, axes: Any = None) -> Tensor:
    return reshaping.transpose(a, range(a.rank)[::-1] if axes is None else whole_numbers(axes))


@rule(np.swapaxes)
def _swapaxes(result: DType, a: Tensor, axis1: int, axis2: int) -> Tensor:
    order = list(range(a.rank))
    order[axis1], order[axis2] = order[axis2], order[axis1]
    return reshaping.transpose(a, order)


@rule(np.moveaxis)
def _moveaxis(result: DType, a: Tensor, source: Any, destination: Any) -> Tensor:
    order = [axis for axis in range(a.rank) if axis not in axes_of(source, a)]
    for target, axis in sorted(zip(axes_of(destination, a), axes_of(source, a))):
        order.insert(target, axis)
    return reshaping.transpose(a, order)


@rule(np.rollaxis)
def _rollaxis(result: DType, a: Tensor, axis: int, start: int = 0) -> Tensor:
    start += a.rank * (start < 0)
    return reshaping.move_axis(a, axis, start - (axis_of(axis, a.rank) < start))


@rule(np.broadcast_to)
def _broadcast_to(result: DType, array: Any, shape: Any) -> Tensor:
    return joining.expand(tensor(array), whole_numbers(shape))


@rule(np.flip)
def _flip(result: DType, m: Tensor, axis: Any = None) -> Tensor:
    return joining.Slice(
        tuple((None, None, -1 if i in axes_of(axis, m) else 1) for i in range(m.rank))
    )(m)


# Joining and cutting


def _along(a: Any, axis: int | None) -> tuple[Tensor, int]:
    """An axis of None means the flattened array."""
    x = tensor(a)
    return (reshaping.flatten(x), 0) if axis is None else (x, axis_of(axis, x.rank))


@rule(np.concatenate)
def _concatenate(result: DType, arrays: Any, axis: int | None = 0, dtype: Any = None) -> Tensor:
    return joining.concat([_along(tensor(x, result), axis)[0] for x in _listed(arrays)], axis or 0)


def _listed(arrays: Any) -> Any:
    if isinstance(arrays, Tensor):
        refuse("the arrays to join must be in a list")
    return arrays


@rule(np.stack)
def _stack(result: DType, arrays: Any, axis: int = 0) -> Tensor:
    return joining.stack([tensor(x, result) for x in _listed(arrays)], axis)


@rule(np.vstack)
def _vstack(result: DType, tup: Any) -> Tensor:
    return joining.concat([_at_least(tensor(x, result), 2) for x in _listed(tup)], 0)


@rule(np.hstack)
def _hstack(result: DType, tup: Any) -> Tensor:
    parts = [_at_least(tensor(x, result), 1) for x in _listed(tup)]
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
    x = _at_least(tensor(A), len(counts))
    return joining.Tile((1,) * (x.rank - len(counts)) + counts)(x)


@rule(np.repeat)
def _repeat(result: DType, a: Any, repeats: Any, axis: int | None = None) -> Tensor:
    (x, axis), counts = _along(a, axis), whole_numbers(repeats)
    if len(counts) == 1:
        return joining.repeat(x, axis, counts[0])
    return Gather(axis)(x, tensor(np.repeat(np.arange(len(counts)), counts)))


@rule(np.roll)
def _roll(result: DType, a: Tensor, shift: int, axis: int | None = None) -> Tensor:
    x, along = _along(a, axis)
    size = x.shape[along]
    start = (size - shift % size) if shift >= 0 else -shift % size
    rolled = joining.concat(
        [joining.cut(x, along, start, None), joining.cut(x, along, 0, start)], along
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
    x, axis = _along(a, axis)
    return Gather(axis)(x, tensor(indices, np.int64))


@rule(np.take_along_axis)
def _take_along_axis(result: DType, arr: Any, indices: Any, axis: int | None = -1) -> Tensor:
    (x, axis), positions = _along(arr, axis), tensor(indices, np.int64)
    return GatherElements(axis)(
        x, joining.expand(positions, joining.with_size(x.shape, axis, positions.shape[axis]))
    )


# Choosing


@rule(np.where)
def _where(result: DType, condition: Any, *choices: Any) -> Tensor:
    if not choices:
        refuse("the size of numpy.where's result depends on the values")
    return Where()(tensor(condition, BOOL), *(tensor(x, result) for x in choices))


@rule(np.clip)
def _clip(
    result: DType, a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None
) -> Tensor:
    x = tensor(a, result)
    for name, bounds in (("Max", (a_min, min)), ("Min", (a_max, max))):
        for bound in (bound for bound in bounds if bound is not None):
            x = apply(name, x, tensor(bound, result))
    return x


@rule(np.round, np.around)
def _round(result: DType, a: Tensor, decimals: int = 0) -> Tensor:
    if result.kind != "f" and decimals >= 0:
        return a
    return div(
        apply("Round", mul(cast(a, result if result.kind == "f" else np.float64), 10**decimals)),
        10**decimals,
    )


# Reducing


def _reduction(kind: str) -> Callable[..., Tensor]:
    def reduction(
        result: DType, a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False
    ) -> Tensor:
        x = tensor(tensor(a, result), np.int32 if result == BOOL else result)
        return reduce(kind, x, axes_of(axis, x), keepdims)

    return reduction


for _kind, _functions in {
    "Sum": [np.sum], "Mean": [np.mean], "Prod": [np.prod],
    "Max": [np.max, np.amax, np.any], "Min": [np.min, np.amin, np.all],
}.items():  # fmt: skip
    RULES.update(dict.fromkeys(_functions, _reduction(_kind)))  # type: ignore[call-overload]


@rule(np.var)
def _var(
    result: DType,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: int = 0,
    keepdims: bool = False,
) -> Tensor:
    x = tensor(a, result)
    variance, count = (
        moments(x, axes_of(axis, x), keepdims)[1],
        prod(x.shape[i] for i in axes_of(axis, x)),
    )
    return (
        mul(variance, div(tensor(count, result), tensor(count - ddof, result)))
        if ddof
        else variance
    )


@rule(np.std)
def _std(
    result: DType,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: int = 0,
    keepdims: bool = False,
) -> Tensor:
    return apply("Sqrt", _var(result, a, axis, ddof=ddof, keepdims=keepdims))


@rule(np.linalg.norm)
def _norm(
    result: DType, x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False
) -> Tensor:
    sizes = apply("Abs", tensor(x, result))
    axes = axes_of(axis, sizes)
    if ord in (None, "fro") or (ord == 2 and len(axes) == 1):
        return apply("Sqrt", reduce("Sum", mul(sizes, sizes), axes, keepdims))
    if ord not in (1, np.inf) or len(axes) != 1:
        refuse(f"numpy.linalg.norm is not supported with ord={ord!r} over {len(axes)} axes")
    return reduce("Sum" if ord == 1 else "Max", sizes, axes, keepdims)


def _position_of(largest: bool) -> Callable[..., Tensor]:
    def position(
        result: DType, a: Tensor, axis: int | None = None, *, keepdims: bool = False
    ) -> Tensor:
        x, along = _along(a, axis)
        indices = TopK(along, 1, largest).apply(x)[1]
        if keepdims:
            return _at_least(indices, a.rank)
        return reshaping.squeeze(indices, [along])

    return position


RULES[np.argmax], RULES[np.argmin] = _position_of(True), _position_of(False)


def _ranked(a: Any, axis: int | None) -> list[Tensor]:
    x, axis = _along(a, axis)
    return TopK(axis, x.shape[axis], largest=False).apply(x)


RULES[np.sort] = lambda result, a, axis=-1, kind=None: _ranked(a, axis)[0]
RULES[np.argsort] = lambda result, a, axis=-1, kind=None: _ranked(a, axis)[1]


@rule(np.cumsum)
def _cumsum(result: DType, a: Any, axis: int | None = None, dtype: Any = None) -> Tensor:
    x, axis = _along(tensor(a, result), axis)
    return CumSum(axis)(x)


# Products


@rule(np.tensordot)
def _tensordot(result: DType, a: Any, b: Any, axes: Any = 2) -> Tensor:
    left, right = (tensor(x, FLOAT if result == BOOL else result) for x in (a, b))
    axes = (range(-axes, 0), range(axes)) if isinstance(axes, int) else axes
    matrices, kept = [], []
    for x, summed, side in (
        (left, axes_of(axes[0], left), 1),
        (right, axes_of(axes[1], right), -1),
    ):
        rest = [axis for axis in range(x.rank) if axis not in summed]
        groups = (rest, summed)[::side]
        turned = reshaping.transpose(x, [*groups[0], *groups[1]])
        matrices.append(
            reshaping.reshape(turned, (prod(x.shape[i] for i in group) for group in groups))
        )
        kept += [x.shape[axis] for axis in rest]
    return reshaping.reshape(MatMul()(*matrices), kept)


@rule(np.dot)
def _dot(result: DType, a: Any, b: Any) -> Tensor:
    left, right = tensor(a, result), tensor(b, result)
    if left.rank == 0 or right.rank == 0:
        return mul(left, right)
    return MatMul()(left, right) if right.rank <= 2 else _tensordot(result, left, right, (-1, -2))


@rule(np.outer)
def _outer(result: DType, a: Any, b: Any) -> Tensor:
    return mul(reshaping.reshape(tensor(a, result), (-1, 1)), reshaping.flatten(tensor(b, result)))
