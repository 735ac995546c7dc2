"""The proxy for a dynamic size. It is not an int, so nothing can take its value unnoticed.

Its arithmetic goes through `dispatch`, and is added by `methods`.
"""

from __future__ import annotations

import operator
from typing import Any, NoReturn

from dragon_onnx.core.sizes import RULES, SymbolicDim, is_dynamic, larger, least
from dragon_onnx.tracing.refusals import refuse


class Size:
    def __init__(self, size: SymbolicDim, kind: type = int) -> None:
        self.size, self.kind = size, kind  # NumPy promotes its own integers more strongly

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Claim to be an int, so that `isinstance` checks branch as in a real run."""
        return self.kind

    def __index__(self) -> NoReturn:
        refuse(
            "a dynamic size is read as a Python number, and would be baked in", needs_proxies=True
        )

    __int__ = __float__ = __index__

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        self.__index__()

    def _compare(self, *_: Any) -> NoReturn:
        refuse("it branches on a dynamic size", needs_proxies=True)  # as np.arange does

    def __gt__(self, other: Any) -> bool:
        """Compare, if the answer is true for every input that is not empty. Otherwise refuse."""
        lowest = least(self.size)
        if type(other) is not int or lowest is None or lowest <= other:
            self._compare()
        return True

    def __ge__(self, other: Any) -> bool:
        return self > (other - 1 if type(other) is int else other)

    def __lt__(self, other: Any) -> bool:
        return not self >= other

    def __le__(self, other: Any) -> bool:
        return not self > other

    def __bool__(self) -> bool:
        return self > 0

    def __eq__(self, other: object) -> bool:
        if type(other) is int:
            return not self > other
        if not (type(other) is Size and _always_equal(self.size, other.size)):
            self._compare()
        return True

    def __hash__(self) -> int:
        self._compare()

    def __neg__(self) -> Size | int:
        return proxy_for(-self.size, self.kind)

    def __abs__(self) -> Size | int:
        return proxy_for(larger(self.size, -self.size), self.kind)

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return operator.floordiv(self, other), operator.mod(self, other)

    def __repr__(self) -> str:
        return "<a dynamic size>"


def _always_equal(a: Any, b: Any) -> bool:
    if not (isinstance(a, SymbolicDim) and isinstance(b, SymbolicDim)):
        return not is_dynamic(a, b) and bool(a == b)
    if a is b or (a.label is not None and a.label == b.label):
        return True
    if a.formula is not None or b.formula is not None:
        return _always_equal(*(n if n.formula is None else n.formula for n in (a, b)))
    return a.rule == b.rule and a.rule in RULES and all(map(_always_equal, a.terms, b.terms))


def proxy_for(size: int, kind: type = int) -> Size | int:
    return Size(size, kind) if isinstance(size, SymbolicDim) else kind(size)
