"""Find a layer's stored variables. Keras has had two layouts, which share only their order."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Protocol

import numpy as np

from dragon_onnx.core import limits
from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.graph import INT64, Array
from dragon_onnx.formats.hdf5 import Group
from dragon_onnx.formats.regions import Data
from dragon_onnx.frontends.keras.encoding import MODEL_CLASSES, Config
from dragon_onnx.frontends.keras.io import weight_lists
from dragon_onnx.frontends.keras.io.weight_lists import (
    Named,
    in_creation_order,
    match_lists,
    share_list,
)

Homes = dict[object, list[Group]]  # where the layers of a class and name are stored

# Attributes of the groups that are made from a SavedModel, which stores an object under its key.
MEMBERS = "members"  # the name of the group for each attribute, key or index
SETTINGS = "settings"  # those that it records for the layer
UNORDERED = "unordered"  # if Keras's order is lost: the place of each variable, by its keys

# The layers of an attention layer, as they are called in the variables' paths.
_PROJECTIONS = {
    **{f"{name}_dense": name for name in ("query", "key", "value", "gate")},
    "output_dense": "attention_output",
}

# The parts of a layer's variables under which its handler finds them.
VOCABULARY, IDF_WEIGHTS = "vocabulary", "idf_weights"
_ASSET = re.compile(r"assets/(.*integer_lookup(?:_\d+)?)/vocabulary\.txt")


class Variables(Protocol):
    def of_layers(self, layers: list[Config]) -> list[Variables]:
        """Distribute a model's variables among its layers."""

    def of_part(self, part: str, layer: Config | None = None) -> Variables:
        """Narrow a layer's to those of its attribute `part`, such as "cell", which is `layer`."""

    def take(self, count: int) -> list[Array]:
        """Return the next arrays; fewer if there are no more."""

    def take_all(self) -> list[Array]:
        """Return the rest of the arrays, those of inner layers too."""

    def left(self) -> int:
        """Count the arrays that have not been taken."""

    def discard(self) -> None:
        """Count all the arrays as taken."""

    def rewound(self) -> Variables:
        """Return a copy from which nothing is taken yet."""


class Tree:
    """The layout of `.keras` and `.weights.h5`: groups named after classes and attributes.

    A layer that several nested models share is stored with the first only; `homes` says where.
    """

    def __init__(self, group: Group, homes: Homes, taken: set[int] | None = None) -> None:
        self.group, self.homes, self.taken = group, homes, set() if taken is None else taken

    def of_layers(self, layers: list[Config]) -> list[Variables]:
        groups = _groups_of(self.group, layers, self.homes)
        return [Tree(self._home(*pair), self.homes) for pair in zip(groups, layers)]

    def of_part(self, part: str, layer: Config | None = None) -> Variables:
        return Tree(self._home(_part(self.group, part), layer), self.homes, self.taken)

    def member(self, key: object, name: str) -> Tree:
        """Narrow to what code holds under an attribute, key or index, which Keras calls `name`."""
        if isinstance(members := self.group.attributes.get(MEMBERS), dict):
            return Tree(self.group.groups.get(members.get(str(key), ""), Group()), {}, self.taken)
        return Tree(self.group.groups.get(name, Group()), {}, self.taken)

    def wrapped(self) -> Tree:
        """Return these variables as a wrapper of their layer would hold them."""
        return Tree(Group(groups={"layer": self.group}), self.homes, self.taken)

    def _home(self, group: Group, layer: Config | None) -> Group:
        if layer is None or _stored_in(group):
            return group
        is_named_custom = weight_lists.holds_custom(layer) and _identity(layer)[1]
        if not (is_named_custom or weight_lists.has_weights(layer)):
            return group
        homes = self.homes.get(_identity(layer), [])
        return homes[0] if len(homes) == 1 else group

    def take(self, count: int) -> list[Array]:
        stored = self.group.groups.get("vars", Group()).arrays
        arrays = [stored[key] for key in sorted(filter(str.isdecimal, stored), key=int)]
        chosen = [array for array in arrays if id(array) not in self.taken][:count]
        self.taken.update(map(id, chosen))
        return chosen

    def take_all(self) -> list[Array]:
        own = self.take(self.left())
        parts = (name for name in sorted(self.group.groups) if "generator" not in name)
        return own + [array for name in parts for array in self.of_part(name).take_all()]

    def left(self) -> int:
        return len(_stored_in(self.group) - self.taken)

    def discard(self) -> None:
        self.taken |= _stored_in(self.group)

    def rewound(self) -> Variables:
        return Tree(self.group, self.homes)


