"""Run each NumPy call twice: really on the shadows, and by its rule on the tensors."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from functools import cache, partial
from math import prod
from typing import Any

import numpy as np

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.graph import Array, Tensor
from dragon_onnx.core.sizes import Shape, is_dynamic
from dragon_onnx.ops.elementwise import Where
from dragon_onnx.ops.equivalence import same_graph
from dragon_onnx.ops.joining import expand
from dragon_onnx.ops.reshaping import align, reshape
from dragon_onnx.tracing import ufuncs
from dragon_onnx.tracing.array import Traced, astype
from dragon_onnx.tracing.functions import RULES, VALUE_DEPENDENT
from dragon_onnx.tracing.indexing import IndexMask, Positions, select, with_masks, write_back
from dragon_onnx.tracing.nested import is_concrete, lifted, shadows, stand_ins_in
from dragon_onnx.tracing.operands import tensor, whole_numbers
from dragon_onnx.tracing.refusals import Untraceable, refuse
from dragon_onnx.tracing.size import Size


def is_view_by_chance(array: Array, shape: Shape, result: Array, new_shape: Shape) -> bool:
    """Whether a reshape is a view at some dynamic sizes, such as 1, and a copy at others."""
    if not is_dynamic(*shape) or _is_always_contiguous(array, shape):
        return False
    if np.may_share_memory(array, result):
        return any(is_dynamic(size) and size == 1 for size in shape)
    smallest = array[tuple(slice(1 if is_dynamic(size) else None) for size in shape)]
    target = [1 if is_dynamic(size) else size for size in new_shape]
    if dynamic := [axis for axis, size in enumerate(new_shape) if is_dynamic(size)]:
        target[dynamic[0]] = -1
    try:
        return bool(np.may_share_memory(smallest, smallest.reshape(target)))
    except ValueError:  # it needs larger sizes, at which it may still be one
        return bool(smallest.flags.c_contiguous)


def _is_always_contiguous(array: Array, shape: Shape) -> bool:
    step = array.itemsize
    for size, stride in zip(shape[::-1], array.strides[::-1]):
        if stride != step and (size != 1 or is_dynamic(size)):
            return False
        step *= int(size)
    return True


Rule = Callable[..., Any]


def _size(a: Traced, axis: int | None = None) -> Any:
    return a.size if axis is None else a.shape[axis]


_QUERIES: dict[Any, Callable[..., Any]] = {
    np.shape: lambda a: a.shape,
    np.ndim: lambda a: a.ndim,
    np.size: _size,
}


def call(function: Any, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
    if function in _QUERIES and type(arguments[0]) is Traced:
        return _QUERIES[function](*arguments, **keywords)
    name = getattr(function, "__name__", "a function")
    if not is_concrete((arguments, keywords)):
        arguments, keywords = _with_out_named(function, arguments, keywords)
        if function in _WRITERS:
            return _WRITERS[function](*arguments, **keywords)
        if len(arguments) == 1 and not keywords:
            [x] = arguments
            if function in (np.where, np.nonzero) and type(x) is Traced:
                return Positions(x.astype(bool), f"numpy.{name}")
            if function is np.prod and _are_sizes(x):
                return prod(x, start=np.int64(1))
        if function is np.reshape:  # on the shadows, a size that is traced would be 0
            for shape in lifted(arguments[1:2]):
                whole_numbers(shape)
        if function in _BY_ELEMENT and (mask := _mask_among(arguments)) and "out" not in keywords:
            return _on_selection(partial(call, function), arguments, keywords, mask)
    rule = RULES.get(np.copy if function is astype else function) or _missing(
        f"numpy.{name}", function in VALUE_DEPENDENT
    )
    if function is np.average and not is_concrete((arguments, keywords)):
        function = _average_of_shadows
    return _call(function, rule, f"numpy.{name}", tuple(arguments), keywords)


def _average_of_shadows(a: Any, axis: Any = None, weights: Any = None, **keywords: Any) -> Any:
    """`np.average` for shadows, whose zero weights NumPy would reject."""
    return np.average(a, axis, None if weights is None else np.ones_like(weights), **keywords)


def _are_sizes(value: Any) -> bool:
    return type(value) in (tuple, list) and all(type(n) in (Size, int) for n in value)


@cache
def _parameters(function: Any) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):  # older releases do not describe their C functions
        return []
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]


def _with_out_named(
    function: Any, arguments: Sequence[Any], keywords: dict[str, Any]
) -> tuple[Sequence[Any], dict[str, Any]]:
    """Turn `out` and the arguments after it into keywords, since rules do not take `out`."""
    names = _parameters(function)
    at = names.index("out") if "out" in names and len(arguments) <= len(names) else len(arguments)
    named = {**dict(zip(names[at:], arguments[at:])), **keywords}
    return arguments[:at], {k: v for k, v in named.items() if k != "out" or v is not None}


def _copy_to(dst: Any, src: Any, casting: Any = None, where: Any = True) -> None:
    set_item(dst, ..., src if where is True else call(np.where, (where, src, dst), {}))


def _put_mask(a: Any, mask: Any, values: Any) -> None:
    if np.size(shadows(values)) != 1 and np.shape(shadows(values)) != np.shape(shadows(a)):
        refuse("numpy.putmask is supported with one value, or with one for each element")
    _copy_to(a, values, where=mask)


_WRITERS: dict[Any, Callable[..., None]] = {np.copyto: _copy_to, np.putmask: _put_mask}
_BY_ELEMENT = (astype, np.copy, np.clip, np.round, np.around, np.nan_to_num, np.where)


def _missing(name: str, value_dependent: bool = False) -> Rule:
    def rule(*_: Any, **__: Any) -> Any:
        refuse(
            f"the size of {name}'s result depends on the values"
            if value_dependent
            else f"{name} is not supported"
        )

    rule.is_missing = True  # type: ignore[attr-defined]
    return rule


def _call(
    function: Any, rule: Rule, name: str, arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> Any:
    if (out := keywords.get("out")) is not None and not is_concrete((arguments, keywords)):
        rest = {key: value for key, value in keywords.items() if key != "out"}
        target = out[0] if isinstance(out, tuple) else out
        where = rest.pop("where", True) if isinstance(function, np.ufunc) else True
        result = _call(function, rule, name, arguments, rest)
        return _store(
            target, result if where is True else call(np.where, (where, result, target), {})
        )
    concrete = is_concrete((arguments, keywords))
    if not concrete and hasattr(rule, "is_missing"):
        rule()
    real = function(*shadows(arguments), **shadows(keywords))
    first = arguments[0] if arguments and type(arguments[0]) is Traced else None
    arrays = [x for x in stand_ins_in((arguments, keywords)) if type(x) is Traced]
    for x in arrays:
        # `squeeze` returns its argument if no axis has length 1 now, which a dynamic one may later.
        if real is x.shadow and (concrete or (x is first and function is not np.squeeze)):
            return x
    several = isinstance(real, list | tuple)
    results = list(real) if several else [real]

    def apply(given: tuple[Any, ...]) -> list[Tensor]:
        tensors = _apply(rule, name, results[0], given, lifted(keywords))
        return [_like(x, shadow) for x, shadow in zip(tensors if several else [tensors], results)]

    def look(rest: tuple[Any, ...], position: int, x: Tensor) -> Tensor:
        return apply((x, *rest))[position]

    tensors: list[Tensor] = []
    if function in (np.reshape, np.ravel) and first is not None and not concrete:
        tensors = apply(lifted(arguments))
        if is_view_by_chance(first.shadow, first.read().shape, real, tensors[0].shape):
            return first.maybe_sharing(Traced(np.zeros_like(real), tensors[0]))
    wrapped = []
    for position, shadow in enumerate(results):
        is_array = isinstance(shadow, np.ndarray)
        if (
            is_array
            and first is not None
            and np.may_share_memory(shadow, first.shadow)
            and first.is_concrete == concrete
        ):
            view = Traced(shadow, view_of=(first, partial(look, lifted(arguments[1:]), position)))
            wrapped.append(view)
            if not concrete:
                view.read()  # a refusal belongs on this line, not on the first use
            continue
        for x in arrays:
            x.lend(shadow)
        if concrete:
            wrapped.append(Traced(shadow) if type(shadow) is np.ndarray else shadow)
        else:
            tensors = tensors or apply(lifted(arguments))
            wrapped.append(
                Traced(np.zeros_like(shadow) if is_array else type(shadow)(0), tensors[position])
            )
        if any(is_array and np.may_share_memory(shadow, x.shadow) for x in arrays):
            for own in stand_ins_in(wrapped[-1]):
                own.lend(own.shadow)  # a write into it would not reach the argument
    if not several:
        return wrapped[0]
    return real if concrete and type(real) not in (list, tuple) else type(real)(wrapped)


def _apply(
    rule: Rule, name: str, real: Any, arguments: Sequence[Any], keywords: dict[str, Any]
) -> Any:
    """Apply a rule, passing the type of NumPy's result first."""
    try:
        bound = inspect.signature(rule).bind(np.asarray(real).dtype, *arguments, **keywords)
    except TypeError as error:
        refuse(f"{name} is not supported with these arguments ({error})")
    try:
        return rule(*bound.args, **bound.kwargs)
    except Untraceable:
        raise
    except ModelError as error:
        refuse(f"{name}: {error}")


