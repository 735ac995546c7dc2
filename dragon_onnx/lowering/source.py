"""Sources and steps, which frontends make; the user's request; and the table of handlers."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from dragon_onnx.core.errors import ModelError, counted
from dragon_onnx.core.graph import FLOAT, Array, DType, Tensor
from dragon_onnx.core.problems import Code, Finding, Origin
from dragon_onnx.core.sizes import OpenShape, Shape
from dragon_onnx.samples.sets import OPENCV_FIT, PictureFit, SampleSet

SWAPPED_HINT = "Give the model's definition first, and its weights second."
UNSUPPORTED_HINT = (
    "Convert the part before it with --output, or write it in NumPy and supply it with --plugin "
    "(`python -m pydoc dragon_onnx.plugins` shows how)."
)


STATE_OUTPUT = "_out"

Handler = TypeVar("Handler")
Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass
class State:
    """What a layer keeps between calls. An export takes it as an input, and gives it back."""

    first: Tensor
    last: Tensor | None = None


@dataclass
class Log:
    """Collects warnings and problems. A problem refuses the model, but lowering goes on."""

    problems: list[Finding] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    weights: list[Tensor] = field(default_factory=list)  # those that steps fetched for themselves
    states: list[State] = field(default_factory=list)

    def extend(self, other: Log) -> None:
        self.problems += [problem for problem in other.problems if problem not in self.problems]
        self.warnings += other.warnings
        self.weights += other.weights
        self.states += other.states

    def state(self, name: str, shape: Shape) -> State:
        """Add an input, whose name the step has listed. The caller sets its `last`."""
        self.states.append(State(Tensor(shape, FLOAT, name)))
        return self.states[-1]


@dataclass
class Step:
    """One layer or operator of the source, which reads and writes names that may be reused."""

    origin: Origin
    reads: Sequence[str]
    writes: Sequence[str]
    lower: Callable[[list[Tensor], Log], Sequence[Tensor]]
    # Problems that prevent lowering it, whatever its inputs.
    check: Callable[[], list[Finding]] = list
    is_view: bool = False  # its results share memory with its first input
    is_placeholder: bool = False  # its results are placeholders, which the user may feed
    states: Sequence[str] = ()  # the names of the inputs that it may add
    channels_last: bool | None = None  # how it takes images, if it says so


@dataclass(frozen=True)
class Transform:
    """What a data layer did to an image before the net saw it."""

    origin: Origin
    flags: Mapping[str, str]  # that restore it, with their values
    crop: int
    result_range: tuple[float, float]

    def warning(self) -> str:
        flags = " ".join(f"{flag} {value}" for flag, value in self.flags.items())
        advice = [f"{flags} would restore it"] if flags else []
        advice += [f"crop images to {self.crop} yourself"] if self.crop else []
        return f"the transform_param of {self.origin} is not exported: {', and '.join(advice)}"


@dataclass(frozen=True)
class Input:
    shape: OpenShape | None = None
    dtype: DType = FLOAT
    transform: Transform | None = None  # that the export lacks
    known_range: tuple[float, float] | None = None
    # Axes for which a trace is valid only at their declared size.
    traced_axes: tuple[int, ...] = ()


@dataclass(frozen=True)
class ShapeClues:
    """What the rest of a model shows about an image's shape."""

    batch: int = 1  # in training
    channels: int | None = None
    flat: tuple[str, int] | None = None  # a later tensor, and how many values each item must have


@dataclass
class Source:
    """A model in its own terms. Nothing is checked until a step proves to be needed."""

    title: str  # how messages name it
    name: str
    format: str
    steps: list[Step]
    inputs: dict[str, Input]
    outputs: list[str]
    weights: Mapping[str, Array] = field(default_factory=dict)  # read by name, like any tensor
    # Explains names that are read, but are neither written before, nor inputs, nor weights.
    explain_missing: Callable[[dict[str, Origin | None]], list[Finding]] | None = None
    outputs_warning: str | None = None  # said if the user names no outputs
    files: list[Path] = field(default_factory=list)  # all that were read
    model_file: Path | None = None
    weights_file: Path | None = None
    has_weights_in_memory: bool = False
    runner_arguments: list[str] = field(default_factory=list)  # flags for its frontend's runner.py
    channels_last: bool = False  # its images are NHWC
    channel_order: str = "BGR"  # or "RGB": how its framework loads pictures
    picture_fit: PictureFit = OPENCV_FIT
    metadata: dict[str, str] = field(default_factory=dict)  # for the export, beside the usual
    # Options that were given but do not apply to this model: the reason, by keyword.
    inapplicable_options: dict[str, str] = field(default_factory=dict)
    reading: dict[str, str] = field(default_factory=dict)  # how the files were understood
    warnings: list[str] = field(default_factory=list)
    built_in: dict[str, str] = field(default_factory=dict)  # steps that were added on request
    # Completes a model whose inputs and outputs depend on the shapes that the user gives.
    for_request: Callable[[Source, Request], Source] | None = None
    shape_clues: Callable[[str], ShapeClues] | None = None  # by a tensor's name


@dataclass(frozen=True)
class Request:
    """Which part of a model is wanted, and for what inputs."""

    shapes: Mapping[str, OpenShape | None] = field(default_factory=dict)
    dtypes: Mapping[str, DType] = field(default_factory=dict)
    dynamic_axes: Mapping[str, Mapping[int, str | None]] = field(default_factory=dict)
    outputs: Sequence[str] = ()
    constants: Mapping[str, Any] = field(default_factory=dict)
    samples: Mapping[str, Array] = field(default_factory=dict)
    every_step: bool = False  # also those that no output needs
    renamed_inputs: Mapping[str, str] = field(default_factory=dict)
    spare_constants: Mapping[str, Array] = field(default_factory=dict)  # stored, though unread
    sample_sets: Mapping[str, SampleSet] = field(default_factory=dict)  # `samples` has the first


def only_weights(path: Path, hint: str = SWAPPED_HINT) -> ModelError:
    return ModelError(f"{path} holds weights, but no model", hint, Code.WRONG_FILE)


def call_handler(
    handler: Callable[..., Any], context: object, inputs: Sequence[Tensor], **arguments: Any
) -> list[Tensor]:
    """Call a function that lowers a layer, whose signature says how many inputs it takes."""
    least, most = _input_counts(handler)
    if len(inputs) < least or (most is not None and len(inputs) > most):
        wanted = (
            least if least == most else f"{least} or more" if most is None else f"{least} to {most}"
        )
        raise ModelError(f"it has {counted(len(inputs), 'input')}, but takes {wanted}")
    results = handler(context, *inputs, **arguments)
    return [results] if isinstance(results, Tensor) else list(results)


@cache
def _input_counts(handler: Callable[..., Any]) -> tuple[int, int | None]:
    parameters = list(inspect.signature(handler).parameters.values())[1:]
    positional = [p for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
    unbounded = any(p.kind is p.VAR_POSITIONAL for p in parameters)
    return sum(p.default is p.empty for p in positional), None if unbounded else len(positional)


class HandlerTable(dict[str, Handler]):
    """A table of handlers. A frontend's subclass is called as the decorator that adds one."""

    def adding(
        self, types: Iterable[str], handler_of: Callable[[Callable[..., Any]], Handler]
    ) -> Callable[[Function], Function]:
        def register(function: Function) -> Function:
            handler = handler_of(function)
            for name in types:
                if name in self:
                    raise ValueError(f"{name!r} has a handler already")
                self[name] = handler
            return function

        return register
