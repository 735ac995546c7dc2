"""Protobuf's text encoding, parsed without a schema.

protobuf's own parser stops at a fork's unknown enum value, drops unknown fields, and keeps no
line numbers. Here they all survive, so that only a part that is exported can be refused.
"""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from dragon_onnx.core import limits
from dragon_onnx.core.errors import ModelError, located
from dragon_onnx.core.problems import Code
from dragon_onnx.formats import wire

_TOKEN = re.compile(
    rb"""(?:[ \t\r\f\v]+|\#[^\n]*)?
    # What a script was meant to fill in. Except after a size, plain brackets are a message.
    (?:(?P<size>(?:input_)?dim|batch_size|crop_size|new_height|new_width)[ \t]*:[ \t]*
        (?:\{[ \w]*\}|<\w+>)
    |(?P<open>\$\{[^{}\n]*\}|\{\{[^{}\n]*\}\}|\$\(\w+\)|\$\w+\$?|[%@]\w+[%@]|%(?:\(\w+\))?[dis]|\?+)
    |(?P<word>[\w.+-]+)|(?P<mark>[{}<>\[\]:,;])|(?P<newline>\n)
    |(?P<string>"[^"\\\n]*(?:\\.[^"\\\n]*)*"|'[^'\\\n]*(?:\\.[^'\\\n]*)*')|(?=\#)|\Z|(?P<other>.))""",
    re.VERBOSE,
)
PLACEHOLDER = "a placeholder"
_ESCAPE = re.compile(
    rb"\\(?:(?P<octal>[0-7]{1,3})|x(?P<hex>[0-9a-fA-F]{0,2})|u(?P<code>[0-9a-fA-F]{4})|(?P<mark>.))"
)
_ESCAPED = dict(zip(b"abfnrtv\\?'\"", b"\a\b\f\n\r\t\v\\?'\""))
_NAME = re.compile(r"[A-Za-z_]\w*")
_CLOSERS = {"{": "}", "<": ">"}
_BOOLEANS = {"true": True, "True": True, "t": True, "false": False, "False": False, "f": False}


@dataclass(slots=True)
class Entry:
    """One field. Its value is a bare word (str), a quoted string (bytes), or a message."""

    name: str
    value: str | bytes | list[Entry]
    line: int


def parse(data: bytes, filename: str) -> list[Entry]:
    text = data.removeprefix(codecs.BOM_UTF8)
    if b"\n" not in text:  # otherwise a lone CR is a space, and ends no comment
        text = text.replace(b"\r", b"\n")
    return _Parser(text.removesuffix(b"\n"), filename).message("", 0, 0)


