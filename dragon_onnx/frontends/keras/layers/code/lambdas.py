"""The Lambda layer. Its code is read, and never run."""

from __future__ import annotations

import base64
import binascii
import builtins
from functools import lru_cache, partial
from typing import Any

import numpy as np

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.problems import Code
from dragon_onnx.formats.bytecode import Body, read_function
from dragon_onnx.frontends.keras.encoding import decode, find
from dragon_onnx.frontends.keras.layer import Layer
from dragon_onnx.frontends.keras.layers.code import masks
from dragon_onnx.frontends.keras.layers.code.custom_objects import custom_objects
from dragon_onnx.frontends.keras.layers.code.functions import FUNCTIONS, unsupported
from dragon_onnx.frontends.keras.layers.code.interpreter import Cell, Function, Machine
from dragon_onnx.frontends.keras.layers.code.python import BUILTINS, Allowed
from dragon_onnx.frontends.keras.layers.code.symbols import Part, call, lowering, wrap
from dragon_onnx.frontends.keras.layers.code.user_layers import parameters_of
from dragon_onnx.frontends.keras.table import STOCK_PACKAGES, keras_layer, plugin_line

# A file holds no globals. These are what the names conventionally mean.
_MODULES = {
    **{name: name for name in ("K", "tf", "np", "keras", "tensorflow", "numpy", "math")},
    "backend": "K",
}
# In Keras 3, `K` is either `keras.ops` or TensorFlow's old backend. They differ in these functions,
_UNLIKE = ("repeat", "hard_sigmoid")
# and in these unless the axis is given.
_OTHER_AXIS = ("concatenate", "argmax", "argmin", "cumsum")

_read_function = lru_cache(maxsize=64)(read_function)


@keras_layer(
    "Lambda",
    inert=(
        *("function_type", "module", "mask_type", "mask_module"),
        *("output_shape", "output_shape_type", "output_shape_module"),
    ),
)
def lambda_layer(
    layer: Layer, inputs: Any, *, function: Any, arguments: Any = None
) -> list[Tensor]:
    """Its code is read and never run; see [Code in Keras models](keras-code.md)."""
    settings, machine = layer.config["config"], Machine(partial(_global_named, layer))
    given = wrap(inputs)
    mask = masks.masks_of(layer, given)
    try:
        with lowering(layer):
            compute = _function(layer, function, settings.get("function_type"), machine)
            keywords = _restored(arguments or {}, machine)
            if not isinstance(keywords, dict):
                raise _damaged()
            offered = {"mask": mask, "training": layer.is_training}
            if layer.model.release.is_standalone:
                del offered["training"]
            takes = (
                compute.body.positional if isinstance(compute, Function) else parameters_of(compute)
            )
            keywords |= {name: value for name, value in offered.items() if name in takes}
            results = compute(given, **keywords)
            new_masks = None
            if (of_mask := decode(settings.get("mask"))) is not None:
                new_masks = _function(layer, of_mask, settings.get("mask_type"), machine)(
                    given, mask
                )
            return masks.with_masks(layer, given, results, new_masks)
    except ModelError as error:
        raise _explained(error, layer, machine.read, len(find(inputs, Tensor))) from error


def _explained(error: ModelError, layer: Layer, read: str, inputs: int) -> ModelError:
    problem, name = error._problems[0], str(layer.config["config"].get("name"))
    advice = plugin_line("keras_layer", name, inputs)
    return type(error)(
        problem.message + (f". As far as it was read: {read}" if read else ""),
        f"{problem.hint} Or {advice}" if problem.hint else f"To supply it yourself, {advice}",
        problem.code,
    )


def _damaged() -> ModelError:
    return ModelError("its function is not stored as Keras stores one", code=Code.DAMAGED_FILE)


def _function(layer: Layer, stored: Any, kind: str | None, machine: Machine) -> Any:
    """Make a function of what any era of Keras stores for one."""
    if isinstance(stored, dict) and stored.get("class_name") == "function":
        return _named(layer, str(stored.get("config")), str(stored.get("module")))
    if isinstance(stored, str) and kind != "lambda":
        return _named(layer, stored, None)
    return _from_code(stored, machine)


