"""The Lambda layer. Its code is read, and never run."""

from __future__ import annotations

import base64
import binascii
from functools import lru_cache, partial
from typing import Any

import numpy as np

from dragon_onnx.core.errors import ModelError, reword
from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.problems import Code
from dragon_onnx.formats.bytecode import FunctionBody, read_function
from dragon_onnx.frontends.keras.custom.custom_objects import custom_objects
from dragon_onnx.frontends.keras.custom.user_layers import parameters_of
from dragon_onnx.frontends.keras.encoding import decode, find, substitute
from dragon_onnx.frontends.keras.functions import masks
from dragon_onnx.frontends.keras.functions.creation import require_fixed
from dragon_onnx.frontends.keras.functions.limits import with_few_tensors
from dragon_onnx.frontends.keras.functions.plain_values import weigh
from dragon_onnx.frontends.keras.functions.symbols import Symbol, lowering, wrap
from dragon_onnx.frontends.keras.functions.table import unsupported
from dragon_onnx.frontends.keras.lambdas import losses
from dragon_onnx.frontends.keras.lambdas.conventions import (
    NAME_THE_FILE,
    global_named,
    installed_module,
    module_named,
    stock_function,
)
from dragon_onnx.frontends.keras.lambdas.interpreter import Cell, CodeFunction, Machine
from dragon_onnx.frontends.keras.layer import KerasLayer, original
from dragon_onnx.frontends.keras.policies import Floats
from dragon_onnx.frontends.keras.table import STOCK_PACKAGES, keras_layer, plugin_line
from dragon_onnx.ops.elementwise import Identity

_read_function = lru_cache(maxsize=64)(read_function)


@keras_layer(
    "Lambda",
    inert=(
        *("function_type", "module", "mask_type", "mask_module"),
        *("output_shape", "output_shape_type", "output_shape_module"),
    ),
    floats=Floats.POLICY,
)
def lambda_layer(
    layer: KerasLayer, inputs: Any, *, function: Any, arguments: Any = None
) -> list[Tensor]:
    """Its code is read and never run."""
    settings, machine = layer.config["config"], Machine(partial(global_named, layer), module_named)
    try:
        with lowering(layer), with_few_tensors():
            compute = _function(layer, function, settings.get("function_type"), machine)
            body = compute.body if isinstance(compute, CodeFunction) else None
            if body and body.free:
                losses.require_own_closure(layer)
            given = wrap(losses.as_called(layer, inputs, body))
            mask = masks.masks_of(layer, given)
            given = substitute(given, Symbol, partial(_as_cast, layer))
            if isinstance(arguments, slice):  # they have the names under which a slice is stored
                arguments = {key: getattr(arguments, key) for key in ("start", "stop", "step")}
            keywords = _restored(layer, arguments or {}, machine, is_marked=bool(body))
            if not isinstance(keywords, dict):
                raise _damaged()
            offered = {"mask": mask, "training": layer.is_training}
            if layer.model.release.is_standalone:
                del offered["training"]
            takes = body.positional if body else parameters_of(compute)
            keywords |= {name: value for name, value in offered.items() if name in takes}
            before = _state(compute, keywords)
            results = compute(given, **keywords)
            if _state(compute, keywords) != before:
                raise unsupported("changes a value that its next call would see")
            new_masks = None
            if (of_mask := decode(settings.get("mask"))) is not None:
                new_masks = _function(layer, of_mask, settings.get("mask_type"), machine)(
                    given, mask
                )
            tensors = masks.with_masks(layer, given, results, new_masks)
            require_fixed(layer, tensors, find(inputs, Tensor))
            return tensors
    except ModelError as error:
        _explain(error, layer, machine.read, len(find(inputs, Tensor)))
        raise


def lambda_activation(layer: KerasLayer, x: Tensor, stored: dict[str, Any]) -> Tensor:
    """Apply an `activation=lambda ...`, whose code a .keras file holds."""
    machine = Machine(partial(global_named, layer), module_named)
    with lowering(layer), with_few_tensors():
        compute = _function(layer, stored, "lambda", machine)
        before, y = _state(compute, {}), compute(Symbol(x))
        if _state(compute, {}) != before:
            raise unsupported("changes a value that its next call would see")
    if not isinstance(y, Symbol):
        raise unsupported("has an activation that returns what is not a tensor")
    require_fixed(layer, [y.tensor], [x])
    return y.tensor


def _as_cast(layer: KerasLayer, x: Symbol) -> Symbol:
    """In Keras 2, an input that this layer has cast to its policy's type carries no mask."""
    has_mask = layer.model.major_version == 2 and x.tensor in layer.model.masks
    is_cast = has_mask and original(x.tensor) not in map(original, layer.uncast)
    return Symbol(Identity()(x.tensor)) if is_cast else x


