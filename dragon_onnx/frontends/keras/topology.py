"""Flatten a model's configuration into a list of calls of plain layers."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

from dragon_onnx.core import limits
from dragon_onnx.core.errors import ModelError
from dragon_onnx.frontends.keras.encoding import (
    MODEL_CLASSES,
    Config,
    Ref,
    decode,
    find,
    layers_of,
    name_of,
    substitute,
)
from dragon_onnx.frontends.keras.io.variables import Listed, Variables
from dragon_onnx.frontends.keras.io.weight_lists import holds_custom

# Unlike the Identity layer, this passes a mask on in every release. It keeps its input's type.
IDENTITY: Config = {
    "class_name": "Activation",
    "config": {"trainable": False, "activation": None, "dtype": None},
}

Key = tuple[str, int]  # a layer's name, and which of its calls
Nodes = dict[Key, tuple[list[Any], dict[str, Any]]]
Layout = tuple[Nodes, dict[Ref, dict[str, Any]], list[Ref]]


class Name(str):
    """Stands for a tensor among a call's arguments."""

    __slots__ = ()


@dataclass
class LayerCall:
    name: str
    layer: Config
    variables: Variables
    arguments: list[Any]
    keywords: dict[str, Any]
    results: list[str]
    outer_training: bool | None = None  # what the innermost model around it was told
    is_shared: bool = False
    first_result: str = ""  # for a later call of a shared layer, the result of the first
    is_whole_model: bool = False  # a subclassed one, so that every result is an output
    masked_input: dict[str, Any] | None = None  # settings of the nested input that gets its `mask`


@dataclass
class Plan:
    calls: list[LayerCall] = field(default_factory=list)
    inputs: dict[str, dict[str, Any]] = field(default_factory=dict)  # with their layers' settings
    outputs: list[str] = field(default_factory=list)


def check_nesting(depth: int) -> None:
    if depth > limits.MOST_NESTING:
        raise ModelError(f"models are nested deeper than the limit of {limits.MOST_NESTING}")


def name_layers(model: Config, stored: list[str], depth: int = 0) -> None:
    """Name a Sequential's custom layers whose settings lack a name, by the `stored` ones if any."""
    if model["class_name"] not in MODEL_CLASSES or not isinstance(model["config"], dict):
        return
    check_nesting(depth)
    layers = layers_of(model)
    if len(stored) < len(layers):
        layers = [x for x in layers if x["class_name"] != "InputLayer"]
    for position, layer in enumerate(layers):
        name_layers(layer, [], depth + 1)
        is_named = isinstance(layer["config"], list) or "name" in layer["config"] | layer
        if not is_named and "trainable" not in layer["config"]:
            made_up = f"{layer['class_name']}_{position}"
            layer["name"] = stored[position] if len(stored) == len(layers) else made_up


def plan_of(
    model: Config,
    variables: Variables,
    given: list[str] | None = None,
    prefix: str = "",
    depth: int = 0,
) -> Plan:
    """Flatten a model. `given` names a nested model's inputs; `prefix` goes before its names."""
    check_nesting(depth)
    layers = layers_of(model)
    by_name = {name_of(x): (x, own) for x, own in zip(layers, variables.of_layers(layers))}
    read_layout = _sequential if model["class_name"] == "Sequential" else _functional
    nodes, inputs, outputs = read_layout(model)
    plan, names = Plan(), {}
    if given is not None and len(given) != len(inputs):
        raise ModelError(
            f"the model {prefix[:-1]!r} takes {len(inputs)} inputs, but gets {len(given)}"
        )
    for position, (ref, settings) in enumerate(inputs.items()):
        names[ref] = ref.layer if given is None else given[position]
        if given is not None and (entry := by_name.get(ref.layer)):
            names[ref] = prefix + ref.layer
            arguments = [Name(given[position])]
            plan.calls.append(
                LayerCall(names[ref], _entry(entry[0]), Listed([]), arguments, {}, [names[ref]])
            )
        plan.inputs[names[ref]] = settings
    counts: dict[Key, int] = {}
    for ref in (*outputs, *find(list(nodes.values()), Ref)):
        if ref[:2] not in nodes and ref not in inputs:
            raise ModelError(
                f"the model's configuration uses a result of {ref.layer!r}, but lacks that call",
                "Keras 2 writes such .h5 files if nested models share a layer. Save it as .keras.",
            )
        counts[ref[:2]] = max(counts.get(ref[:2], 0), ref.position + 1)
    custom = {name_of(x) for x in layers if holds_custom(x)}
    for key in _in_running_order(nodes, outputs, custom):
        name = prefix + key[0] + (f"_call{key[1] + 1}" if key[1] else "")
        results = [name + (f":{i}" if i else "") for i in range(counts[key])]
        names.update((Ref(*key, i), result) for i, result in enumerate(results))
        arguments, keywords = substitute(nodes[key], Ref, lambda ref: Name(names[ref]))
        for word in ("inputs", "sequences"):
            arguments = [keywords.pop(word)] if word in keywords and not arguments else arguments
        call = LayerCall(name, *by_name[key[0]], arguments, keywords, results)
        is_model = call.layer["class_name"] in MODEL_CLASSES
        plan.calls += _calls_within(call, depth + 1) if is_model else [call]
    uses = Counter(id(call.layer) for call in plan.calls)
    firsts = {id(call.layer): call for call in reversed(plan.calls)}
    for call in plan.calls:
        first = firsts[id(call.layer)]
        call.is_shared = uses[id(call.layer)] > 1
        call.first_result = "" if call is first else first.results[0]
    plan.outputs = [names[ref] for ref in outputs]
    return plan


