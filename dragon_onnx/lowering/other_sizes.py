"""Lower a model at other sizes, which shows that its free axes really are free."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from dragon_onnx.core.errors import ModelError, refusal
from dragon_onnx.core.problems import Code
from dragon_onnx.core.sizes import is_free
from dragon_onnx.lowering.lower import Lowered, lower
from dragon_onnx.lowering.source import Request, Source
from dragon_onnx.lowering.work import is_heavy

LARGEST_BATCH_LIKE = 4


def _grow(step: int) -> Callable[[int], int]:
    # Equal sizes stay equal, and a batch does not grow by 32.
    return lambda size: size + (1 if size <= LARGEST_BATCH_LIKE and step > 4 else step)


LARGER = (*map(_grow, (5, 1, 2, 8, 16, 32, 64, 128)), lambda size: size * 2)


def _shrink(divisor: int, step: int) -> Callable[[int], int]:
    return lambda size: 1 if size <= LARGEST_BATCH_LIKE else max(size // divisor - step, 1)


SMALLER: tuple[Callable[[int], int], ...] = (
    lambda _: 1,
    lambda size: min(size, 2),
    *(_shrink(*how) for how in ((8, 0), (2, 0), (1, 32), (1, 1), (1, 0))),
    lambda size: size - (size > LARGEST_BATCH_LIKE),
)


def lower_at_smaller_size(source: Source, request: Request, first: Lowered) -> Lowered | None:
    """Return the smallest candidate that the model accepts, with no tensor left empty."""
    own = [int(n) for x in first.graph.inputs.values() for n in x.shape if is_free(n)]
    tried = [own]
    for resize in SMALLER:
        if (sizes := list(map(resize, own))) not in tried:
            tried.append(sizes)
            smaller = lower(source, request, resize, first.open_size)
            results = (y for node in smaller.graph.nodes for y in node.outputs)
            is_refused = smaller.log.problems or smaller.log.needs_own_export
            if not is_refused and all(y.size or y.constant for y in results):
                return smaller
    return None


def lower_at_larger_size(source: Source, request: Request, first: Lowered) -> Lowered | None:
    """Return the first candidate that the model accepts; None if there is no need to run one."""
    own = [int(n) for x in first.graph.inputs.values() for n in x.shape if is_free(n)]
    if not own:
        return None
    at = partial(lower, source, request, open_size=first.open_size)
    # Rounding can hide a small change from the layer that fixes the size, so look far first.
    far = at(lambda size: size * 2 if size <= LARGEST_BATCH_LIKE else size * 2 + 64)
    if not far.fixes_size:
        for resize in LARGER:
            if not (second := at(resize)).log.problems:
                break
        else:
            second = far
        if not second.log.problems:
            # A costly model's batch is shown to be dynamic more cheaply by the smaller one.
            is_spared = max(own) <= LARGEST_BATCH_LIKE and is_heavy(first.graph)
            return None if is_spared and lower_at_smaller_size(source, request, first) else second
    raise _fixed(far)


def _fixed(attempt: Lowered) -> ModelError:
    hint = (
        "Leave the axes that reach it out of --dynamic, or cut the model before it with --output."
    )
    problems = [
        replace(
            problem,
            message=f"it fixes the size. At another size, {problem.message}",
            hint=hint,
            code=Code.FIXED_SIZE,
        )
        for problem in attempt.log.problems
    ]
    return refusal(f"cannot convert {attempt.title} with those dynamic axes", problems)
