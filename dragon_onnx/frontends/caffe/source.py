"""Make a source of a net's definition and its weights."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

from dragon_onnx.core.errors import ModelError, UsageError
from dragon_onnx.frontends.caffe import dialect as _dialect  # noqa: F401  (it fills its table)
from dragon_onnx.frontends.caffe import python, training
from dragon_onnx.frontends.caffe.blobs import Blobs, Stored
from dragon_onnx.frontends.caffe.fork import BVLC
from dragon_onnx.frontends.caffe.fork_resolution import Choice, choose, forks_with
from dragon_onnx.frontends.caffe.input_shapes import shape_clues, with_image_shapes
from dragon_onnx.frontends.caffe.options import CaffeOptions
from dragon_onnx.frontends.caffe.reader import (
    CAFFE,
    DRAGON_CAFFE,
    LayerDef,
    NetDef,
    dialect_of,
)
from dragon_onnx.frontends.caffe.steps import LayerStep, Setting
from dragon_onnx.frontends.caffe.table import (
    Wiring,
    dragon_layer,
)
from dragon_onnx.frontends.caffe.unknown_fields import relevant_unknown_fields
from dragon_onnx.lowering.source import Source


@dataclass
class CaffeSource(Source):
    net: NetDef | None = None
    blobs: Blobs | None = None


def caffe_source(
    net: NetDef, title: str, stored: Stored, weights_title: str | None, options: CaffeOptions
) -> CaffeSource:
    dialect = dialect_of(options)
    active = training.active_layers(net, options)
    is_known = forks_with if dialect == CAFFE else dragon_layer.get
    plugged = {x: python.plugin_handler(x, bool(is_known(x.message.type)), options) for x in active}
    feeders = dict.fromkeys(x for x in active if training.is_data_layer(x) and not plugged[x])
    inputs = training.declared_inputs(net.message, list(feeders))
    layers = [layer for layer in active if layer not in feeders]
    if not layers:
        raise ModelError(f"{title} has no layers that compute anything")
    blobs = Blobs(stored, weights_title, layers, loose=dialect == DRAGON_CAFFE)
    inputs = with_image_shapes(inputs, active, blobs)
    named = options.fork
    if dialect == CAFFE:
        unknown_fields = [
            *net.unknown_fields,
            *(unknown for layer in net.layers for unknown in layer.unknown_fields),
        ]
        choices, shown = choose(layers, blobs, named, unknown_fields)
        named = named or next((fork for fork in shown if fork.reread), None)
    elif named:
        raise UsageError(f"--format {dialect} has no forks", "Leave out --fork or --format.")
    else:
        choices, shown = [_in_dialect(layer, blobs) for layer in layers], []
    choices = [  # a plugin reads its own fields
        Choice(layer, handler=plugged[layer], is_plugin=True) if plugged[layer] else choice
        for layer, choice in zip(layers, choices)
    ]
    reread = {layer: choice.layer for layer, choice in zip(layers, choices)}
    layers, active = list(reread.values()), [reread.get(layer, layer) for layer in active]
    blobs = Blobs(stored, weights_title, layers, blobs.loose)
    setting = Setting(dialect, blobs, Wiring(layers), options, named)
    for fork in (named or BVLC, *shown):
        setting.note(fork)
    steps = _steps(choices, setting, set(inputs))
    reshapes, detects = options.detections != "rows", any(step.detects for step in steps)
    no_detector = f"--detections is for SSD's and YOLO's detection layers, and {title} has none"
    outputs, heads, warning = training.default_outputs(layers, list(inputs))
    results = {top: step.results(top) for step in steps for top in step.layer.message.top}
    return CaffeSource(
        title,
        net.message.name,
        dialect,
        [step.step() for step in steps] + heads,
        inputs,
        [result for name in outputs for result in results.get(name, [name])],
        reading=setting.reading,
        outputs_warning=warning,
        shape_clues=partial(shape_clues, active, blobs),
        net=replace(net, layers=active),
        blobs=blobs,
        built_in={"detections": options.detections} if reshapes and detects else {},
        inapplicable_options={"detections": no_detector} if reshapes and not detects else {},
    )


def _steps(choices: list[Choice], setting: Setting, made: set[str]) -> list[LayerStep]:
    steps = []
    for choice in choices:
        steps.append(LayerStep(choice, setting, made.intersection(choice.layer.message.top)))
        made.update(choice.layer.message.top)
        if not choice.alternatives:
            setting.note(choice.fork)
    return steps


def _in_dialect(layer: LayerDef, blobs: Blobs) -> Choice:
    unknown_fields = relevant_unknown_fields(layer, bool(blobs.stored_for(layer)), in_dialect=True)
    return Choice(
        layer, handler=dragon_layer.get(layer.message.type), unknown_fields=unknown_fields
    )