def _named(layer: Layer, name: str, module: str | None) -> Any:
    top, *rest = (module or "").split(".")
    if top in STOCK_PACKAGES:
        family = next((part for part in ("ops", "activations") if part in rest), "tf")
        if (top == "tensorflow" or family != "tf") and f"{family}.{name}" in FUNCTIONS:
            return partial(call, f"{family}.{name}")
    if function := custom_objects(layer).function(name, layer):
        return function
    raise ModelError(
        f"the file holds only the name of its function {name!r}",
        "Name the file that defines it with --custom-objects.",
        Code.UNSUPPORTED_LAYER,
    )


def _from_code(stored: Any, machine: Machine) -> Function:
    if isinstance(stored, dict) and isinstance(record := stored.get("config"), dict):
        parts = [record.get(key) for key in ("code", "defaults", "closure")]
        stored = decode(record.get("value", parts))
    stored = [stored, None, None] if isinstance(stored, str) else stored
    if not (isinstance(stored, list | tuple) and len(stored) == 3 and isinstance(stored[0], str)):
        raise _damaged()
    defaults, closure = (_restored(values or (), machine) for values in stored[1:])
    if not (isinstance(defaults, list | tuple) and isinstance(closure, list | tuple)):
        raise _damaged()
    return Function(_body(stored[0]), machine, tuple(defaults), closure=tuple(map(Cell, closure)))


def _body(text: str) -> Body:
    """The bytes are in base64 since Keras 2.1.2."""
    try:
        data = text.encode("raw_unicode_escape") if "\0" in text else base64.b64decode(text)
    except (binascii.Error, ValueError) as error:
        raise _damaged() from error
    return _read_function(data)


def _restored(value: Any, machine: Machine) -> Any:
    """Return a copy of stored values, with their arrays and lambdas."""
    if isinstance(value, list | tuple):
        return type(value)(_restored(item, machine) for item in value)
    if not isinstance(value, dict):
        return value
    if value.get("class_name") == "__lambda__":
        return _from_code(value, machine)
    if value.get("type") == "ndarray":
        try:
            return np.array(value["value"], float if find(value, float) else int)
        except (ValueError, TypeError, KeyError, OverflowError) as error:
            raise _damaged() from error
    return {key: _restored(item, machine) for key, item in value.items()}


def _global_named(layer: Layer, name: str) -> Any:
    is_keras3 = layer.model.major_version > 2
    found = custom_objects(layer).global_named(name, layer)
    if found is not NotImplemented:
        return found if isinstance(found, Part) or not callable(found) else Allowed(found)
    if name == "K" and is_keras3:
        return Part("K", _either_backend)
    if name in _MODULES or (name == "ops" and is_keras3):
        return Part(_MODULES.get(name, name))
    if name in BUILTINS:
        return BUILTINS[name]
    if name in vars(builtins):
        raise unsupported(f"uses {name}, which is not supported")
    raise ModelError(
        f"it uses the global {name!r}, which the file does not hold",
        "Name the file that defines it with --custom-objects.",
        Code.UNSUPPORTED_LAYER,
    )


def _either_backend(path: str) -> Any:
    owner, _, name = path.partition(".")
    if owner != "K":
        return NotImplemented

    def function(*arguments: Any, **keywords: Any) -> Any:
        if name in _UNLIKE or (
            name in _OTHER_AXIS and len(arguments) < 2 and "axis" not in keywords
        ):
            raise ModelError(
                f"{path} differs between keras.ops and tf.keras.backend, and `K` may be either",
                "Name a file that imports K with --custom-objects.",
                Code.AMBIGUOUS,
            )
        return call(path if path in FUNCTIONS else f"ops.{name}", *arguments, **keywords)

    is_shared = f"ops.{name}" in FUNCTIONS
    return Allowed(function) if is_shared else NotImplemented
