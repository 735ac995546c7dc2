"""Find the `--output` flags that leave out the layers which cannot be converted."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.problems import Code, Finding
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
    # A name means its last value, so one that a failed layer overwrites cannot be asked for.
    if not kept or any(program.written.get(version.name) != version for version in kept):
        return problems
    flags = " ".join(f"--output {_as_word(version.name)}" for version in kept)
    cut = f"To convert all that comes before it, pass: {flags}"
    return [
        replace(x, hint=f"{x.hint} {cut}" if x.hint else cut)
        if x.origin and x.code in _OF_THE_LAYER_ITSELF
        else x
        for x in problems
    ]


def _as_word(name: str) -> str:
    return name if re.fullmatch(r"[\w./:-]+", name) else f'"{name}"'
