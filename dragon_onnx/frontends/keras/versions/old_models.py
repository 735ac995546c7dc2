"""Upgrade a model's configuration, with the models within it."""

from __future__ import annotations

import json
import re
from typing import Any

from dragon_onnx.core.errors import ModelError
from dragon_onnx.frontends.keras.encoding import MODEL_CLASSES, Config, layers_of, name_of
from dragon_onnx.frontends.keras.topology import check_nesting, declared_input
from dragon_onnx.frontends.keras.versions.old_layers import RETIRED, upgrade_layer

Link = list[Any]  # a layer's name, which of its calls, and which result


def upgrade_model(model: Config, *, is_keras1: bool, has_legacy_layers: bool) -> Config:
    """Return a new configuration. Keras 2 kept some of Keras 1's layers and lists for a while."""
    text = json.dumps(model)
    if not (is_keras1 or '"config": [{' in text or any(f'"{kind}"' in text for kind in RETIRED)):
        return model
    orderings = set(re.findall(r'"dim_ordering": "(th|tf)"', text))
    names: dict[str, str] = {}

    def upgraded(layer: Config, depth: int) -> Config:
        check_nesting(depth)
        kind, settings = layer["class_name"], layer["config"]
        if isinstance(settings, list):  # a Sequential, which has no name unless its caller knows it
            usual = names.setdefault(json.dumps(settings), f"sequential_{len(names)}")
            settings = {"name": layer.get("name") or (usual if depth else ""), "layers": settings}
        if kind in MODEL_CLASSES:
            settings = {**settings, "layers": [upgraded(x, depth + 1) for x in settings["layers"]]}
            whole = {**layer, "config": settings}
            return _Branches(whole).model if "branches" in settings["layers"][0] else whole
        if kind in ("TimeDistributed", "Bidirectional"):
            settings = {**settings, "layer": upgraded(settings["layer"], depth + 1)}
        layer = {**layer, "config": settings}
        if is_keras1 or (has_legacy_layers and RETIRED.get(kind) in settings):
            layer = upgrade_layer(layer, orderings)
            if kind == "Merge" and "layers" in settings:
                layer["branches"] = [upgraded(x, depth + 1) for x in settings["layers"]]
        elif kind in RETIRED:
            layer.setdefault("module", None)  # a user's own, of the same name
        return layer

    return upgraded(model, 0)


class _Branches:
    """Make a functional model of a Sequential that begins with a Merge of other models.

    Its layers come branch by branch, as their weights do. One that branches share is listed once.
    """

    def __init__(self, sequential: Config) -> None:
        self.layers: dict[str, Config] = {}
        self.inputs: list[Link] = []
        first, *rest = layers_of(sequential)
        merged = self._call(first, [self._branch(x) for x in first.pop("branches")])
        outputs = [self._chain(merged, rest)]
        settings = {"layers": list(self.layers.values()), "input_layers": self.inputs}
        settings = {**sequential["config"], **settings, "output_layers": outputs}
        self.model = {**sequential, "class_name": "Model", "config": settings}

    def _branch(self, branch: Config) -> Link:
        if branch["class_name"] in ("Model", "Functional"):
            return self._functional(branch["config"])
        first, *rest = layers_of(branch) if branch["class_name"] == "Sequential" else [branch]
        if first["class_name"] != "InputLayer":
            settings = {**declared_input(first), "name": f"{name_of(first)}_input"}
            first, rest = {"class_name": "InputLayer", "config": settings}, [first, *rest]
        self.layers.setdefault(name_of(first), first)
        start = [name_of(first), 0, 0]
        self.inputs += [] if start in self.inputs else [start]
        return self._chain(start, rest)

    def _functional(self, settings: dict[str, Any]) -> Link:
        for layer in settings["layers"]:
            if self.layers.setdefault(name_of(layer), layer) != layer:
                raise ModelError(
                    f"the branches of a Merge call the layer {name_of(layer)!r} in different "
                    "models, which is not supported",
                    "Rebuild the whole as one functional model, and save it again.",
                )
        self.inputs += [link for link in settings["input_layers"] if link not in self.inputs]
        return list(settings["output_layers"][0])

    def _chain(self, link: Link, layers: list[Config]) -> Link:
        for layer in layers:
            link = self._call(layer, [link])
        return link

    def _call(self, layer: Config, inputs: list[Link]) -> Link:
        nodes = self.layers.setdefault(name_of(layer), layer).setdefault("inbound_nodes", [])
        nodes += [] if inputs in nodes else [inputs]
        # A model's own inputs count as its first call.
        return [name_of(layer), nodes.index(inputs) + (layer["class_name"] in MODEL_CLASSES), 0]
