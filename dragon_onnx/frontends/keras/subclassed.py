"""Plan a subclassed model as one call of its class, which the user's custom objects define."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import Any

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.graph import FLOAT, TYPES, Tensor
from dragon_onnx.core.problems import Origin
from dragon_onnx.frontends.keras.encoding import Config, decode
from dragon_onnx.frontends.keras.io.variables import Tree, Variables
from dragon_onnx.frontends.keras.io.weight_lists import RESAVE_HINT
from dragon_onnx.frontends.keras.layer import Model, lower_call
from dragon_onnx.frontends.keras.topology import LayerCall, Name, Plan
from dragon_onnx.lowering.inputs import OPEN_BATCH, OPEN_SIZES
from dragon_onnx.lowering.source import Log, Request
from dragon_onnx.ops.checks import require

Inputs = dict[str, dict[str, Any]]  # the settings that an InputLayer would have, by name


def subclassed_plan(config: Config, variables: Variables, model: Model, request: Request) -> Plan:
    """The file has no names for the inputs, so the request may give them, in their order."""
    require(
        isinstance(variables, Tree),
        "the weights of a subclassed model are not read from the layout of .h5",
        RESAVE_HINT,
    )
    name = str(config["config"].get("name") or config.get("name") or "model")
    asked, inputs = list(request.shapes), Inputs()
    arguments, keywords = _call_of(config, model, inputs, [])
    if asked and not inputs.keys() & asked and len(inputs) in (0, len(asked)):
        arguments, keywords = _call_of(config, model, inputs := {}, asked)
    if is_unrecorded := not inputs:
        inputs = {key: {} for key in asked or ["input_1"]}
        arguments = [list(map(Name, inputs)) if len(inputs) > 1 else Name(*inputs)]
    for key, settings in inputs.items():
        settings.setdefault("dtype", request.dtypes.get(key, FLOAT).name)
    call = LayerCall(name, config, variables, arguments, keywords, [name], is_whole_model=True)
    count = _count_results(call, inputs, model, request)
    if is_unrecorded and asked and not count:  # the code may take them by name
        by_name = replace(call, arguments=[{key: Name(key) for key in asked}])
        if count := _count_results(by_name, inputs, model, request):
            call = by_name
    if "saved_inputs" in config:  # as a SavedModel's signature names them
        call.results = [f"output_{i + 1}" for i in range(count or 1)]
    else:
        call.results += [f"{name}:{i}" for i in range(1, count)]
    return Plan([call], inputs, list(call.results))


def _call_of(
    config: Config, model: Model, inputs: Inputs, names: list[str]
) -> tuple[list[Any], dict[str, Any]]:
    """Return the recorded call's arguments and keywords, and add its tensors to `inputs`."""

    def tensor(shape: Any, key: str | None, **settings: Any) -> Name:
        name = names[len(inputs)] if names else key or f"input_{len(inputs) + 1}"
        require(name not in inputs, f"two of the model's inputs are called {name!r}")
        inputs[name] = {"batch_shape": [None, *shape[1:]] if shape else None, **settings}
        return Name(name)

    def named(value: Any, key: str | None = None) -> Any:
        if isinstance(value, dict) and value.get("class_name") == "TypeSpec":
            require(value["type_spec"] == "tf.TensorSpec", "an input is not a dense tensor")
            shape, dtype, own = decode(value["serialized"])
            return tensor(shape, own or key, dtype=dtype)
        if isinstance(value, dict):
            made = {own: named(value[own], own) for own in sorted(value)}
            # JAX's `predict` sorts a dict, and Keras 2 leaves it in the caller's order.
            return {own: made[own] for own in value} if model.major_version == 2 else made
        if not isinstance(value, list | tuple):
            return value
        is_shape = all(isinstance(size, int | None) for size in value)
        return tensor(value, key) if is_shape else list(map(named, value))

    built = decode(config.get("build_config") or {})
    if config.get("saved_inputs"):
        arguments, keywords = decode(config["saved_inputs"])
        return list(map(named, arguments)), named(keywords)
    if shapes := built.get("shapes_dict"):
        keys = {key.removesuffix("_shape"): shape for key, shape in shapes.items()}
        return [], {key: named(shape, key) for key, shape in keys.items()}
    return [named(built.get("input_shape"))], {}


def _count_results(call: LayerCall, inputs: Inputs, model: Model, request: Request) -> int:
    """Run the code once. If that fails, return 0: the real lowering says why."""
    values = {}
    for name, settings in inputs.items():
        shape = request.shapes.get(name) or settings.get("batch_shape")
        if shape is None or settings["dtype"] not in TYPES:
            return 0
        usual = (OPEN_BATCH, *[OPEN_SIZES[0]] * len(shape))
        sizes = tuple(n if isinstance(n, int) else other for n, other in zip(shape, usual))
        values[name] = Tensor(sizes, TYPES[settings["dtype"]], name)
    apart = Model(
        model.release, model.weights_title, model.options, model.data_formats, model.config
    )
    with suppress(ModelError):
        origin = Origin("layer", call.name, call.layer["class_name"])
        return max(len(lower_call(call, values, origin, apart, Log())), 1)
    return 0
