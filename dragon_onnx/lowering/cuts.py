"""Find the `--output` flags that leave out the layers which cannot be converted."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.problems import Code, Finding, as_text
from dragon_onnx.lowering.ssa import Program, Renamed, Version

_OF_THE_LAYER_ITSELF = (
    Code.UNSUPPORTED_LAYER,
    Code.UNTRACEABLE,
    Code.CODE_FAILED,
    Code.CODE_NOT_ALLOWED,
    Code.KEEPS_STATE,
)


def with_cut(
    problems: list[Finding],
    program: Program,
    steps: Sequence[Renamed],
    outputs: Collection[Version],
    values: Mapping[Version, Tensor],
) -> list[Finding]:
    """Add the flags to the hints of those layers. `values` holds all that could be lowered."""
    failed = (step for step in steps if not all(version in values for version in step.writes))
    wanted = [*outputs, *(version for step in failed for version in step.reads)]
    kept = dict.fromkeys(x for x in wanted if x in values and x.number and not values[x].constant)
    if not kept:
        return problems
    # A plain name means its last value, which may be a failed layer's.
    names = (x.name if program.written.get(x.name) == x else x.full_name for x in kept)
    flags = tuple(("--output", name) for name in names)
    cut = f"To convert all that comes before it, pass: {as_text(flags)}"
    return [
        replace(x, hint=f"{x.hint} {cut}" if x.hint else cut, proposals=(*x.proposals, flags))
        if x.origin and x.code in _OF_THE_LAYER_ITSELF
        else x
        for x in problems
    ]
