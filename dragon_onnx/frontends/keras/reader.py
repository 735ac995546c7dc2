"""Read a model's configuration and variables from a `.keras`, `.h5` or `.json` file."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path

from dragon_onnx.core.errors import ModelError
from dragon_onnx.formats import archives, files, hdf5
from dragon_onnx.formats.hdf5 import Group
from dragon_onnx.formats.regions import Region, whole_file
from dragon_onnx.frontends.keras.encoding import Config
from dragon_onnx.frontends.keras.release import Release, release_of

_CONFIG, _WEIGHTS = "config.json", "model.weights.h5"
_OPTIMIZER = ("optimizer", "optimizer_weights")


@dataclass
class KerasFile:
    config: Config | None
    release: Release | None
    weights: Group | None


def is_keras_container(data: Region) -> bool:
    """It may still hold something else."""
    return data.start.startswith(archives.ZIP_SIGNATURE) or hdf5.is_hdf5(data)


def read_file(path: Path) -> KerasFile:
    data = whole_file(path)
    with files.reading(path, "a Keras file"):
        if hdf5.is_hdf5(data):
            root = hdf5.read_hdf5(path, skip=_OPTIMIZER)
            stored = root.attributes.get("model_config")
            config = None if stored is None else json.loads(stored)
            return KerasFile(config, release_of(root.attributes), root)
        if not data.start.startswith(archives.ZIP_SIGNATURE):
            config = json.loads(bytes(data))
            return KerasFile(config, release_of(config), None)
        members = archives.read_members(path)
        if _CONFIG not in members:
            return KerasFile(None, None, None)
        if _WEIGHTS not in members:
            raise ModelError(f"{path} has no {_WEIGHTS}", "Save the model again, without sharding.")
        config = json.loads(bytes(members[_CONFIG]))
        release = release_of(json.loads(bytes(members.get("metadata.json", b"{}"))))
        return KerasFile(config, release, hdf5.read_hdf5(path, members[_WEIGHTS], _OPTIMIZER))
