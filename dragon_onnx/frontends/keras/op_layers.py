"""Operator layers: the three ways in which a saved model records `x + y` and the like."""

from __future__ import annotations

import base64
import re
from typing import TYPE_CHECKING, Any

from dragon_onnx.core.graph import Tensor
from dragon_onnx.frontends.keras.encoding import Config, decode, find
from dragon_onnx.frontends.keras.functions.creation import require_fixed
from dragon_onnx.frontends.keras.functions.table import (
    FUNCTIONS,
    TableFunction,
    call_function,
    entry_for,
    shortened,
)
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.elementwise import Identity
from dragon_onnx.ops.joining import Concat, Expand, Pad, Slice, Split, Tile
from dragon_onnx.ops.reshaping import Reshape

if TYPE_CHECKING:
    from dragon_onnx.frontends.keras.layer import KerasLayer

_LAMBDAS = ("TFOpLambda", "SlicingOpLambda")  # from TensorFlow 2.4
_GRAPH_NODE = "TensorFlowOpLayer"  # before it
_OF_EVERY_LAYER = ("name", "trainable", "training", "mask")
_CHOSEN_TYPES = ("DstT", "out_type", "output_type")  # the other types follow from the inputs
# Keras 3 names an operation's class after its function, which is in keras.ops but for these.
_ACTIVATION_CLASSES = ("ReLU", "Mish")
_FUNCTION_NAMES = {f"{x}Norm": f"{x.lower()}_normalization" for x in ("Batch", "Layer", "RMS")}
_NO_CLASSES = ("Swish", "HardSwish", "Shape", "Size", "Ndim")  # so a user's class has the name
_LOSE_OPERANDS = ("tf.__operators__.eq", "tf.__operators__.ne", "tf.einsum", "tf.meshgrid")
_TYPE_NAMES = {"float": "float32", "double": "float64", "half": "float16"}
# A mask belongs to a tensor's object. These return that object if they have nothing to change.
_RETURN_INPUT = (
    r"(K|ops|tf1?|tf\.dtypes)\.(cast(_to_floatx)?|to_(float|int\d+)|convert_to_tensor)|"
    r"(K|tf1?)\.(add_n|dropout|round)"
)
_COPY_INPUT = ("ops.copy", "ops.stop_gradient")
_KEEP_ORDER = (Reshape, Expand, Concat, Split, Tile, Pad, Slice)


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


def function_path(config: Config) -> str | None:
    """Return the table's path for an operator layer's function, if it has that function."""
    name = operator_name(config) or ""
    if name.startswith("tf."):
        return path if entry_for(path := shortened(name)) else None
    if name in _ACTIVATION_CLASSES:
        return f"activations.{name.lower()}"
    words = re.sub(r"(?<=[a-z\d])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])", "_", name)
    function = _FUNCTION_NAMES.get(name, words.lower())
    paths = (f"{module}.{function}" for module in ("ops", "ops.image"))
    return None if name in _NO_CLASSES else next((x for x in paths if x in FUNCTIONS), None)


def lower_operator(layer: KerasLayer, *given: Any) -> list[Tensor]:
    config, path = layer.config, str(function_path(layer.config))
    entry, arguments = entry_for(path), _arguments_of(config, list(given))
    assert entry is not None
    if arguments and isinstance(arguments[0], Tensor) and _was_list_of_one(layer, entry):
        arguments[0] = arguments[:1]
    ignored = (*_OF_EVERY_LAYER, *layer.model.options.ignore_fields)
    keywords = {
        name: value
        for name, value in (settings_of(config) | layer.keywords).items()
        if name not in ignored or (name != "name" and name in entry.names)
    }
    require(
        path not in _LOSE_OPERANDS,
        "the file does not record all its operands",
        "Keras 2 loses those of ==, != and tf.einsum. Use tf.equal, tf.not_equal or tf.matmul.",
    )
    results = find(call_function(layer, path, *arguments, **keywords), Tensor)
    inputs = find((arguments, keywords), Tensor)
    require_fixed(layer, results, inputs)
    masked = next((x for x in inputs if x in layer.model.masks), None)
    return results if masked is None else [_with_mask(layer, path, masked, y) for y in results]


def _with_mask(layer: KerasLayer, path: str, x: Tensor, y: Tensor) -> Tensor:
    """Return the result y, with the mask of the operand x if Keras's result is x itself."""
    if y is x and re.fullmatch(_RETURN_INPUT, path):
        return layer.masked(x, layer.model.masks[x])
    require(
        layer.on_tensorflow or path in _COPY_INPUT or not changes_nothing(x, y),
        "it leaves a masked tensor as it is, and backends differ on whether the mask stays",
        "Remove the call to keep the mask, or put ops.copy before it to drop the mask, and save "
        "the model again. Or, if the model ran on TensorFlow, pass --backend tensorflow.",
    )
    return Identity()(y) if y is x else y


def changes_nothing(x: Tensor, y: Tensor) -> bool:
    """Whether y is x, or x cut or reshaped to the shape that it has. JAX may return x for that."""
    if y is x or y.producer is None or y.producer.inputs[:1] != [x]:
        return y is x
    op = y.producer.op
    reverses = isinstance(op, Slice) and any(step < 0 for _, _, step in op.windows)
    return isinstance(op, _KEEP_ORDER) and y.shape == x.shape and not reverses


def _was_list_of_one(layer: KerasLayer, entry: TableFunction) -> bool:
    """Whether a tensor was saved as a list of one, which only later releases record."""
    nodes = layer.config.get("inbound_nodes")
    if nodes and layer.config["class_name"] == "TFOpLambda" and layer.since(2, 6):
        return not isinstance(next(iter(nodes[0]), ""), str)
    return next(iter(entry.kinds.values()), "").startswith("Sequence")


def _arguments_of(config: Config, arguments: list[Any]) -> list[Any]:
    """Return a graph node's arguments: its input tensors, merged with its stored constants."""
    if config["class_name"] != _GRAPH_NODE:
        return arguments
    inputs = list(arguments[0]) if isinstance(arguments[0], list) else arguments[:1]
    constants = config["config"].get("constants") or {}
    for position in sorted(constants, key=int):
        inputs.insert(int(position), decode(constants[position]))
    if listed := config["config"]["node_def"].get("attr", {}).get("N"):  # so many form a list
        inputs[: _attribute(listed)] = [inputs[: _attribute(listed)]]
    return inputs


def _attribute(value: dict[str, Any]) -> Any:
    """Read an AttrValue in protobuf's JSON form, where integers are strings."""
    [(kind, content)] = value.items()
    if kind == "list":
        return [_attribute({key: item}) for key, items in content.items() for item in items]
    if kind == "type":
        name = content.removeprefix("DT_").lower()
        return _TYPE_NAMES.get(name, name)
    if kind == "s":
        return base64.b64decode(content).decode(errors="replace")
    return int(content) if kind == "i" else content