def _like(x: Tensor, shadow: Any) -> Tensor:
    if x.shape != np.shape(shadow):
        refuse(f"this form is not supported: NumPy gives the shape {np.shape(shadow)}")
    return tensor(x, np.asarray(shadow).dtype)


def _store(target: Any, result: Traced) -> Any:
    if type(target) is not Traced:
        refuse("a traced value is written into a plain array", needs_proxies=True)
    if not np.can_cast(result.dtype, target.dtype, "same_kind"):
        raise TypeError(f"cannot cast the result from {result.dtype} to {target.dtype}")
    if target.mask is None:
        set_item(target, ..., result)
    else:
        whole = tensor(lifted(_unmasked(result, target.mask)), target.dtype)
        target.write(lambda old: expand(whole, old.shape))
    return target


def call_ufunc(
    ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], keywords: dict[str, Any]
) -> Any:
    name = f"numpy.{ufunc.__name__}" + ("" if method == "__call__" else f".{method}")
    function = ufunc if method == "__call__" else getattr(ufunc, method)
    if is_concrete((inputs, keywords)):
        return _call(function, _missing(name), name, inputs, keywords)
    rule = ufuncs.rule_for(ufunc, method, shadows(inputs)) or _missing(name)
    if method != "__call__" or ufunc.signature or not (mask := _mask_among(inputs)):
        return _call(function, rule, name, inputs, keywords)
    rest = {key: value for key, value in keywords.items() if key != "out"}
    result = _on_selection(partial(_call, ufunc, rule, name), inputs, rest, mask)
    return _store(keywords["out"][0], result) if "out" in keywords else result


