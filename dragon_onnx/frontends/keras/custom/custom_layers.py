"""Lower a custom layer or activation by running the user's code on symbols."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from dragon_onnx.core.graph import FLOAT, Tensor
from dragon_onnx.frontends.keras.custom.custom_objects import custom_objects
from dragon_onnx.frontends.keras.custom.later_changes import require_unassigned
from dragon_onnx.frontends.keras.custom.stock_layers import names_in
from dragon_onnx.frontends.keras.custom.stored_weights import run_with_weights
from dragon_onnx.frontends.keras.custom.tracking import Run, Tracker, active_run, layers_within
from dragon_onnx.frontends.keras.custom.user_layers import UserLayer, parameters_of
from dragon_onnx.frontends.keras.encoding import Config, decode, find
from dragon_onnx.frontends.keras.functions.creation import require_fixed
from dragon_onnx.frontends.keras.functions.masks import in_order, require_seen_masks
from dragon_onnx.frontends.keras.functions.symbols import (
    Dimension,
    Symbol,
    TensorShape,
    lowering,
    wrap,
)
from dragon_onnx.frontends.keras.functions.table import unsupported
from dragon_onnx.frontends.keras.layer import KerasLayer, UnknownMask
from dragon_onnx.frontends.keras.op_layers import settings_of
from dragon_onnx.frontends.keras.policies import require_float32
from dragon_onnx.frontends.keras.table import suppliers
from dragon_onnx.lowering.source import Log
from dragon_onnx.ops.checks import require


def custom_class(layer: KerasLayer, config: Config) -> type[UserLayer] | None:
    find_class = custom_objects(layer).layer_class
    return find_class(str(config.get("registered_name"))) or find_class(config["class_name"])


def custom_layer(layer: KerasLayer, *arguments: Any) -> list[Tensor] | None:
    if (kind := custom_class(layer, layer.config)) is None:
        return None
    if layer.config.get("lacks_settings"):
        named = set(parameters_of(kind.__init__)) - {"self", "name", "args", "kwargs"}
        require(
            not named or kind.__init__ is UserLayer.__init__,
            f"the file does not record the arguments that it was made with: {sorted(named)}",
            "In the custom objects, replace those parameters of its __init__ with their values.",
        )
    shapes = decode((layer.config.get("build_config") or {}).get("input_shape"))
    if isinstance(shapes, list) and [type(x) for x in shapes] in ([list], [tuple]):
        # Keras 2 records a call on a list of one tensor as a call on that tensor.
        arguments = (*([x] if isinstance(x, Tensor) else x for x in arguments[:1]), *arguments[1:])
    return lower_class(layer, lambda: kind.from_config(settings_of(layer.config)), arguments)


def lower_class(
    layer: KerasLayer, make: Callable[[], UserLayer], arguments: tuple[Any, ...]
) -> list[Tensor]:
    """Run the user's layer twice: to find which weights it takes, and then with those."""
    objects, config = custom_objects(layer), layer.config
    if not layer.model.release.is_standalone:
        require_float32(config["config"], layer.model.options)
    # From Keras 2.4 on, the layer's own `autocast` decides. Standalone Keras casts nothing.
    is_cast = not (layer.since(2, 4) or layer.model.release.is_standalone)
    arguments = _with_own_masks(layer, arguments).prepared(arguments, FLOAT if is_cast else None)
    keywords = {key: x for key, x in layer.keywords.items() if key != "training"}
    if keywords.get("mask") is None and (layer.role or layer.since(3, 0)):
        keywords.pop("mask", None)  # a wrapper or Keras 3 put it there, and not the user
    if layer.model.release.is_standalone and layer.is_training:
        keywords["training"] = True
    calls = [*_earlier_call(layer, (arguments, keywords)), (arguments, keywords)]

    def run(layer: KerasLayer, state: Run) -> tuple[UserLayer, Any]:
        with objects.running(layer), state.active():
            made = make()
            if made.trainable != (trainable := config["config"].get("trainable", made.trainable)):
                made.trainable = trainable
            _build_as_recorded(made, config, calls[0][0])
            for given, named in calls:
                results = made(*wrap(given), **wrap(named))
            return made, results

    apart = replace(layer, model=replace(layer.model, masks=dict(layer.model.masks)), log=Log())
    surveyed, _ = run(apart, survey := Run(is_survey=True))
    with objects.running(layer), survey.active():
        if any(isinstance(x, Tracker) for x in surveyed._held()):
            require_seen_masks(layer, wrap(arguments))
        require_unassigned(surveyed, config["config"], objects.assignments)
        state = run_with_weights(layer, surveyed)
    with objects.running(apart), survey.active():
        before = _numbers_in(surveyed)
        surveyed(*wrap(arguments), **wrap(keywords))
        if changed := sorted(name for _, name, _ in _numbers_in(surveyed) - before):
            raise unsupported(f"changes its {changed[0]} at each call, which is not supported")
    made, results = run(layer, state)
    with lowering(layer):
        _require_alike(made, before)
    keeps_ordered = layer.since(3, 1) and "inbound_nodes" in config
    tensors = [y.tensor for y in find(in_order(results, keeps_ordered), Symbol)]
    require_fixed(layer, tensors, find((arguments, keywords), Tensor))
    return tensors


