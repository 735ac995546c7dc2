"""Refuse a custom layer whose settings were changed from outside, after it was made.

Keras rebuilds such a layer from its class, and so do we. Only a SavedModel, which records inner
layers' settings, or the script itself can show the change.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from math import isclose
from pathlib import Path
from typing import Any, NamedTuple

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.problems import Code
from dragon_onnx.frontends.keras.custom.constructors import config_for
from dragon_onnx.frontends.keras.custom.stock_layers import CLASSES, StockLayer
from dragon_onnx.frontends.keras.custom.tracking import Tracker, attributes_of, members
from dragon_onnx.frontends.keras.functions.symbols import active_layer
from dragon_onnx.frontends.keras.table import keras_layer

_HINT = "Make that change in the layer's class instead."
_INERT = re.compile(
    r"trainable|momentum|rate|dropout|built|_?name|\w*(initializer|regularizer|constraint)"
)
_SAME_ACTIVATION = {None: "linear", "swish": "silu"}
_ANY_LAYER = "*"


class Assignment(NamedTuple):
    """A statement such as `block.norm.epsilon = 1`, outside any class."""

    owner: str  # the attribute that holds the layer, its class, or _ANY_LAYER in a loop
    name: str
    value: Any  # NotImplemented unless it is a literal
    place: str


def assignments_in(path: Path) -> list[Assignment]:
    try:
        nodes = list(_outside_classes(ast.parse(path.read_bytes())))
    except SyntaxError:  # it is Python 2
        return []
    owners = {
        x.id: _ANY_LAYER
        for loop in nodes
        if isinstance(loop, ast.For)
        for x in ast.walk(loop.target)
        if isinstance(x, ast.Name)
    }
    found = []
    for node in nodes:
        if not isinstance(node, ast.Assign | ast.AugAssign):
            continue
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            if isinstance(target, ast.Name):
                owners[target.id] = _owner(node.value, owners)
            elif isinstance(target, ast.Attribute) and not _INERT.fullmatch(target.attr):
                value, place = NotImplemented, f"line {node.lineno} of {path.name}"
                with suppress(ValueError, TypeError):
                    value = ast.literal_eval(node.value) if isinstance(node, ast.Assign) else value
                found.append(Assignment(_owner(target.value, owners), target.attr, value, place))
    return found


def _outside_classes(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.ClassDef | ast.expr):
            yield child
            yield from _outside_classes(child)


def _owner(node: ast.expr, owners: dict[str, str]) -> str:
    while isinstance(node, ast.Subscript):
        node = node.value
    if isinstance(node, ast.Call):
        name = node.func.id if isinstance(node.func, ast.Name) else ""
        return _ANY_LAYER if getattr(node.func, "attr", "") == "get_layer" else name
    if isinstance(node, ast.Attribute):
        return _ANY_LAYER if node.attr == "layers" else node.attr
    return owners.get(node.id, "") if isinstance(node, ast.Name) else ""


def require_unassigned(root: Tracker, recorded: Any, assignments: list[Assignment]) -> None:
    """`recorded` are the root's settings in the file, which has their last values."""
    held: list[tuple[str, Tracker]] = [("", root)]
    for attribute, layer in held if assignments else ():
        held += [
            (name, x)
            for name, value in attributes_of(layer).items()
            for x in members(value)
            if isinstance(x, Tracker) and (name, x) not in held
        ]
        for owner, name, value, place in assignments:
            is_meant = owner in (attribute or _ANY_LAYER, type(layer).__name__, _ANY_LAYER)
            if is_meant and not (layer is root and name in recorded):
                own = _setting(layer, name)
                if own is not NotImplemented and not (_is_plain(own) and own == value):
                    raise ModelError(
                        f"{place} may change its {attribute or 'own'} {name} after it is made, "
                        "which the model's file does not record",
                        f"{_HINT} If the line is not about this layer, remove it.",
                        Code.AMBIGUOUS,
                    )


def require_recorded(layer: Tracker, recorded: Any) -> None:
    """Compare a stock layer's numbers, flags and activations with those in a SavedModel."""
    is_stock = isinstance(layer, StockLayer) and type(layer) in CLASSES.values()
    if not (is_stock and layer._record.is_called and isinstance(recorded, dict)):
        return
    for name, value in recorded.items():
        own = NotImplemented if _INERT.fullmatch(name) else _setting(layer, name)
        if name.endswith("activation") and isinstance(value, str) and isinstance(own, str | None):
            is_same = _SAME_ACTIVATION.get(own, own) == _SAME_ACTIVATION.get(value, value)
        elif {type(own), type(value)} in ({bool}, {float}, {int, float}):
            is_same = isclose(own, value, rel_tol=1e-6)
        else:
            continue
        if not is_same:
            raise ModelError(
                f"the file records {name}={value!r} for its inner {type(layer).__name__}, but "
                f"its code gives {own!r}",
                f"Check that this is the code that saved it. Did a script set that later? {_HINT}",
                Code.AMBIGUOUS,
            )


def _is_plain(value: Any) -> bool:
    return isinstance(value, int | float | str | None)


def _setting(layer: Tracker, name: str) -> Any:
    """Return the value that the layer computes with, or NotImplemented if it has none."""
    if isinstance(layer, StockLayer) and name in (known := keras_layer[layer.kind].parameters):
        settings = config_for(active_layer(), layer.kind, layer._settings)["config"]
        return settings.get(name, known[name].default)
    return vars(layer).get(name, NotImplemented)
