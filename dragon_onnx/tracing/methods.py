"""Connect the proxies to `dispatch`, through NumPy's and Python's special methods."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dragon_onnx.tracing import dispatch
from dragon_onnx.tracing.array import Traced, astype
from dragon_onnx.tracing.size import Size, proxy_for

_WHOLE = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "floordiv": np.floor_divide,
    "mod": np.mod,
}
_REAL = {"truediv": np.true_divide, "pow": np.power}


def _ufunc(_: Any, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
    return dispatch.call_ufunc(ufunc, method, inputs, keywords)


def _function(x: Traced, function: Any, _: Any, arguments: Any, keywords: Any) -> Any:
    return dispatch.call(function, arguments, keywords)


def _astype(
    x: Traced, dtype: Any, order: str = "K", casting: str = "unsafe", copy: bool = True
) -> Any:
    if not copy and x.shadow.astype(dtype, order, copy=False) is x.shadow:
        return x
    return dispatch.call(astype, (x, np.dtype(dtype), order), {})


def _set_flat(x: Traced, values: Any) -> None:
    x.flat_view()[:] = dispatch.call(np.ravel, (values,), {})


def _sort(x: Traced, axis: int = -1, kind: Any = None) -> None:
    dispatch.set_item(x, ..., np.sort(x, axis, kind))


def _ufunc_of_size(size: Size, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
    name = next((name for name, whole in _WHOLE.items() if whole is ufunc), None)
    if name and method == "__call__" and not keywords and all(map(_is_whole, inputs)):
        return _whole(name, inputs, np.int64)
    return dispatch.call_ufunc(ufunc, method, inputs, keywords)


def _is_whole(value: Any) -> bool:
    return issubclass(type(value), Size | int | np.integer)


def _whole(name: str, operands: Sequence[Any], kind: type = int) -> Size | int:
    sizes = (x.size if type(x) is Size else int(x) for x in operands)
    kind = kind if all(isinstance(x, int) for x in operands) else np.int64
    return proxy_for(getattr(operator, name)(*sizes), kind)


def _arithmetic(name: str, ufunc: np.ufunc, reflected: bool) -> Callable[[Size, Any], Any]:
    def method(size: Size, other: Any) -> Any:
        operands = (other, size) if reflected else (size, other)
        if name in _WHOLE and _is_whole(other):
            return _whole(name, operands)
        if issubclass(type(other), Size | int | float):
            return dispatch.call_on_numbers(ufunc, getattr(operator, name), operands)
        return NotImplemented

    return method


_METHODS: dict[type, dict[str, Any]] = {
    Traced: {
        "__array_ufunc__": _ufunc,
        "__array_function__": _function,
        "__getitem__": dispatch.get_item,
        "__setitem__": dispatch.set_item,
        "astype": _astype,
        "fill": lambda x, value: dispatch.set_item(x, ..., value),
        "flat": property(Traced.flat_view, _set_flat),
        "sort": _sort,
    },
    Size: {
        "__array_ufunc__": _ufunc_of_size,
        **{
            (f"__r{name}__" if reflected else f"__{name}__"): _arithmetic(name, ufunc, reflected)
            for name, ufunc in (_WHOLE | _REAL).items()
            for reflected in (False, True)
        },
    },
}


def install() -> None:
    for kind, methods in _METHODS.items():
        for name, method in methods.items():
            setattr(kind, name, method)