def stored_name(kind: str, counts: Counter[str]) -> str:
    """Return the group's name for the next member of a list, which has this class."""
    stem = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])", "_", kind).lower()
    counts[stem] += 1
    return f"{stem}_{counts[stem] - 1}" if counts[stem] > 1 else stem


def _groups_of(model: Group, layers: list[Config], homes: Homes) -> Iterator[Group]:
    """Return each layer's group. The second Conv2D is "conv2d_1", whatever its own name."""
    stored: dict[str, dict[int, Group]] = {}
    classes = {stored_name(layer["class_name"], Counter()) for layer in layers}  # as "stage_1"
    for name, group in _layer_groups(model):
        is_numbered = re.search(r"_\d+$", name) and name not in classes
        stem, _, number = name.rpartition("_") if is_numbered else (name, "", "0")
        stored.setdefault(stem.replace("_", ""), {})[int(number)] = group
    stems = [layer["class_name"].lower().replace("_", "") for layer in layers]
    stems = [stem.replace("groupquery", "groupedquery") for stem in stems]  # its class's own name
    queues, skipping = {}, set()
    for stem, count in Counter(stems).items():
        groups = stored.get(stem, {})
        # Keras 2.13 counts in steps of two. A layer that is stored elsewhere leaves a gap in
        # Keras 3, and none in Keras 2.15.
        numbers = sorted(groups) if len(groups) == count else range(count)
        queues[stem] = iter([groups.get(number, Group()) for number in numbers])
        if max(groups, default=-1) + 1 == len(groups) < count:
            skipping.add(stem)
    for stem, layer in zip(stems, layers):
        here = {id(group) for group in stored.get(stem, {}).values()}
        known = homes.get(_identity(layer), [])
        is_elsewhere = stem in skipping and known and not here.intersection(map(id, known))
        yield Group() if is_elsewhere else next(queues[stem])
    if any(_stored_in(group) for stem in skipping for group in queues[stem]):
        raise ModelError(
            "nested models share layers, and their names do not tell which weights are whose",
            "Give every layer a name of its own, and save the model again.",
        )


def _layer_groups(model: Group) -> Iterator[tuple[str, Group]]:
    for holder in ("layers", "_layer_checkpoint_dependencies"):
        yield from model.groups.get(holder, Group()).groups.items()


def _part(layer: Group, part: str) -> Group:
    # Some versions keep the attribute private.
    return layer.group_at(part) or layer.group_at(f"_{part}") or Group()


def _stored_in(root: Group) -> set[int]:
    groups = [root]
    for group in groups:
        groups += [g for name, g in group.groups.items() if "generator" not in name]  # not seeds
    return {id(array) for group in groups for array in group.arrays.values()}


def _identity(layer: Config) -> tuple[str, object]:
    settings = layer["config"]
    return layer["class_name"], settings.get("name") if isinstance(settings, dict) else None


def _homes(model: Config, root: Group) -> Homes:
    """Find where each shared layer is stored, going depth first as Keras does."""
    homes: Homes = {}
    pending = [iter([(root, model)])]
    while pending:
        if (found := next(pending[-1], None)) is None:
            pending.pop()
        elif _stored_in(found[0]):
            group, layer = found
            homes.setdefault(_identity(layer), []).append(group)
            inner = weight_lists.inner_layers(layer)
            is_model = layer["class_name"] in MODEL_CLASSES
            groups = _groups_of(group, inner, homes) if is_model else [_part(group, "layer")]
            pending.append(zip(groups, inner))
    return homes


