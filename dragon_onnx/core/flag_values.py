"""Read the values of flags."""

from __future__ import annotations

import argparse
import re
from collections.abc import Callable
from typing import Any

_UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40}


def pair(form: str, parse: Callable[[str], Any], optional: bool = False) -> Callable[[str], Any]:
    """Make a reader of NAME=VALUE. A tensor's name may itself hold `=`."""

    def read(text: str) -> tuple[str, Any]:
        name, equals, value = text.rpartition("=")
        if optional and not equals and not re.fullmatch(r"\d+([,x]\d+)+", text):
            return text, None
        try:
            if not name:
                raise ValueError(text)
            return name, parse(value)
        except ValueError:
            raise argparse.ArgumentTypeError(f"expected {form}, not {text!r}") from None

    return read


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.strip("()[] ").split(",") if item.strip()]


def shape(text: str) -> list[int]:
    return [int(size) for size in _items(text.lower().replace("x", ","))]


def free_axes(text: str) -> dict[int, str | None]:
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
    try:
        return float(above) / float(below or 1)
    except (ValueError, ZeroDivisionError):
        raise argparse.ArgumentTypeError(
            f"expected a number such as 0.017 or 1/255, not {text!r}"
        ) from None


def byte_count(text: str) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([kmgt]?)i?b?", text.lower())
    if not match or float(match[1]) * _UNITS[match[2]] < 1:
        raise argparse.ArgumentTypeError(f"expected a size such as 64G, not {text!r}")
    return int(float(match[1]) * _UNITS[match[2]])


def file_name(text: str) -> str:
    """As paths, `out/` and `-` would become files of those names."""
    if text in ("", "-") or text.endswith(("/", "\\")):
        raise argparse.ArgumentTypeError(
            f"expected a file's name, such as model.onnx, not {text!r}"
        )
    return text


def key_and_value(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not key or not equals:
        raise argparse.ArgumentTypeError(f"expected KEY=VALUE, not {text!r}")
    return key, value
