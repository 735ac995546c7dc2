"""Choose the fork by which each layer of a net is read."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

from dragon_onnx.core.errors import ModelError, question
from dragon_onnx.formats.binding import UnknownField
from dragon_onnx.frontends.caffe.blobs import Blobs
from dragon_onnx.frontends.caffe.fork import BVLC, Fork
from dragon_onnx.frontends.caffe.forks import known_forks
from dragon_onnx.frontends.caffe.reader import LayerDef
from dragon_onnx.frontends.caffe.table import CaffeHandler, Fit, LayerEvidence, Wiring
from dragon_onnx.frontends.caffe.unknown_fields import relevant_unknown_fields


@dataclass(frozen=True)
class Choice:
    """The fork and handler chosen for one layer."""

    layer: LayerDef  # in the fork's schema
    fork: Fork = BVLC
    handler: CaffeHandler | None = None
    unknown_fields: Sequence[UnknownField] = ()  # those that may change the result
    alternatives: Sequence[
        Choice
    ] = ()  # readings that are as good, unless the shapes rule them out
    is_plugin: bool = False
    claimants: Sequence[Choice] = ()  # readings that take over if the bottoms prove them


class _Reading:
    """One fork's reading of one layer."""

    def __init__(self, fork: Fork, layer: LayerDef, blobs: Blobs, net: Wiring) -> None:
        self.fork, self.handler = fork, fork.layers[layer.message.type]
        self.evidence = LayerEvidence(layer, lambda: layer.in_schema(fork.layer_class), blobs, net)

    @cached_property
    def fit(self) -> Fit:
        return self.handler.evidence(self.evidence)

    @cached_property
    def unknown_fields(self) -> list[UnknownField]:
        return relevant_unknown_fields(self.evidence.own, bool(self.evidence.stored_shapes))

    def chosen(self, alternatives: Sequence[Choice] = ()) -> Choice:
        return Choice(self.evidence.own, self.fork, self.handler, self.unknown_fields, alternatives)


@cache
def forks_with(kind: str) -> tuple[Fork, ...]:
    """Return the forks that have a reading of their own for this type of layer."""
    return tuple(fork for fork in known_forks() if kind in fork.layers)


def known_spelling(kind: str) -> str | None:
    """Return the known type that differs from this one at most in letter case and underscores."""
    return kind if forks_with(kind) else _types_by_letters().get(kind.upper().replace("_", ""))


@cache
def _types_by_letters() -> dict[str, str]:
    kinds = ["Input", *(kind for fork in known_forks() for kind in fork.layers)]
    return {kind.upper(): kind for kind in reversed(kinds)}


def spell_old_types(layers: Sequence[LayerDef]) -> None:
    """Give a type that a fork adds to the old format, such as CROP, its current name."""
    for layer in layers:
        if layer.has_bare_type:
            layer.message.type = known_spelling(layer.message.type) or layer.message.type


def choose(
    layers: Sequence[LayerDef],
    blobs: Blobs,
    named: Fork | None,
    unknown_fields: Sequence[UnknownField],
) -> tuple[list[Choice], list[Fork]]:
    """Choose a fork for each layer: the named one, or those that the files indicate.

    The indicated forks are returned too.

    `unknown_fields` are those of the whole file, whose other parts may show a fork as well.
    """
    net = Wiring(layers)
    readings = [[_Reading(f, x, blobs, net) for f in forks_with(x.message.type)] for x in layers]
    shown = {f for f in known_forks() if any(x.is_among(f.inert_fields) for x in unknown_fields)}
    shown.update(fork for found in readings if (fork := _shown_by(found)))
    choices = [
        _with_claimants(_choose(found, named, shown), found) if found else Choice(layer)
        for layer, found in zip(layers, readings)
    ]
    return choices, sorted(shown, key=known_forks().index)


def _with_claimants(choice: Choice, readings: Sequence[_Reading]) -> Choice:
    able = (
        x for x in readings if x.handler.claims and x.fit is not Fit.NO and not x.unknown_fields
    )
    return replace(choice, claimants=[x.chosen() for x in able])


def _best(readings: Sequence[_Reading]) -> list[_Reading]:
    """Return the readings that fit the layer best: they know all its fields, and fit it."""
    for fit in (Fit.PROOF, Fit.YES, Fit.IF_KNOWN):
        if found := [x for x in readings if x.fit is fit and not x.unknown_fields]:
            return found
    return []


def _shown_by(readings: Sequence[_Reading]) -> Fork | None:
    """Return the fork that a layer indicates, by proof or by fields that no other reads."""
    best = _best(readings)
    return best[0].fork if len(best) == 1 and best[0].fit is not Fit.YES else None


def _inherited(readings: Sequence[_Reading], fork: Fork) -> _Reading | None:
    if readings[0].evidence.definition.message.type in fork.lacks:
        return None
    found = (x for base in fork.lineage() for x in readings if x.fork is base)
    return next((x for x in found if x.fit is not Fit.NO), None)


def _choose(readings: Sequence[_Reading], named: Fork | None, shown: set[Fork]) -> Choice:
    # Where the named fork has just BVLC's layer, a field from elsewhere may still be mixed in.
    if (
        named
        and (own := _inherited(readings, named))
        and not (own.fork is BVLC and own.unknown_fields)
    ):
        return own.chosen()
    best = _best(readings)
    if not (best and best[0].fit is Fit.PROOF):
        inherited = {_inherited(readings, fork) for fork in shown}
        best = [x for x in readings if x in inherited and not x.unknown_fields] or best
        # A fork's own reading is stronger evidence than one that it only inherits.
        best = [x for x in best if x.fork in shown] or best
    if not best:  # the nearest reading will say what is wrong
        return min(
            readings, key=lambda x: (x.fit is Fit.NO, len(x.unknown_fields), -x.fit)
        ).chosen()
    return best[0].chosen([x.chosen() for x in best[1:]])


def ambiguity(choices: Sequence[Choice]) -> ModelError:
    flags = [
        f"--fork {x.fork.name}" + (f" ({x.handler.meaning})" if x.handler.meaning else "")
        for x in choices
        if x.handler
    ]
    return question(
        "Caffe's forks give it different numbers, and the files do not say which one is meant",
        f"Name the Caffe that the model was made for: {', or '.join(flags)}.",
        [{"fork": x.fork.name} for x in choices],
    )
