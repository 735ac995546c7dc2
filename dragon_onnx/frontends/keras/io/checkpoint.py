"""Read the TensorFlow checkpoint of Keras 2's `save_weights`, with the architecture as its key.

A checkpoint has a SavedModel's objects, but does not say which layer each one is.
"""

from __future__ import annotations

import re
from pathlib import Path

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.problems import Code
from dragon_onnx.formats import files
from dragon_onnx.formats.hdf5 import Group
from dragon_onnx.formats.saved_model import SavedObject, objects_in
from dragon_onnx.formats.tf_checkpoint import KIND, Bundle
from dragon_onnx.frontends.keras.encoding import MODEL_CLASSES, Config, layers_of, name_of
from dragon_onnx.frontends.keras.io.saved_model import Arrangement
from dragon_onnx.frontends.keras.io.weight_lists import OTHER_MODEL_HINT, has_weights, holds_custom
from dragon_onnx.frontends.keras.topology import name_layers

_FIRST_LAYER = "layer-0"
# The setting that describes the layer in each attribute of a wrapper.
_INNER = {"layer": "layer", "forward_layer": "layer", "cell": "cell", "activation": "activation"}


def read_checkpoint(index: Path, model: Config) -> Group:
    bundle = Bundle(index, in_place=True)
    with files.reading(index, KIND):
        objects = objects_in(bundle)
        is_subclassed = model["class_name"] not in MODEL_CLASSES
        root = next(iter(objects), None) if is_subclassed else _model_among(objects)
        if root is None:
            raise ModelError(
                f"{index} is a TensorFlow checkpoint, but not one that Keras 2 saved of this model",
                "Load it with the code that saved it, and save the model as .keras or .h5.",
                Code.WRONG_FILE,
            )
        name_layers(model, [])
        _describe(root, model, index)
        for saved in objects:  # what is neither a variable nor a list is some layer's inner layer
            if not (saved.record or saved.key or all(map(str.isdecimal, saved.children))):
                saved.record = {"class_name": "Layer", "name": str(saved.number)}
        for saved in objects:
            if _FIRST_LAYER in saved.children and "config" not in saved.record:
                _describe_inner_model(saved)
        return Arrangement(index, root, bundle).of_layer(model, root, ())


def shapes_in(index: Path) -> list[tuple[int, ...]] | None:
    """Return the shapes of the layers' floats, if it is the checkpoint of a model."""
    bundle = Bundle(index)
    if (root := _model_among(objects_in(bundle))) is None:
        return None
    found = dict.fromkeys(_numbered(root, "layer"))
    pending = list(found)
    for saved in pending:
        inner = (x for name, x in saved.children.items() if name not in ("optimizer", "states"))
        for child in inner:
            if child not in found and child is not root:
                found[child] = None
                pending.append(child)
    return [bundle.shape(x.key) for x in found if x.key and bundle.holds_floats(x.key)]


def _model_among(objects: list[SavedObject]) -> SavedObject | None:
    """Return the root or, for `tf.train.Checkpoint(model=model)`, the one model in it."""
    if not objects or _FIRST_LAYER in objects[0].children:
        return objects[0] if objects else None
    models = {x for x in objects[0].children.values() if _FIRST_LAYER in x.children}
    return models.pop() if len(models) == 1 else None


def _numbered(model: SavedObject, stem: str) -> list[SavedObject]:
    names = [name for name in model.children if re.fullmatch(rf"{stem}-\d+", name)]
    return [model.children[name] for name in sorted(names, key=lambda name: (len(name), name))]


def _describe(saved: SavedObject, layer: Config, index: Path) -> None:
    """Give a layer's object, and those within it, the records that a SavedModel would have."""
    settings = layer["config"]
    is_named = isinstance(settings, dict) and (layer.get("name") or settings.get("name"))
    saved.record = {**layer, "name": name_of(layer) if is_named else None}
    if layer["class_name"] in MODEL_CLASSES:
        pairs = _layers_in(saved, layers_of(layer), index)
    else:
        cells = saved.children.get("cells", SavedObject()).children.values()
        pairs = list(zip(cells, settings.get("cells", ())))
        inner = {name: settings.get(key) for name, key in _INNER.items()}
        inner["backward_layer"] = settings.get("backward_layer") or settings.get("layer")
        pairs += [
            (saved.children[name], config)
            for name, config in inner.items()
            if name in saved.children and isinstance(config, dict)
        ]
    for child, config in pairs:
        _describe(child, config, index)


def _describe_inner_model(saved: SavedObject) -> None:
    """Describe a Sequential that a custom layer holds, of which only its code knows."""
    layers = []
    for child in _numbered(saved, "layer"):
        child.record = child.record or {"class_name": "Layer", "name": str(child.number)}
        layers.append({"class_name": "Layer", "config": {}, "name": child.record["name"]})
    saved.record |= {"class_name": "Sequential", "config": {"layers": layers}}


def _layers_in(
    model: SavedObject, layers: list[Config], index: Path
) -> list[tuple[SavedObject, Config]]:
    """Pair a model's objects with its layers in order, as Keras does."""
    layers = list({name_of(x): x for x in layers}.values())  # a Sequential may repeat one
    if any(map(holds_custom, layers)):  # only the checkpoint shows whether those have weights
        stored, kind = _numbered(model, "layer"), "layers"
        if len(stored) < len(layers):
            layers = [x for x in layers if x["class_name"] != "InputLayer"]
    else:
        stored, kind = _numbered(model, "layer_with_weights"), "layers with weights"
        stored = [x for x in stored if _has_variables(x)]
        layers = list(filter(has_weights, layers))
    if len(stored) != len(layers):
        raise ModelError(
            f"{index} holds {len(stored)} {kind}, but the model has {len(layers)}", OTHER_MODEL_HINT
        )
    return list(zip(stored, layers))


def _has_variables(layer: SavedObject) -> bool:
    """Whether a layer holds any variable besides the state of a random generator."""
    pending, seen = [layer], {layer}
    for saved in pending:
        fresh = {x for name, x in saved.children.items() if "generator" not in name} - seen
        seen |= fresh
        pending += fresh
    return any(saved.key for saved in seen)
