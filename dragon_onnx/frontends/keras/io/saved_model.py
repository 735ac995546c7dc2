"""Read a SavedModel that Keras wrote as the `.keras` file of the same model would be read."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from dragon_onnx.core import limits
from dragon_onnx.formats import files
from dragon_onnx.formats.hdf5 import Group
from dragon_onnx.formats.saved_model import (
    SavedObject,
    Tables,
    needs_tf2onnx,
    read_saved_model,
    tables_in,
)
from dragon_onnx.formats.tf_checkpoint import Bundle
from dragon_onnx.frontends.keras.encoding import MODEL_CLASSES, Config, layers_of
from dragon_onnx.frontends.keras.io.variables import (
    MEMBERS,
    SETTINGS,
    UNORDERED,
    VOCABULARY,
    part_holding,
    stored_name,
)

_LAYER = re.compile(r"layer-\d+")
# Attributes that only list again what the others hold, or hold what is no weight.
_VIEWS = frozenset(
    {"variables", "trainable_variables", "non_trainable_variables", "regularization_losses"}
    | {"keras_api", "layers", "metrics", "optimizer", "signatures", "states", "_states"}
)
_MOST_USES = 64  # of each stored object on average; a shared layer has several


def read_keras_saved_model(folder: Path) -> tuple[Config, dict[str, Any], Group]:
    """Return the model's configuration, the record of its release, and its weights."""
    root, bundle = read_saved_model(folder)
    with files.reading(folder, "a Keras SavedModel"):
        record = root.record
        if not record:
            raise needs_tf2onnx(folder, "that holds Keras layers, but is not itself a Keras model")
        config = {"class_name": record["class_name"], "config": record.get("config", {})}
        if record["class_name"] not in MODEL_CLASSES:
            config = _subclassed(config, record)
        elif "config" not in record:
            raise needs_tf2onnx(folder, "that does not record how its layers are joined")
        if "build_input_shape" in record:
            config["build_config"] = {"input_shape": record["build_input_shape"]}
        return config, record, Arrangement(folder, root, bundle).of_layer(config, root, ())


def _subclassed(config: Config, record: dict[str, Any]) -> Config:
    """Add what the record says of a subclassed model apart from its settings."""
    first = record.get("save_spec")
    policy = {} if record.get("dtype") in (None, "float32") else {"dtype": record["dtype"]}
    return config | {
        "name": record.get("name"),
        "config": policy | config["config"],
        "lacks_settings": not config["config"],
        "saved_inputs": record.get("full_save_spec") or (first and [[first], {}]),
    }


class Arrangement:
    """Builds a weights file's groups from saved objects. `within` holds an object's ancestors."""

    def __init__(self, folder: Path, root: SavedObject, bundle: Bundle) -> None:
        self.folder, self.array = folder, cache(bundle.array)  # so that what is shared stays so
        self.allowance = _MOST_USES * _size(root)

    def of_layer(
        self, config: Config | None, saved: SavedObject, within: tuple[SavedObject, ...]
    ) -> Group:
        within = self._entering(saved, within)
        config = saved.record if config is None else config
        if config.get("class_name") in MODEL_CLASSES and "config" in config:
            parts = (
                (str(position), layer["class_name"], self.of_layer(layer, x, within))
                for position, (layer, x) in enumerate(_paired(config, saved))
            )
            return Group(groups={"layers": _by_class(parts)})
        group, inner = Group(attributes={SETTINGS: config.get("config")}), set[SavedObject]()
        attributes = _attributes(saved, within)
        for name, child in attributes:
            if part := self._of_value(child, within, inner):
                group.groups[name] = part
        names = {child: name for name, child in attributes}
        group.attributes[MEMBERS] = {k: names[x] for k, x in saved.children.items() if x in names}
        own = [x for x in _variables(saved) if x not in inner]
        group.groups["vars"] = Group(arrays={str(i): self.array(x.key) for i, x in enumerate(own)})
        # A subclassed model lists the variables in its lists and dicts among those of its layers.
        if "variables" not in saved.children or "is_graph_network" in saved.record:
            group.attributes[UNORDERED] = {k: own.index(x) for k, x in _held(saved) if x in own}
        if config.get("class_name") == "IntegerLookup":
            group.groups.update(self._vocabulary(config["config"], saved))
        return group

    @cached_property
    def _tables(self) -> Tables | None:
        return tables_in(self.folder)

    def _vocabulary(self, settings: dict[str, Any], saved: SavedObject) -> dict[str, Group]:
        """Return the part that holds what `adapt` or `set_vocabulary` put into its table."""
        initializer = saved.children.get("lookup_table", SavedObject()).children.get("_initialize")
        if settings.get("vocabulary") is not None or not initializer or not self._tables:
            return {}
        pair = self._tables.keys_and_values(initializer.number)
        return {VOCABULARY: part_holding(pair[bool(settings.get("invert"))])} if pair else {}

    def _entering(
        self, saved: SavedObject, within: tuple[SavedObject, ...]
    ) -> tuple[SavedObject, ...]:
        self.allowance -= 1 + len(saved.children)
        if len(within) > limits.MOST_NESTING or self.allowance < 0:
            raise ValueError("its objects nest too deeply, or are shared too often")
        return (*within, saved)

    def _of_value(
        self, saved: SavedObject, within: tuple[SavedObject, ...], inner: set[SavedObject]
    ) -> Group | None:
        """Build the group of a layer, list or dict. Their variables are added to `inner`."""
        if _is_layer(saved):
            inner.update(_variables(saved))
            return self.of_layer(None, saved, within)
        within = self._entering(saved, within)
        parts = [
            (key, x.record.get("class_name", "container"), part)
            for key, x in saved.children.items()
            if x not in within and (part := self._of_value(x, within, inner))
        ]
        return _by_class(parts) if parts else None


