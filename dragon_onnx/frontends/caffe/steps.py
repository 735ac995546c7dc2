"""Turn one layer into a step: find its problems, and lower it."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from dragon_onnx.core.errors import ModelError, offering, problems_of
from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.problems import Code, Finding
from dragon_onnx.core.sizes import FixedSizeError, Shape
from dragon_onnx.frontends.caffe import python, training
from dragon_onnx.frontends.caffe.blobs import Blobs
from dragon_onnx.frontends.caffe.fork import BVLC, Fork
from dragon_onnx.frontends.caffe.fork_resolution import Choice, ambiguity, known_spelling
from dragon_onnx.frontends.caffe.forks import mobilenet_yolo, opencv
from dragon_onnx.frontends.caffe.prior_counts import hint_about_priors
from dragon_onnx.frontends.caffe.reader import CAFFE, ROUND_MODE, LayerDef, field_problem
from dragon_onnx.frontends.caffe.table import (
    AS_DIALECT,
    DIALECT_HINT,
    CaffeHandler,
    CaffeLayer,
    Wiring,
    dragon_layer,
    overwriting,
)
from dragon_onnx.frontends.caffe.unknown_fields import unknown_field_problems
from dragon_onnx.lowering.readings import lower_each
from dragon_onnx.lowering.source import UNSUPPORTED_HINT, Log, Step, call_handler
from dragon_onnx.ops.detection.results import result_names

if TYPE_CHECKING:
    from dragon_onnx.frontends.caffe.options import CaffeOptions


@dataclass
class Setting:
    """What the steps of one net share."""

    dialect: str
    blobs: Blobs
    net: Wiring
    options: CaffeOptions
    named: Fork | None
    reading: dict[str, str] = field(default_factory=dict)  # the source's
    prior_shapes: dict[LayerDef, list[Shape]] = field(default_factory=dict)  # of PriorBox's bottoms
    _forks: dict[Fork, None] = field(default_factory=dict)

    @property
    def copies(self) -> bool:
        return self.named is not None and self.named.copies

    def note(self, fork: Fork) -> None:
        """Record a fork that the net is read by. Its base forks are implied."""
        if self.dialect == CAFFE and fork not in self._forks:
            self._forks[fork] = None
            bases = {base for x in self._forks for base in x.lineage() if base is not x}
            names = [x.name for x in self._forks if x is self.named or x not in bases]
            self.reading["fork"] = ", ".join(names)


class LayerStep:
    def __init__(self, choice: Choice, setting: Setting, taken: set[str]) -> None:
        self.choice, self.layer, self.handler = choice, choice.layer, choice.handler
        self.setting, self.options = setting, setting.options
        self.taken = taken  # those of its tops that exist already

    @property
    def detects(self) -> bool:
        return self.handler is not None and self.handler.detects

    def results(self, top: str) -> list[str]:
        """Return the names of what it makes for this top."""
        return result_names(top, self.options.detections) if self.detects else [top]

    def step(self) -> Step:
        message = self.layer.message
        is_view = self.handler is not None and self.handler.is_view(message)
        return Step(
            self.layer.origin,
            list(message.bottom),
            [name for top in message.top for name in self.results(top)],
            self.lower,
            self.check,
            is_view and not self.setting.copies,
            is_placeholder=message.type == "DummyData",
            states=[f"{message.name}_{x}" for x in self.handler.states] if self.handler else (),
        )

    def check(self) -> list[Finding]:
        if self.handler is None:
            return [self._unsupported()]
        unknown_fields = [
            unknown
            for unknown in self.choice.unknown_fields
            if not unknown.is_among(self.options.ignore_fields)
            and not (unknown.path == ROUND_MODE and self.setting.named is BVLC)
        ]
        is_code = self.handler.function is python.python
        problems = python.code_problems(self._layer(self.choice, Log())) if is_code else []
        if self.setting.dialect != CAFFE:
            return problems + [
                field_problem(unknown, self.layer.origin) for unknown in unknown_fields
            ]
        return [
            *problems,
            *self._overwriting(self.handler),
            *unknown_field_problems(self.layer, unknown_fields, self.choice.fork),
        ]

    def _unsupported(self) -> Finding:
        origin = self.layer.origin
        if not origin.type:
            hint = 'In a `layer` it is a quoted name, such as: type: "ReLU"'
            return Finding("it has no type", hint, origin)
        if training.is_training_only(self.layer):
            complaint, hint = "it is for training only", "Export its first bottom with --output."
        else:
            complaint = "this type of layer is not supported"
            is_dragons = self.setting.dialect == CAFFE and origin.type in dragon_layer
            hint = DIALECT_HINT if is_dragons else UNSUPPORTED_HINT
            if self.setting.dialect == CAFFE and (meant := known_spelling(origin.type)):
                hint = f"If it is the same as {meant!r}, write that. Otherwise: {hint}"
        candidates = AS_DIALECT if DIALECT_HINT in hint else ()
        return Finding(complaint, hint, origin, Code.UNSUPPORTED_LAYER, candidates=candidates)

    def _overwriting(self, handler: CaffeHandler) -> list[Finding]:
        message = self.layer.message
        problems = []
        for position, top in enumerate(message.top):
            if top in message.bottom[position : position + 1]:
                if not (handler.in_place(message) or self.setting.copies):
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
        setting, kind = self.setting, self.layer.message.type
        if kind == "PriorBox":
            setting.prior_shapes[self.layer] = [tuple(map(int, x.shape)) for x in bottoms]
        choice = self._by_shapes(bottoms)
        setting.note(choice.fork)
        try:
            return self._lower(choice, bottoms, log)
        except ModelError as error:
            [problem, *_] = problems_of(error)
            is_misfit = problem.code in (Code.SHAPE_MISMATCH, Code.FIXED_SIZE)
            if is_misfit and (found := self._fork_that_fits(choice, bottoms)):
                hint, forks = found
                misfit = ModelError(problem.message, hint, problem.code)
                raise offering(misfit, ({"fork": fork.name} for fork in forks)) from None
            raise

    def _fork_that_fits(
        self, choice: Choice, bottoms: list[Tensor]
    ) -> tuple[str, list[Fork]] | None:
        setting, kind = self.setting, self.layer.message.type
        if kind == "DetectionOutput":
            return hint_about_priors(self._layer(choice, Log()), bottoms, setting.prior_shapes)
        if kind == "Concat" and setting.dialect == CAFFE and setting.named is None:
            return mobilenet_yolo.hint_about_pooling(setting.net)
        return None

    def _by_shapes(self, bottoms: list[Tensor]) -> Choice:
        """Return the one candidate reading that fits the shapes of these bottoms."""
        for choice in self.choice.claimants:
            if choice.handler and choice.handler.claims and choice.handler.claims(bottoms):
                return choice
        if not self.choice.alternatives:
            return self.choice
        (choice, _), *_ = lower_each(
            [self.choice, *self.choice.alternatives],
            lambda choice, log: self._lower(choice, bottoms, log),
            ambiguity,
            Log(),
            _rules_out,
        )
        return choice

    def _layer(self, choice: Choice, log: Log) -> CaffeLayer:
        setting, param = self.setting, choice.layer.message
        return CaffeLayer(
            self.layer, setting.blobs, self.options, log, setting.net, param, setting.copies
        )

    def _lower(self, choice: Choice, bottoms: list[Tensor], log: Log) -> list[Tensor]:
        assert choice.handler is not None
        layer = self._layer(choice, log)
        if self.setting.dialect == CAFFE and not choice.is_plugin:
            if (named := self.setting.named) and named.reread:
                layer = replace(layer, param=named.reread(layer.param))
            elif choice.fork.base is None:
                log.warnings += opencv.differences(layer.param)
        tops = call_handler(choice.handler.function, layer, bottoms)
        if not layer.asked:
            layer.weights()  # stored blobs that nothing asked for mean another kind of layer
        return tops


def _rules_out(error: ModelError) -> bool:
    """Whether an error rules a reading out. Not if another size may fit, or it is a question."""
    is_question = problems_of(error)[0].code is Code.AMBIGUOUS
    return not (is_question or isinstance(error, FixedSizeError))
