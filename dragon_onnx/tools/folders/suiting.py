"""In a mixed folder, give each model only those options that are about a model of its kind."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dragon_onnx.core.errors import Error, UsageError
from dragon_onnx.frontends.loading import FORMATS
from dragon_onnx.pipeline.options import ModelOptions
from dragon_onnx.pipeline.reading import opened
from dragon_onnx.tools.folders.outlines import CAFFE, KERAS

_ONLY_FOR = {
    **dict.fromkeys(("fork", "batch_norm", "detections"), CAFFE),
    **dict.fromkeys(("keras_version", "backend", "custom_objects", "channels_first"), KERAS),
}
_FOR_A_PART = ("detections", "channels_last")  # a detection layer, an image input


def options_for(family: str | None, options: Mapping[str, Any]) -> dict[str, Any]:
    """An option about one framework is for that framework's models."""
    only_for = dict(_ONLY_FOR)
    if format := options.get("format"):
        only_for["format"] = type(FORMATS[format]).__name__
    return {key: value for key, value in options.items() if only_for.get(key, family) == family}


def without_idle(model: Path, weights: Path | None, options: Mapping[str, Any]) -> dict[str, Any]:
    """Leave out an option about a part that the model lacks, which `convert` would reject."""
    rest = {key: value for key, value in options.items() if key not in _FOR_A_PART}

    def is_rejected(given: Mapping[str, Any]) -> bool:
        try:
            with opened(model, weights, ModelOptions.among(given)):
                return False
        except Error as error:
            return isinstance(error, UsageError)

    return rest | {
        key: options[key]
        for key in _FOR_A_PART
        if options.get(key) and (not is_rejected(rest | {key: options[key]}) or is_rejected(rest))
    }
