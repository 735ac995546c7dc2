"""The subset of Python that a Lambda's code may use: operators, attributes and builtins.

Nothing else of an object is ever reached, and nothing is called that is not listed here.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dragon_onnx.formats.instructions import CLASSIC_DIVISION
from dragon_onnx.formats.marshalled import FrozenSet
from dragon_onnx.frontends.keras.encoding import find, substitute
from dragon_onnx.frontends.keras.functions.limits import require_few
from dragon_onnx.frontends.keras.functions.plain_values import (
    check_operands,
    each,
    items_of,
    plain_function,
    weigh,
)
from dragon_onnx.frontends.keras.functions.symbols import (
    Dimension,
    DynamicSize,
    NumPyTypeName,
    Part,
    Ranked,
    Symbol,
    TensorShape,
    TypeName,
    UnsetSize,
    call,
    member,
    unclear_type,
)
from dragon_onnx.frontends.keras.functions.table import unsupported
from dragon_onnx.frontends.keras.lambdas.losses import ListOrTuple, maybe_tuple, require_no_array
from dragon_onnx.usercode.python2 import round_in_python2


@dataclass(frozen=True)
class Allowed:
    """A function that the code may call."""

    function: Callable[..., Any]
    in_python2: Callable[..., Any] | None = None  # if it differs there

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        return self.function(*arguments, **keywords)


def _classic_divide(a: Any, b: Any) -> Any:
    if isinstance(a, Symbol) or isinstance(b, Symbol):
        return call("tf.div", a, b)
    is_whole = all(isinstance(x, int) or np.asarray(x).dtype.kind in "biu" for x in (a, b))
    return a // b if is_whole else a / b


def _get_item(whole: Any, key: Any) -> Any:
    return whole[substitute(key, range, list) if isinstance(whole, Symbol) else key]


def _contains(item: Any, whole: Any) -> bool:
    return item in (whole if isinstance(whole, str | dict | FrozenSet) else each(whole))


def _add(a: Any, b: Any) -> Any:
    """Add two values. Lists and tuples mix, since JSON has turned tuples into lists."""
    mixes = any(isinstance(x, list) and type(y) is tuple for x, y in ((a, b), (b, a)))
    return [*a, *b] if mixes else a + b


def _is(a: Any, b: Any) -> bool:
    if not any(x is None or isinstance(x, bool) for x in (a, b)):
        raise unsupported("compares values with `is`, which is not supported")
    a, b = (None if isinstance(x, UnsetSize) else x for x in (a, b))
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
    "<<": operator.lshift,
    ">>": operator.rshift,
    "[]": _get_item,
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    ">=": operator.ge,
    "in": _contains,
    "not in": lambda a, b: not _contains(a, b),
    "is": _is,
    "is not": lambda a, b: not _is(a, b),
}
UNARY: dict[str, Callable[[Any], Any]] = {
    "+": operator.pos,
    "-": operator.neg,
    "~": operator.invert,
    "not ": operator.not_,
    "tuple": lambda items: tuple(items_of(items)),
    "iter": each,
}


def _require_clear_types(names: list[str]) -> None:
    """Here `float` and `np.float32` are names, but in Python they equal no string."""
    kinds = set(map(type, names))
    if (_Float in kinds and len(kinds) > 1) or {NumPyTypeName, str} <= kinds:
        raise unclear_type()


def binary(symbol: str, a: Any, b: Any) -> Any:
    if symbol not in _BINARY and symbol.endswith("="):  # in place
        symbol = symbol[:-1]
        if isinstance(a, list) and symbol == "+":
            a.extend(items_of(b))
            return a
        if isinstance(a, list | dict | np.ndarray):
            raise unsupported(f"uses {symbol}= on a list, dict or array, which is not supported")
    if isinstance(a, FrozenSet):
        raise unsupported("computes with a set, which is not supported")
    if not (isinstance(a, Symbol) or isinstance(b, Symbol)):
        require_no_array(symbol, a, b)
        check_operands(symbol, a, b)
        if symbol in ("==", "!=", "in", "not in"):
            _require_clear_types(find((a, b), str))
    return _BINARY[symbol](a, b)


# In Python 2 these differ. Its NumPy, which is at most 1.16, rounds integers to floats.
_IN_PYTHON2: dict[str, Callable[..., Any]] = {
    "math.floor": lambda x: float(np.floor(float(x))),
    "math.ceil": lambda x: float(np.ceil(float(x))),
    "np.floor": lambda x: np.floor(_on_plain("np.multiply", x, 1.0)),
    "np.ceil": lambda x: np.ceil(_on_plain("np.multiply", x, 1.0)),
    "np.divide": lambda a, b: binary(CLASSIC_DIVISION, _on_plain("np.array", a), b),
}


def call_listed(
    function: Any, arguments: Sequence[Any], keywords: dict[str, Any], is_python2: bool
) -> Any:
    """Call a builtin, a method, a type, or a function of one of the modules."""
    if isinstance(function, Allowed) and is_python2:
        function = function.in_python2 or function
    elif isinstance(function, Part):
        arguments = [items_of(x) if isinstance(x, Iterator) else x for x in arguments]
        path = function.__name__
        if plain_function(path) and not find((arguments, keywords), Symbol):
            if is_python2 and path in _IN_PYTHON2:
                return _IN_PYTHON2[path](*arguments, **keywords)
            return _on_plain(path, *arguments, **keywords)
    return function(*arguments, **keywords)


def _on_plain(path: str, /, *arguments: Any, **keywords: Any) -> Any:
    """Call a function on plain values. To NumPy, the builtins `float` and `int` mean 64 bits."""

    def spelt(value: Any) -> Any:
        if isinstance(value, _Float):
            return "float64"
        return "int64" if value is BUILTINS["int"] else value

    function = plain_function(path)
    assert function is not None
    return function(*map(spelt, arguments), **{key: spelt(x) for key, x in keywords.items()})


_ATTRIBUTES = {
    Symbol: "shape get_shape set_shape _keras_shape dtype ndim T astype sum mean max min reshape "
    "transpose flatten dimshuffle",
    DynamicSize: "value",
    Dimension: "value",
    TensorShape: "as_list ndims rank dims",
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
        return Allowed(lambda *shape: _on_plain("np.reshape", value, np.ravel(shape)))
    if isinstance(value, np.ndarray) and name == "astype":
        return Allowed(lambda dtype: _on_plain("np.array", value, dtype=dtype))
    if isinstance(value, list) and name == "extend":
        return Allowed(lambda items: value.extend(items_of(items)))
    if not any(isinstance(value, k) and name in names.split() for k, names in _ATTRIBUTES.items()):
        raise unsupported(f"uses the attribute {name!r}, which is not supported")
    found = getattr(value, name)
    return Allowed(found) if callable(found) and not isinstance(found, TypeName) else found


def _range(*bounds: Any) -> range:
    steps = range(*(int(n) if isinstance(n, Symbol) else n for n in bounds))
    require_few(len(steps))
    return steps


def _zip(*columns: Any) -> Iterator[Any]:
    return zip(*map(each, columns))


def _reversed(items: Any) -> Iterator[Any]:
    each(items)  # it must have an order, and few items
    return reversed(items)


def _sum(items: Any, start: Any = 0) -> Any:
    total = start
    for count, term in enumerate(_plain_items(items), 1):
        require_few(count * 16)
        weigh(total := binary("+", total, term))
    return total


def _plain_items(items: Any) -> Iterator[Any]:
    if isinstance(items, Symbol):
        raise unsupported(
            "gives a tensor to a builtin, whose name may stand for an imported function"
        )
    return each(items)


def _rounding(rule: Callable[..., Any]) -> Callable[..., Any]:
    def rounded(x: Any, *digits: Any) -> Any:
        require_few(sum(abs(n) * 256 for n in digits))
        return rule(x, *digits)

    return rounded


def _extreme(choose: Callable[[Any], Any]) -> Callable[..., Any]:
    return lambda *items: choose(_plain_items(items[0]) if len(items) == 1 else items)


def _number(kind: type, dtype: str) -> Callable[[Any], Any]:
    """Make a builtin such as `int`, for which a dynamic size stays a tensor."""
    return lambda x: x.astype(dtype) if isinstance(x, DynamicSize) else kind(x)


class _Float(TypeName):
    """The builtin `float`, which is also a tensor's type, as in `tf.cast(x, float)`."""

    __slots__ = ()

    def __call__(self, value: Any) -> Any:
        return _number(float, self)(value)


