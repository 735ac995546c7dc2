"""Share a custom layer's stored variables out among its weights and its inner layers."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from dragon_onnx.frontends.keras.functions.table import unsupported
from dragon_onnx.frontends.keras.layer import Layer
from dragon_onnx.frontends.keras.layers.code.stock_layers import StockLayer
from dragon_onnx.frontends.keras.layers.code.user_layers import Run, UserLayer, Weight
from dragon_onnx.frontends.keras.variables import Listed, Named, Variables


class Holder(NamedTuple):
    layer: UserLayer
    path: str  # of attributes, from the outermost layer
    is_frozen: bool


def run_with_weights(layer: Layer, surveyed: UserLayer) -> Run:
    """Return what a second run needs, given the layer as the survey left it."""
    order = _by_age if layer.since(3, 0) else _as_assigned
    order = order if isinstance(layer.variables, Listed) else _by_attribute
    holders = list(_holders(surveyed, "", False, set(), order))
    if isinstance(layer.variables, Listed):
        shares = _from_list(layer.variables, holders)
    else:
        shares = [layer.variables.of_part(x.path) if x.path else layer.variables for x in holders]
    run = Run()
    for (holder, _, _), variables in zip(holders, shares):
        weights = holder.weights
        if not all(isinstance(weight, Weight) for weight in weights):
            raise unsupported("lists among its weights what is not a variable of its own")
        if weights and isinstance(holder, StockLayer) and holder.weight_count:
            raise unsupported(f"adds weights to those of {holder.kind}, which is not supported")
        values = replace(layer, variables=variables).weights(*(w.sizes for w in weights))
        run.values |= {weight.number: value for weight, value in zip(weights, values)}
        run.variables[holder._number] = variables
    return run


def _as_assigned(path: str, layer: UserLayer) -> Any:
    """The order in an .h5 file of Keras 2."""
    return 0


def _by_age(path: str, layer: UserLayer) -> Any:
    """The order in an .h5 file of Keras 3."""
    return layer._number


def _by_attribute(path: str, layer: UserLayer) -> Any:
    """Where two attributes hold one layer, a .keras file has it under the first by name."""
    return path.partition("/")[0]


def _holders(
    layer: UserLayer, path: str, is_frozen: bool, seen: set[int], order: Callable[..., Any]
) -> Iterator[Holder]:
    if id(layer) in seen:
        return
    seen.add(id(layer))
    is_frozen = is_frozen or not layer.trainable
    yield Holder(layer, path, is_frozen)
    inner = [pair for name, value in vars(layer).items() for pair in _layers_in(value, name)]
    for name, one in sorted(inner, key=lambda pair: order(*pair)):
        yield from _holders(one, f"{path}/{name}".lstrip("/"), is_frozen, seen, order)


def _layers_in(value: Any, path: str) -> Iterator[tuple[str, UserLayer]]:
    """In a list, a layer is stored under its class's name: "dense", then "dense_1"."""
    if isinstance(value, UserLayer):
        yield path, value
    elif isinstance(value, list | tuple | dict) and path != "_settings":
        counts: Counter[str] = Counter()
        for item in value.values() if isinstance(value, dict) else value:
            name = re.sub("(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", type(item).__name__)
            name = name.lower()
            yield from _layers_in(item, f"{path}/{name}" + f"_{counts[name]}" * bool(counts[name]))
            counts[name] += 1


def _from_list(stored: Listed, holders: list[Holder]) -> list[Variables]:
    """An .h5 file lists all that is trainable first."""
    places = []
    for position, (layer, _, is_frozen) in enumerate(holders):
        trainable, others = len(layer.trainable_weights), len(layer.non_trainable_weights)
        if isinstance(layer, StockLayer):
            trainable += layer.weight_count - layer.statistics
            others += layer.statistics
        places += [(is_frozen, position)] * trainable + [(True, position)] * others
    lists: list[Named] = [[] for _ in holders]
    for (_, position), array in zip(sorted(places), stored.take(len(places))):
        lists[position].append(("", array))
    return list(map(Listed, lists))
