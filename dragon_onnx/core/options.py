"""How an option is declared: once, as a field that knows its flag, its help and its check.

The command builds its flags from these, so nothing here or in a declaration may import NumPy.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any, TypeVar

from dragon_onnx.core import arguments

Check = Callable[[Any, str], Any]  # given a value and its keyword, returns the value to keep
Declared = TypeVar("Declared", bound="Options")


@dataclass(frozen=True)
class Flag:
    name: str
    help: str
    form: str | None = None  # of its value, as help shows it; None for a switch
    parse: Callable[[str], Any] = str
    collects: type[list[Any]] | type[dict[Any, Any]] | None = None  # if it can be repeated


def _declared(flag: Flag, default: Any, check: Check) -> Any:
    return field(default=default, metadata={"flag": flag, "check": check})


def switch(flag: str, help: str, *, default: bool = False) -> Any:
    """The flag of an option that is on by default starts with `--no-`."""
    return _declared(Flag(flag, help), default, partial(arguments.switch, default=default))


def single(
    flag: str,
    form: str,
    help: str,
    parse: Callable[[str], Any] = str,
    check: Check | None = None,
    default: Any = None,
) -> Any:
    """None stands for the default, which is not checked."""

    def checked(value: Any, keyword: str) -> Any:
        return default if value is None else check(value, keyword) if check else value

    return _declared(Flag(flag, help, form, parse), default, checked)


def listed(flag: str, form: str, help: str, check: Check = arguments.names) -> Any:
    return _declared(Flag(flag, help, form, str, list), None, check)


def by_name(
    flag: str, form: str, help: str, parse: Callable[[str], Any], check: Check = arguments.by_name
) -> Any:
    """A dict. `parse` returns a name and its value."""
    return _declared(Flag(flag, help, form, parse, dict), None, check)


@dataclass(frozen=True, eq=False)
class Options:
    """Subclasses declare their fields with the functions above. Checking twice must do no harm."""

    def __post_init__(self) -> None:
        for own in fields(self):
            value = own.metadata["check"](getattr(self, own.name), own.name)
            object.__setattr__(self, own.name, value)

    @classmethod
    def flags(cls) -> dict[str, Flag]:
        """Return the flags by their keywords."""
        return {own.name: own.metadata["flag"] for own in fields(cls)}

    @classmethod
    def among(cls: type[Declared], keywords: Mapping[str, Any]) -> Declared:
        """Take this class's options, and pass over the others."""
        return cls(**{key: keywords[key] for key in cls.flags() if key in keywords})
