"""Keras's `.keras` archives, HDF5 files and architectures in JSON or YAML."""

from __future__ import annotations

import inspect
from collections.abc import Iterable
from typing import ClassVar

from dragon_onnx.formats.saved_model import is_saved_model
from dragon_onnx.frontends.frontend import Frontend, ModelFile, SupportedLayer, Weights, note_of
from dragon_onnx.frontends.keras.options import KerasOptions
from dragon_onnx.frontends.keras.reader import KERAS, is_architecture, is_keras_container
from dragon_onnx.lowering.source import Source


class Keras(Frontend[KerasOptions]):
    """Its handlers are imported on first use, which spares other formats' conversions the wait."""

    formats: ClassVar = {KERAS: "Keras"}
    options = KerasOptions

    def recognises(self, file: ModelFile) -> bool:
        if is_saved_model(file.path):
            return True
        if file.is_json or (file.is_text and not file.is_container):
            return is_architecture(bytes(file.data))
        return is_keras_container(file.data)

    def read(self, file: ModelFile, weights: Weights, options: KerasOptions) -> Source:
        from dragon_onnx.frontends.keras.source import keras_source

        return keras_source(file.path, weights, options)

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
