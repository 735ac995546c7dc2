"""Numbers, lists and arrays in a Lambda's code. They are untrusted, so they are bounded."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from numbers import Real
from typing import Any

import numpy as np

from dragon_onnx.core import limits
from dragon_onnx.core.graph import TYPES
from dragon_onnx.formats.marshalled import FrozenSet
from dragon_onnx.frontends.keras.encoding import find
from dragon_onnx.frontends.keras.functions.limits import require_few

_MOST_BITS = 1024

CONSTANTS = {
    **{
        f"{module}.{name}": getattr(math, name) for module in ("np", "math") for name in ("pi", "e")
    },
    **dict.fromkeys(("np.inf", "np.Inf", "math.inf"), math.inf),
    **dict.fromkeys(("np.newaxis", "tf.newaxis"), None),
}

_MATH = "sqrt log log2 log10 exp pow floor ceil sin cos tan tanh fabs radians degrees"
_OF_ONE = """array asarray sqrt log log2 log10 exp abs square floor ceil round sin cos tanh prod sum
    mean std max min cumsum reshape expand_dims squeeze transpose"""
_OF_TWO = "maximum minimum power add subtract multiply divide"


def _broadcast_size(a: Any, b: Any) -> float:
    """Return the size of a result. Refuse types that NumPy 1 and 2 promote differently."""
    for dtype in (np.asarray(_numeric(x)).dtype for x in (a, b)):
        if dtype.kind != "b" and dtype.itemsize < 4:
            raise TypeError(f"NumPy 1 and 2 compute differently with {dtype}")
    return np.broadcast(a, b).size


# The number of values that a function makes.
_MAKERS: dict[str, Callable[..., float]] = {
    "zeros": lambda shape, *_: math.prod(np.ravel(shape).tolist()),
    "ones": lambda shape, *_: math.prod(np.ravel(shape).tolist()),
    "eye": lambda *sizes: max(n for n in sizes if not isinstance(n, str)) ** 2,
    "linspace": lambda *given: (*given, 50)[2] * np.size(given[0]) * np.size(given[1]),
    "arange": lambda *given: abs(((*given, 0)[1] - given[0]) / (*given, 1, 1)[2]),
    **dict.fromkeys(_OF_TWO.split(), _broadcast_size),
    **dict.fromkeys(_OF_ONE.split(), lambda *_: 0),
}
PLAIN_FUNCTIONS = (*(f"math.{name}" for name in _MATH.split()), *(f"np.{name}" for name in _MAKERS))


def weigh(value: Any) -> int:
    """Count the items in a value, and refuse too many."""
    count, pending = 0, [(value, 0)]
    while pending:
        item, depth = pending.pop()
        count += item.size if isinstance(item, np.ndarray) else 1
        if isinstance(item, complex):
            raise TypeError("it makes a complex number")
        count += len(item) if isinstance(item, range) else 0
        count += len(item) // 16 if isinstance(item, str | bytes) else 0
        is_huge = isinstance(item, int) and item.bit_length() > _MOST_BITS
        require_few(math.inf if is_huge or depth > limits.MOST_NESTING else count)
        if isinstance(item, slice):
            item = item.start, item.stop, item.step
        if isinstance(item, list | tuple | dict):
            require_few(count + len(pending) + len(item))
            parts = (*item, *item.values()) if isinstance(item, dict) else item
            pending += [(part, depth + 1) for part in parts]
    return count


def check_operands(symbol: str, a: Any, b: Any) -> None:
    """Refuse, before it is computed, what would take too long or too much memory."""
    if isinstance(a, str | bytes) and symbol in ("%", "*"):
        raise TypeError("it formats a string")
    if isinstance(a, np.ndarray) or isinstance(b, np.ndarray):
        if symbol == "[]":
            require_few(np.size(a) * math.prod(map(weigh, b if isinstance(b, tuple) else [b])) / 64)
        elif symbol == "@":
            require_few(np.size(a) * np.size(b))
        elif symbol not in ("is", "is not"):
            require_few(_broadcast_size(a, b))
    elif any(isinstance(x, np.generic) and isinstance(y, Real) for x, y in ((a, b), (b, a))):
        _broadcast_size(a, b)
    if symbol == "*":
        for items, times in ((a, b), (b, a)):
            is_count = isinstance(times, int | np.integer)
            if isinstance(items, list | tuple | str | bytes) and is_count:
                require_few(max(len(items), 1) * int(times))
    elif symbol == "**" and isinstance(a, int) and isinstance(b, int):
        require_few(math.inf if (a.bit_length() - 1) * b > _MOST_BITS else 0)
    elif symbol == "<<" and isinstance(b, int):
        require_few(math.inf if b > _MOST_BITS else 0)


def _numeric(value: Any) -> Any:
    if np.asarray(value).dtype.kind not in "biuf":
        raise TypeError("an array must hold numbers")
    return value


def plain_function(path: str) -> Callable[..., Any] | None:
    """Return a function of `math` or NumPy, for arguments that are not tensors."""
    if path not in PLAIN_FUNCTIONS:
        return None
    module, _, name = path.partition(".")
    if module == "math":
        return getattr(math, name)

    def function(*arguments: Any, **keywords: Any) -> Any:
        if not (
            keywords.keys() <= {"axis", "dtype", "keepdims"}
            and set(find((arguments, keywords), str)) <= TYPES.keys()
        ):
            raise TypeError("its arguments are not supported")
        for argument in arguments:
            if not (argument is None or isinstance(argument, str)):
                _numeric(argument)
        require_few(_MAKERS[name](*arguments))
        return _numeric(getattr(np, name)(*arguments, **keywords))

    return function


def each(value: Any) -> Iterator[Any]:
    """Loop as Python does: an iterator is used up, and a list may grow on the way."""
    if isinstance(value, dict | FrozenSet) and len(value) > 1:
        raise TypeError("the file does not record the order of a dict or a set")
    if isinstance(value, Iterator):
        return _weighed(value)
    require_few(len(value))
    return iter(value)


def _weighed(items: Iterator[Any]) -> Iterator[Any]:
    count = 0
    for item in items:
        count += weigh(item)
        require_few(count)
        yield item


def items_of(value: Any) -> list[Any]:
    return list(each(value))
