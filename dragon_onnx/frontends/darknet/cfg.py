"""Read a cfg's text as Darknet does: sections of keys, whose values count as far as they parse."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from dragon_onnx.core.errors import ModelError, located
from dragon_onnx.core.problems import Code
from dragon_onnx.frontends.darknet.forks import OPENCV, Fork
from dragon_onnx.ops.checks import require

_SHORT_NAMES = {
    "network": "net",
    "conv": "convolutional",
    "conn": "connected",
    "max": "maxpool",
    "avg": "avgpool",
    "local_avg": "local_avgpool",
    "soft": "softmax",
    "lrn": "normalization",
    "silence": "empty",
}
_TELLING_HEADER = re.compile(r"\[(net|network|convolutional)\]([#;].*)?")
_HEADER = re.compile(r"\[([^]]+)\]([#;].*)?")
_INTEGER = re.compile(r"([+-]?)0*([0-9]+)")
_FLOAT = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
_ODD_FLOAT = re.compile(r"(?i)[+-]?(inf|nan|0x)")
_MOST_DIGITS = 9
_LARGEST_FLOAT = 3e38


@dataclass(frozen=True, eq=False)
class Section:
    type: str
    line: int
    index: int  # [net] has -1
    entries: list[tuple[str, str]] = field(default_factory=list)  # as they stand in the text
    values: dict[str, str] = field(default_factory=dict)  # those that the fork reads

    def read_by(self, fork: Fork) -> Section:
        """Of two equal keys, the first holds in Darknet, and the last in OpenCV."""
        values = {key: x for (section, key), x in fork.defaults.items() if section == self.type}
        entries = self.entries if fork is OPENCV else self.entries[::-1]
        values.update((key, x) for key, x in entries if fork.reads(self.type, key))
        return replace(self, values=values)

    def integer(self, key: str, default: int = 0) -> int:
        return _integer(key, self.values[key]) if key in self.values else default

    def positive(self, key: str, default: int = 1) -> int:
        value = self.integer(key, default)
        require(value > 0, f"its {key} is {value}, but must be above 0")
        return value

    def number(self, key: str, default: float) -> float:
        return _number(key, self.values[key]) if key in self.values else default

    def integers(self, key: str) -> list[int]:
        return [_integer(key, item) for item in self._items(key)]

    def numbers(self, key: str) -> list[float]:
        return [_number(key, item) for item in self._items(key)]

    def _items(self, key: str) -> list[str]:
        return self.values[key].partition("#")[0].split(",") if key in self.values else []

    def earlier(self, key: str) -> list[int]:
        """Return the sections that the key names. A negative index counts from this one."""
        require(key in self.values, f"it lacks the key {key!r}")
        text = self.values[key]
        require(
            all(_INTEGER.match(item) for item in text.split(","))
            and not re.search("[#;].*,", text),
            f"{key}={text} is no plain list of numbers, and Darknet takes every comma in it for "
            "one more section",
            "Remove the stray comma, or move the comment to a line of its own.",
            Code.SYNTAX,
        )
        indices = [i + self.index if i < 0 else i for i in self.integers(key)]
        require(
            all(0 <= i < self.index for i in indices),
            f"{key}={text} names a section that does not come before it",
            "Sections count from 0, after [net].",
        )
        return indices


def _integer(key: str, text: str) -> int:
    _require_plain(key, text)
    if not (found := _INTEGER.match(text)):
        return 0
    require(len(found[2]) <= _MOST_DIGITS, f"its {key} is too large", code=Code.ABOVE_LIMIT)
    return int(found[1] + found[2])


def _number(key: str, text: str) -> float:
    _require_plain(key, text)
    value = float(found[0]) if (found := _FLOAT.match(text)) else 0.0
    is_plain = abs(value) < _LARGEST_FLOAT and not _ODD_FLOAT.match(text)
    require(is_plain, f"its {key} is {text}, which is no plain number", code=Code.SYNTAX)
    return value


def _require_plain(key: str, text: str) -> None:
    require(
        text[:1].isascii(),
        f"its {key} has the character {text[:1]!a}, so Darknet would read it as 0",
        "Type that line again.",
        Code.SYNTAX,
    )


def _lines(text: bytes) -> list[str]:
    """Darknet deletes every blank, also inside a word."""
    decoded = text.decode("utf-8-sig", "replace")
    return re.split(r"\r*\n|\r", re.sub(r"[ \t]", "", decoded))


def is_cfg(text: bytes) -> bool:
    return b"[" in text and any(map(_TELLING_HEADER.fullmatch, _lines(text)))


def parse(text: bytes, path: Path) -> list[Section]:
    """Return [net], and then the layers."""
    sections: list[Section] = []

    def wrong(number: int, complaint: str, hint: str | None = None) -> ModelError:
        error = ModelError(f"{path}, line {number}: {complaint}", hint, Code.SYNTAX)
        return located(error, line=number)

    for number, line in enumerate(_lines(text), start=1):
        if not line.strip() or line.lstrip()[0] in "#;":
            continue
        key, _, value = line.partition("=")
        if (value or "[" in key) and not key.isascii() and not _HEADER.fullmatch(line):
            odd = next(character for character in key if not character.isascii())
            complaint = f"Darknet would pass over this line for its character {odd!a}"
            raise wrong(number, complaint, "Type it again, or start it with #.")
        if line.startswith("["):
            if not (header := _HEADER.fullmatch(line)):
                raise wrong(number, f"{line!r} is no section's header")
            kind = _SHORT_NAMES.get(header[1], header[1])
            sections.append(Section(kind, number, len(sections) - 1))
        if not sections or sections[0].type != "net":
            raise wrong(number, "a cfg must start with [net]", "A comment starts with #.")
        if value and not line.startswith("["):
            sections[-1].entries.append((key, value))
    if len(sections) < 2:
        raise ModelError(f"{path} holds no layers, so it is not a net", None, Code.WRONG_FILE)
    return sections