class Listed:
    """The layout of `.h5`: each of the model's own layers has one list, nested models too."""

    def __init__(self, named: Named, by_layer: dict[str, Named] | None = None) -> None:
        self.named, self.by_layer, self.position = named, by_layer, 0

    def of_layers(self, layers: list[Config]) -> list[Variables]:
        if self.by_layer is not None:
            lists = match_lists(self.by_layer, layers)
        else:
            lists = share_list(self.named, layers)
        return [Listed(in_creation_order(*pair)) for pair in zip(layers, lists)]

    def of_part(self, part: str, layer: Config | None = None) -> Variables:
        if part in _PROJECTIONS:  # one that is frozen is listed last
            rest = self.named[self.position :]
            rest.sort(key=lambda pair: pair[0].split("/")[-2:-1] != [_PROJECTIONS[part]])
            self.named = self.named[: self.position] + rest
        return self

    def take(self, count: int) -> list[Array]:
        chosen = self.named[self.position : self.position + count]
        self.position += len(chosen)
        return [array for _, array in chosen]

    def take_all(self) -> list[Array]:
        return self.take(self.left())

    def left(self) -> int:
        return len(self.named) - self.position

    def discard(self) -> None:
        self.position = len(self.named)

    def rewound(self) -> Variables:
        return Listed(self.named, self.by_layer)


def _strings(attributes: dict[str, Any], key: str) -> list[str]:
    """Read an attribute's strings. A long list is stored in parts: key0, key1 and so on."""
    parts = [key] if key in attributes else [f"{key}{i}" for i in range(len(attributes))]
    items = (item for part in parts for item in np.ravel(attributes.get(part, [])))
    return [item.decode() if isinstance(item, bytes) else str(item) for item in items]


def _listed(group: Group) -> Named:
    named = []
    for path in _strings(group.attributes, "weight_names"):
        folder, _, name = path.rpartition("/")
        holder = group.group_at(folder)
        if holder is not None and name in holder.arrays:
            named.append((path, holder.arrays[name]))
    return named


def layer_names(root: Group) -> list[str]:
    """Return the names of all the model's own layers, if the file has the layout of `.h5`."""
    return _strings(root.groups.get("model_weights", root).attributes, "layer_names")


def lists_in(root: Group) -> dict[str, Named] | None:
    """Return the weights of each layer that has any, if the file has the layout of `.h5`."""
    listed = root.groups.get("model_weights", root)
    if names := _strings(listed.attributes, "layer_names"):
        lists = {name: _listed(listed.group_at(name) or Group()) for name in names}
    elif "nb_layers" in listed.attributes:  # the oldest files number their layers and weights
        lists = {
            name: [(key, group.arrays[key]) for key in _by_number(group.arrays)]
            for name in _by_number(listed.groups)
            for group in [listed.groups[name]]
        }
    else:
        return None
    return {name: named for name, named in lists.items() if named}


def _by_number(names: Iterable[str]) -> list[str]:
    return sorted(names, key=lambda name: (len(name), name))


def tree_in(root: Group, model: Config) -> Variables:
    return Tree(root, _homes(model, root))


def with_vocabularies(weights: Group, members: Mapping[str, Data]) -> Group:
    """Add the archive's integer vocabularies to the weights of their layers."""
    for name, data in members.items():
        if match := _ASSET.fullmatch(name.replace("\\", "/")):
            limits.check_bytes(len(data) * INT64.itemsize, f"reading {name}")
            group = weights
            for part in match[1].split("/"):
                group = group.groups.setdefault(part, Group())
            tokens = np.array(list(map(int, bytes(data).split())), INT64)
            stored = group.groups.get("vars", Group()).arrays
            for part, array in ((VOCABULARY, tokens), (IDF_WEIGHTS, stored.get(IDF_WEIGHTS))):
                if array is not None:
                    group.groups[part] = part_holding(array)
    return weights


def part_holding(array: Array) -> Group:
    return Group(groups={"vars": Group(arrays={"0": array})})
