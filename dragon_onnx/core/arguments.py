"""Check the plain arguments that the public calls share. Each check takes a value and its name."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral
from pathlib import Path
from typing import Any

from dragon_onnx.core.errors import UsageError

PathLike = str | os.PathLike[str]


def mapping(value: Any, what: str) -> Mapping[Any, Any]:
    if value is not None and not isinstance(value, Mapping):
        raise UsageError(f"{what} must be a dict or None, not {type(value).__name__}")
    return value or {}


def by_name(value: Any, what: str) -> Mapping[str, Any]:
    names(mapping(value, what), f"the keys of {what}")
    return mapping(value, what)


def several(value: Any) -> tuple[Any, ...]:
    """Return the values as a tuple. A single value becomes a tuple of one."""
    if isinstance(value, str | bytes) or not isinstance(value, Iterable):
        return () if value is None else (value,)
    return tuple(value)


def names(value: Any, what: str) -> list[str]:
    """Return a list of names, without duplicates."""
    listed = several(value)
    for name in listed:
        if not isinstance(name, str):
            raise UsageError(f"{what} must be names, not {type(name).__name__}")
    return list(dict.fromkeys(listed))


def path(value: Any, what: str) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise UsageError(f"{what} must be a path, not {type(value).__name__}")
    try:
        if b"\0" in os.fsencode(value):
            raise ValueError
    except ValueError:
        raise UsageError(
            f"{what} cannot be {os.fspath(value)!r}: no file has such a name"
        ) from None
    return Path(value)


def file_path(value: Any, what: str) -> Path:
    """Check a file's path. Refuse a trailing slash, which Path would silently drop."""
    checked = path(value, what)
    if re.split(r"[/\\]", os.fspath(value))[-1] == "":
        raise UsageError(
            f"{what} must name a file, but {os.fspath(value)!r} names a folder",
            "Add a file's name to it.",
        )
    return checked


def paths(value: PathLike | Iterable[PathLike] | None) -> tuple[Path, ...]:
    return tuple(path(item, "each of python_path") for item in several(value))


def one_of(*choices: str) -> Callable[[Any, str], str]:
    def check(value: Any, what: str) -> str:
        if value not in choices:
            raise UsageError(f"{what} must be one of {', '.join(choices)}, not {value!r}")
        return value

    return check


def switch(value: Any, what: str, default: bool) -> bool:
    """Check a boolean; None is the default. Other values are refused, as "no" would be true."""
    if value is None:
        return default
    is_numpy_bool = getattr(value, "dtype", None) == "bool" and getattr(value, "ndim", 1) == 0
    if not (is_numpy_bool or (isinstance(value, Integral) and int(value) in (0, 1))):
        raise UsageError(f"{what} must be True or False, not {value!r}")
    return bool(value)


def text(value: Any, what: str) -> str:
    if not isinstance(value, str):
        raise UsageError(f"{what} must be a string, not {type(value).__name__}")
    return value


def whole_number(value: Any, what: str, least: int | None = None) -> int:
    if not isinstance(value, Integral) or (least is not None and int(value) < least):
        bound = "" if least is None else f" of {least} or more"
        raise UsageError(f"{what} must be a whole number{bound}, not {value!r}")
    return int(value)
