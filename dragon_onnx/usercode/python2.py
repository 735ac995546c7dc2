"""Emulate Python 2 or 3 for a user's code, and record where the two would differ."""

from __future__ import annotations

import functools
import itertools
import math
import operator
import sys
from collections import OrderedDict, namedtuple
from collections.abc import Callable
from dataclasses import dataclass, field
from fractions import Fraction
from types import CodeType, ModuleType
from typing import Any

import numpy as np

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.problems import Code
from dragon_onnx.tracing import nested
from dragon_onnx.usercode import numpy1
from dragon_onnx.usercode.python2_text import for_comparing, for_printing
from dragon_onnx.usercode.source_transform import OPERATORS, RULES, compiled

DICT_ORDER = "goes through a dict"
_ORDERINGS = ("lt", "le", "gt", "ge")
_COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
_Version = namedtuple("_Version", "major minor micro releaselevel serial")
_OLD_SYS = {
    "version": "2.7.18",
    "version_info": _Version(2, 7, 18, "final", 0),
    "hexversion": 0x020712F0,
    "setdefaultencoding": lambda _: None,
}


@dataclass(eq=False)
class Python:
    """One version's semantics. The compiled code calls it wherever the versions differ."""

    version: int
    # Python 2's order of a dict cannot be known, only shown not to matter.
    reorder: Callable[[list[Any]], list[Any]] = list
    is_certain: bool = False  # some source is valid only in this version
    has_numpy1: bool = False  # Python 2 always has
    # What the other version would have done otherwise.
    warnings: set[str] = field(default_factory=set)
    divides_unknowns: bool = False  # integers that depend on the input, or on its size

    def __post_init__(self) -> None:
        self.has_numpy1 |= self.version == 2

    def compile(self, source: bytes, filename: str) -> CodeType:
        code, is_certain = compiled(source, filename, self.version)
        self.is_certain |= is_certain
        return code

    def builtins(self) -> dict[str, Any]:
        own: dict[str, Any] = {RULES: self, "round": self.round}
        if self.has_numpy1:
            own["sum"] = self._sum
        if self.version == 3:
            return own
        own.update(map=self._map, filter=_filter, reload=lambda module: module)
        eager = {f.__name__: _as_list(f) for f in (range, zip)}
        renamed = {"xrange": range, "long": int, "unicode": str, "basestring": str}
        others = {"reduce": functools.reduce, "cmp": _compare, "isinstance": _is_instance}
        return own | eager | renamed | others

    def _sum(self, items: Any, start: Any = 0) -> Any:
        return functools.reduce(functools.partial(self.operate, "add"), items, start)

    def _map(self, function: Any, *sequences: Any) -> list[Any]:
        """Python 2's `map`, which pads the shorter sequences with None."""
        rows = itertools.zip_longest(*sequences)
        if function is None:
            return [row if len(row) > 1 else row[0] for row in rows]
        return list(itertools.starmap(self.formatter(function), rows))

    def module(self, module: Any) -> Any:
        """Return what the code gets for a module that it imports."""
        if module is math and self.version == 2:
            return _Altered(module, _from_old_math)
        if module is sys and self.version == 2:
            return _Altered(module, lambda name: _OLD_SYS.get(name) or getattr(sys, name))
        if module is operator and self.has_numpy1:
            return _Altered(module, self._from_operator)
        if getattr(module, "__name__", None) == "numpy":
            return _Altered(module, functools.partial(self._from_numpy, module))
        return module

    def _from_operator(self, name: str) -> Any:
        if name == "div" and self.version == 2:
            return self.divide
        if name in OPERATORS.values():
            return functools.partial(self.operate, name)
        return getattr(operator, name)

    def _from_numpy(self, numpy: Any, name: str) -> Any:
        found = getattr(numpy, name)
        if name == "divide":  # it followed the interpreter's `/`
            return _Ufunc(found, functools.partial(self._call_divide, numpy))
        if not self.has_numpy1:
            return found
        if name == "__all__":
            return [x for x in found if x not in numpy1.NOT_EXPORTED]
        if old := (numpy1.IN_PYTHON2 if self.version == 2 else numpy1.FUNCTIONS).get(name):
            return functools.partial(old, found)
        if name == "clip":
            return functools.partial(self._clip, found)
        ufunc = vars(np).get(name)
        if isinstance(ufunc, np.ufunc) and ufunc.nin == 2 and name != "ldexp":
            return _Ufunc(found, functools.partial(self._call_ufunc, found))
        return found

    def _call_ufunc(self, ufunc: Any, method: str, *arguments: Any, **keywords: Any) -> Any:
        is_exact = ufunc.__name__ in _COMPARISONS and _is_whole(arguments[:2])
        if method == "__call__" and self.has_numpy1 and not is_exact:
            arguments = (*numpy1.promoted(*arguments[:2]), *arguments[2:])
        return getattr(ufunc, method)(*arguments, **keywords)

    def _call_divide(self, numpy: Any, method: str, *arguments: Any, **keywords: Any) -> Any:
        operands = arguments[: 1 if method in ("reduce", "accumulate") else 2]
        is_real = np.dtype(keywords.get("dtype") or int).kind == "f"
        rounds = not is_real and self._rounds_down(operands[0], operands[-1])
        ufunc = numpy.floor_divide if rounds else numpy.true_divide
        return self._call_ufunc(ufunc, method, *arguments, **keywords)

    def _clip(
        self, function: Any, a: Any, a_min: Any = None, a_max: Any = None, *rest: Any, **named: Any
    ) -> Any:
        """`np.clip`, which casts its bounds as NumPy 1 did."""
        low, high = (
            numpy1.promoted(a, x)[1] if isinstance(x, int | np.number) and _is_whole(a) else x
            for x in (named.pop("min", a_min), named.pop("max", a_max))
        )
        has_array = any(np.ndim(x) for x in nested.shadows((low, high)))
        if self.version == 2 and has_array and low is not None and high is not None:
            # Where arrays of bounds cross, the lower one won before NumPy 1.17.
            high = np.maximum(*numpy1.promoted(low, high))
        return function(a, low, high, *rest, **named)

    def array_method(self, owner: Any, name: str) -> Any:
        """Return `owner.name`. An array's method does what NumPy's function of that name does."""
        if isinstance(owner, np.ndarray) and self.has_numpy1:
            return functools.partial(self._from_numpy(np, name), owner)
        return getattr(owner, name)

    def index(self, key: Any) -> Any:
        return numpy1.index(key, self.version == 2) if self.has_numpy1 else key

    def operate(self, name: str, a: Any, b: Any, in_place: bool = False) -> Any:
        is_exact = name in (*_ORDERINGS, "eq", "ne") and _is_whole(a) and _is_whole(b)
        if self.has_numpy1 and not is_exact:
            a, b = numpy1.promoted(a, b, in_place)
        if name == "mod" and isinstance(a, str) and self.version == 2:
            b = {key: for_printing(x) for key, x in b.items()} if type(b) is dict else b
            b = tuple(map(for_printing, b)) if isinstance(b, tuple) else for_printing(b)
        if name in ("eq", "ne") and self.version == 2:
            a, b = for_comparing(a), for_comparing(b)
        orders_none = name in _ORDERINGS and (a is None or b is None)
        if orders_none and self.version == 2 and not (np.ndim(a) or np.ndim(b)):
            a, b = a is not None, b is not None  # None is less than anything else
        return getattr(operator, f"i{name.rstrip('_')}" if in_place else name)(a, b)

    def divide(self, a: Any, b: Any, in_place: bool = False) -> Any:
        return self.operate("floordiv" if self._rounds_down(a, b) else "truediv", a, b, in_place)

    def _rounds_down(self, a: Any, b: Any) -> bool:
        if not (_is_whole(a) and _is_whole(b)):
            return False
        if any(getattr(x, "dtype", None) == np.uint64 for x in (a, b)):
            both = (x if np.isscalar(x) else np.asarray(x) for x in numpy1.promoted(a, b))
            if np.result_type(*both).kind == "f":  # as it is beside a signed type
                return False
        if self.version == 3 and not nested.is_concrete((a, b)):
            self.divides_unknowns = True
        elif self.version == 3 and _leaves_remainder(*nested.shadows((a, b))):
            self.warnings.add("divides integers with `/`")
        return self.version == 2

    def round(self, number: Any, ndigits: Any = None) -> Any:
        if isinstance(number, np.ndarray) and not number.ndim and self.version == 2:
            number = float(number)
        if not isinstance(number, int | float | np.floating | np.integer):
            return round(number, ndigits)
        old = round_in_python2(number, ndigits or 0)
        if self.version == 2:
            return old
        if not np.isclose(new := round(number, ndigits), old, 1e-6, 0, equal_nan=True):
            self.warnings.add("rounds a half with `round`")
        return new

    def formatter(self, function: Any) -> Any:
        """Return `str` or a `format`, which gives a float the 12 digits that Python 2 did."""
        if function not in (str, format) and not isinstance(getattr(function, "__self__", 0), str):
            return function

        def printed(*given: Any, **named: Any) -> Any:
            if function is str and (named or given[1:]):  # `unicode`, with an encoding
                return str(*given, **named)
            named = {key: for_printing(x) for key, x in named.items()}
            return function(*map(for_printing, given), **named)

        return printed

    as_text = staticmethod(for_comparing)

    def old_method(self, use: str, missing: str) -> Callable[..., Any]:
        """Return a method that refuses, where only Python 2 would not have fallen back."""

        def refuse(*_: Any) -> Any:
            self.warnings.add(f"has a class with {use}")
            raise ModelError(
                f"it has a class with {use} but no {missing}, which Python 2 treated otherwise",
                f"Define {missing} too.",
                Code.AMBIGUOUS,
            )

        return refuse

    def long_test(self) -> Any:
        raise ModelError(
            "it tells Python 2's `long` from `int`, which depended on the operating system",
            "Test for `(int, long)`.",
            Code.AMBIGUOUS,
        )

    def evaluator(self, function: Any, has_classic_division: bool) -> Any:
        """Wrap `eval` or `exec`, so that the text follows the rules of the code that calls it."""
        if function is eval or function is exec:
            return functools.partial(self._evaluate, function, has_classic_division)
        if function is not compile:
            return function

        def compile_text(source: Any, file: str, mode: str, *rest: Any, **named: Any) -> Any:
            if rest or named or not isinstance(source, str):
                return compile(source, file, mode, *rest, **named)
            return compiled(source.encode(), file, self.version, mode, has_classic_division)[0]

        return compile_text

    def _evaluate(self, function: Any, has_classic_division: bool, *arguments: Any) -> Any:
        source, names, own = (*arguments, None, None)[:3]
        caller = sys._getframe(1)
        while RULES not in caller.f_builtins and caller.f_back:  # such as Python 2's `map`
            caller = caller.f_back
        if names is None:
            # Since Python 3.13 a function's `f_locals` is a view, through which `exec` would write.
            local = caller.f_locals if isinstance(caller.f_locals, dict) else dict(caller.f_locals)
            names, own = caller.f_globals, local if own is None else own
            if function is exec and self.version == 2 and own is not names:
                self.warnings.add("uses `exec` in a function")
                raise ModelError(
                    "it uses `exec` in a function, whose variables only Python 2 lets it change",
                    "Give it a dict to work in, as in `exec(text, names)`.",
                    Code.AMBIGUOUS,
                )
        names.setdefault("__builtins__", caller.f_builtins)
        if names["__builtins__"] is not caller.f_builtins:
            names[RULES] = self
        if isinstance(source, str | bytes):
            text, mode = source.encode() if isinstance(source, str) else source, function.__name__
            text = text.lstrip(b" \t") if function is eval else text
            source, _ = compiled(text, "<string>", self.version, mode, has_classic_division)
        return function(source, names, own)

    def in_order(self, value: Any) -> Any:
        is_unordered = isinstance(value, dict | set | frozenset)
        if not is_unordered or isinstance(value, OrderedDict) or len(value) < 2:
            return value
        self.warnings.add(DICT_ORDER)
        keys = self.reorder(list(value))
        return {key: value[key] for key in keys} if isinstance(value, dict) else keys

    def method(self, owner: Any, name: str) -> Any:
        if not isinstance(owner, dict) or (name == "popitem" and isinstance(owner, OrderedDict)):
            return getattr(owner, name)
        if name == "has_key":
            return owner.__contains__
        if name == "popitem":
            return lambda: (key := list(self.in_order(owner))[-1], owner.pop(key))
        view = getattr(self.in_order(owner), name.removeprefix("iter").removeprefix("view"))
        if name.startswith("iter"):
            return lambda: iter(view())
        return view if name.startswith("view") else _as_list(view)


