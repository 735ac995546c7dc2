"""The weights of CuDNNLSTM and CuDNNGRU, which Keras also loads into LSTM and GRU."""

from __future__ import annotations

from copy import copy
from dataclasses import replace

import numpy as np

from dragon_onnx.core.graph import Array
from dragon_onnx.frontends.keras.io.variables import Listed
from dragon_onnx.frontends.keras.layer import Layer

_GRU_GATES, _LSTM_GATES = 3, 4


def with_plain_weights(layer: Layer, gates: int, units: int) -> Layer:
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
    """Each gate's block holds the values of its transpose, in order."""
    return np.hstack([block.reshape(block.shape[::-1]).T for block in np.hsplit(kernel, gates)])
