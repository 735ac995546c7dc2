"""YAML that Python dumped, read as the plain data that JSON would hold. No object is built."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import numpy as np

from dragon_onnx.core import limits
from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.problems import Code

MOST_VALUES = 2_000_000  # an alias counts each time that it is used

_STANDARD = "tag:yaml.org,2002:"
_SCALARS = {
    **{name: name for name in ("null", "bool", "int", "float", "str", "binary")},
    **{f"python/{name}": name for name in ("bool", "int", "float", "str")},
    **{"python/none": "null", "python/unicode": "str", "python/long": "int"},
    "python/bytes": "binary",
}
_COLLECTIONS = ("seq", "map", "python/tuple", "python/list", "python/dict")
_OBJECT = re.compile(r"python/object/(?:apply|new):(?:numpy|tensorflow|collections)\b.*?(\w+)")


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
    count = 0

    def value_of(node: Any, depth: int) -> Any:
        nonlocal count
        count += 1
        if count > MOST_VALUES or depth > 4 * limits.MOST_NESTING:
            raise ModelError(
                f"{path} holds over {MOST_VALUES} values, or nests them too deeply",
                code=Code.ABOVE_LIMIT,
            )
        tag = node.tag.removeprefix(_STANDARD)
        if isinstance(node, yaml.ScalarNode) and tag in _SCALARS:
            return loader.construct_object(yaml.ScalarNode(_STANDARD + _SCALARS[tag], node.value))
        content: Any = None
        if isinstance(node, yaml.SequenceNode):
            content = [value_of(item, depth + 1) for item in node.value]
        elif isinstance(node, yaml.MappingNode):
            content = {value_of(k, depth + 1): value_of(v, depth + 1) for k, v in node.value}
        if tag in _COLLECTIONS or tag == "python/name:numpy.ndarray":
            return content
        if (match := _OBJECT.fullmatch(tag)) and match[1] in _OBJECTS:
            return _OBJECTS[match[1]](content if isinstance(content, dict) else {"args": content})
        raise ModelError(
            f"{path}, line {node.start_mark.line + 1}: the tag {tag!r} asks for a Python object, "
            "and code in a file is never run",
            "Replace it with a plain value, or save the architecture with to_json().",
            Code.CODE_NOT_ALLOWED,
        )

    return value_of(loader.get_single_node(), 0)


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
