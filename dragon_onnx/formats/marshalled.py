"""Read a code object that Python's `marshal` wrote, as inert data.

`marshal.loads` reads only the running Python's layout, and is not safe on untrusted bytes.
"""

from __future__ import annotations

import struct
from dataclasses import dataclass
from typing import Any

from dragon_onnx.core import limits
from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.problems import Code

Version = tuple[int, int]

MOST_BYTES = 1 << 18
MOST_OBJECTS = 1 << 15  # an object counts each time that it is referred to
_MOST_DIGITS = 64  # of 15 bits each
_REMEMBERED = 0x80
_CELL, _FREE = 0x40, 0x80
_SINGLETONS = {"N": None, "T": True, "F": False, ".": ...}


class Malformed(Exception):
    """The bytes are not what the Python in question writes."""


class FrozenSet(tuple[Any, ...]):
    """The items of a set, as in `n in {1, 2}`. They are not stored in the order of a loop."""

    __slots__ = ()


@dataclass(frozen=True)
class CodeObject:
    name: str
    file: str
    flags: int
    positional: int  # the first so many of `variables` are parameters, and then
    keyword_only: int
    instructions: bytes
    constants: tuple[Any, ...]
    names: tuple[str, ...]
    variables: tuple[str, ...]  # from 3.11, the cell and free variables too
    cells: tuple[str, ...]  # inner functions read them
    free: tuple[str, ...]  # they come from the closure
    lines: bytes


def read_code(data: bytes, version: Version) -> CodeObject:
    if len(data) > MOST_BYTES:
        raise above_limit(f"{MOST_BYTES} bytes")
    reader = _Reader(data, version)
    code = reader.of_type(CodeObject, 0)
    if reader.position != len(data):
        raise Malformed
    return code


def above_limit(limit: str) -> ModelError:
    return ModelError(f"its code is above the limit of {limit}", code=Code.ABOVE_LIMIT)


class _Reader:
    def __init__(self, data: bytes, version: Version) -> None:
        self.data, self.version, self.position, self.count = data, version, 0, 0
        # Each with the number of objects in it; None until it is read to its end.
        self.remembered: list[tuple[Any, int] | None] = []

    def take(self, size: int) -> bytes:
        if not 0 <= size <= len(self.data) - self.position:
            raise Malformed
        self.position += size
        return self.data[self.position - size : self.position]

    def number(self, layout: str = "<i") -> Any:
        return struct.unpack(layout, self.take(struct.calcsize(layout)))[0]

    def of_type(self, kind: type, depth: int) -> Any:
        value = self.value(depth)
        if kind is bytes and self.version < (3, 0) and isinstance(value, str):
            return value.encode("latin-1", "replace")
        if not isinstance(value, kind):
            raise Malformed
        return value

    def names(self, depth: int) -> tuple[str, ...]:
        names = self.of_type(tuple, depth)
        if not all(isinstance(name, str) for name in names):
            raise Malformed
        return names

    def value(self, depth: int) -> Any:
        if depth > limits.MOST_NESTING:
            raise above_limit(f"{limits.MOST_NESTING} levels of nesting")
        tag, is_old = self.number("B"), self.version < (3, 0)
        kind = chr(tag if is_old else tag & ~_REMEMBERED)
        slot, before = len(self.remembered), self.count
        is_kept = kind == "t" if is_old else bool(tag & _REMEMBERED)
        if is_kept:
            self.remembered.append(None)
        self.count += 1
        value = self._content(kind, depth + 1)
        if self.count > MOST_OBJECTS:
            raise above_limit(f"{MOST_OBJECTS} objects")
        if is_kept:
            self.remembered[slot] = value, self.count - before
        return value

    def _content(self, kind: str, depth: int) -> Any:
        if kind in _SINGLETONS:
            return _SINGLETONS[kind]
        if kind in "iIg":
            return self.number({"i": "<i", "I": "<q", "g": "<d"}[kind])
        if kind == "l":
            return self._long()
        if kind == "y":
            return complex(self.number("<d"), self.number("<d"))
        if kind in "stuaAzZ":
            return self._text(kind)
        if kind in "()>":
            count = self.number("B" if kind == ")" else "<I")
            return (FrozenSet if kind == ">" else tuple)(self.value(depth) for _ in range(count))
        if kind == ":" and self.version >= (3, 14):
            return slice(self.value(depth), self.value(depth), self.value(depth))
        if kind == ("R" if self.version < (3, 0) else "r"):
            index = self.number("<I")
            if index >= len(self.remembered) or (found := self.remembered[index]) is None:
                raise Malformed
            self.count += found[1]
            return found[0]
        if kind == "c":
            return self._code(depth)
        raise Malformed

    def _long(self) -> int:
        count = self.number()
        if abs(count) > _MOST_DIGITS:
            raise Malformed
        size = sum(self.number("<H") << 15 * place for place in range(abs(count)))
        return -size if count < 0 else size

    def _text(self, kind: str) -> str | bytes:
        raw = self.take(self.number("B" if kind in "zZ" else "<i"))
        if self.version < (3, 0) and kind != "u":
            return raw.decode("latin-1")
        return raw if kind == "s" else raw.decode("utf-8", "replace")

    def _code(self, depth: int) -> CodeObject:
        version = self.version
        positional = self.number("<I")
        if version >= (3, 8):
            self.take(4)  # how many are positional only
        keyword_only = self.number("<I") if version >= (3, 0) else 0
        self.take(4 if version >= (3, 11) else 8)  # the sizes of the frame and of the stack
        flags, instructions = self.number("<I"), self.of_type(bytes, depth)
        constants, names, variables = (
            self.of_type(tuple, depth),
            self.names(depth),
            self.names(depth),
        )
        if version >= (3, 11):
            kinds = self.of_type(bytes, depth)
            if len(kinds) != len(variables):
                raise Malformed
            free, cells = (
                tuple(name for name, kind in zip(variables, kinds) if kind & wanted)
                for wanted in (_FREE, _CELL)
            )
        else:
            free, cells = self.names(depth), self.names(depth)
        file, name = self.of_type(str, depth), self.of_type(str, depth)
        if version >= (3, 11):
            self.of_type(str, depth)  # the qualified name
        self.take(4)  # the first line's number
        lines = self.of_type(bytes, depth)
        if version >= (3, 11):
            self.of_type(bytes, depth)  # the exception table
        if positional + keyword_only > len(variables):
            raise Malformed
        return CodeObject(
            *(name, file, flags, positional, keyword_only, instructions, constants, names),
            *(variables, cells, free, lines),
        )
