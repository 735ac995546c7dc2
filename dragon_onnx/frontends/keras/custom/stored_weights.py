"""Distribute a custom layer's stored variables among its weights and its inner layers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from dragon_onnx.core.graph import Array
from dragon_onnx.frontends.keras.custom.later_changes import require_recorded
from dragon_onnx.frontends.keras.custom.stock_layers import Sequential
from dragon_onnx.frontends.keras.custom.stubs import Inert
from dragon_onnx.frontends.keras.custom.tracking import (
    Run,
    StockWeights,
    Tracker,
    Weight,
    attributes_of,
    unique,
)
from dragon_onnx.frontends.keras.custom.user_layers import UserLayer, UserModel
from dragon_onnx.frontends.keras.custom.weight_names import in_stored_order
from dragon_onnx.frontends.keras.functions.table import unsupported
from dragon_onnx.frontends.keras.io.variables import (
    MEMBERS,
    SETTINGS,
    UNORDERED,
    Listed,
    Tree,
    stored_name,
)
from dragon_onnx.frontends.keras.io.weight_lists import Named
from dragon_onnx.frontends.keras.layer import KerasLayer

_OF_COMPILE = ("metrics", "_metrics", "compiled_metrics", "compiled_loss")  # they hold no weights


def run_with_weights(layer: KerasLayer, surveyed: UserLayer) -> Run:
    """Return what a second run needs, given the layer as the survey left it."""
    if layer.model.release.is_standalone:
        listed = surveyed.weights
    else:
        listed = unique([*surveyed.trainable_weights, *surveyed.non_trainable_weights])
    if not all(isinstance(weight, Weight | StockWeights) for weight in listed):
        raise unsupported("lists among its weights what is not a variable of its own")
    places = [x for x in listed for _ in range(x.count if isinstance(x, StockWeights) else 1)]
    if any((x.number if isinstance(x, Weight) else x.layer._record.number) < 0 for x in places):
        raise unsupported("holds weights that are made outside it, which is not supported")
    run = Run()
    if isinstance(layer.variables, Listed):
        _from_list(layer, layer.variables, surveyed, places, run)
    elif isinstance(layer.variables, Tree):
        for holder, variables in _stored_layers(layer, surveyed, layer.variables, set()):
            _from_tree(layer, variables, holder, run)
    return run


def _fill(layer: KerasLayer, weight: Weight, arrays: list[Array], run: Run) -> None:
    replace(layer, variables=Listed([("", array) for array in arrays])).weights(weight.sizes)
    run.values[weight.number] = layer.log.weights[-1]  # in its own type, which may be an integer


def _from_list(
    layer: KerasLayer, stored: Listed, root: UserLayer, places: list[Any], run: Run
) -> None:
    named = stored.named[stored.position :]
    stored.take(len(places))
    if len(named) == len(places):
        places = in_stored_order(root, places, named)
    shares: dict[int, Named] = {}
    for position, place in enumerate(places):
        own = named[position : position + 1]
        if isinstance(place, Weight):
            _fill(layer, place, [array for _, array in own], run)
        else:
            shares.setdefault(place.layer._record.number, []).extend(own)
    run.variables |= {number: Listed(share) for number, share in shares.items()}


def _from_tree(layer: KerasLayer, stored: Tree, holder: Tracker, run: Run) -> None:
    if hasattr(holder, "save_own_variables"):
        raise unsupported("stores its weights in a way of its own, which is not supported")
    require_recorded(holder, stored.group.attributes.get(SETTINGS))
    run.variables[holder._record.number] = stored
    metrics = [name for name, value in attributes_of(holder).items() if isinstance(value, Inert)]
    for name in (*metrics, *(_OF_COMPILE if isinstance(holder, UserModel) else ())):
        stored.member(name, name).discard()
    own = (*holder._trainable_weights, *holder._non_trainable_weights)
    weights = [x for x in own if isinstance(x, Weight)]
    if not weights:
        return
    if any(isinstance(x, StockWeights) and x.count for x in holder._trainable_weights):
        raise unsupported("adds weights to those of a stock layer, which is not supported")
    arrays = stored.take(stored.left())
    if isinstance(places := stored.group.attributes.get(UNORDERED), dict):
        for name, value in attributes_of(holder).items():
            # A checkpoint does not tell a dict of variables from an inner layer.
            inner = stored.member(name, name)
            if isinstance(value, dict) and (held := inner.group.attributes.get(UNORDERED)):
                places = places | {(name, *key): len(arrays) + i for key, i in held.items()}
                arrays += inner.take(inner.left())
        arrays = _by_attribute(holder, weights, arrays, places)
    if len(arrays) > len(weights):
        raise unsupported(f"makes {len(weights)} weights, but the file holds {len(arrays)} for it")
    for position, weight in enumerate(weights):
        _fill(layer, weight, arrays[position : position + 1], run)


def _by_attribute(
    holder: Tracker, weights: list[Weight], arrays: list[Array], places: dict[tuple[str, ...], int]
) -> list[Array]:
    """Match weights by attribute, where a SavedModel's order does not show which is which."""
    keys_of: dict[int, tuple[str, ...]] = {id(x): (str(x.given_name),) for x in weights}
    for name, value in attributes_of(holder).items():
        keys_of |= {id(x): (name, str(key)) for key, x in _items(value)}
        keys_of[id(value)] = (name,)
    order = [places.get(keys_of[id(weight)], -1) for weight in weights]
    if sorted(order) != list(range(len(arrays))):
        raise unsupported("has other weights than the file holds for it")
    return [arrays[position] for position in order]


def _items(value: Any) -> list[tuple[Any, Any]]:
    if isinstance(value, dict):
        return list(value.items())
    return list(enumerate(value)) if isinstance(value, list | tuple) else []


def _stored_layers(
    layer: KerasLayer, value: Any, stored: Tree, seen: set[int]
) -> Iterator[tuple[Tracker, Tree]]:
    """List the inner layers in the order in which Keras meets and stores them."""
    if not isinstance(value, Tracker):
        counts: Counter[str] = Counter()
        for key, item in _items(value):
            if isinstance(item, Tracker) and (id(item) not in seen or layer.since(3, 0)):
                name = stored_name(type(item).__name__, counts)
            elif isinstance(item, list | tuple | dict):
                name = stored_name("container", counts)
            else:
                continue
            yield from _stored_layers(layer, item, stored.member(key, name), seen)
    elif id(value) not in seen:
        seen.add(id(value))
        yield value, stored
        attributes = attributes_of(value)
        is_saved_model = bool(stored.group.attributes.get(MEMBERS))
        if (
            isinstance(value, UserModel)
            and not isinstance(value, Sequential)
            and not is_saved_model
        ):
            attributes["layers"] = value._inner_layers()
        if layer.since(3, 0):
            names = sorted(attributes, key=lambda name: (name.startswith("_"), name))
        else:
            names = sorted(attributes, reverse=layer.since(2, 15))
        for name in names:
            yield from _stored_layers(layer, attributes[name], stored.member(name, name), seen)
