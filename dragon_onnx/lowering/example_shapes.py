"""Choose example sizes for the dynamic axes that the model gives no size for."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from dragon_onnx.core.problems import Code, Finding
from dragon_onnx.core.sizes import is_dynamic
from dragon_onnx.lowering.flops import is_heavy
from dragon_onnx.lowering.inputs import OPEN_SIZES
from dragon_onnx.lowering.lowered import Lowered

_SMALL = (16, 8)
# Long signals, with some multiples of 3, 5 and 7 among them for strides of those sizes.
_LONG = (240, 512, 1024, 1680, *(1 << power for power in range(11, 23)))
_MOST_INPUT_VALUES = 1 << 26
_MOST_FACTORS = 4  # layers that each need a multiple of their own
_OF_SHAPES = (Code.INVALID_MODEL, Code.SHAPE_MISMATCH, Code.FIXED_SIZE)
_OF_CODE = (Code.CODE_FAILED, Code.UNTRACEABLE)


def at_fitting_size(first: Lowered, lower_at: Callable[[int], Lowered]) -> Lowered:
    """Lower the model at a size that it accepts or, failing that, where it gets furthest."""
    if not _may_fit_elsewhere(first, _OF_SHAPES + _OF_CODE):
        return _at_affordable_size(first, lower_at)
    best, lasting = first, set(first.log.problems)
    for size in (*OPEN_SIZES, *_LONG):
        attempt = first if size == first.open_size else lower_at(size)
        if _is_oversized(attempt):
            break
        attempt = _at_a_multiple(attempt, size, lower_at)
        if not _may_fit_elsewhere(attempt, _OF_SHAPES + _OF_CODE):
            return attempt
        lasting &= set(attempt.log.problems)
        best = max(best, attempt, key=_progress)
        # The user's code is run on real values, which takes long at the long sizes.
        if size >= OPEN_SIZES[-1] and not _may_fit_elsewhere(attempt, _OF_SHAPES):
            break
    return _with_advice(best, lasting)


def _at_a_multiple(lowered: Lowered, size: int, lower_at: Callable[[int], Lowered]) -> Lowered:
    """Retry at a multiple that a layer needs, such as a frame length of 441."""
    for _ in range(_MOST_FACTORS):
        size *= lowered.lacks_factor
        if lowered.lacks_factor == 1 or size > _LONG[-1]:
            break
        attempt = lower_at(size)
        if _is_oversized(attempt) or _progress(attempt) <= _progress(lowered):
            break
        lowered = attempt
    return lowered


def _with_advice(lowered: Lowered, lasting: set[Finding]) -> Lowered:
    """Add a hint to give sizes: all axes were tried at one size, but may need different ones.

    The `lasting` problems were the same at every size, so they have another cause.
    """
    hint = (
        f"Its dynamic axes were tried at {lowered.open_size}, and at other sizes. If it needs "
        "certain ones, give them with --input NAME=..., and keep them dynamic with --dynamic."
    )
    lowered.log.problems = [
        replace(x, hint=hint) if x.code in _OF_SHAPES and not (x.hint or x in lasting) else x
        for x in lowered.log.problems
    ]
    return lowered


def _may_fit_elsewhere(lowered: Lowered, codes: tuple[Code, ...]) -> bool:
    return any(x.code in codes for x in lowered.log.problems) or _narrowest(lowered) == 0


def _narrowest(lowered: Lowered) -> int | None:
    shapes = (y.shape for step in lowered.steps for node in step.nodes for y in node.outputs)
    return min((int(n) for shape in shapes for n in shape if is_dynamic(n)), default=None)


def _progress(lowered: Lowered) -> int:
    return sum(step.results is not None for step in lowered.steps)


def _is_oversized(lowered: Lowered) -> bool:
    values = sum(int(x.size) for x in lowered.graph.inputs.values())
    return values > _MOST_INPUT_VALUES or any(
        x.code is Code.ABOVE_LIMIT for x in lowered.log.problems
    )


def _at_affordable_size(lowered: Lowered, lower_at: Callable[[int], Lowered]) -> Lowered:
    """Choose a smaller size if the model is costly, since verification runs it several times."""
    for size in _SMALL:
        if lowered.log.problems or not is_heavy(lowered.graph):
            break
        attempt = lower_at(size)
        # A size of 1 broadcasts, and so could hide a mismatch.
        if attempt.log.problems or _narrowest(attempt) in (0, 1):
            break
        lowered = attempt
    return lowered
