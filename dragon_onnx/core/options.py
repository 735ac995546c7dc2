"""Declare each option once, as a dataclass field with its flag, help and check.

The command builds its flags from these, so nothing here or in a declaration may import NumPy.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import Field, dataclass, field, fields
from enum import Enum
from functools import partial
from typing import Any, TypeVar

from dragon_onnx.core import arguments

Check = Callable[[Any, str], Any]  # given a value and its keyword, returns the value to keep
Declared = TypeVar("Declared", bound="Options")


class Group(Enum):
    """The headings of `--help` and of the manual's table, with the most used first."""

    PART = "Which part of the model, at what size"
    INPUT = "What goes in"
    EXPORT = "What is written, and how it is checked"
    READING = "How to read the files (needed only when an error asks for one)"
    CODE = "Your own layers (these run the code that they name: use only code that you trust)"


@dataclass(frozen=True)
class Flag:
    group: Group
    name: str
    help: str  # in Markdown, with links to the manual's pages
    form: str | None = None  # of its value, as help shows it; None for a switch
    parse: Callable[[str], Any] = str
    collects: type[list[Any]] | type[dict[Any, Any]] | None = None  # if it can be repeated

    @property
    def plain_help(self) -> str:
        return re.sub(r"\[([^]]*)\]\([^)]*\)", r"\1", self.help).replace("`", "")


def _declared(flag: Flag, default: Any, check: Check) -> Any:
    return field(default=default, metadata={"flag": flag, "check": check})


def switch(group: Group, flag: str, help: str, *, default: bool = False) -> Any:
    """Declare a boolean option. If it is on by default, its flag starts with `--no-`."""
    return _declared(Flag(group, flag, help), default, partial(arguments.switch, default=default))


def single(
    group: Group,
    flag: str,
    form: str,
    help: str,
    parse: Callable[[str], Any] = str,
    check: Check | None = None,
    default: Any = None,
) -> Any:
    """Declare an option with one value. None is the default, which is not checked."""

    def checked(value: Any, keyword: str) -> Any:
        return default if value is None else check(value, keyword) if check else value

    return _declared(Flag(group, flag, help, form, parse), default, checked)


def listed(group: Group, flag: str, form: str, help: str, check: Check = arguments.names) -> Any:
    return _declared(Flag(group, flag, help, form, str, list), None, check)


def by_name(
    group: Group,
    flag: str,
    form: str,
    help: str,
    parse: Callable[[str], Any],
    check: Check = arguments.by_name,
) -> Any:
    """Declare a NAME=VALUE option, kept as a dict. `parse` returns a name and its value."""
    return _declared(Flag(group, flag, help, form, parse, dict), None, check)


@dataclass(frozen=True, eq=False)
class Options:
    """The base of option classes. Fields are declared as above; checks must be idempotent."""

    def __post_init__(self) -> None:
        for own in _declared_in(type(self)):
            value = own.metadata["check"](getattr(self, own.name), own.name)
            object.__setattr__(self, own.name, value)

    def keywords(self) -> dict[str, Any]:
        """Return the keywords that make these options again."""
        return {own.name: getattr(self, own.name) for own in _declared_in(type(self))}

    @classmethod
    def checked(cls, keyword: str, value: Any) -> Any:
        """Check one option by itself, and return the value to keep."""
        own = next(own for own in _declared_in(cls) if own.name == keyword)
        return own.metadata["check"](value, keyword)

    @classmethod
    def flags(cls) -> dict[str, Flag]:
        """Return the flags by their keywords."""
        return {own.name: own.metadata["flag"] for own in _declared_in(cls)}

    @classmethod
    def among(cls: type[Declared], keywords: Mapping[str, Any]) -> Declared:
        """Build this class from the keywords that it takes, ignoring the others."""
        return cls(**{key: keywords[key] for key in cls.flags() if key in keywords})


def _declared_in(options: type[Options]) -> list[Field[Any]]:
    return [own for own in fields(options) if own.metadata]
