"""What a file does not record of a Lambda. Code whose result depends on it is refused."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.problems import Code
from dragon_onnx.core.sizes import is_dynamic
from dragon_onnx.formats.bytecode import FunctionBody
from dragon_onnx.frontends.keras.encoding import dicts_in, find
from dragon_onnx.frontends.keras.layer import KerasLayer


def _lost(what: str, hint: str) -> ModelError:
    return ModelError(what, hint, Code.AMBIGUOUS)


def maybe_tuple() -> ModelError:
    return _lost(
        "it needs to know whether a list in the file was a tuple, and Keras stores both alike",
        "Apply tuple() to the value in the function, and save the model again.",
    )


def _maybe_array(symbol: str) -> ModelError:
    return _lost(
        f"it uses {symbol} on a list in the file, which may have been an array of NumPy's",
        "Apply np.array() or list() to the value in the function, or save the model as .keras.",
    )


class ListOrTuple(list[Any]):
    """A list in the file's JSON."""

    def __getitem__(self, key: Any) -> Any:
        found = super().__getitem__(key)
        return type(self)(found) if isinstance(key, slice) else found

    def __eq__(self, other: object) -> bool:
        if isinstance(other, tuple) and list(self) == list(other):
            raise maybe_tuple()
        return list(self) == other

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = None


class ListOrArray(ListOrTuple):
    """One of Keras 2, which also stores arrays so, except in a .keras file."""


def require_no_array(symbol: str, a: Any, b: Any) -> None:
    """Refuse what a list and an array do differently. Lists of integers may join, as shapes do."""
    for stored, other in ((a, b), (b, a)):
        if isinstance(stored, ListOrArray):
            has_floats = bool(find(stored, float))
            repeats = symbol == "*" and isinstance(other, int | np.integer)
            joins = symbol == "+" and isinstance(other, list | tuple)
            compares = symbol in ("==", "!=") and isinstance(other, int | float)
            if (repeats and find(stored, int)) or (has_floats and (repeats or joins or compares)):
                raise _maybe_array(symbol)


def require_text_keys(stored: dict[str, Any]) -> None:
    for key in stored:
        if re.fullmatch(r"-?\d[\d.e+-]*|true|false|null", str(key)):
            raise _lost(
                f"a dict in the file has the key {key!r}, and Keras stores every key as a string",
                "Use a list, or names as keys, and save the model again.",
            )


def as_called(layer: KerasLayer, inputs: Any, body: FunctionBody | None) -> Any:
    """Restore a list of one tensor. Keras 2 stores the call `layer([x])` as `layer(x)`."""
    tensors = find(inputs, Tensor)
    if layer.model.major_version > 2 or len(tensors) != 1 or "inbound_nodes" not in layer.config:
        return inputs
    built = (layer.config.get("build_config") or {}).get("input_shape")
    if isinstance(built, list):
        nested: Any = tensors[0]
        while len(built) == 1 and isinstance(built[0], list):
            nested, built = [nested], built[0]
        return nested if isinstance(nested, list) else inputs
    if body and inputs is tensors[0] and is_dynamic(*inputs.shape[:1]) and _reads_only_first(body):
        raise _lost(
            "it takes item 0 of its input, and the file does not record whether that was a "
            "tensor or a list of one tensor",
            "For a tensor, fix the batch size with --input. For a list, save the model as .keras.",
        )
    return inputs


def _reads_only_first(body: FunctionBody) -> bool:
    """Whether the code uses its input as `x[0]`, and in no other way until it assigns to it."""
    steps, uses = body.instructions, []
    for place, step in enumerate(steps):
        if step.op in ("load", "cell", "store") and (step.argument,) == body.positional[:1]:
            if step.op == "store":
                break
            key, use, *_ = *steps[place + 1 : place + 3], step, step
            index = body.constants[key.argument] if key.op == "constant" else key.argument
            uses.append(key.op in ("constant", "value") and index == 0 and use.argument == "[]")
    return bool(uses) and all(uses)


def require_own_closure(layer: KerasLayer) -> None:
    """Before TensorFlow 2, a Lambda made in a loop used the loop's variable as it was then.

    The file has only the last value, so the layers of such a loop look the same.
    """
    if layer.since(2, 4) or not layer.config.get("inbound_nodes"):
        return
    calls = {
        x["config"].get("name"): (
            *(x["config"].get(key) for key in ("function", "arguments")),
            x["inbound_nodes"],
        )
        for x in dicts_in(layer.model.config)
        if x.get("class_name") == "Lambda" and "inbound_nodes" in x
    }
    own = calls.pop(layer.config["config"].get("name"), None)
    if twin := next((name for name, call in calls.items() if call == own), None):
        raise _lost(
            f"it has the same code, closure and input as {twin!r}. They were probably made in a "
            "loop, and Keras stores only the last value of the loop's variable",
            "Pass that variable in `arguments` or as a default, and save the model again.",
        )
