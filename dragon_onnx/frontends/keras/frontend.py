"""Keras's `.keras` archives, HDF5 files, folders and architectures, and TensorFlow.js's models."""

from __future__ import annotations

import inspect
import os
from collections.abc import Iterable
from pathlib import Path
from typing import ClassVar

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.problems import Code
from dragon_onnx.formats import saved_model, tf_checkpoint, tfjs
from dragon_onnx.frontends.frontend import Frontend, ModelFile, SupportedLayer, Weights, note_of
from dragon_onnx.frontends.keras import outline
from dragon_onnx.frontends.keras.io import containers
from dragon_onnx.frontends.keras.options import KerasOptions
from dragon_onnx.frontends.keras.outline import (
    BUILDER,
    KERAS,
    SAVE_WHOLE_HINT,
    is_architecture,
    is_keras_container,
)
from dragon_onnx.frontends.outline import ModelOutline, Outline, Reader
from dragon_onnx.lowering.source import Source


class Keras(Frontend[KerasOptions]):
    """The Keras frontend. Its handlers are imported on first use, to keep start-up quick."""

    formats: ClassVar = {KERAS: "Keras"}
    options = KerasOptions
    model_suffixes = (".keras",)
    weights_suffixes = (".h5", ".hdf5")
    weights_kind = KERAS
    mending_flags: ClassVar = {
        code: ["--custom-objects", "FILE.py"]
        for code in (Code.UNSUPPORTED_LAYER, Code.CODE_NOT_ALLOWED)
    }

    def sniff(self, path: Path, start: bytes) -> bool:
        return outline.sniff(path, start)

    def outline(self, file: ModelFile, read: Reader) -> Outline | None:
        is_folder = saved_model.is_saved_model(file.path)
        return ModelOutline(file.path) if is_folder else outline.outline(file, read)

    def place_in_run(self, path: Path) -> tuple[str, int] | None:
        return outline.place_in_run(path)

    def file_in(self, folder: Path) -> Path | None:
        return containers.main_file(folder)

    def parts(self, path: Path) -> list[Path]:
        return containers.parts_of(path)

    def check_file(self, path: Path) -> None:
        tf_checkpoint.require_index(path)
        if BUILDER.fullmatch(path.name) or path.suffix == ".py":
            message = f"{path} is Python code, not a saved model"
            raise ModelError(message, SAVE_WHOLE_HINT, Code.WRONG_FILE)

    def recognises(self, file: ModelFile) -> bool:
        if saved_model.is_saved_model(file.path) or tf_checkpoint.is_index(file.path):
            return True
        if file.is_json and (containers.is_shard_map(file.data.start) or tfjs.is_model(file.data)):
            return True
        if file.is_json or (file.is_text and not file.is_container):
            return is_architecture(bytes(file.data))
        return is_keras_container(file.data)

    def read(self, file: ModelFile, weights: Weights, options: KerasOptions) -> Source:
        from dragon_onnx.frontends.keras.source import keras_source

        source = keras_source(file.path, weights, options)
        paths = (x for x in options.custom_objects if isinstance(x, str | os.PathLike))
        source.runner_arguments = [f"--custom-objects={os.fspath(x)}" for x in paths]
        return source

    def layers(self, format: str) -> Iterable[SupportedLayer]:
        from dragon_onnx.frontends.keras import layers as _layers  # noqa: F401  (it fills the table)
        from dragon_onnx.frontends.keras.functions.table import FUNCTIONS
        from dragon_onnx.frontends.keras.table import keras_layer

        for kind, handler in keras_layer.items():
            yield SupportedLayer(format, kind, "keras.layers", note_of(handler.function))
        for path, entry in FUNCTIONS.items():
            package = "tensorflow" if path.startswith("tf") else "keras"
            note = note_of(entry.compute) if inspect.isfunction(entry.compute) else ""
            yield SupportedLayer(format, path, package, note)