def _by_class(parts: Iterable[tuple[str, str, Group]]) -> Group:
    """Name parts after their classes. The second of the class GRUCell is "gru_cell_1"."""
    group, counts = Group(attributes={MEMBERS: {}}), Counter[str]()
    for key, kind, part in parts:
        name = stored_name(kind, counts)
        group.groups[name], group.attributes[MEMBERS][key] = part, name
    return group


def _paired(model: Config, saved: SavedObject) -> list[tuple[Config, SavedObject]]:
    """Pair saved layers with their configs. The order is the same, but inputs may be missing."""
    layers = [x for x in layers_of(model) if x["class_name"] != "InputLayer"]
    stored = [
        x
        for name, x in saved.children.items()
        if _LAYER.fullmatch(name) and x.record.get("class_name") != "InputLayer"
    ]
    named = {x.record.get("name"): x for x in stored}
    if len(stored) == len(layers):
        for layer, x in zip(layers, stored):  # one that has no get_config() lacks even its name
            layer["config"].setdefault("name", layer.get("name") or x.record.get("name"))
    return [(x, named.get(x.get("name") or x["config"]["name"], SavedObject())) for x in layers]


def _is_layer(saved: SavedObject) -> bool:
    return "class_name" in saved.record


def _attributes(
    saved: SavedObject, within: tuple[SavedObject, ...]
) -> list[tuple[str, SavedObject]]:
    """Return an object's attributes. A child with several names is listed under its last."""
    names = {x: name for name, x in saved.children.items() if name not in _VIEWS}
    return [(name, x) for x, name in names.items() if x not in within]


def _variables(layer: SavedObject) -> list[SavedObject]:
    """Return a layer's variables in Keras's order, including those of inner layers."""
    listed = layer.children.get("variables", SavedObject()).children.values()
    held = layer.children.values() if "variables" in layer.children else dict(_held(layer)).values()
    return list(dict.fromkeys(x for x in (*listed, *held) if x.key))


def _held(layer: SavedObject) -> Iterator[tuple[tuple[str, ...], SavedObject]]:
    """Yield the variables in a layer's attributes, and in its lists and dicts, with their keys."""
    for name, child in layer.children.items():
        if child.key:
            yield (name,), child
        elif not (_is_layer(child) or name in _VIEWS or "generator" in name):
            yield from (((name, key), x) for key, x in child.children.items() if x.key)


def _size(root: SavedObject) -> int:
    objects, seen = [root], {root}
    for saved in objects:
        fresh = set(saved.children.values()) - seen
        seen |= fresh
        objects += fresh
    return sum(1 + len(saved.children) for saved in objects)
