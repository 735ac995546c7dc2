"""Read a model's configuration and variables from any of the files that Keras writes."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from pathlib import Path

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.problems import Code
from dragon_onnx.formats import archives, files, hdf5
from dragon_onnx.formats.hdf5 import Group
from dragon_onnx.formats.regions import Region, whole_file
from dragon_onnx.formats.saved_model import is_saved_model
from dragon_onnx.formats.yaml_data import read_yaml
from dragon_onnx.frontends.keras.encoding import Config
from dragon_onnx.frontends.keras.io.keras0 import as_keras1, is_keras0
from dragon_onnx.frontends.keras.io.saved_model import read_keras_saved_model
from dragon_onnx.frontends.keras.io.variables import with_vocabularies
from dragon_onnx.frontends.keras.release import Release, release_of

KERAS = "keras"

_CONFIG, _WEIGHTS = "config.json", "model.weights.h5"
_OPTIMIZER = ("optimizer", "optimizer_weights")
_JSON = re.compile(rb'(\xef\xbb\xbf)?\s*"?\{')
_YAML = re.compile(
    rb"^(\xef\xbb\xbf)?(!!python/unicode ')?(class_name'?: |name'?: (Sequential|Graph)\s*$)",
    re.MULTILINE,
)
_JSON_KEYS = re.compile(rb'"class_name|"name\\?":\s*\\?"(Sequential|Graph)\\?"')


@dataclass
class KerasFile:
    config: Config | None
    release: Release | None
    weights: Group | None


def is_keras_container(data: Region) -> bool:
    """Whether it is a zip archive or an HDF5 file, which may still not be Keras's."""
    return data.start.startswith(archives.ZIP_SIGNATURE) or hdf5.is_hdf5(data)


def is_architecture(text: bytes) -> bool:
    """Whether a text is what `to_json` or `to_yaml` gives."""
    return bool((_JSON_KEYS if _JSON.match(text) else _YAML).search(text))


def _architecture(text: bytes, path: Path) -> Config:
    if _JSON.match(text):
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
