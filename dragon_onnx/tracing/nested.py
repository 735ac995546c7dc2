"""Find and replace the proxies in a call's nested arguments."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from dragon_onnx.tracing.array import Traced
from dragon_onnx.tracing.size import Size


def _map(value: Any, replace: Callable[[Any], Any]) -> Any:
    """Replace the proxies in nested arguments."""
    kind = type(value)
    if kind in (Traced, Size):
        return replace(value)
    if issubclass(kind, list | tuple):
        items = [_map(item, replace) for item in value]
        return getattr(kind, "_make", list if issubclass(kind, list) else tuple)(items)
    if kind is dict:
        return {key: _map(item, replace) for key, item in value.items()}
    return slice(*_map((value.start, value.stop, value.step), replace)) if kind is slice else value


def stand_ins_in(value: Any) -> list[Any]:
    found: list[Any] = []
    _map(value, found.append)
    return found


def is_concrete(value: Any) -> bool:
    return all(type(x) is Traced and x.is_concrete for x in stand_ins_in(value))


def shadows(value: Any) -> Any:
    return _map(value, lambda x: x.kind(int(x.size)) if type(x) is Size else x.shadow)


def lifted(value: Any) -> Any:
    """Return the arguments as rules take them: with tensors, dynamic sizes, and plain arrays."""
    return _map(
        value,
        lambda x: x.size if type(x) is Size else np.array(x.shadow) if x.is_concrete else x.read(),
    )
