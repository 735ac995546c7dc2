"""How a layer's handler is declared, what it is given, and the checks that handlers share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.graph import Array, Tensor
from dragon_onnx.core.problems import Code, Origin
from dragon_onnx.core.sizes import Shape, same_shape, show
from dragon_onnx.formats.caffemodel import TRAIN
from dragon_onnx.frontends.caffe.blobs import Blobs
from dragon_onnx.frontends.caffe.reader import DRAGON_CAFFE, LayerDef
from dragon_onnx.lowering.source import Function, HandlerTable, Log, State
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.reshaping import reshape


class Wiring:
    def __init__(self, layers: Sequence[LayerDef]) -> None:
        self.layers = layers
        self.derived: dict[object, Any] = {}  # what a fork has worked out for a layer or the net

    @cached_property
    def _makers(self) -> dict[LayerDef, list[LayerDef | None]]:
        latest: dict[str, LayerDef] = {}
        makers = {}
        for layer in self.layers:
            makers[layer] = [latest.get(bottom) for bottom in layer.message.bottom]
            latest.update(dict.fromkeys(layer.message.top, layer))
        return makers

    @cached_property
    def _written(self) -> set[str]:
        return {field.name for layer in self.layers for field, _ in layer.message.ListFields()}

    def has(self, field: str) -> bool:
        """Whether any layer has this field, such as `crop_param`."""
        return field in self._written

    def maker(self, layer: LayerDef, position: int = 0) -> LayerDef | None:
        """Return the layer that last wrote this bottom, even in place. None for an input."""
        return self._makers[layer][position]


if TYPE_CHECKING:
    from dragon_onnx.frontends.caffe.options import CaffeOptions

DIALECT_HINT = f"That is how Dragon's dialect of Caffe has it: pass --format {DRAGON_CAFFE}."
AS_DIALECT = ({"format": DRAGON_CAFFE},)


@dataclass
class CaffeLayer:
    """A handler's first argument. The bottoms follow it, and the handler returns the tops."""

    definition: LayerDef
    blobs: Blobs
    options: CaffeOptions
    log: Log
    net: Wiring
    param: Any  # the LayerParameter, in the current format and in the handler's fork's schema
    copies: bool = False  # working in place overwrites nothing
    asked: bool = field(default=False, init=False)

    @property
    def origin(self) -> Origin:
        return self.definition.origin

    @property
    def tops(self) -> int:
        return len(self.param.top)

    @property
    def trains(self) -> bool:
        """Whether its own `phase` keeps it behaving as in training."""
        return bool(self.param.HasField("phase") and self.param.phase == TRAIN)

    @property
    def stored_shapes(self) -> list[Shape]:
        """Return the stored blobs' shapes, for a layer whose meaning depends on them."""
        return [blob.values.shape for blob in self.blobs.stored_for(self.definition).values()]

    def weights(self, *shapes: Shape, fillers: Sequence[Any] = ()) -> list[Tensor]:
        """Return all the layer's blobs, as float32. They must have exactly these shapes.

        `fillers` has a FillerParameter for each blob that the prototxt gives one, else None, or
        the number that Caffe fills with by default. They serve if the weights lack the layer.
        """
        self.asked = True
        return self.blobs.fetch(self.definition, shapes, fillers, self.log)

    def state(self, letter: str, shape: Shape) -> State:
        """Return a state that the layer keeps between calls. Its handler must list the letter."""
        return self.log.state(f"{self.param.name}_{letter}", shape)

    def warn(self, message: str) -> None:
        self.log.warnings.append(f"{self.origin}: {message}")

    def refuse_fields(self, message: Any, names: Sequence[str], reason: str) -> None:
        """Refuse fields that the schema has from another fork, unless the user vouches for them."""
        for name in names:
            if message.HasField(name) and not self.ignores(name):
                raise ModelError(
                    f"the field {name!r} {reason}",
                    f"If it makes no difference, pass --ignore-field {name}.",
                    code=Code.UNKNOWN_FIELD,
                )

    def ignores(self, name: str) -> bool:
        return any(name == path.rpartition(".")[2] for path in self.options.ignore_fields)


def overwriting(top: str) -> tuple[str, str]:
    """Return the complaint and the hint for a layer that Caffe cannot compute in place."""
    return (
        f"it writes {top!r} in place, where Caffe can overwrite values before reading them",
        "Give its top a name of its own, also in the layers that read it. "
        "If you ran it in OpenCV, pass --fork opencv/opencv.",
    )


