"""Spell a model's configuration out as a list of calls of plain layers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

import numpy as np

from dragon_onnx import limits
from dragon_onnx.errors import ModelError
from dragon_onnx.frontends.keras.variables import Config, Listed, Variables, name_of

MODEL_CLASSES = ("Sequential", "Functional", "Model")
IDENTITY: Config = {"class_name": "Identity", "config": {}}


class Ref(NamedTuple):
    """One result of one call of a layer, as the configuration refers to it."""

    layer: str
    call: int
    position: int


class Name(str):
    """Stands for a tensor among a call's arguments."""

    __slots__ = ()


@dataclass
class Call:
    name: str
    layer: Config
    variables: Variables
    arguments: list[Any]
    keywords: dict[str, Any]
    results: list[str]


@dataclass
class Plan:
    calls: list[Call] = field(default_factory=list)
    inputs: dict[str, dict[str, Any]] = field(default_factory=dict)  # with their layers' settings
    outputs: list[str] = field(default_factory=list)


def substitute(value: Any, kind: type, replace: Callable[[Any], Any]) -> Any:
    """Replace each value of a kind in nested lists and dicts."""
    if isinstance(value, kind):
        return replace(value)
    if isinstance(value, list | tuple):
        return type(value)(substitute(item, kind, replace) for item in value)
    if isinstance(value, dict):
        return {key: substitute(item, kind, replace) for key, item in value.items()}
    return value


def find(value: Any, kind: type) -> list[Any]:
    found: list[Any] = []
    substitute(value, kind, found.append)
    return found


def plan_of(
    model: Config,
    variables: Variables,
    given: list[str] | None = None,
    prefix: str = "",
    depth: int = 0,
) -> Plan:
    """`given` names the tensors that a nested model is called on; `prefix` goes before its own."""
    if depth > limits.MOST_NESTING:
        raise ModelError(f"models are nested deeper than the limit of {limits.MOST_NESTING}")
    layers, nodes, inputs, outputs = (
        _sequential if model["class_name"] == "Sequential" else _functional
    )(model)
    by_name = {name_of(layer): layer for layer in layers}
    plan, names = Plan(), {}
    if given is not None and len(given) != len(inputs):
        raise ModelError(
            f"the model {prefix[:-1]!r} takes {len(inputs)} inputs, but gets {len(given)}"
        )
    for position, (ref, settings) in enumerate(inputs.items()):
        names[ref] = ref.layer if given is None else given[position]
        plan.inputs[names[ref]] = settings
    used = [*outputs, *(ref for node in nodes.values() for ref in find(node, Ref))]
    counts: dict[tuple[str, int], int] = {}
    for ref in used:
        counts[ref[:2]] = max(counts.get(ref[:2], 0), ref.position + 1)
    for key in _in_order(nodes):
        layer, number = by_name[key[0]], key[1]
        name = prefix + key[0] + (f"_call{number + 1}" if number else "")
        results = [name + (f":{i}" if i else "") for i in range(counts.get(key, 1))]
        names.update((Ref(*key, i), result) for i, result in enumerate(results))
        arguments, keywords = substitute(nodes[key], Ref, lambda ref: Name(names[ref]))
        own = variables.of_layer(layer, layers)
        if layer["class_name"] not in MODEL_CLASSES:
            plan.calls.append(Call(name, layer, own, arguments, keywords, results))
            continue
        if keywords.get("training"):
            raise ModelError(
                f"the model {name!r} is called with training=True, so its numbers are not fixed"
            )
        inner = plan_of(layer, own, find(arguments, Name), f"{name}/", depth + 1)
        plan.calls += inner.calls
        plan.calls += [
            Call(name, IDENTITY, Listed([]), [Name(x)], {}, [y])
            for x, y in zip(inner.outputs, results)
        ]
    plan.outputs = [names[ref] for ref in outputs]
    return plan


Nodes = dict[tuple[str, int], tuple[list[Any], dict[str, Any]]]
Layout = tuple[list[Config], Nodes, dict[Ref, dict[str, Any]], list[Ref]]


