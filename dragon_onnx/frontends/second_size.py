"""Lower a model at another size, which shows that its free axes really are free."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from dragon_onnx.errors import ModelError, refusal
from dragon_onnx.frontends.lowering import Lowered, lower
from dragon_onnx.frontends.source import Request, Source
from dragon_onnx.sizes import is_free

LARGEST_BATCH_LIKE = 4


def _grow(step: int) -> Callable[[int], int]:
    # Equal sizes stay equal, and a batch does not grow by 32.
    return lambda size: size + (1 if size <= LARGEST_BATCH_LIKE and step > 4 else step)


CANDIDATES = (*map(_grow, (5, 1, 8, 16, 32, 64, 128)), lambda size: size * 2)


def lower_at_second_size(source: Source, request: Request, first: Lowered) -> Lowered | None:
    """Return the first candidate that the model accepts; None if it has no free axis."""
    if not any(is_free(*tensor.shape) for tensor in first.graph.inputs.values()):
        return None
    # Rounding can hide a small change from the layer that fixes the size, so look far first.
    far = lower(
        source, request, lambda size: size * 2 if size <= LARGEST_BATCH_LIKE else size * 2 + 64
    )
    if not far.fixes_size:
        for resize in CANDIDATES:
            second = lower(source, request, resize)
            if not second.log.problems:
                return second
        if not far.log.problems:
            return far
    raise _fixed(far)


def _fixed(attempt: Lowered) -> ModelError:
    hint = (
        "Leave the axes that reach it out of --dynamic, or cut the model before it with --output."
    )
    problems = [
        replace(
            problem, message=f"it fixes the size. At another size, {problem.message}", hint=hint
        )
        for problem in attempt.log.problems
    ]
    return refusal(f"cannot convert {attempt.title} with those dynamic axes", problems)
