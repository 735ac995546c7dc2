"""Layers that pass their input on."""

from __future__ import annotations

from dragon_onnx.frontends.keras.table import Layer, keras_layer
from dragon_onnx.graph import Tensor


@keras_layer("Identity", "Dropout", inert=("rate", "noise_shape"), keeps_mask=True)
def identity(layer: Layer, x: Tensor) -> Tensor:
    return x
