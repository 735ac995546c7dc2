"""Decide which of a layer's unknown fields matter, and what to advise about them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from dragon_onnx.core.problems import Finding
from dragon_onnx.formats.binding import UnknownField
from dragon_onnx.frontends.caffe.fork import BVLC, Fork
from dragon_onnx.frontends.caffe.forks import known_forks
from dragon_onnx.frontends.caffe.reader import (
    DRAGON_CAFFE,
    LAYER_CLASSES,
    ROUND_MODE,
    LayerDef,
    field_problem,
)
from dragon_onnx.frontends.caffe.table import AS_DIALECT, DIALECT_HINT
from dragon_onnx.frontends.caffe.unread_fields import forks_defining

# These only steer training, or where results are saved.
_INERT = frozenset(
    {"param", "blobs_lr", "weight_decay", "mirror_stage", "engine"}
    | {"strict_dim", "update_global_stats", "random_seed"}
    | {"save_output_param", "transform_param", "loss_param"}
)


@cache
def inert_fields() -> frozenset[str]:
    """Return the fields that show a fork, but change no result."""
    return frozenset().union(*(fork.inert_fields for fork in known_forks()))


def relevant_unknown_fields(
    layer: LayerDef, has_blobs: bool, in_dialect: bool = False
) -> list[UnknownField]:
    """Return the unknown fields that may change what the layer computes."""
    is_bvlcs = layer.message.type in BVLC.layers and not in_dialect
    return [
        unknown
        for unknown in layer.unknown_fields
        if not (
            (has_blobs and any(name.endswith("filler") for name in unknown.path))
            or (unknown.is_among(_INERT) and unknown.path[-1] not in ("name", "share_mode"))
            or unknown.is_among(inert_fields())
            or (is_bvlcs and len(unknown.path) == 1 and unknown.path[0] in _forks_messages())
        )
    ]


@cache
def _forks_messages() -> frozenset[str]:
    """Return forks' messages for other layer types, which every fork ignores on this one."""
    own = BVLC.layer_class.DESCRIPTOR.fields_by_name
    fields = (x for fork in known_forks() for x in fork.layer_class.DESCRIPTOR.fields)
    return frozenset(x.name for x in fields if x.message_type and x.name not in own)


def unknown_field_problems(
    layer: LayerDef, unknown_fields: list[UnknownField], fork: Fork
) -> Iterator[Finding]:
    """Return a problem for each field. One that any fork reads is never advised to be ignored."""
    kind = layer.message.type
    for unknown in unknown_fields:
        problem = field_problem(unknown, layer.origin)
        knowing = [x for x in known_forks() if _reads(x, layer, unknown)]
        readers = [x.name for x in knowing if kind in x.layers and x is not fork]
        hint: str | None
        if readers:
            hint = (
                f"It has a meaning in {', '.join(readers)}, but the rest of the layer, or "
                f"--fork, is that of {fork.name}. Check --fork, and that the files belong together."
            )
        elif knowing and len(unknown.path) == 1 and not layer.numbered:
            continue  # the message of another type of layer, which Caffe ignores
        elif knowing and not layer.numbered:
            hint = (
                f"It has a meaning in {knowing[0].name}, but not for this type of layer. "
                "Remove it, or supply the layer with --plugin."
            )
        elif unknown.path == ROUND_MODE:
            hint = "If it is BVLC's round_mode, pass --fork BVLC/caffe."
            problem = replace(problem, candidates=({"fork": BVLC.name},))
        elif layer.numbered and knowing:
            hint = "A prototxt names its fields, where a caffemodel only numbers them."
        elif unknown.complaint and unknown.line:
            hint = problem.hint or (
                "Correct it or, if your fork reads it so, supply the layer with --plugin."
            )
        elif owners := forks_defining(unknown.path):
            hint = (
                f"It has a meaning in {' and '.join(owners)}, which is not supported. Supply the "
                "layer with --plugin, or convert the part before it with --output."
            )
        elif _dialect_has(unknown.path):
            hint = f"{DIALECT_HINT} For another fork's, supply the layer with --plugin."
            problem = replace(problem, candidates=AS_DIALECT)
        elif unknown.path[-1].isdecimal():  # a number in a caffemodel that no known fork uses
            hint = unknown.problem().hint
        else:
            hint = problem.hint
        yield replace(problem, hint=hint)


def _reads(fork: Fork, layer: LayerDef, unknown: UnknownField) -> bool:
    if fork.schema is None or isinstance(layer.message, fork.layer_class):
        return False
    depth = len(unknown.path)
    others = layer.in_schema(fork.layer_class).unknown_fields
    return not any(x.path == unknown.path[: min(depth, len(x.path))] for x in others)


def _dialect_has(path: tuple[str, ...]) -> bool:
    descriptor = LAYER_CLASSES[DRAGON_CAFFE].DESCRIPTOR
    for name in path:
        if descriptor is None or name not in descriptor.fields_by_name:
            return False
        descriptor = descriptor.fields_by_name[name].message_type
    return True