class _Parser:
    def __init__(self, data: bytes, filename: str) -> None:
        self.filename, self.line = filename, 1
        self.tokens = self.tokenize(data)
        self.token = next(self.tokens)

    def tokenize(self, data: bytes) -> Iterator[str | bytes]:
        """Yield marks and words as str, strings as bytes, and then "" for ever."""
        for match in _TOKEN.finditer(data):
            kind = match.lastgroup
            if kind == "newline":
                self.line += 1
            elif kind == "string":
                yield self.unescape(match[kind][1:-1])
            elif kind == "open":
                yield PLACEHOLDER
            elif kind == "size":
                yield from (match[kind].decode("ascii"), ":", PLACEHOLDER)
            elif kind == "other":
                raise self.unknown(wire.text(data[match.start(kind) :][:4])[0])
            elif kind:
                yield match[kind].decode("ascii")
        while True:
            yield ""

    def unescape(self, string: bytes) -> bytes:
        if b"\\" not in string:
            return string
        try:
            return _ESCAPE.sub(_unescaped, string)
        except ValueError:
            raise self.error("a string has an invalid backslash escape") from None

    def unknown(self, character: str) -> ModelError:
        if character in "\"'":
            return self.error("a string is not closed on its line")
        hint = "Fill in the template's placeholders." if character in "$%" else None
        if not character.isascii():
            hint = "Outside strings and comments, use plain spaces, quotes and minus signs."
        return self.error(f"unexpected character {character!r} (U+{ord(character):04X})", hint)

    def error(self, message: str, hint: str | None = None) -> ModelError:
        error = ModelError(f"{self.filename}, line {self.line}: {message}", hint, Code.SYNTAX)
        return located(error, line=self.line)

    def take(self) -> str | bytes:
        token, self.token = self.token, next(self.tokens)
        return token

    def skip(self, *marks: str) -> bool:
        found = isinstance(self.token, str) and self.token in marks
        if found:
            self.take()
        return found

    def message(self, closer: str, opened: int, depth: int) -> list[Entry]:
        if depth > limits.MOST_NESTING:
            raise self.error(f"messages are nested deeper than the limit of {limits.MOST_NESTING}")
        entries: list[Entry] = []
        while not self.skip(closer):
            name, line = self.token, self.line
            if name == "":
                raise self.error(f"the file ends, but the brace of line {opened} is not closed")
            if isinstance(name, bytes) or not _NAME.fullmatch(name):
                raise self.error(f"expected a field's name, but found {_shown(name)}")
            self.take()
            if not self.skip(":") and self.token not in ("{", "<", "["):
                raise self.error(f"expected ':' or '{{' after {name!r}")
            if self.skip("["):
                while not self.skip("]"):
                    entries.append(Entry(name, self.value(name, depth), line))
                    if self.token != "]" and not self.skip(","):
                        raise self.error(f"expected ',' or ']' in the list of {name!r}")
            else:
                entries.append(Entry(name, self.value(name, depth), line))
            self.skip(",", ";")
        return entries

    def value(self, name: str, depth: int) -> str | bytes | list[Entry]:
        token, line = self.token, self.line
        if isinstance(token, bytes):
            parts = []
            while isinstance(self.token, bytes):
                parts.append(self.token)
                self.take()
            return b"".join(parts)
        if token in "}>[]:,;":
            raise self.error(f"expected a value for {name!r}, but found {_shown(token)}")
        self.take()
        if token == "-" and isinstance(self.token, str):
            return f"-{self.take()!s}"
        return self.message(_CLOSERS[token], line, depth + 1) if token in _CLOSERS else token


def _unescaped(escape: re.Match[bytes]) -> bytes:
    if mark := escape["mark"]:  # an unknown escape stays, as in a Windows path
        return bytes([_ESCAPED[mark[0]]]) if mark[0] in _ESCAPED else escape[0]
    if escape["code"]:
        return chr(int(escape["code"], 16)).encode()
    return bytes([int(escape["octal"], 8) % 256 if escape["octal"] else int(escape["hex"], 16)])


def _shown(token: str | bytes) -> str:
    return "a string" if isinstance(token, bytes) else repr(token[:40]) if token else "the end"


def integer(word: str) -> int:
    digits = word.removeprefix("-")
    if not digits.isalnum():
        raise ValueError(word)
    return int(word, 16 if digits[:2].lower() == "0x" else 8 if digits.startswith("0") else 10)


def real(word: str) -> float:
    return float(word if word.lower().endswith("inf") else word.rstrip("fF"))


def boolean(word: str) -> bool:
    return {**_BOOLEANS, "1": True, "0": False}[word]


def to_plain(value: str | bytes | list[Entry]) -> Any:
    """Return numbers, booleans, strings and dicts; a field that repeats gives a list."""
    if isinstance(value, bytes):
        return wire.text(value)
    if isinstance(value, list):
        grouped: dict[str, list[Any]] = {}
        for entry in value:
            grouped.setdefault(entry.name, []).append(to_plain(entry.value))
        return {name: values if len(values) > 1 else values[0] for name, values in grouped.items()}
    for read in (integer, real):
        try:
            return read(value)
        except ValueError:
            continue
    return _BOOLEANS.get(value, value)
