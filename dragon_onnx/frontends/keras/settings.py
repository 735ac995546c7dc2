"""Check a layer's settings against its handler's annotations, as Keras checks its arguments."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def _is_whole(value: Any) -> bool:
    return isinstance(value, int) and abs(value) < 1 << 63


def _several(is_one: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda value: (
        all(map(is_one, value)) if isinstance(value, list | tuple) else is_one(value)
    )


_KINDS: dict[str, Callable[[Any], bool]] = {
    "None": lambda value: value is None,
    "bool": lambda value: value is None or isinstance(value, int),
    "int": _is_whole,
    "float": lambda value: isinstance(value, int | float),
    "str": lambda value: isinstance(value, str),
    "Config": lambda value: (
        isinstance(value, dict) and isinstance(value.get("config"), dict) and "class_name" in value
    ),
    **dict.fromkeys(("Counts", "Axes", "Sequence[int]"), _several(_is_whole)),
}
_POSITIVE = frozenset(
    {"filters", "units", "kernel_size", "strides", "dilation_rate", "pool_size", "size", "n"}
    | {"depth_multiplier", "num_heads", "key_dim", "height", "width", "input_dim", "output_dim"}
)


def fits(name: str, annotation: str, value: Any) -> bool:
    """Whether a value fits an annotation. Any value fits one that is not known here."""
    kinds = [_KINDS.get(kind) for kind in annotation.split(" | ")]
    if not all(kinds):
        return True
    if not any(is_kind(value) for is_kind in filter(None, kinds)):
        return False
    if name == "groups":  # GroupNormalization has -1 for "all"
        return value != 0
    return name not in _POSITIVE or value is None or _several(lambda n: n > 0)(value)