def filler(message: Any, name: str, default: float | None = None) -> Any:
    """Return an entry for `CaffeLayer.weights`' fillers."""
    return getattr(message, name) if message.HasField(name) else default


class Fit(IntEnum):
    """How well a fork's reading fits a layer, apart from whether it knows all of its fields."""

    NO = 0  # the fork cannot have run this layer, even if the user names it
    # Only if the fork is named or indicated by other layers, or no other knows the layer's fields.
    IF_KNOWN = 1
    YES = 2  # if that holds for two forks, the user is asked
    PROOF = 3  # the whole net is this fork's


@dataclass
class LayerEvidence:
    """The evidence for choosing a layer's fork, before any shape is known."""

    definition: LayerDef  # in BVLC's schema, like the layers of `net`
    _in_own_schema: Callable[[], LayerDef]
    _blobs: Blobs
    net: Wiring

    @cached_property
    def own(self) -> LayerDef:
        return self._in_own_schema()

    @property
    def param(self) -> Any:
        """The LayerParameter, in the fork's schema."""
        return self.own.message

    @property
    def stored_shapes(self) -> list[Shape]:
        return [blob.values.shape for blob in self._blobs.stored_for(self.definition).values()]

    @property
    def has_no_blobs(self) -> bool:
        """Whether there are weights, and they hold nothing for this layer."""
        return self._blobs.title is not None and not self.stored_shapes

    def stores_field(self, number: int) -> bool:
        """Whether the caffemodel's copy of the layer has a field of this number."""
        blobs = self._blobs.stored_for(self.definition).values()
        return any(number in blob.layer_fields for blob in blobs)

    def stored_values(self) -> list[Array]:
        blobs = self._blobs.stored_for(self.definition)
        return [np.asarray(blob.values) for blob in blobs.values()]


@dataclass(frozen=True)
class CaffeHandler:
    function: Callable[..., Any]
    source: str  # the Caffe that defines the layer
    # Whether the tops share memory with the first bottom, given the LayerParameter.
    is_view: Callable[[Any], bool]
    # Whether BVLC Caffe computes it properly when a top is also a bottom.
    in_place: Callable[[Any], bool] = lambda _: True
    states: str = ""  # a letter for each value that it may keep between calls
    detects: bool = False  # its top takes the form that --detections chooses
    evidence: Callable[[LayerEvidence], Fit] = lambda _: Fit.YES
    # Whether the bottoms prove this reading, since no other fork's layer would take them.
    claims: Callable[[Sequence[Tensor]], bool] | None = None
    meaning: str = ""  # what sets it apart from other forks' readings, for when the user is asked


class CaffeTable(HandlerTable[CaffeHandler]):
    """One dialect's handlers by layer type. Calling it gives the decorator that adds one."""

    def __call__(
        self,
        *types: str,
        source: str = "BVLC",
        is_view: bool | Callable[[Any], bool] = False,
        in_place: bool | Callable[[Any], bool] = True,
        states: str = "",
        detects: bool = False,
        evidence: Fit | Callable[[LayerEvidence], Fit] = Fit.YES,
        claims: Callable[[Sequence[Tensor]], bool] | None = None,
        meaning: str = "",
    ) -> Callable[[Function], Function]:
        return self.adding(
            types,
            lambda function: CaffeHandler(
                function,
                source,
                _as_rule(is_view),
                _as_rule(in_place),
                states,
                detects,
                _as_rule(evidence),
                claims,
                meaning,
            ),
        )


def _as_rule(answer: Any) -> Callable[[Any], Any]:
    return answer if callable(answer) else lambda _: answer


caffe_layer = CaffeTable()
dragon_layer = CaffeTable()


def channels_of(x: Tensor) -> int:
    require(x.rank >= 2, f"its input is {show(x.shape)}, which has no channel axis")
    return x.shape[1]


def image_shape(x: Tensor) -> Shape:
    """Return items, channels, height and width."""
    require(x.rank == 4, f"its input is {show(x.shape)}, but it needs 4 axes")
    return x.shape


def with_four_axes(x: Tensor) -> Tensor:
    """Append axes of 1, as the layers do that were written when every blob had four."""
    require(x.rank <= 4, f"its input is {show(x.shape)}, but may have at most 4 axes")
    return reshape(x, (*x.shape, 1, 1, 1, 1)[:4])


def require_alike(first: Tensor, *others: Tensor) -> None:
    """Require equal shapes, since Caffe does not broadcast."""
    for other in others:
        complaint = f"its inputs are {show(first.shape)} and {show(other.shape)}, but must be alike"
        same_shape(first.shape, other.shape, complaint)
