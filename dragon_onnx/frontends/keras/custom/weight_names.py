"""Check the order of a custom layer's weights against their names in an `.h5` file.

The order depends on what was frozen, and a script may freeze an inner layer at any time. A path
has the names of some of the layers around the weight, as in "block/dense_3/kernel:0".
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable
from functools import cache
from itertools import combinations, product
from typing import Any

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.problems import Code
from dragon_onnx.frontends.keras.custom.stock_layers import StockLayer
from dragon_onnx.frontends.keras.custom.tracking import (
    StockWeights,
    Weight,
    tracks_attributes,
    unique,
)
from dragon_onnx.frontends.keras.custom.user_layers import UserLayer
from dragon_onnx.frontends.keras.functions.symbols import active_layer
from dragon_onnx.frontends.keras.io.weight_lists import RESAVE_HINT, Named


def in_stored_order(root: UserLayer, places: list[Any], named: Named) -> list[Any]:
    """Return the weight for each path. `places` has them in the order that the code gives."""
    paths = [path for path, _ in named]
    around: dict[int, list[UserLayer]] = {}
    _note_layers(root, [], around)
    layers = unique(x for place in places for x in around.get(id(place), []))
    stock = [x for x in layers if isinstance(x, StockLayer)]
    is_stock = cache(lambda folder: any(_may_name(folder, x) for x in stock))
    folders = [_folders(path, root, is_stock) for path in paths]
    names = _stored_names(layers, {folder for own in folders for folder in own})
    known = set(names.values())
    leaves = [path.rpartition("/")[2].removesuffix(":0") for path in paths]
    # TensorFlow 1 adds a number to a name that is taken.
    likes = [{leaf, re.sub(r"_\d+$", "", leaf)} for leaf in leaves]
    shown, all_likes = [known.intersection(own) for own in folders], set().union(*likes)
    holders = {id(x): {names.get(id(layer)) for layer in around.get(id(x), [])} for x in places}

    def fits(position: int, place: Any) -> bool:
        if not shown[position] <= holders[id(place)]:
            return False
        return (name := _given_name(place)) in likes[position] or name not in all_likes

    if not all(fits(*pair) for pair in enumerate(places)):
        places = _by_elimination(places, leaves, fits, around)
    places = _by_variable_numbers(places, leaves, around)
    stored = {
        id(layer): folder
        for place, own in zip(places, folders)
        for layer in around.get(id(place), [])
        for folder in own[-1:]
        if _may_name(folder, layer) and folder not in known
    }
    for series in _series(layers):
        numbered = [stored[id(layer)] for layer in series if id(layer) in stored]
        if numbered != sorted(numbered, key=_by_number):
            raise _contradiction()

    positions: dict[int, list[int]] = {id(layer): [] for layer in layers}
    for position, place in enumerate(places):
        for holder in _owner(place, around):
            positions[holder].append(position)

    def can_swap(i: int, j: int) -> bool:
        is_alike = i != j and named[i][1].shape == named[j][1].shape
        return is_alike and fits(i, places[j]) and fits(j, places[i])

    for first, second in combinations(_series(layers), 2):
        for one, other in product(first, second) if type(first[0]) is type(second[0]) else ():
            own, others = positions[id(one)], positions[id(other)]
            if len(own) == len(others) and all(map(can_swap, own, others)):
                raise _either_order(one, [paths[own[0]], paths[others[0]]])
    return places


def _either_order(layer: UserLayer, paths: list[str]) -> ModelError:
    """Their numbers do not tell them apart, and freezing one would have changed their order."""
    return ModelError(
        f"it makes unnamed {type(layer).__name__} layers of one shape in two methods, and the file "
        f"does not show which of them has {' and which '.join(paths)}",
        f"In its code, give each the `name` that is in its path. {RESAVE_HINT}",
        Code.AMBIGUOUS,
    )


def _contradiction() -> ModelError:
    return ModelError(
        "the names of its stored weights contradict the order in which its code makes them, and "
        "do not show which is which",
        f"Check that this is the code that saved them. {RESAVE_HINT}",
        Code.AMBIGUOUS,
    )


def _by_elimination(
    places: list[Any],
    leaves: list[str],
    fits: Callable[[int, Any], bool],
    around: dict[int, list[UserLayer]],
) -> list[Any]:
    """Match paths to weights in rounds, each settling those that only one layer still fits."""
    found: dict[int, Any] = {}
    left, distinct = Counter(map(id, places)), unique(places)
    choices = {i: [x for x in distinct if fits(i, x)] for i in range(len(places))}
    while choices := {
        i: [x for x in own if left[id(x)]] for i, own in choices.items() if i not in found
    }:
        for position, fitting in choices.items():
            free = [x for x in fitting if left[id(x)]]
            if free and len({_owner(x, around) for x in fitting}) == 1:
                found[position] = min(free, key=lambda x: _given_name(x) != leaves[position])
                left[id(found[position])] -= 1
        if found.keys().isdisjoint(choices):
            raise _contradiction()
    return [found[position] for position in range(len(places))]


def _by_variable_numbers(
    places: list[Any], leaves: list[str], around: dict[int, list[UserLayer]]
) -> list[Any]:
    """Keras 3 numbers unnamed weights as it makes them, and a script may freeze one alone."""
    groups: dict[frozenset[int], list[int]] = {}
    for position, place in enumerate(places if active_layer().since(3, 0) else ()):
        is_unnamed = isinstance(place, Weight) and not place.given_name
        if is_unnamed and re.fullmatch(r"variable(_\d+)?", leaves[position]):
            groups.setdefault(_owner(place, around), []).append(position)
    moved: dict[int, Any] = {}
    for own in groups.values():
        weights = sorted((places[i] for i in own), key=lambda x: x.number)
        moved.update(zip(sorted(own, key=lambda i: _by_number(leaves[i])), weights))
    return [moved.get(position, place) for position, place in enumerate(places)]


def _note_layers(layer: Any, outer: list[UserLayer], around: dict[int, list[UserLayer]]) -> None:
    """Note for each weight the inner layers that hold it, at any depth."""
    for weight in (*layer._trainable_weights, *layer._non_trainable_weights):
        around.setdefault(id(weight), []).extend(outer)
    for inner in layer._held():
        if isinstance(inner, UserLayer) and all(inner is not x for x in outer):
            _note_layers(inner, [*outer, inner], around)


def _owner(place: Any, around: dict[int, list[UserLayer]]) -> frozenset[int]:
    return frozenset(map(id, around.get(id(place), [])))


def _given_name(place: Any) -> str | None:
    if isinstance(place, StockWeights) or not place.given_name:
        return None
    return str(place.given_name).rpartition("/")[2]


def _may_name(folder: str, layer: UserLayer) -> bool:
    if layer._record.has_given_name:
        return folder == layer.name
    stem = re.sub(r"_\d+$", "", folder).replace("_", "")
    return stem == type(layer).__name__.lower().replace("_", "")


def _folders(path: str, root: UserLayer, is_stock: Callable[[str], bool]) -> list[str]:
    """Return a weight's path without the outer layers, and without a stock layer's parts."""
    folders = path.split("/")[:-1]
    if root.name in folders:
        folders = folders[folders.index(root.name) + 1 :]
    elif folders and folders[0] in re.split(r"/|_call\d+", active_layer().origin.name):
        folders = folders[1:]  # a wrapper builds its layer under its own name
    for position, folder in enumerate(folders):
        if is_stock(folder):
            return folders[: position + 1]
    return folders


def _series(layers: list[UserLayer]) -> list[list[UserLayer]]:
    """Group the unnamed layers that Keras numbers as they are made, from a start unknown to us.

    TensorFlow counts in each graph apart, and may run a `build` or a `call` in a new one.
    """
    is_by_graph = tracks_attributes() and not active_layer().since(3, 0)
    series: dict[object, list[UserLayer]] = {}
    for layer in sorted(layers, key=lambda x: x._record.number):
        if layer._record.is_called and not layer._record.has_given_name:
            graph = layer._record.maker if is_by_graph else 0
            series.setdefault((type(layer), graph), []).append(layer)
    return list(series.values())


def _by_number(name: str) -> tuple[int, str]:
    return len(name), name


def _stored_names(layers: list[UserLayer], folders: set[str]) -> dict[int, str]:
    names = {id(x): x.name for x in layers if x._record.has_given_name}
    folders, series = folders - set(names.values()), _series(layers)
    for own in series:
        stored = sorted((x for x in folders if _may_name(x, own[0])), key=_by_number)
        is_only = sum(type(other[0]) is type(own[0]) for other in series) == 1
        if is_only and len(stored) == len(own):
            names.update(zip(map(id, own), stored))
    return names
