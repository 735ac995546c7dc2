"""Symbolic dimensions: sizes that may change after export.

A fixed size is a plain int. A dynamic one is a `SymbolicDim`: an int that holds the current size
and remembers how it was computed. Shape rules and frontends use ordinary arithmetic on both; the
builder repeats that arithmetic in ONNX, and the reference run repeats it on the actual shapes.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from math import gcd, prod
from typing import Any

import numpy as np

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.problems import Code

Shape = tuple[int, ...]
OpenShape = tuple[int | str | None, ...]  # a label or None is a dynamic axis

IMAGE_RANK = 4
IMAGE_CHANNELS = (1, 3)

RULES: dict[str, Callable[[Any, Any], int]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": operator.floordiv,
    "Mod": operator.mod,
    "Max": max,
    "Min": min,
    "Scale": lambda size, factor: int(np.float32(size) * np.float32(factor)),
}


class SymbolicDim(int):
    """A dynamic size. `int(size)`, `max`, `min` and NumPy all turn it into a fixed one.

    `rule` is one of RULES, with its two operands as `terms`; or "axis" or "element", where the
    size is read from a tensor's shape or values and `terms` is (tensor, position); or "unknown",
    which only a shape rule may return.
    """

    rule: str
    terms: tuple[Any, ...]
    label: str | None = None
    formula: SymbolicDim | None = None  # for an "axis": what the shape rule computed
    guessed = False  # it depends on values, so the number held is only typical
    from_values = False  # it was read from a tensor's values, as they were in one run

    def __new__(cls, size: int, rule: str = "unknown", terms: tuple[Any, ...] = ()) -> SymbolicDim:
        self = super().__new__(cls, size)
        self.rule, self.terms = rule, terms
        self.guessed = any(map(is_guessed, terms))
        self.from_values = rule == "element" or any(map(depends_on_values, terms))
        return self

    def __add__(self, other: int) -> int:
        return _combine("Add", self, other)

    def __radd__(self, other: int) -> int:
        return _combine("Add", self, other)

    def __sub__(self, other: int) -> int:
        return _combine("Sub", self, other)

    def __rsub__(self, other: int) -> int:
        return _combine("Sub", other, self)

    def __mul__(self, other: int) -> int:
        return _combine("Mul", self, other)

    def __rmul__(self, other: int) -> int:
        return _combine("Mul", self, other)

    def __floordiv__(self, other: int) -> int:
        return _combine("Div", self, other)

    def __rfloordiv__(self, other: int) -> int:
        return _combine("Div", other, self)

    def __mod__(self, other: int) -> int:
        return _combine("Mod", self, other)

    def __rmod__(self, other: int) -> int:
        return _combine("Mod", other, self)

    def __neg__(self) -> int:
        return 0 - self


class FixedSizeError(ModelError):
    """A dynamic size met a fixed one that it must equal."""

    _usual_code = Code.FIXED_SIZE


class IndivisibleError(ModelError):
    """A size is not a multiple of another, but would be if multiplied by `factor`."""

    def __init__(self, complaint: str, size: int, divisor: int) -> None:
        super().__init__(complaint)
        self.factor = int(divisor) // gcd(int(size), int(divisor))


def _combine(rule: str, a: Any, b: Any) -> int:
    if not all(isinstance(term, int | np.integer) for term in (a, b)):
        return NotImplemented
    if rule == "Sub" and a is b:
        return 0
    if not is_dynamic(b):
        b = int(b)
        if rule == "Sub":
            rule, b = "Add", -b
        if rule == a.rule and rule in ("Add", "Mul") and not is_dynamic(a.terms[1]):
            a, b = a.terms[0], RULES[rule](a.terms[1], b)
        if (rule, b) in (("Add", 0), ("Mul", 1), ("Div", 1)):
            return a
        if (rule, b) in (("Mul", 0), ("Mod", 1)):
            return 0
    return SymbolicDim(RULES[rule](int(a), int(b)), rule, (a, b))


def is_dynamic(*sizes: Any) -> bool:
    """Whether any of the sizes is dynamic."""
    return SymbolicDim in map(type, sizes)


def is_guessed(size: Any) -> bool:
    return isinstance(size, SymbolicDim) and size.guessed


def depends_on_values(size: Any) -> bool:
    return isinstance(size, SymbolicDim) and (size.guessed or size.from_values)


def least(size: Any) -> int | None:
    """Return a lower bound of the size, if a simple one exists. Inputs are never empty."""
    if not isinstance(size, SymbolicDim):
        return int(size)
    if size.rule == "axis":
        return (
            1
            if size.formula is None and not size.guessed
            else max(least(size.formula or 0) or 0, 0)
        )
    if size.rule not in RULES or size.rule in ("Sub", "Scale"):
        return None
    a, b = map(least, size.terms)
    if size.rule == "Max":
        return max((n for n in (a, b) if n is not None), default=None)
    if size.rule == "Mod":
        return 0 if b is not None and b > 0 else None
    if a is None or b is None or (size.rule in ("Mul", "Div") and min(a, b) < 0):
        return None
    return 0 if size.rule == "Div" and is_dynamic(size.terms[1]) else RULES[size.rule](a, b)


def may_be_below(size: int, bound: int) -> bool:
    lowest = least(size)
    return lowest is None or lowest < bound


def guess(typical: int) -> int:
    """Return a data-dependent size, for a shape rule."""
    size = SymbolicDim(max(int(typical), 2))  # 1 would broadcast
    size.guessed = True
    return size


def ceil_div(a: int, b: int) -> int:
    return (a + b - 1) // b


def larger(a: int, b: int) -> int:
    return (
        _combine("Max", a, b) if is_dynamic(a) else max(a, b) if not is_dynamic(b) else larger(b, a)
    )


def smaller(a: int, b: int) -> int:
    return (
        _combine("Min", a, b)
        if is_dynamic(a)
        else min(a, b)
        if not is_dynamic(b)
        else smaller(b, a)
    )


def scaled(size: int, factor: float) -> int:
    """Return `trunc(size * factor)`, computed in float32."""
    if float(factor).is_integer():
        return size * int(factor)
    result = RULES["Scale"](int(size), factor)
    return SymbolicDim(result, "Scale", (size, factor)) if is_dynamic(size) else result


def same_size(a: int, b: int, complaint: str, hint: str | None = None) -> int:
    """Require two sizes to be equal, and return the more specific one."""
    if a != b and not is_guessed(a) and not is_guessed(b):
        if is_dynamic(a) != is_dynamic(b):
            raise FixedSizeError(complaint, hint)
        raise ModelError(complaint, hint, Code.SHAPE_MISMATCH)
    return b if is_dynamic(a) and (not is_dynamic(b) or is_guessed(a)) else a


def same_shape(a: Shape, b: Shape, complaint: str, hint: str | None = None) -> Shape:
    if len(a) != len(b):
        raise ModelError(complaint, hint, Code.SHAPE_MISMATCH)
    return tuple(same_size(m, n, complaint, hint) for m, n in zip(a, b))


def broadcast(*shapes: Shape) -> Shape:
    """Apply NumPy's broadcasting rule."""
    rank = max(map(len, shapes))
    result: list[int] = []
    for column in zip(*((1,) * (rank - len(shape)) + shape for shape in shapes)):
        sizes = (
            [size for size in column if size != 1] or [s for s in column if is_dynamic(s)] or [1]
        )
        size = sizes[0]
        for other in sizes[1:]:
            if other is not size and (other != size or is_dynamic(size)):
                complaint = f"the shapes {' and '.join(map(show, shapes))} do not fit together"
                size = same_size(size, other, complaint)
        # Of two dynamic sizes either may be 1 later, so the result is neither of them.
        if is_dynamic(size) and any(is_dynamic(other) and other is not size for other in column):
            size = guess(size) if is_guessed(size) else SymbolicDim(size)
        result.append(size)
    return tuple(result)


