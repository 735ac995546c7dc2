"""Upgrade a Sequential of Keras 0.3 to Keras 1.0, whose layers compute the same."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import Any

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.problems import Code
from dragon_onnx.frontends.keras.encoding import Config

VERSION = "0.3"
REBUILD_HINT = "Rebuild it in Keras 1.2 or later, copy the weights over, and save it again."

# Their weights or their masks follow other rules than Keras 1's.
_UNSUPPORTED = ("Sequential", "Graph", "Merge", "AutoEncoder", "Siamese", "Lambda", "Masking")


def is_keras0(config: Config) -> bool:
    """Whether a config is Keras 0's, which has a layer's class under "name"."""
    return "class_name" not in config and config.get("name") in ("Sequential", "Graph")


def as_keras1(model: Config, path: Path) -> Config:
    def unsupported(what: str) -> ModelError:
        found = f"{path} is from before Keras 1, and {what} from then is not supported"
        return ModelError(found, REBUILD_HINT, Code.UNSUPPORTED_LAYER)

    if model["name"] == "Graph":
        raise unsupported("a Graph")
    layers, counts = [], Counter[str]()
    for old in model["layers"]:
        kind = old["name"]
        if kind in _UNSUPPORTED or "layer" in old or old.get("mask_zero"):
            raise unsupported("mask_zero" if old.get("mask_zero") else f"the layer {kind}")
        if "cache_enabled" not in old:
            raise unsupported("a model older than Keras 0.3.1")
        stem = old.get("custom_name") or kind.lower()
        counts[stem] += 1
        name = f"{stem}_{counts[stem]}" if stem == kind.lower() or counts[stem] > 1 else stem
        layers.append({"class_name": kind, "config": {**_settings(kind, old), "name": name}})
    return {"class_name": "Sequential", "config": layers, "keras_version": VERSION}


def _settings(kind: str, old: dict[str, Any]) -> dict[str, Any]:
    settings = {key: old[key] for key in old.keys() - {"cache_enabled", "custom_name"}}
    if kind == "Embedding":  # its input_shape holds the size of its vocabulary
        settings |= {"input_shape": [old.get("input_length")], "input_dtype": "int32"}
    elif kind == "Reshape":
        settings["target_shape"] = settings.pop("dims")
    if shape := settings.pop("input_shape", None):
        settings.setdefault("batch_input_shape", [None, *shape])
    return settings
