"""Make a source of a net's definition and its weights."""

from __future__ import annotations

from dataclasses import dataclass, replace

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.problems import Code, Finding
from dragon_onnx.frontends.caffe import dialect as _dialect  # noqa: F401  (it fills its table)
from dragon_onnx.frontends.caffe import python, training
from dragon_onnx.frontends.caffe.blobs import Blobs, Stored
from dragon_onnx.frontends.caffe.choice import Choice, choose, forks_with, telling_strays
from dragon_onnx.frontends.caffe.forks import fork_named
from dragon_onnx.frontends.caffe.reader import (
    CAFFE,
    DRAGON_CAFFE,
    LAYER_CLASSES,
    LayerDef,
    NetDef,
    dialect_of,
)
from dragon_onnx.frontends.caffe.table import (
    DIALECT_HINT,
    Handler,
    Layer,
    dragon_layer,
    overwriting,
)
from dragon_onnx.frontends.caffe.wiring import Wiring
from dragon_onnx.lowering.options import ReadOptions
from dragon_onnx.lowering.source import UNSUPPORTED_HINT, Log, Source, Step, call_handler


@dataclass
class CaffeSource(Source):
    net: NetDef | None = None
    blobs: Blobs | None = None


def caffe_source(
    net: NetDef, title: str, stored: Stored, weights_title: str | None, options: ReadOptions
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
    if dialect == CAFFE:
        named = fork_named(options.fork) if options.fork else None
        choices = choose(layers, blobs, named, net.strays)
    else:
        choices = [_in_dialect(layer, blobs) for layer in layers]
    choices = [  # a plugin reads its own fields
        Choice(layer, handler=plugged[layer]) if plugged[layer] else choice
        for layer, choice in zip(layers, choices)
    ]
    reread = {layer: choice.layer for layer, choice in zip(layers, choices)}
    layers, active = list(reread.values()), [reread.get(layer, layer) for layer in active]
    blobs, wiring = Blobs(stored, weights_title, layers, blobs.loose), Wiring(layers)
    steps, made = [], set(inputs)
    for choice in choices:
        taken = made.intersection(choice.layer.message.top)
        steps.append(_LayerStep(choice, dialect, blobs, wiring, options, taken).step())
        made.update(choice.layer.message.top)
    outputs, heads, warning = training.default_outputs(layers, list(inputs))
    return CaffeSource(
        title,
        net.message.name,
        dialect,
        steps + heads,
        inputs,
        outputs,
        outputs_warning=warning,
        net=replace(net, layers=active),
        blobs=blobs,
    )


def _in_dialect(layer: LayerDef, blobs: Blobs) -> Choice:
    strays = telling_strays(layer, bool(blobs.stored_for(layer)))
    return Choice(layer, handler=dragon_layer.get(layer.message.type), strays=strays)


class _LayerStep:
    def __init__(
        self,
        choice: Choice,
        dialect: str,
        blobs: Blobs,
        net: Wiring,
        options: ReadOptions,
        taken: set[str],
    ) -> None:
        self.taken = taken  # those of its tops that exist already
        self.choice, self.layer, self.handler = choice, choice.layer, choice.handler
        self.dialect, self.blobs, self.net, self.options = dialect, blobs, net, options

    def step(self) -> Step:
        message = self.layer.message
        is_view = self.handler is not None and self.handler.is_view(message)
        return Step(
            self.layer.origin,
            list(message.bottom),
            list(message.top),
            self.lower,
            self.check,
            is_view,
            is_placeholder=message.type == "DummyData",
            states=[f"{message.name}_{x}" for x in self.handler.states] if self.handler else (),
        )

    def check(self) -> list[Finding]:
        origin = self.layer.origin
        if self.handler is None:
            if not origin.type:
                hint = 'In a `layer` it is a quoted name, such as: type: "ReLU"'
                return [Finding("it has no type", hint, origin)]
            if training.is_training_only(self.layer):
                return [
                    Finding(
                        "it is for training only",
                        "Export its first bottom with --output.",
                        origin,
                        code=Code.UNSUPPORTED_LAYER,
                    )
                ]
            hint = (
                DIALECT_HINT
                if self.dialect == CAFFE and origin.type in dragon_layer
                else UNSUPPORTED_HINT
            )
            return [
                Finding(
                    "this type of layer is not supported", hint, origin, code=Code.UNSUPPORTED_LAYER
                )
            ]
        problems = self._overwriting(self.handler) if self.dialect == CAFFE else []
        problems += [self.choice.doubt] if self.choice.doubt else []
        for stray in self.choice.strays:
            if not stray.is_among(self.options.ignore_fields):
                problem = stray.problem(origin)
                if self.dialect == CAFFE and not stray.complaint and _dialect_has(stray.path):
                    problem = replace(problem, hint=f"{DIALECT_HINT} {problem.hint}")
                problems.append(problem)
        return problems

    def _overwriting(self, handler: Handler) -> list[Finding]:
        message = self.layer.message
        problems = []
        for position, top in enumerate(message.top):
            if top in message.bottom[position : position + 1]:
                if not handler.in_place(message):
                    problems.append(Finding(*overwriting(top), self.layer.origin))
            elif top in self.taken:
                problems.append(
                    Finding(
                        f"its top {top!r} exists already, and Caffe reuses a name only in place",
                        "Rename it or, if only one of the layers should run, check --stage.",
                        self.layer.origin,
                    )
                )
        return problems

    def lower(self, bottoms: list[Tensor], log: Log) -> list[Tensor]:
        assert self.handler is not None
        layer = Layer(self.layer, self.blobs, self.options, log, self.net)
        tops = call_handler(self.handler.function, layer, bottoms)
        if not layer.asked:
            layer.weights()  # stored blobs that nothing asked for mean another kind of layer
        return tops


def _dialect_has(path: tuple[str, ...]) -> bool:
    descriptor = LAYER_CLASSES[DRAGON_CAFFE].DESCRIPTOR
    for name in path:
        if descriptor is None or name not in descriptor.fields_by_name:
            return False
        descriptor = descriptor.fields_by_name[name].message_type
    return True
