"""Lower a model at other sizes, to check that its dynamic axes really are dynamic."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

from dragon_onnx.core.errors import ModelError, refusal
from dragon_onnx.core.problems import Code
from dragon_onnx.core.sizes import is_dynamic
from dragon_onnx.lowering.flops import is_heavy
from dragon_onnx.lowering.lower import Lowered, lower
from dragon_onnx.lowering.source import Request, Source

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


def _cap(most: int) -> Callable[[int], int]:
    return lambda size: size + 1 if size <= LARGEST_BATCH_LIKE else min(size, most)


# An odd size first; the others suit nets that halve their images and join them again.
_MODEST = (37, 32, 64, 96, 128, 256)


def _dynamic_sizes(lowered: Lowered) -> list[int]:
    return [int(n) for x in lowered.graph.inputs.values() for n in x.shape if is_dynamic(n)]


def _first_accepted(
    source: Source, request: Request, first: Lowered, resizes: Iterable[Callable[[int], int]]
) -> Lowered | None:
    own = _dynamic_sizes(first)
    tried = [own]
    for resize in resizes:
        if (sizes := list(map(resize, own))) not in tried:
            tried.append(sizes)
            other = lower(source, request, resize, first.open_size)
            results = (y for node in other.graph.nodes for y in node.outputs)
            if not other.log.problems and all(y.size or y.constant for y in results):
                return other
    return None


def lower_at_smaller_size(source: Source, request: Request, first: Lowered) -> Lowered | None:
    """Return the smallest candidate that the model accepts, with no tensor left empty."""
    return _first_accepted(source, request, first, SMALLER)


def lower_at_larger_size(source: Source, request: Request, first: Lowered) -> Lowered | None:
    """Return the first candidate that the model accepts; None if there is no need to run one.

    A costly model must accept one too, but a cheaper size is returned in its place.
    """
    if not _dynamic_sizes(first):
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
            return _cheaper(source, request, first, second) if is_heavy(first.graph) else second
    raise _fixed(far)


def _cheaper(source: Source, request: Request, first: Lowered, larger: Lowered) -> Lowered | None:
    """Return a cheaper size to verify at. Any other size will do, and for a batch the smallest."""
    longest = max(_dynamic_sizes(first))
    if longest <= LARGEST_BATCH_LIKE:
        return None if lower_at_smaller_size(source, request, first) else larger
    resizes = (_cap(most) for most in _MODEST if most <= longest * 0.6)
    return _first_accepted(source, request, first, resizes) or larger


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
