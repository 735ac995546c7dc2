"""Read a model's configuration and variables from any of the files that Keras writes."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.problems import Code
from dragon_onnx.formats import archives, files, hdf5, tf_checkpoint, tfjs
from dragon_onnx.formats.hdf5 import Group
from dragon_onnx.formats.regions import Data, whole_file
from dragon_onnx.formats.saved_model import is_saved_model
from dragon_onnx.formats.yaml_data import read_yaml
from dragon_onnx.frontends.keras.encoding import MODEL_CLASSES, Config
from dragon_onnx.frontends.keras.io import containers, pickled
from dragon_onnx.frontends.keras.io import tfjs as layers_model
from dragon_onnx.frontends.keras.io.checkpoint import read_checkpoint
from dragon_onnx.frontends.keras.io.containers import CONFIG, METADATA, WEIGHTS
from dragon_onnx.frontends.keras.io.keras0 import as_keras1, is_keras0
from dragon_onnx.frontends.keras.io.saved_model import read_keras_saved_model
from dragon_onnx.frontends.keras.io.variables import lists_in, with_vocabularies
from dragon_onnx.frontends.keras.io.weight_lists import Named
from dragon_onnx.frontends.keras.outline import JSON_START, is_keras_container
from dragon_onnx.frontends.keras.release import Release, release_of

_OPTIMIZER = ("optimizer", "optimizer_weights")


@dataclass
class KerasFile:
    config: Config | None
    release: Release | None
    weights: Group | dict[str, Named] | None  # a whole file's groups, or a list for each layer
    saved_by: str | None = None  # if that is not Keras


def _architecture(text: bytes, path: Path) -> Config:
    if JSON_START.match(text):
        config = json.loads(text)
        # Many scripts passed `to_json`'s text to `json.dump`, which made a string of it.
        return dict(json.loads(config) if isinstance(config, str) else config)
    return dict(json.loads(json.dumps(read_yaml(text, path), default=_text)))


def _text(code: bytes) -> str:
    """Decode a Lambda's code, which the first releases dumped as bytes."""
    return code.decode("latin-1")


def read_file(path: Path, with_weights: bool = True) -> KerasFile:
    """Read a model's file. Without `with_weights`, its shards need not be there."""
    if is_saved_model(path):
        saved, record, weights = read_keras_saved_model(path.parent)
        return KerasFile(saved, release_of(record), weights)
    data = whole_file(path)
    with files.reading(path, "a Keras file"):
        if pickled.mentions_model(data.start):
            return _archive(path, archives.read_members(path, pickled.archive_in(path)))
        if hdf5.is_hdf5(data):
            root = _nested(hdf5.read_hdf5(path, skip=_OPTIMIZER))
            stored = root.attributes.get("model_config")
            config = None if stored is None else json.loads(stored)
            return KerasFile(config, release_of(root.attributes), root)
        if data.start.startswith(archives.ZIP_SIGNATURE):
            return _archive(path, archives.read_members(path), in_place=False)
        if tf_checkpoint.is_index(path) or containers.is_shard_map(data.start):
            return KerasFile(None, None, None)
        if tfjs.is_model(data):
            return _layers_model(path, json.loads(bytes(data)), with_weights)
        if containers.is_unzipped(path):
            beside = (x for x in containers.members_beside(path) if x.stat().st_size)
            members = {x.relative_to(path.parent).as_posix(): whole_file(x) for x in beside}
            return _archive(path.parent, members)
        config = _architecture(bytes(data), path)
        if layers_model.own_release(config):  # what its `toJSON` gives
            return _layers_model(path, {tfjs.TOPOLOGY: config}, with_weights=False)
        config = as_keras1(config, path) if is_keras0(config) else config
        if "class_name" not in config:
            raise ModelError(
                f"{path} may hold a Keras architecture, but inside another program's format",
                "Load the model with that program, and save it with Keras's `model.save`.",
                Code.WRONG_FILE,
            )
        return KerasFile(config, release_of(config), None)


def read_weights(path: Path, model: Config) -> KerasFile:
    """Read the file that is named after a model. Its `weights` are None if it holds none."""
    if tf_checkpoint.is_index(path):
        return KerasFile(None, None, read_checkpoint(path, model))
    data = whole_file(path)
    if containers.is_shard_map(data.start):
        root = Group()
        with files.reading(path, "a list of Keras's shards"):
            for shard in map(files.existing_shard, containers.shards_of(path)):
                root.merge([], hdf5.read_hdf5(shard, whole_file(shard), _OPTIMIZER, in_place=True))
        return KerasFile(None, None, root)
    is_model = is_keras_container(data) or is_saved_model(path) or containers.is_unzipped(path)
    return read_file(path) if is_model else KerasFile(None, None, None)


def _archive(path: Path, members: Mapping[str, Data], in_place: bool = True) -> KerasFile:
    if CONFIG not in members:
        return KerasFile(None, None, None)
    if WEIGHTS not in members:
        raise ModelError(f"{path} has no {WEIGHTS}", "Save the model again, with `model.save`.")
    config = json.loads(bytes(members[CONFIG]))
    release = release_of(json.loads(bytes(members.get(METADATA, b"{}"))))
    root = _nested(hdf5.read_hdf5(path, members[WEIGHTS], _OPTIMIZER, in_place))
    return KerasFile(config, release, with_vocabularies(root, members))


def _nested(root: Group) -> Group:
    """Nest the groups that Keras 2 saved on Windows, where it joined paths with backslashes."""
    if not any("\\" in name for name in root.groups) or lists_in(root) is not None:
        return root
    nested = Group(root.attributes)
    for name, group in root.groups.items():
        nested.merge(name.split("\\"), group)
    return nested


def _layers_model(path: Path, document: dict[str, Any], with_weights: bool) -> KerasFile:
    topology = tfjs.topology_of(document, path)
    config, record = layers_model.read_model(topology)
    file = KerasFile(config, release_of(record), None, layers_model.own_release(topology))
    if with_weights and tfjs.MANIFEST in document and config["class_name"] in MODEL_CLASSES:
        file.weights = layers_model.read_weights(document, path, config)
    return file
