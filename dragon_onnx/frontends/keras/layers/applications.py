"""The layers that keras.applications defines for itself."""

from __future__ import annotations

from collections.abc import Sequence

from dragon_onnx.core.graph import Tensor
from dragon_onnx.frontends.keras.functions.operands import real
from dragon_onnx.frontends.keras.layer import Layer
from dragon_onnx.frontends.keras.policies import Floats
from dragon_onnx.frontends.keras.table import keras_layer
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.elementwise import add, mul


@keras_layer("LayerScale")
def layer_scale(layer: Layer, x: Tensor, *, init_values: float, projection_dim: int) -> Tensor:
    """ConvNeXt's, from keras.applications."""
    return mul(real(x), *layer.weights((projection_dim,)))


@keras_layer("StochasticDepth", floats=Floats.ANY)
def stochastic_depth(layer: Layer, x: Tensor, *, drop_path_rate: float) -> Tensor:
    """ConvNeXt's, from keras.applications. It does nothing at inference."""
    if drop_path_rate:
        layer.require_inference()
    return x


@keras_layer("CustomScaleLayer", "Custom>CustomScaleLayer")  # as Keras 2 registers it
def scaled_residual(layer: Layer, inputs: Sequence[Tensor], *, scale: float) -> Tensor:
    """InceptionResNetV2's, from keras.applications."""
    require(len(inputs) == 2, "it does not have two inputs, so it is a custom layer of that name")
    return add(real(inputs[0]), mul(real(inputs[1]), scale))
