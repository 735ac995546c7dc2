"""The three ways in which a saved model records `x + y` and the like, read as one."""

from __future__ import annotations

from typing import Any

from dragon_onnx.frontends.keras.encoding import Config, decode

_LAMBDAS = ("TFOpLambda", "SlicingOpLambda")  # from TensorFlow 2.4
_GRAPH_NODE = "TensorFlowOpLayer"  # before it
_BOOKKEEPING = ("function", "node_def", "constants")
_CHOSEN_TYPES = ("DstT", "out_type", "output_type")  # the other types follow from the inputs
_TYPE_NAMES = {"float": "float32", "double": "float64", "half": "float16"}


def operator_name(config: Config) -> str | None:
    """Return "tf.math.add", "tf.raw_ops.AddV2" or Keras 3's "Add"; None for a layer."""
    kind, settings = config["class_name"], config["config"]
    if kind in _LAMBDAS:
        return f"tf.{settings['function']}"
    if kind == _GRAPH_NODE:
        return f"tf.raw_ops.{settings['node_def']['op']}"
    if module := config.get("module"):
        return None if {"layers", "applications"} & set(module.split(".")) else kind
    return None if "trainable" in settings else kind  # .h5 records no modules


def type_of(config: Config) -> str:
    """Name a layer's type for messages."""
    is_wrapped = config["class_name"] in (*_LAMBDAS, _GRAPH_NODE)
    return str(operator_name(config) if is_wrapped else config["class_name"])


def settings_of(config: Config) -> dict[str, Any]:
    settings = {key: decode(value) for key, value in config["config"].items()}
    if config["class_name"] not in (*_LAMBDAS, _GRAPH_NODE):
        return settings
    attributes = settings.get("node_def", {}).get("attr", {})
    return {
        name: _attribute(value)
        for name, value in attributes.items()
        if name in _CHOSEN_TYPES or not ("type" in value or name == "N" or name.startswith("_"))
    }


def arguments_of(config: Config, arguments: list[Any]) -> list[Any]:
    """A graph node is called on a list of its tensors, and keeps its constant inputs itself."""
    if config["class_name"] != _GRAPH_NODE:
        return arguments
    inputs = list(arguments[0]) if isinstance(arguments[0], list) else arguments[:1]
    constants = config["config"].get("constants") or {}
    for position in sorted(constants, key=int):
        inputs.insert(int(position), decode(constants[position]))
    return inputs


def _attribute(value: dict[str, Any]) -> Any:
    """Read an AttrValue in protobuf's JSON form, where integers are strings."""
    [(kind, content)] = value.items()
    if kind == "list":
        return [_attribute({key: item}) for key, items in content.items() for item in items]
    if kind == "type":
        name = content.removeprefix("DT_").lower()
        return _TYPE_NAMES.get(name, name)
    return int(content) if kind == "i" else content
