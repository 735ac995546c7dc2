"""The recurrent layers that ran only on a GPU."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from dragon_onnx.core.graph import Tensor
from dragon_onnx.frontends.keras.encoding import find
from dragon_onnx.frontends.keras.io.variables import Listed
from dragon_onnx.frontends.keras.layer import Layer
from dragon_onnx.frontends.keras.policies import Floats
from dragon_onnx.frontends.keras.table import keras_layer

_FIXED = {"activation": "tanh", "recurrent_activation": "sigmoid", "use_bias": True}


# The settings are checked when they are passed on.
@keras_layer("CuDNNLSTM", "CuDNNGRU", inert=("*",), floats=Floats.AS_GIVEN)
def cudnn(
    layer: Layer, inputs: Tensor | Sequence[Tensor], initial_state: Any = None, *, units: int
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