def _in_order(nodes: Nodes) -> list[tuple[str, int]]:
    needs = {
        key: [ref[:2] for ref in find(node, Ref) if ref[:2] in nodes] for key, node in nodes.items()
    }
    try:
        return list(TopologicalSorter(needs).static_order())
    except CycleError as error:
        raise ModelError(f"the layer {error.args[1][0][0]!r} is part of a cycle") from None


def _sequential(model: Config) -> Layout:
    settings = model["config"]
    layers = (
        settings if isinstance(settings, list) else settings["layers"]
    )  # a list until Keras 2.2
    first = layers[0]
    has_input = first["class_name"] == "InputLayer"
    declared = dict(first["config"])
    if isinstance(settings, dict) and settings.get("build_input_shape"):
        declared.setdefault("batch_input_shape", settings["build_input_shape"])
    start = last = Ref(name_of(first) + ("" if has_input else "_input"), 0, 0)
    nodes: Nodes = {}
    for layer in layers[has_input:]:
        nodes[name_of(layer), 0] = [last], {}
        last = Ref(name_of(layer), 0, 0)
    return layers, nodes, {start: declared}, [last]


def _functional(model: Config) -> Layout:
    settings = model["config"]
    layers = settings["layers"]
    by_name = {name_of(layer): layer for layer in layers}
    nodes: Nodes = {
        (name, number): _node(node, by_name)
        for name, layer in by_name.items()
        for number, node in enumerate(layer.get("inbound_nodes", ()))
    }
    inputs, outputs = (
        find(_decode(_sorted(settings[key]), by_name), Ref)
        for key in ("input_layers", "output_layers")
    )
    # Some versions count a nested model's own inputs as its first call.
    first: dict[str, int] = {}
    for ref in (*outputs, *find(list(nodes.values()), Ref)):
        if by_name[ref.layer]["class_name"] in MODEL_CLASSES:
            first[ref.layer] = min(first.get(ref.layer, 1), ref.call)

    def renumber(value: Any) -> Any:
        return substitute(
            value, Ref, lambda ref: ref._replace(call=ref.call - first.get(ref.layer, 0))
        )

    declared = {ref: by_name[ref.layer]["config"] for ref in inputs}
    return layers, {key: renumber(node) for key, node in nodes.items()}, declared, renumber(outputs)


def _sorted(value: Any) -> Any:
    """Keras flattens a dict of tensors in the order of its keys."""
    return dict(sorted(value.items())) if isinstance(value, dict) else value


def _node(node: Any, layers: dict[str, Config]) -> tuple[list[Any], dict[str, Any]]:
    if isinstance(node, dict) and "args" in node:  # Keras 3
        return list(map(_sorted, _decode(node["args"], layers))), _decode(
            node.get("kwargs", {}), layers
        )
    # Keras 2 gives the first argument, with the keywords repeated beside each of its tensors.
    keywords: dict[str, Any] = {}

    def strip(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: strip(item) for key, item in sorted(value.items())}
        if not (value and isinstance(value[0], str)):
            return list(map(strip, value))
        keywords.update(_decode(value[3], layers) if value[3:] else {})
        return value[2] if value[0] == "_CONSTANT_VALUE" else Ref(*value[:3])

    first = strip(node)
    return [first[0] if isinstance(first, list) and len(first) == 1 else first], keywords


def _decode(value: Any, layers: dict[str, Config]) -> Any:
    """Turn references into Ref, and Keras's encodings of Python values into those values."""
    if isinstance(value, list):
        if len(value) == 3 and isinstance(value[0], str) and value[0] in layers:
            return Ref(*value)
        return [_decode(item, layers) for item in value]
    if not isinstance(value, dict):
        return value
    kind, content = value.get("class_name"), value.get("config", {})
    if kind == "__keras_tensor__":
        return Ref(*content["keras_history"])
    if kind == "__tuple__":
        return tuple(
            _decode(item, layers) for item in value.get("items") or content.get("value", ())
        )
    if kind in ("__tensor__", "__numpy__"):
        return np.array(content["value"], content["dtype"])
    if kind == "__slice__":
        return slice(*(_decode(content[key], layers) for key in ("start", "stop", "step")))
    if kind == "__ellipsis__":
        return ...
    return {key: _decode(item, layers) for key, item in value.items()}