def quotient(above: Sequence[int], below: Sequence[int]) -> int:
    """Divide two products of sizes. The result is fixed if the dynamic factors cancel."""
    numerator = [factor for size in above for factor in _factors(size)]
    denominator = []
    for factor in (factor for size in below for factor in _factors(size)):
        twin = next((i for i, other in enumerate(numerator) if other is factor), None)
        if twin is not None and is_dynamic(factor):
            del numerator[twin]
        else:
            denominator.append(factor)
    return prod(numerator) // prod(denominator)


def _factors(size: int) -> Iterator[int]:
    product = size.formula or size if isinstance(size, SymbolicDim) else None
    if product is not None and product.rule == "Mul":
        for term in product.terms:
            yield from _factors(term)
    else:
        yield size


def leaves(value: Any) -> list[SymbolicDim]:
    """List the sizes read from tensors that a size, or a nested tuple of sizes, is made of."""
    found, pending = [], [value]
    while pending:
        item = pending.pop()
        if isinstance(item, tuple):
            pending += reversed(item)
        elif isinstance(item, SymbolicDim) and item.rule in RULES:
            pending += reversed(item.terms)
        elif isinstance(item, SymbolicDim):
            found.append(item)
    return found


def resolve(value: Any, actual: Mapping[int, int]) -> Any:
    """Compute a size, or a nested tuple of sizes, from its leaves' actual values (by `id`)."""
    if isinstance(value, tuple):
        return tuple(resolve(item, actual) for item in value)
    if not isinstance(value, SymbolicDim):
        return value
    if value.rule in RULES:
        return RULES[value.rule](*resolve(value.terms, actual))
    return actual.get(id(value), int(value))


def show(shape: Sequence[int]) -> str:
    return "x".join(str(int(size)) for size in shape) or "scalar"
