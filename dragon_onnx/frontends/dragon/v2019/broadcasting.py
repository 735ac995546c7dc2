"""Dragon 2019's broadcasting, which pairs a small tensor with a large one.

The first rule that fits wins: equally many values pair in memory order; else the small shape meets
the large one's trailing axes; else its leading axes. The result has the large one's shape.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import dropwhile
from math import prod

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.sizes import Shape, is_dynamic, is_guessed, larger, show
from dragon_onnx.frontends.dragon.common.arrays import SizeDependentError
from dragon_onnx.ops.guards import with_least_sizes
from dragon_onnx.ops.reshaping import reshape

Equality = Callable[[int, int], bool]


def _equal_now(a: int, b: int) -> bool:
    return a == b or (is_guessed(a) and is_guessed(b))


def _stay_equal(a: int, b: int) -> bool:
    return _equal_now(a, b) and is_dynamic(a) == is_dynamic(b)


def _at_the_end(small: Shape, large: Shape, equal: Equality) -> Shape | None:
    """Return the small shape with the large one's rank, if all but its leading 1s fit there."""
    core = small
    while core and equal(core[0], 1):
        core = core[1:]
    fits = len(core) <= len(large) and all(map(equal, core[::-1], large[::-1]))
    return (1,) * (len(large) - len(core)) + core if fits else None


def _arrangement(small: Shape, large: Shape, equal: Equality) -> Shape | None:
    if (trailing := _at_the_end(small, large, equal)) is not None:
        # Where NumPy's rule gives the same, leave the shape as it is.
        return small if len(small) <= len(large) else trailing
    leading = _at_the_end(small[::-1], large[::-1], equal)
    return None if leading is None else leading[::-1]


def fitted(small: Tensor, large: Shape) -> Tensor:
    """Reshape a tensor so that NumPy's broadcasting pairs it with `large` as Dragon's does."""
    lasting, now = (_arrangement(small.shape, large, rule) for rule in (_stay_equal, _equal_now))
    shapes = f"{show(small.shape)} with {show(large)}"
    same_count = small.size == prod(large)
    if lasting is not None:
        if lasting != now and small.size != 1 and not same_count:
            raise SizeDependentError(
                f"at other sizes of the dynamic axes, Dragon would pair {shapes} differently",
                "In --input, give them sizes above 1 that differ from the fixed ones.",
            )
        return reshape(_guarded(small, large, lasting), lasting)
    if now is None and not same_count:
        raise ModelError(
            f"Dragon 2019 cannot broadcast {shapes}",
            "The smaller shape must match the leading or the trailing axes of the larger.",
        )
    return reshape(small, large if now is None else now)


def _guarded(small: Tensor, large: Shape, lasting: Shape) -> Tensor:
    """Add a guard for the sizes at which Dragon would pair the trailing axes instead."""
    core = tuple(dropwhile(lambda size: _stay_equal(size, 1), small.shape))
    pairs = list(zip(core[::-1], large[::-1]))
    may_fit = all(a == b or is_dynamic(a, b) for a, b in pairs)
    if not may_fit or _at_the_end(small.shape, large, _equal_now) is not None:
        return small
    if len(core) > len(large) or (1,) * (len(large) - len(core)) + core == lasting:
        return small
    distance = sum(larger(a - b, b - a) for a, b in pairs)
    return with_least_sizes(small, [(distance, 1)], "its operand not to fit the trailing axes too")


def paired(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """Broadcast two inputs, of which either may be the large one."""
    return (a, fitted(b, a.shape)) if a.size >= b.size else (fitted(a, b.shape), b)
