"""The little of YAML that a layer's settings need: one mapping to numbers and lists of numbers."""

from __future__ import annotations

import re

from dragon_onnx.core.errors import ModelError

_NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
_ENTRY = re.compile(
    rf"""
    (?P<quote>['"]?) (?P<key>\w+) (?P=quote) \s* : \s*
    (?:
        (?P<number> {_NUMBER} )
      | (?: !!python/tuple \s* )?
        (?: \[ \s* (?P<inline> {_NUMBER} (?: \s*,\s* {_NUMBER} )* ) \s* (?:,\s*)? \]
          | (?P<block> -[ ]+ {_NUMBER} (?: \s+ -[ ]+ {_NUMBER} )* ) )
    )
    (?: \s*,\s* | \s+ | $ )
    """,
    re.VERBOSE,
)


def read_numbers(text: str, title: str) -> dict[str, float | tuple[float, ...]]:
    """Read a mapping in block or flow style. `title` names the text in a refusal."""
    rest = re.sub(r"(?<!\S)#.*", "", text).strip()
    if rest.startswith("{") and rest.endswith("}"):
        rest = rest[1:-1].strip()
    entries: dict[str, float | tuple[float, ...]] = {}
    while rest:
        entry = _ENTRY.match(rest)
        if entry is None:
            raise ModelError(
                f"{title} cannot be read from {rest[:40]!r} on",
                "Each key must have a number or a list of numbers, as in 'scales': [8, 16].",
            )
        items = re.findall(_NUMBER, entry["inline"] or entry["block"] or "")
        entries[entry["key"]] = tuple(map(float, items)) if items else float(entry["number"])
        rest = rest[entry.end() :]
    return entries