def _state(function: Any, keywords: dict[str, Any]) -> str:
    """Describe the values that last from one call to the next."""
    kept = [keywords]
    if isinstance(function, CodeFunction):
        kept += [*function.defaults, *(cell.value for cell in function.closure)]
    weigh(kept)
    return repr(kept)


def _explain(error: ModelError, layer: KerasLayer, read: str, inputs: int) -> None:
    problem, name = error._problems[0], str(layer.config["config"].get("name"))
    advice = plugin_line("keras_layer", name, inputs)
    reword(
        error,
        problem.message + (f". As far as it was read: {read}" if read else ""),
        f"{problem.hint} Or {advice}" if problem.hint else f"To supply it yourself, {advice}",
    )


def _damaged() -> ModelError:
    return ModelError("its function is not stored as Keras stores one", code=Code.DAMAGED_FILE)


def _function(layer: KerasLayer, stored: Any, kind: str | None, machine: Machine) -> Any:
    """Make a function of what any era of Keras stores for one."""
    if isinstance(stored, dict) and stored.get("class_name") == "function":
        return _named(layer, str(stored.get("config")), str(stored.get("module")))
    if isinstance(stored, str) and kind != "lambda":
        return _named(layer, stored, "")
    function = _from_code(layer, stored, machine)
    module = installed_module(function.body.file)
    if found := stock_function(module, function.body.name):
        return found
    if module.startswith(("tensorflow.python.util.", "keras_applications", "keras.applications")):
        raise unsupported(
            f"wraps a function of {layer.config['config'].get('module') or module}, and the file "
            "does not record which"
        )
    return function


def _named(layer: KerasLayer, name: str, module: str) -> Any:
    if found := stock_function(module, name):
        return found
    if function := custom_objects(layer).function(name, layer):
        return function
    if module.partition(".")[0] in STOCK_PACKAGES:
        raise unsupported(f"wraps {module}.{name}, which is not supported")
    raise ModelError(
        f"the file holds only the name of its function {name!r}",
        NAME_THE_FILE,
        Code.UNSUPPORTED_LAYER,
    )


def _from_code(layer: KerasLayer, stored: Any, machine: Machine) -> CodeFunction:
    if isinstance(stored, dict) and isinstance(record := stored.get("config"), dict):
        parts = [record.get(key) for key in ("code", "defaults", "closure")]
        stored = decode(record.get("value", parts))
    stored = [stored, None, None] if isinstance(stored, str) else stored
    if not (isinstance(stored, list | tuple) and len(stored) == 3 and isinstance(stored[0], str)):
        raise _damaged()
    defaults, closure = (_restored(layer, values or (), machine) for values in stored[1:])
    if not (isinstance(defaults, list | tuple) and isinstance(closure, list | tuple)):
        raise _damaged()
    body = _body(layer, stored[0])
    return CodeFunction(body, machine, tuple(defaults), closure=tuple(map(Cell, closure)))


def _body(layer: KerasLayer, text: str) -> FunctionBody:
    """Decode a function's bytes, which are base64 since Keras 2.1.2. Only tf.keras alters them."""
    try:
        data = text.encode("raw_unicode_escape") if "\0" in text else base64.b64decode(text)
    except (binascii.Error, ValueError) as error:
        raise _damaged() from error
    return _read_function(data, "\0" not in text and layer.model.release.is_standalone)


def _restored(layer: KerasLayer, value: Any, machine: Machine, is_marked: bool = True) -> Any:
    """Return a copy of stored values, with their arrays and lambdas.

    `is_marked` gives each list a class that tells what else it may have been.
    """
    if isinstance(value, list | tuple):
        kind: type = type(value)
        if is_marked and isinstance(value, list):
            keeps_arrays = layer.model.major_version > 2 or "build_config" in layer.config
            kind = losses.ListOrTuple if keeps_arrays else losses.ListOrArray
        return kind(_restored(layer, item, machine, is_marked) for item in value)
    if not isinstance(value, dict):
        return value
    if value.get("class_name") == "__lambda__":
        return _from_code(layer, value, machine)
    if value.get("class_name") == "__bytes__":
        raise unsupported("is given bytes, which are not supported")
    if value.get("type") == "ndarray":
        try:
            return np.array(value["value"], _element_type(value["value"]))
        except (ValueError, TypeError, KeyError, OverflowError) as error:
            raise _damaged() from error
    losses.require_text_keys(value)
    return {key: _restored(layer, item, machine, is_marked) for key, item in value.items()}


def _element_type(items: Any) -> type:
    return float if find(items, float) else bool if find(items, bool) else int
