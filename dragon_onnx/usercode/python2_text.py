"""Python 2's text: bytes were strings, and a float printed with 12 digits."""

from __future__ import annotations

from typing import Any


class _OldFloat(float):
    def __str__(self) -> str:
        return format(self, "")

    def __format__(self, spec: str) -> str:
        has_digits = "." in spec or spec.endswith(tuple("eEfFgGn%"))
        return format(float(self), spec if has_digits else f"{spec}.12")


class _OldBytes(bytes):
    """Bytes that equal the string of the same ASCII characters, whose hash they already have."""

    __hash__ = bytes.__hash__

    def __eq__(self, other: object) -> bool:
        is_text = isinstance(other, str) and other.isascii()
        return bytes(self) == (str(other).encode() if is_text else other)

    def __ne__(self, other: object) -> bool:
        return not self == other


def for_comparing(value: Any) -> Any:
    return _OldBytes(value) if isinstance(value, bytes) else value


def for_printing(value: Any) -> Any:
    if isinstance(value, bytes) and value.isascii():
        return value.decode()
    return _OldFloat(value) if type(value) is float else value