suppliers.append(custom_layer)


def _with_own_masks(layer: KerasLayer, arguments: tuple[Any, ...]) -> KerasLayer:
    """Leave out the call's `mask`, which goes to the code and not onto the input.

    It may be an attention mask. But Keras 3 records an input's own there, which we may not know.
    """
    carried = (layer.model.masks.get(x) for x in find(arguments, Tensor))
    if layer.since(3, 0) and any(isinstance(mask, UnknownMask) for mask in carried):
        return layer
    return replace(layer, keywords={key: x for key, x in layer.keywords.items() if key != "mask"})


def _earlier_call(layer: KerasLayer, call: Any) -> list[Any]:
    """Return a shared layer's first call, if it had other shapes: Keras builds a layer once."""
    if not layer.first_result:
        layer.model.first_calls[id(layer.config)] = call
    first = layer.model.first_calls.get(id(layer.config))
    if first is None:
        require(
            "build_config" in layer.config,
            "Keras builds it at its first call, which the outputs do not need",
            f"Add --output {layer.first_result}, or save the model as .keras.",
        )
        return []
    one, other = ([x.shape for x in find(given, Tensor)] for given in (first, call))
    return [] if one == other else [first]


def _build_as_recorded(made: UserLayer, config: Config, arguments: tuple[Any, ...]) -> None:
    """Build the layer for the shape that a .keras file records, which may not be its input's."""
    shape: Any = (config.get("build_config") or {}).get("input_shape")
    if made.built or not arguments or not isinstance(x := arguments[0], Tensor):
        return
    is_plain = isinstance(shape, list) and all(isinstance(n, int | None) for n in shape)
    if is_plain and len(shape) == x.rank and len(parameters_of(made.build)) == 1:
        with active_run().calling(made._record.number):
            made.build(TensorShape(None if n is None else Dimension(n) for n in shape))
        made.built = True


def _numbers_in(layer: Tracker) -> set[tuple[int, str, str]]:
    """Return a layer's numeric attributes, to detect one that counts its calls."""
    numbers = set()
    for one in layers_within(layer):
        own = vars(one).items()
        numbers |= {
            (one._record.number, name, repr(x)) for name, x in own if isinstance(x, int | float)
        }
    return {number for number in numbers if number[1] not in ("built", "autocast")}


def _require_alike(made: Tracker, surveyed: set[tuple[int, str, str]]) -> None:
    """Refuse a layer that computes with a count of its class's instances."""
    layers = {x._record.number: x for x in layers_within(made)}
    for number, name, _ in sorted(_numbers_in(made) - surveyed):
        code = getattr(getattr(layers[number], "call", None), "__code__", None)
        if code and name in names_in(code) and any(x[:2] == (number, name) for x in surveyed):
            raise unsupported(f"gets another {name} each time it is made, which is not supported")


def custom_activation(layer: KerasLayer, x: Tensor, name: str) -> Tensor | None:
    if (function := custom_objects(layer).function(name, layer)) is None:
        return None
    if not isinstance(y := function(Symbol(x)), Symbol):
        raise unsupported(f"has the activation {name!r}, which returns what is not a tensor")
    require_fixed(layer, [y.tensor], [x])
    return y.tensor
