"""CuDNNLSTM and CuDNNGRU, whose weights Keras also loads into LSTM and GRU."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from dragon_onnx.core.graph import Array, Tensor
from dragon_onnx.frontends.keras.encoding import find
from dragon_onnx.frontends.keras.io.variables import Listed
from dragon_onnx.frontends.keras.layer import KerasLayer
from dragon_onnx.frontends.keras.policies import Floats
from dragon_onnx.frontends.keras.table import keras_layer

_FIXED = {"activation": "tanh", "recurrent_activation": "sigmoid", "use_bias": True}

_GRU_GATES, _LSTM_GATES = 3, 4


# The settings are checked when they are passed on.
@keras_layer("CuDNNLSTM", "CuDNNGRU", inert=("*",), floats=Floats.AS_GIVEN)
def cudnn(
    layer: KerasLayer, inputs: Tensor | Sequence[Tensor], initial_state: Any = None, *, units: int
) -> list[Tensor]:
    """Exported as the LSTM or GRU that Keras loads its weights into."""
    kind = layer.config["class_name"].removeprefix("CuDNN")
    settings = {**layer.config["config"], **_FIXED, "reset_after": kind == "GRU"}
    plain = replace(
        layer,
        config={"class_name": kind, "config": settings},
        variables=Listed([("", array) for array in layer.variables.take(3)]),
        keywords={key: value for key, value in layer.keywords.items() if key != "initial_state"},
    )
    return plain(find([inputs, initial_state], Tensor))


def with_plain_weights(layer: KerasLayer, gates: int, units: int) -> KerasLayer:
    """Rearrange a recurrent layer's next weights if they are cuDNN's, which has two biases."""
    if gates not in (_GRU_GATES, _LSTM_GATES) or not isinstance(layer.variables, Listed):
        return layer
    width, shapes = gates * units, [x.shape for x in copy(layer.variables).take(3)]
    if shapes[1:] != [(units, width), (2 * width,)] or shapes[0][1:] != (width,):
        return layer
    *kernels, bias = layer.variables.take(3)
    halves = bias.reshape(2, width)
    plain = [*(_plain(x, gates) for x in kernels), halves if gates == _GRU_GATES else halves.sum(0)]
    return replace(layer, variables=Listed([("", array) for array in plain]))


def _plain(kernel: Array, gates: int) -> Array:
    """Convert cuDNN's kernel, in which each gate's block is stored transposed."""
    return np.hstack([block.reshape(block.shape[::-1]).T for block in np.hsplit(kernel, gates)])
