"""YAML as plain data: what Python dumped, and the settings of a layer. No object is built."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import numpy as np

from dragon_onnx.core import limits
from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.problems import Code

MOST_GROWTH = 100  # of a file's length, once its aliases are spelt out
MOST_DEPTH = 4 * limits.MOST_NESTING  # a nested model takes several levels

_STANDARD = "tag:yaml.org,2002:"
_SCALARS = {
    **{name: name for name in ("null", "bool", "int", "float", "str", "binary")},
    **{f"python/{name}": name for name in ("bool", "int", "float", "str")},
    **{"python/none": "null", "python/unicode": "str", "python/long": "int"},
    "python/bytes": "binary",
}
_COLLECTIONS = ("seq", "map", "python/tuple", "python/list", "python/dict")
_OBJECT = re.compile(r"python/object/(?:apply|new):(?:numpy|tensorflow|collections)\b.*?(\w+)")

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


def read_yaml(content: bytes, path: Path) -> Any:
    try:
        import yaml
    except ImportError:
        raise ModelError(
            f"{path} is a YAML file, and reading it needs PyYAML",
            "Install the extra `yaml`, or run: pip install pyyaml",
            code=Code.MISSING_PACKAGE,
        ) from None
    loader = yaml.SafeLoader(content)
    room = MOST_GROWTH * len(content)
    too_deep = ModelError(
        f"{path} nests its values above the limit of {MOST_DEPTH}", code=Code.ABOVE_LIMIT
    )

    def value_of(node: Any, depth: int) -> Any:
        nonlocal room
        room -= 8 + len(node.value)  # about what it would take in a file
        if room < 0:
            raise ModelError(
                f"the aliases in {path} make it grow above the limit of {MOST_GROWTH} times",
                code=Code.ABOVE_LIMIT,
            )
        if depth > MOST_DEPTH:
            raise too_deep
        tag = node.tag.removeprefix(_STANDARD)
        if isinstance(node, yaml.ScalarNode) and tag in _SCALARS:
            return loader.construct_object(yaml.ScalarNode(_STANDARD + _SCALARS[tag], node.value))
        items: Any = None
        if isinstance(node, yaml.SequenceNode):
            items = [value_of(item, depth + 1) for item in node.value]
        elif isinstance(node, yaml.MappingNode):
            items = {value_of(k, depth + 1): value_of(v, depth + 1) for k, v in node.value}
        if tag in _COLLECTIONS or tag == "python/name:numpy.ndarray":
            return items
        if (match := _OBJECT.fullmatch(tag)) and match[1] in _OBJECTS:
            return _OBJECTS[match[1]](items if isinstance(items, dict) else {"args": items})
        raise ModelError(
            f"{path}, line {node.start_mark.line + 1}: the tag {tag!r} asks for a Python object, "
            "and code in a file is never run",
            "Replace it with a plain value, or save the architecture with to_json().",
            Code.CODE_NOT_ALLOWED,
        )

    try:
        return value_of(loader.get_single_node(), 0)
    except RecursionError:  # in the parser, which has no limit of its own
        raise too_deep from None


def _numbers(dtype: str, data: str | bytes, shape: Any = (), fortran: bool = False) -> Any:
    if not re.fullmatch(r"[<>|=][biuf][1248]", dtype):
        raise ValueError(f"it holds an array of {dtype!r}")
    raw = data.encode() if isinstance(data, str) else data  # Python 2 dumps some bytes as text
    return np.frombuffer(raw, dtype).reshape(shape, order="F" if fortran else "C").tolist()


def _array(fields: dict[str, Any]) -> Any:
    _, shape, dtype, fortran, data = fields["state"]
    return _numbers(dtype, data, shape, fortran)


def _first(fields: dict[str, Any]) -> Any:
    return fields["listitems"] if "listitems" in fields else fields["args"][0]


# What Keras's settings may be besides plain values, from the fields that each is dumped with.
_OBJECTS: dict[str, Any] = {
    "dtype": lambda fields: fields["state"][1] + fields["args"][0],
    "scalar": lambda fields: _numbers(*fields["args"]),
    "_reconstruct": _array,
    "OrderedDict": lambda fields: dict(_first(fields)),
    **dict.fromkeys(("ListWrapper", "_ListWrapper", "TensorShape", "Dimension"), _first),
}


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