def _is_instance(value: Any, kinds: Any) -> bool:
    if isinstance(value, ListOrTuple):
        is_list = _is_instance([], kinds)
        if not is_list and _is_instance((), kinds):
            raise maybe_tuple()
        return is_list
    if isinstance(kinds, tuple):
        return any(_is_instance(value, kind) for kind in kinds)
    if isinstance(kinds, Part):
        return isinstance(value, kinds)  # type: ignore[arg-type]
    kind = next((t for t in (int, float, list, tuple) if BUILTINS[t.__name__] is kinds), None)
    if kind is None or isinstance(value, TensorShape | DynamicSize | np.integer):
        raise unsupported("uses isinstance with a type or on a value that is not supported")
    return isinstance(value, kind)


BUILTINS: dict[str, Any] = {
    "True": True,  # globals, in Python 2
    "False": False,
    "Ellipsis": ...,
    "int": Allowed(_number(int, "int32")),
    "float": _Float("float32"),
    "list": Allowed(lambda items=(): items_of(items)),
    "tuple": Allowed(lambda items=(): tuple(items_of(items))),
    "isinstance": Allowed(_is_instance),
    "abs": Allowed(abs),
    "len": Allowed(len),
    "round": Allowed(_rounding(round), _rounding(round_in_python2)),
    "all": Allowed(lambda items: all(_plain_items(items))),
    "any": Allowed(lambda items: any(_plain_items(items))),
    "slice": Allowed(slice),
    "range": Allowed(_range, lambda *bounds: list(_range(*bounds))),
    "xrange": Allowed(_range),
    "sum": Allowed(_sum),
    "min": Allowed(_extreme(min)),
    "max": Allowed(_extreme(max)),
    "pow": Allowed(lambda a, b: binary("**", a, b)),
    "zip": Allowed(_zip, lambda *columns: items_of(_zip(*columns))),
    "enumerate": Allowed(lambda items, start=0: enumerate(each(items), start)),
    "reversed": Allowed(_reversed),
}