def _mask_among(arguments: Sequence[Any]) -> IndexMask | None:
    return next((x.mask for x in arguments if type(x) is Traced and x.mask is not None), None)


def _on_selection(
    work: Callable[..., Traced], arguments: Sequence[Any], keywords: dict[str, Any], mask: IndexMask
) -> Traced:
    """Apply a call on `x[mask]` to all of x. The mask takes effect when it is assigned back."""
    result = work(
        tuple(_unmasked(x, mask) for x in arguments),
        {key: _unmasked(x, mask) for key, x in keywords.items()},
    )
    return Traced(np.zeros_like(result.shadow), result.read(), mask=mask)


def _unmasked(value: Any, mask: IndexMask) -> Any:
    """Return an operand's values at every position, whether the mask selects it or not."""
    if type(value) is Traced and value.mask is not None:
        is_aligned = (value.mask.axis, value.mask.later_axes) == (mask.axis, mask.later_axes)
        if not is_aligned or not same_graph(value.mask.chosen, mask.chosen):
            refuse("it combines selections by different masks")
        return Traced.of(value.read_whole())
    # An array is the same for every chosen position if it spans only the axes after the mask's.
    if any(size != 1 for size in np.shape(shadows(value))[::-1][mask.later_axes :]):
        refuse("it combines a selection by a mask, whose size depends on the values, with an array")
    return value


def call_on_numbers(ufunc: np.ufunc, python_operator: Any, operands: tuple[Any, ...]) -> Any:
    """Apply a ufunc to numbers. The shadow stays a Python number, which promotes weakly."""
    rule = ufuncs.rule_for(ufunc, "__call__", shadows(operands))
    assert rule is not None
    return _call(python_operator, rule, ufunc.__name__, operands, {})


def get_item(x: Traced, key: Any) -> Any:
    key = with_masks(key)
    if not is_concrete(key) and (selection := select(x.read(), lifted(key))).mask is not None:
        return Traced(Traced.of(selection.values).shadow, selection.values, mask=selection.mask)
    part = _call(
        lambda a, k: a[k], lambda _, a, k: select(tensor(a), k).values, "indexing", (x, key), {}
    )
    return part.copy() if x.is_flat else part


def set_item(x: Any, key: Any, value: Any) -> None:
    key = with_masks(key)
    if is_concrete((x, key, value)):
        shadows(x)[shadows(key)] = shadows(value)
        return
    if type(x) is not Traced:
        refuse("a traced value is written into a plain array", needs_proxies=True)
    if not x.shadow.flags.writeable:
        raise ValueError("assignment destination is read-only")
    positions = lifted(key)
    if (mask := select(x.read(), positions).mask) is not None:
        value = _unmasked(value, mask)
    new = tensor(lifted(value), x.dtype)

    def change(whole: Tensor) -> Tensor:
        part = select(whole, positions).values
        extra = max(new.rank - part.rank, 0)  # NumPy drops leading axes of length 1
        fitted = reshape(new, new.shape[extra:])
        if np.broadcast_shapes(fitted.shape, part.shape) != part.shape:
            raise ValueError(f"could not broadcast {new.shape} into {part.shape}")
        fitted = (
            expand(fitted, part.shape)
            if mask is None
            else Where()(align(mask.chosen, part, mask.axis), fitted, part)
        )
        return write_back(whole, part, fitted)

    x.write(change)