def _entry(layer: Config) -> Config:
    """Turn a nested model's InputLayer into a layer that is called on the model's argument."""
    settings = layer["config"]
    shape = settings.get("batch_shape") or settings.get("batch_input_shape")
    declared = {"declared_type": settings.get("dtype"), "declared_shape": shape}
    return {"class_name": "InputLayer", "module": "keras.layers", "config": declared}


def _calls_within(call: LayerCall, depth: int) -> list[LayerCall]:
    """Flatten the call of a nested model."""

    def copy(source: str, target: str, **keywords: Any) -> LayerCall:
        return LayerCall(call.name, IDENTITY, Listed([]), [Name(source)], keywords, [target])

    calls, given = [], find(_sorted(call.arguments[:1]), Name)
    masks = _sorted(call.keywords.get("mask"))
    masks = list(masks.values()) if isinstance(masks, dict) else masks
    if not isinstance(masks, list | tuple):
        masks = [None] * len(given) if masks is None else [masks]
    for position, mask in enumerate(masks if "mask" in call.keywords else ()):
        calls.append(copy(given[position], f"{call.name}/masked{position}", mask=mask))
        given[position] = calls[-1].results[0]
    plan = plan_of(call.layer, call.variables, given, f"{call.name}/", depth)
    for masking, settings in zip(calls, plan.inputs.values()):
        masking.masked_input = settings
    if (training := call.keywords.get("training")) is not None:
        for inner in plan.calls:
            inner.outer_training = (
                training if inner.outer_training is None else inner.outer_training
            )
        for first in plan.calls[:1]:
            first.keywords = {"training": training, **first.keywords}
    return [*calls, *plan.calls, *map(copy, plan.outputs, call.results)]


def separate_outputs(plan: Plan) -> None:
    """Give each output its own name: a model may return one tensor several times."""
    for position, name in enumerate(list(plan.outputs)):
        if name in plan.outputs[:position]:
            plan.outputs[position] = copy = f"{name}_output{position + 1}"
            plan.calls.append(LayerCall(copy, IDENTITY, Listed([]), [Name(name)], {}, [copy]))


def with_training(calls: list[LayerCall], *, lingers: bool) -> list[LayerCall]:
    """Give each call its `training`. In Keras 3.16 it persists for all calls that run later."""
    settled, last = [], None
    for call in calls:
        training = call.keywords.get("training")
        if training is None:
            training = last if lingers else call.outer_training
        settled.append(replace(call, keywords={**call.keywords, "training": training}))
        last = training
    return settled


def _in_running_order(nodes: Nodes, outputs: list[Ref], custom: set[str]) -> list[Key]:
    """Order the calls as Keras does, deepest first. The order matters: one can remove a mask."""
    needs = {
        key: [ref[:2] for ref in find((_sorted(arguments), keywords), Ref)]
        for key, (arguments, keywords) in nodes.items()
    }
    depths: dict[Key, int] = {}
    layer_depths: dict[str, int] = {}
    for key in reversed(_after_their_needs(needs, [ref[:2] for ref in outputs])):
        depth = max(depths.get(key, 0), layer_depths.get(key[0], 0))
        depths[key] = layer_depths[key[0]] = depth
        for need in needs[key]:
            depths[need] = max(depths.get(need, 0), depth + 1)
    order = sorted((key for key in depths if key in nodes), key=lambda key: -depths[key])
    for name, number in order:  # a custom layer is built at its first call
        if number and name in custom and (name, 0) in depths:
            needs[name, number].append((name, 0))
    return _after_their_needs(needs, order)


