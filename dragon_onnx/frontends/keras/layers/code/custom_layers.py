"""Lower a custom layer or activation by running the user's code on symbols."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from dragon_onnx.core.graph import Tensor
from dragon_onnx.frontends.keras.encoding import find
from dragon_onnx.frontends.keras.functions.random_values import require_fixed
from dragon_onnx.frontends.keras.functions.table import unsupported
from dragon_onnx.frontends.keras.layer import Layer
from dragon_onnx.frontends.keras.layers.code.custom_objects import custom_objects
from dragon_onnx.frontends.keras.layers.code.stored_weights import run_with_weights
from dragon_onnx.frontends.keras.layers.code.symbols import Symbol, wrap
from dragon_onnx.frontends.keras.layers.code.user_layers import Run, UserLayer
from dragon_onnx.frontends.keras.op_layers import settings_of
from dragon_onnx.frontends.keras.table import suppliers
from dragon_onnx.lowering.source import Log


def custom_layer(layer: Layer, *arguments: Any) -> list[Tensor] | None:
    objects, config = custom_objects(layer), layer.config
    kind = objects.layer_class(str(config.get("registered_name"))) or objects.layer_class(
        config["class_name"]
    )
    if kind is None:
        return None
    arguments = layer.prepared(arguments)
    keywords = {key: x for key, x in layer.keywords.items() if key != "training"}
    if keywords.get("mask") is None:  # then Keras passes the input's own
        keywords.pop("mask", None)

    def run(layer: Layer, state: Run) -> tuple[UserLayer, Any]:
        with objects.running(layer), state.active():
            made = kind.from_config(settings_of(config))
            made.trainable = config["config"].get("trainable", made.trainable)
            return made, made(*wrap(arguments), **wrap(keywords))

    apart = replace(layer.model, masks=dict(layer.model.masks))
    surveyed, _ = run(replace(layer, model=apart, log=Log()), Run(is_survey=True))
    _, results = run(layer, run_with_weights(layer, surveyed))
    tensors = [y.tensor for y in find(results, Symbol)]
    require_fixed(layer, tensors, find(arguments, Tensor))
    return tensors


suppliers.append(custom_layer)


def custom_activation(layer: Layer, x: Tensor, name: str) -> Tensor | None:
    if (function := custom_objects(layer).function(name, layer)) is None:
        return None
    if not isinstance(y := function(Symbol(x)), Symbol):
        raise unsupported(f"has the activation {name!r}, which returns what is not a tensor")
    require_fixed(layer, [y.tensor], [x])
    return y.tensor
