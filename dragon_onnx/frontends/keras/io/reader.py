"""Read a model's configuration and variables from any of the files that Keras writes."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.problems import Code
from dragon_onnx.formats import archives, files, hdf5
from dragon_onnx.formats.hdf5 import Group
from dragon_onnx.formats.regions import whole_file
from dragon_onnx.formats.saved_model import is_saved_model
from dragon_onnx.formats.yaml_data import read_yaml
from dragon_onnx.frontends.keras.encoding import Config
from dragon_onnx.frontends.keras.io.keras0 import as_keras1, is_keras0
from dragon_onnx.frontends.keras.io.saved_model import read_keras_saved_model
from dragon_onnx.frontends.keras.io.variables import with_vocabularies
from dragon_onnx.frontends.keras.outline import JSON_START
from dragon_onnx.frontends.keras.release import Release, release_of

_CONFIG, _WEIGHTS = "config.json", "model.weights.h5"
_OPTIMIZER = ("optimizer", "optimizer_weights")


@dataclass
class KerasFile:
    config: Config | None
    release: Release | None
    weights: Group | None


def _architecture(text: bytes, path: Path) -> Config:
    if JSON_START.match(text):
        config = json.loads(text)
        # Many scripts passed `to_json`'s text to `json.dump`, which made a string of it.
        return dict(json.loads(config) if isinstance(config, str) else config)
    return dict(json.loads(json.dumps(read_yaml(text, path), default=_text)))


def _text(code: bytes) -> str:
    """Decode a Lambda's code, which the first releases dumped as bytes."""
    return code.decode("latin-1")


def read_file(path: Path) -> KerasFile:
    if is_saved_model(path):
        saved, record, weights = read_keras_saved_model(path.parent)
        return KerasFile(saved, release_of(record), weights)
    data = whole_file(path)
    with files.reading(path, "a Keras file"):
        if hdf5.is_hdf5(data):
            root = hdf5.read_hdf5(path, skip=_OPTIMIZER)
            stored = root.attributes.get("model_config")
            config = None if stored is None else json.loads(stored)
            return KerasFile(config, release_of(root.attributes), root)
        if not data.start.startswith(archives.ZIP_SIGNATURE):
            config = _architecture(bytes(data), path)
            config = as_keras1(config, path) if is_keras0(config) else config
            if "class_name" not in config:
                raise ModelError(
                    f"{path} may hold a Keras architecture, but inside another program's format",
                    "Load the model with that program, and save it with Keras's `model.save`.",
                    Code.WRONG_FILE,
                )
            return KerasFile(config, release_of(config), None)
        members = archives.read_members(path)
        if _CONFIG not in members:
            return KerasFile(None, None, None)
        if _WEIGHTS not in members:
            raise ModelError(f"{path} has no {_WEIGHTS}", "Save the model again, without sharding.")
        config = json.loads(bytes(members[_CONFIG]))
        release = release_of(json.loads(bytes(members.get("metadata.json", b"{}"))))
        root = hdf5.read_hdf5(path, members[_WEIGHTS], _OPTIMIZER)
        return KerasFile(config, release, with_vocabularies(root, members))