def _after_their_needs(needs: dict[Key, list[Key]], wanted: list[Key]) -> list[Key]:
    finished: dict[Key, None] = {}
    started: set[Key] = set()
    pending = [(key, False) for key in reversed(wanted)]
    while pending:
        key, is_ready = pending.pop()
        if is_ready:
            finished[key] = None
        elif key in needs and key not in finished:
            if key in started:
                raise ModelError(f"the layer {key[0]!r} is part of a cycle")
            started.add(key)
            pending += [(key, True), *((need, False) for need in reversed(needs[key]))]
    return list(finished)


def _sequential(model: Config) -> Layout:
    layers = layers_of(model)
    has_input = layers[0]["class_name"] == "InputLayer"
    start = last = Ref(name_of(layers[0]) + ("" if has_input else "_input"), 0, 0)
    nodes: Nodes = {}
    uses: dict[str, list[Config]] = {}
    for layer in layers[has_input:]:
        earlier = uses.setdefault(name_of(layer), [])  # one layer may be added several times
        if earlier and earlier[0] != layer:
            raise ModelError(f"two different layers are called {name_of(layer)!r}")
        nodes[name_of(layer), len(earlier)] = [last], {}
        last = Ref(name_of(layer), len(earlier), 0)
        earlier.append(layer)
    return nodes, {start: declared_input(model)}, [last]


def declared_input(layer: Config) -> dict[str, Any]:
    """Return a Sequential's input, from its InputLayer, its first layer or its build shape."""
    settings = layer["config"]
    if layer["class_name"] not in MODEL_CLASSES:
        return dict(settings)
    built = settings.get("build_input_shape") if isinstance(settings, dict) else None
    built = built or (layer.get("build_config") or {}).get("input_shape")
    declared = declared_input(layers_of(layer)[0])
    return {**declared, "batch_input_shape": declared.get("batch_input_shape") or built}


def _functional(model: Config) -> Layout:
    settings = model["config"]
    by_name = {name_of(layer): layer for layer in settings["layers"]}
    stored = {
        (name, number): node
        for name, layer in by_name.items()
        for number, node in enumerate(layer.get("inbound_nodes", ()))
    }
    nodes: Nodes = {key: _node(node, by_name) for key, node in stored.items()}
    inputs, outputs = (
        find(decode(_sorted(settings[key]), by_name), Ref)
        for key in ("input_layers", "output_layers")
    )
    declared = {ref: by_name[ref.layer]["config"] for ref in inputs}
    # A nested model's own inputs may count as its first call. Keras 3 counts them only in the
    # list of outputs, and never a Sequential's; Keras 2 is consistent within a file.
    if any(map(_is_keras3, stored.values())):
        counted = {name for name, x in by_name.items() if x["class_name"] == "Functional"}
        return nodes, declared, _without_first_call(outputs, counted)
    counted = {name for name, x in by_name.items() if x["class_name"] in MODEL_CLASSES}
    counted -= {ref.layer for ref in (*outputs, *find(nodes, Ref)) if ref.call == 0}
    return _without_first_call(nodes, counted), declared, _without_first_call(outputs, counted)


def _without_first_call(value: Any, layers: set[str]) -> Any:
    def renumber(ref: Ref) -> Ref:
        return ref._replace(call=max(ref.call - 1, 0)) if ref.layer in layers else ref

    return substitute(value, Ref, renumber)


def _sorted(value: Any) -> Any:
    """Sort dicts of tensors by key, as Keras does to flatten them. A layer gets them unsorted."""
    if isinstance(value, dict):
        return {key: _sorted(value[key]) for key in sorted(value)}
    return list(map(_sorted, value)) if isinstance(value, list) else value


def _is_keras3(node: Any) -> bool:
    return isinstance(node, dict) and "args" in node


def _node(node: Any, layers: dict[str, Config]) -> tuple[list[Any], dict[str, Any]]:
    if _is_keras3(node):
        return list(decode(node["args"])), decode(node.get("kwargs", {}))
    # Keras 2 gives the first argument, with the keywords repeated beside each of its tensors.
    keywords: dict[str, Any] = {}

    def strip(value: Any) -> Any:
        if isinstance(value, dict) and value.get("class_name") == "__tuple__":
            return strip(value.get("items") or value["config"]["value"])
        if isinstance(value, dict):
            return {key: strip(item) for key, item in value.items()}
        if not (value and isinstance(value[0], str)):
            return list(map(strip, value))
        keywords.update(decode(value[3], layers) if value[3:] else {})
        return decode(value[2]) if value[0] == "_CONSTANT_VALUE" else Ref(*value[:3])

    first = strip(node)
    is_wrapped = isinstance(first, list) and len(first) == 1 and not isinstance(node[0], str)
    return [first[0] if is_wrapped else first], keywords