class _Altered(ModuleType):
    def __init__(self, module: ModuleType, look_up: Callable[[str], Any]) -> None:
        super().__init__(module.__name__)
        vars(self).update(_module=module, _look_up=look_up)

    def __getattr__(self, name: str) -> Any:
        return self._look_up(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if self._module is sys:  # such as a new `sys.path`
            setattr(sys, name, value)
        else:
            super().__setattr__(name, value)


class _Ufunc:
    """`call` gets the name of the method, and then its arguments."""

    def __init__(self, ufunc: Any, call: Callable[..., Any]) -> None:
        self._ufunc, self._call = ufunc, call

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._call("__call__", *arguments, **keywords)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._ufunc, name)
        return functools.partial(self._call, name) if callable(found) else found


def _from_old_math(name: str) -> Any:
    if name in ("floor", "ceil"):
        return lambda x: float(getattr(np, name)(float(x)))
    return [x for x in dir(math) if x[0] != "_"] if name == "__all__" else getattr(math, name)


def round_in_python2(x: Any, digits: int = 0) -> float:
    """Python 2's `round`: halves go away from zero, and the result is a float."""
    if not math.isfinite(x := float(x)):
        return x
    scale = Fraction(10) ** operator.index(digits)
    return math.copysign(math.floor(abs(Fraction(x)) * scale + Fraction(1, 2)) / scale, x)


def _compare(a: Any, b: Any) -> int:
    return int(a > b) - int(a < b)


def _is_instance(value: Any, kinds: Any) -> bool:
    """Python 2's `isinstance`, in which bytes were a `str`, and NumPy's int64 an `int`."""
    if isinstance(value, bytes) and isinstance("", kinds):
        return True
    return isinstance(value, kinds) or (isinstance(value, np.int64) and isinstance(0, kinds))


def _filter(function: Any, items: Any) -> Any:
    """Python 2's `filter`, which keeps a string or a tuple what it is."""
    kept = filter(function, items)
    if isinstance(items, str):
        return "".join(kept)
    return tuple(kept) if isinstance(items, tuple) else list(kept)


def _as_list(function: Any) -> Any:
    return lambda *arguments: list(function(*arguments))


def _is_whole(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_whole, value))
    kind = getattr(getattr(value, "dtype", None), "kind", None)
    return isinstance(value, int | np.integer) or kind in ("i", "u", "b")


def _leaves_remainder(a: Any, b: Any) -> bool:
    try:
        return bool(np.any(np.mod(np.asarray(a), np.asarray(b))))
    except ValueError:  # of shapes that only `outer` combines
        return True
