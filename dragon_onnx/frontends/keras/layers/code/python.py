"""The little of Python that a Lambda's code may use: its operators, attributes and builtins.

Nothing else of an object is ever reached, and nothing is called that is not listed here.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from dragon_onnx.formats.instructions import CLASSIC_DIVISION
from dragon_onnx.frontends.keras.functions.limits import require_few
from dragon_onnx.frontends.keras.functions.table import unsupported
from dragon_onnx.frontends.keras.layers.code.plain_values import check_operands, items_of, weigh
from dragon_onnx.frontends.keras.layers.code.symbols import (
    Dimension,
    DynamicSize,
    Part,
    Ranked,
    Sizes,
    Symbol,
    TypeName,
    call,
    member,
)

ITERATOR: Any = type(iter([]))


@dataclass(frozen=True)
class Allowed:
    """A function that the code may call."""

    function: Callable[..., Any]

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        return self.function(*arguments, **keywords)


def _classic_divide(a: Any, b: Any) -> Any:
    if isinstance(a, Symbol) or isinstance(b, Symbol):
        return call("tf.div", a, b)
    return a // b if all(np.asarray(x).dtype.kind in "biu" for x in (a, b)) else a / b


def _add(a: Any, b: Any) -> Any:
    """JSON has made lists of the tuples among a Lambda's arguments."""
    return [*a, *b] if {type(a), type(b)} == {list, tuple} else a + b


def _is(a: Any, b: Any) -> bool:
    if not any(x is None or isinstance(x, bool | Symbol) for x in (a, b)):
        raise unsupported("compares values with `is`, which is not supported")
    return a is b


_BINARY: dict[str, Callable[[Any, Any], Any]] = {
    "+": _add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    CLASSIC_DIVISION: _classic_divide,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": operator.pow,
    "@": operator.matmul,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "[]": operator.getitem,
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    ">=": operator.ge,
    "in": lambda a, b: a in items_of(b),
    "not in": lambda a, b: a not in items_of(b),
    "is": _is,
    "is not": lambda a, b: not _is(a, b),
}
UNARY: dict[str, Callable[[Any], Any]] = {
    "+": operator.pos,
    "-": operator.neg,
    "~": operator.invert,
    "not ": operator.not_,
    "tuple": lambda items: tuple(items_of(items)),
    "iter": lambda items: items if isinstance(items, ITERATOR) else iter(items_of(items)),
}


def binary(symbol: str, a: Any, b: Any) -> Any:
    if symbol not in _BINARY and symbol[:-1] in _BINARY:  # in place
        symbol = symbol[:-1]
        if isinstance(a, list) and symbol == "+":
            a.extend(items_of(b))
            return a
        if isinstance(a, list | np.ndarray):
            raise unsupported("changes a list or an array in place, which is not supported")
    if symbol not in _BINARY:
        raise unsupported(f"uses {symbol}, which is not supported")
    if not (isinstance(a, Symbol) or isinstance(b, Symbol)):
        check_operands(symbol, a, b)
    return _BINARY[symbol](a, b)


_ATTRIBUTES = {
    Symbol: "shape get_shape set_shape _keras_shape dtype ndim T astype sum mean max min reshape "
    "transpose flatten dimshuffle",
    DynamicSize: "value",
    Dimension: "value",
    Sizes: "as_list ndims rank dims",
    TypeName: "name base_dtype as_numpy_dtype is_floating is_integer max min",
    Ranked: "values indices",
    list: "append extend insert pop reverse copy",
    dict: "get",
    np.ndarray: "shape ndim T",
}


def attribute(value: Any, name: str) -> Any:
    if isinstance(value, Part) and not name.startswith("_"):
        return member(value, name)
    if isinstance(value, np.ndarray) and name == "reshape":
        return Allowed(lambda *shape: call("np.reshape", value, np.ravel(shape)))
    if isinstance(value, np.ndarray) and name == "astype":
        return Allowed(lambda dtype: call("np.array", value, dtype=dtype))
    if not any(isinstance(value, k) and name in names.split() for k, names in _ATTRIBUTES.items()):
        raise unsupported(f"uses the attribute {name!r}, which is not supported")
    found = getattr(value, name)
    return Allowed(found) if callable(found) and not isinstance(found, TypeName) else found


def _range(*bounds: Any) -> list[int]:
    return items_of(range(*(int(n) if isinstance(n, Symbol) else n for n in bounds)))


def _sum(items: Any, start: Any = 0) -> Any:
    terms = _plain_items(items)
    require_few(len(terms) * 16)

    def add(total: Any, term: Any) -> Any:
        weigh(total := binary("+", total, term))
        return total

    return reduce(add, terms, start)


def _plain_items(items: Any) -> list[Any]:
    if isinstance(items, Symbol):
        raise unsupported(
            "gives a tensor to a builtin, whose name may stand for an imported function"
        )
    return items_of(items)


def _round(x: float) -> int:
    if abs(float(x)) % 1 == 0.5:
        raise unsupported("rounds a half, which Python 2 and 3 do differently")
    return round(x)


def _extreme(choose: Callable[[Any], Any]) -> Callable[..., Any]:
    return lambda *items: choose(_plain_items(items[0]) if len(items) == 1 else items)


def _number(kind: type, dtype: str) -> Callable[[Any], Any]:
    """A dynamic size stays a tensor."""
    return lambda x: x.astype(dtype) if isinstance(x, DynamicSize) else kind(x)


class _Float(TypeName):
    """It serves as a tensor's type too, as in `tf.cast(x, float)`."""

    __slots__ = ()

    def __call__(self, value: Any) -> Any:
        return _number(float, self)(value)


_TYPES: dict[Any, Any] = {"float32": float}


def _type(kind: type, convert: Callable[..., Any]) -> Allowed:
    _TYPES[Allowed(convert)] = kind
    return Allowed(convert)


def _is_instance(value: Any, kinds: Any) -> bool:
    listed: Any = kinds if isinstance(kinds, tuple) else (kinds,)
    return any(isinstance(value, _TYPES.get(kind, kind)) for kind in listed)


BUILTINS: dict[str, Any] = {
    "True": True,  # globals, in Python 2
    "False": False,
    "Ellipsis": ...,
    "int": _type(int, _number(int, "int32")),
    "float": _Float("float32"),
    "list": _type(list, lambda items=(): items_of(items)),
    "tuple": _type(tuple, lambda items=(): tuple(items_of(items))),
    "isinstance": Allowed(_is_instance),
    "abs": Allowed(abs),
    "len": Allowed(len),
    "round": Allowed(_round),
    "all": Allowed(lambda items: all(_plain_items(items))),
    "any": Allowed(lambda items: any(_plain_items(items))),
    "slice": Allowed(slice),
    "range": Allowed(_range),
    "xrange": Allowed(_range),
    "sum": Allowed(_sum),
    "min": Allowed(_extreme(min)),
    "max": Allowed(_extreme(max)),
    "pow": Allowed(lambda a, b: binary("**", a, b)),
    "zip": Allowed(lambda *columns: list(zip(*map(items_of, columns)))),
    "enumerate": Allowed(lambda items, start=0: list(enumerate(items_of(items), start))),
    "reversed": Allowed(lambda items: items_of(items)[::-1]),
}
