"""Read a TensorFlow.js layers model.

The Python converter copies Keras's configuration, so such a model is its Keras's. TensorFlow.js
itself is a port of Keras 2.2, and a model that it saved is translated to that release.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.problems import Code
from dragon_onnx.formats import tfjs
from dragon_onnx.formats.hdf5 import Group
from dragon_onnx.frontends.keras.encoding import MODEL_CLASSES, Config, layers_of, name_of
from dragon_onnx.frontends.keras.io.weight_lists import Named, share_by_name
from dragon_onnx.frontends.keras.topology import check_nesting

_OWN_VERSION = "tfjs-layers "
_PORTED_FROM = {"keras_version": "2.2.4", "backend": "tensorflow"}

# What is compared with TensorFlow.js. Any other class counts as a custom layer.
LAYERS = frozenset(
    {"InputLayer", "Dense", "Activation", "Embedding", "Flatten", "Reshape", "Permute"}
    | {"RepeatVector", "Dropout", "SpatialDropout1D", "GaussianNoise", "GaussianDropout"}
    | {"AlphaDropout", "ReLU", "LeakyReLU", "PReLU", "ELU", "ThresholdedReLU", "Softmax"}
    | {"Conv1D", "Conv2D", "Conv3D", "Conv2DTranspose", "DepthwiseConv2D", "SeparableConv2D"}
    | {"ZeroPadding2D", "Cropping2D", "UpSampling2D", "BatchNormalization", "LayerNormalization"}
    | {f"{kind}Pooling{rank}D" for kind in ("Max", "Average") for rank in (1, 2, 3)}
    | {f"Global{kind}Pooling{rank}D" for kind in ("Max", "Average") for rank in (1, 2)}
    | {"Add", "Multiply", "Average", "Maximum", "Minimum", "Concatenate", "Dot"}
    | {"SimpleRNN", "LSTM", "GRU", "Bidirectional", "TimeDistributed"}
)
ACTIVATIONS = frozenset(
    {"linear", "relu", "relu6", "elu", "selu", "sigmoid", "hard_sigmoid", "tanh", "softplus"}
    | {"softsign", "softmax", "log_softmax", "swish", "mish", "gelu"}
)
# TensorFlow.js has rules of its own for any other value of these.
_ONLY = {"data_format": "channels_last", "mask_zero": False, "stateful": False}


def own_release(topology: dict[str, Any]) -> str | None:
    """Name the release of TensorFlow.js that saved the model itself, if one did."""
    version = str(topology.get("keras_version"))
    is_own = version.startswith(_OWN_VERSION)
    return version.replace(_OWN_VERSION, "TensorFlow.js ", 1) if is_own else None


def read_model(topology: dict[str, Any]) -> tuple[Config, dict[str, Any]]:
    """Return the model's configuration, and the record of its release."""
    config = topology.get("model_config", topology)
    return (_as_keras(config, 0), _PORTED_FROM) if own_release(topology) else (config, topology)


def read_weights(document: dict[str, Any], path: Path, model: Config) -> Group | dict[str, Named]:
    """Return the weights in the layout of the file that they were converted from."""
    named: list[tuple[str, Any]] = list(tfjs.read_weights(document, path))
    keys = [name.replace("\\", "/").split("/") for name, _ in named]
    if keys and all(key[-2:-1] == ["vars"] and key[-1].isdecimal() for key in keys):
        root = Group()
        for key, (_, array) in zip(keys, named):
            root.merge(key[:-1], Group(arrays={key[-1]: array}))
        return root
    # The converter sorts the layers by name, so their order says nothing.
    layers = list({name_of(x): x for x in layers_of(model)}.values())
    if (lists := share_by_name(named, layers, in_order=False)) is None:
        raise ModelError(
            f"the names of the weights in {path} do not show which layer each belongs to",
            "Convert the Keras file that it was made from.",
            Code.AMBIGUOUS,
        )
    return {name_of(layer): own for layer, own in zip(layers, lists) if own}


def _as_keras(layer: Config, depth: int) -> Config:
    check_nesting(depth)
    kind, settings = layer["class_name"], layer["config"]
    if kind in MODEL_CLASSES:
        layers = [_as_keras(x, depth + 1) for x in layers_of(layer)]
        if isinstance(settings, list):  # an early Sequential has no name
            settings = {"name": layer.get("name") or f"{name_of(layers[0])}_sequential"}
        return {**layer, "config": {**settings, "layers": layers}}
    if kind not in LAYERS:
        return {**layer, "module": "tfjs"}
    settings = dict(settings)
    # Its DepthwiseConv2D saves a dilation, but does not apply it.
    only = _ONLY | ({"dilation_rate": [1, 1]} if kind == "DepthwiseConv2D" else {})
    for key, value in only.items():
        if settings.get(key) not in (None, value):
            raise _unsupported(layer, key)
    for key in settings.keys() & {"activation", "recurrent_activation"}:
        if settings[key] not in ACTIVATIONS:
            raise _unsupported(layer, key)
        if settings[key] != "linear":  # some are newer than Keras 2.2
            settings[key] = {"class_name": "function", "module": "keras", "config": settings[key]}
    if kind == "Reshape":
        settings["target_shape"] = [-1 if n is None else n for n in settings["target_shape"]]
    if "layer" in settings:
        settings["layer"] = _as_keras(settings["layer"], depth + 1)
    return {**layer, "module": "keras.layers", "from_tfjs": True, "config": settings}


def _unsupported(layer: Config, key: str) -> ModelError:
    return ModelError(
        f"the layer {name_of(layer)!r} has the {key} {layer['config'][key]!r}, which is not "
        "supported in a model that TensorFlow.js saved",
        "If the model came from Keras, convert that file instead.",
        Code.UNSUPPORTED_LAYER,
    )
