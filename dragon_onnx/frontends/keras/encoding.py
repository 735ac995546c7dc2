"""Decode Python values, and nested structures of them, from Keras's JSON."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Container
from typing import Any, NamedTuple

import numpy as np

Config = dict[str, Any]  # a layer's or model's {"class_name": ..., "config": {...}}

MODEL_CLASSES = ("Sequential", "Functional", "Model")
_SLICE_KEYS = ("start", "stop", "step")


class Ref(NamedTuple):
    """One result of one call of a layer, as the configuration refers to it."""

    layer: str
    call: int
    position: int


def name_of(layer: Config) -> str:
    return str(layer.get("name") or layer["config"]["name"])


def layers_of(model: Config) -> list[Config]:
    settings = model["config"]  # a Sequential's was a bare list until Keras 2.2
    return settings if isinstance(settings, list) else settings["layers"]


def substitute(value: Any, kind: type, replace: Callable[[Any], Any]) -> Any:
    """Replace each value of a kind in nested lists, dicts and slices."""
    if isinstance(value, kind):
        return replace(value)
    if isinstance(value, list | tuple):
        make = getattr(value, "_make", type(value))  # a named tuple's
        return make(substitute(item, kind, replace) for item in value)
    if isinstance(value, dict):
        items = {key: substitute(item, kind, replace) for key, item in value.items()}
        return OrderedDict(items) if isinstance(value, OrderedDict) else items
    if isinstance(value, slice):
        return slice(*substitute([value.start, value.stop, value.step], kind, replace))
    return value


def find(value: Any, kind: type) -> list[Any]:
    found: list[Any] = []
    substitute(value, kind, found.append)
    return found


def dicts_in(value: Any) -> list[dict[str, Any]]:
    """Return the dicts in nested lists and dicts, at any depth."""
    found = [value]
    for item in found:
        inner = item.values() if isinstance(item, dict) else item
        found += [x for x in inner if isinstance(x, dict | list | tuple)]
    return [item for item in found if isinstance(item, dict)]


def decode(value: Any, layers: Container[str] = ()) -> Any:
    """Turn references to the named layers into Ref, and encoded values into those values."""
    if isinstance(value, list):
        if list(map(type, value)) == [str, int, int] and value[0] in layers:
            return Ref(*value)
        return [decode(item, layers) for item in value]
    if not isinstance(value, dict):
        return value
    kind, content = value.get("class_name"), value.get("config", {})
    if kind == "__keras_tensor__":
        return Ref(*content["keras_history"])
    if kind in ("__tuple__", "TensorShape"):
        items = content if isinstance(content, list) else value.get("items", content.get("value"))
        return tuple(decode(item, layers) for item in items or ())
    if kind in ("__tensor__", "__numpy__"):
        return np.array(content["value"], content["dtype"])
    if kind == "__ellipsis__":
        return ...
    if kind == "__slice__" or value.keys() == set(_SLICE_KEYS):
        return slice(*(decode((content or value)[key], layers) for key in _SLICE_KEYS))
    if kind is not None:
        return value  # a layer, or another object, which is decoded if it is used
    return {key: decode(item, layers) for key, item in value.items()}
