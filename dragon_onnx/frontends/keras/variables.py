"""Find a layer's stored variables. Keras has had two layouts, which share only their order."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np

from dragon_onnx.formats.hdf5 import Group
from dragon_onnx.graph import Array

Config = dict[str, Any]  # a layer's or model's {"class_name": ..., "config": {...}}


class Variables(Protocol):
    def of_layer(self, layer: Config, siblings: list[Config]) -> Variables:
        """Narrow a model's variables to those of one of its layers."""

    def of_part(self, part: str) -> Variables:
        """Narrow a layer's to those of its attribute `part`, such as "cell"."""

    def take(self, count: int) -> list[Array]:
        """Return the next arrays; fewer if there are no more."""

    def left(self) -> int:
        """Count the arrays that have not been taken."""

    def discard(self) -> None:
        """Count all the arrays as taken."""

    def rewound(self) -> Variables:
        """Return a copy from which nothing is taken yet."""


def name_of(layer: Config) -> str:
    return str(layer.get("name") or layer["config"]["name"])


class Tree:
    """The layout of `.keras` and `.weights.h5`: groups named after classes and attributes."""

    def __init__(self, group: Group | None, taken: set[int] | None = None) -> None:
        self.group, self.taken = group or Group(), set() if taken is None else taken

    def of_layer(self, layer: Config, siblings: list[Config]) -> Variables:
        kind = layer["class_name"]
        rank = [id(x) for x in siblings if x["class_name"] == kind].index(id(layer))
        numbered = []
        for name, group in self._layer_groups():
            stem, number = re.fullmatch(r"(.*?)(?:_(\d+))?", name, re.DOTALL).groups("0")  # type: ignore[union-attr]
            if stem.replace("_", "") == kind.lower().replace("_", ""):
                numbered.append((int(number), group))
        numbered.sort(key=lambda pair: pair[0])
        return Tree(numbered[rank][1] if rank < len(numbered) else None)

    def _layer_groups(self) -> Iterator[tuple[str, Group]]:
        for name, group in self.group.groups.items():
            holder, backslash, inner = name.partition("\\")  # as Keras 2 writes on Windows
            if holder in ("layers", "_layer_checkpoint_dependencies"):
                yield from [(inner, group)] if backslash else group.groups.items()

    def of_part(self, part: str) -> Variables:
        groups = self.group.groups  # some versions keep the attribute private
        return Tree(groups.get(part) or groups.get(f"_{part}"), self.taken)

    def take(self, count: int) -> list[Array]:
        stored = self.group.groups.get("vars", Group()).arrays
        arrays = [stored[key] for key in sorted(filter(str.isdecimal, stored), key=int)]
        chosen = [array for array in arrays if id(array) not in self.taken][:count]
        self.taken.update(map(id, chosen))
        return chosen

    def _all(self) -> set[int]:
        groups = [self.group]
        for group in groups:
            groups += [g for name, g in group.groups.items() if "seed_generator" not in name]
        return {id(array) for group in groups for array in group.arrays.values()}

    def left(self) -> int:
        return len(self._all() - self.taken)

    def discard(self) -> None:
        self.taken |= self._all()

    def rewound(self) -> Variables:
        return Tree(self.group)


class Listed:
    """The layout of `.h5`: each of the model's own layers has one list, nested models too."""

    def __init__(self, named: list[tuple[str, Array]], by_layer: Group | None = None) -> None:
        self.named, self.by_layer, self.position = named, by_layer, 0

    def of_layer(self, layer: Config, siblings: list[Config]) -> Variables:
        if self.by_layer is not None:
            return Listed(_listed(self.by_layer.group_at(name_of(layer))))
        # A nested model lists all that is trainable first, so only the names tell whose it is.
        own = set(_names_within(layer))
        others = {name for other in siblings for name in _names_within(other)} - own
        return Listed([pair for pair in self.named if _owner(pair[0], own | others) in own])

    def of_part(self, part: str) -> Variables:
        return self

    def take(self, count: int) -> list[Array]:
        chosen = self.named[self.position : self.position + count]
        self.position += len(chosen)
        return [array for _, array in chosen]

    def left(self) -> int:
        return len(self.named) - self.position

    def discard(self) -> None:
        self.position = len(self.named)

    def rewound(self) -> Variables:
        return Listed(self.named, self.by_layer)


def _strings(attributes: dict[str, Any], key: str) -> list[str]:
    """A long list is stored in parts, as key0, key1 and so on."""
    parts = [key] if key in attributes else [f"{key}{i}" for i in range(len(attributes))]
    items = (item for part in parts for item in np.ravel(attributes.get(part, [])))
    return [item.decode() if isinstance(item, bytes) else str(item) for item in items]


def _listed(group: Group | None) -> list[tuple[str, Array]]:
    named = []
    for path in _strings(group.attributes, "weight_names") if group else ():
        folder, _, name = path.rpartition("/")
        holder = group.group_at(folder) if group else None
        if holder is not None and name in holder.arrays:
            named.append((path, holder.arrays[name]))
    return named


def _names_within(layer: Config) -> Iterator[str]:
    yield name_of(layer)
    settings = layer["config"]
    for inner in settings if isinstance(settings, list) else settings.get("layers", []):
        yield from _names_within(inner)
    if isinstance(settings, dict) and "layers" in settings.get("layer", {}).get("config", ()):
        yield from _names_within(settings["layer"])


def _owner(path: str, names: set[str]) -> str | None:
    """Return the longest layer name in a variable's path. TensorFlow 1 may have numbered it."""
    parts = path.split("/")[:-1]
    runs = ["/".join(parts[i:j]) for i in range(len(parts)) for j in range(len(parts), i, -1)]
    unnumbered = (re.sub(r"_\d+(?=/|$)", "", run, count=1) for run in runs)
    return next((run for run in (*runs, *unnumbered) if run in names), None)


def variables_in(root: Group) -> Variables:
    listed = root.groups.get("model_weights", root)
    return Listed([], listed) if _strings(listed.attributes, "layer_names") else Tree(root)
