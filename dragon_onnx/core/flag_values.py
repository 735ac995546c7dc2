"""Parsers for the values of flags. Each raises ValueError for invalid text."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

_UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40}


def pair(parse: Callable[[str], Any], optional: bool = False) -> Callable[[str], Any]:
    """Make a reader of NAME=VALUE. A tensor's name may itself hold `=`."""

    def read(text: str) -> tuple[str, Any]:
        name, equals, value = text.rpartition("=")
        if optional and not equals and not re.fullmatch(r"\d+([,x]\d+)+", text):
            return text, None
        if not name:
            raise ValueError(text)
        return name, parse(value)

    return read


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.strip("()[] ").split(",") if item.strip()]


def shape(text: str) -> list[int]:
    return [int(size) for size in _items(text.lower().replace("x", ","))]


def labelled_axes(text: str) -> dict[int, str | None]:
    axes = {
        int(axis): label or None
        for axis, _, label in (item.partition(":") for item in _items(text))
    }
    if not axes:
        raise ValueError(text)
    return axes


def numbers_or_file(text: str) -> list[float] | str:
    try:
        return [int(item) if item.lstrip("-").isdecimal() else float(item) for item in _items(text)]
    except ValueError:
        return text


def fraction(text: str) -> float:
    above, _, below = text.partition("/")
    return float(above) / float(below or 1)


def byte_count(text: str) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([kmgt]?)i?b?", text.lower())
    if not match or float(match[1]) * _UNITS[match[2]] < 1:
        raise ValueError(text)
    return int(float(match[1]) * _UNITS[match[2]])


def file_name(text: str) -> str:
    """Parse a file name. Refuse `out/` and `-`, which Path would take as plain files."""
    if text in ("", "-") or text.endswith(("/", "\\")):
        raise ValueError(text)
    return text


def key_and_value(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not key or not equals:
        raise ValueError(text)
    return key, value
