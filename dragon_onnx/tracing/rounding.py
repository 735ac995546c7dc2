"""Tell a trace that rounds otherwise than the real run from one that computes something else.

Verification takes up the runtime's values after each step that jumps, such as `floor` or `argmax`.
The user's code can only be run whole, so among many values some jump the other way.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

import numpy as np

from dragon_onnx.core import reference
from dragon_onnx.core.graph import Array, Node, Tensor
from dragon_onnx.core.tolerance import differ

_ROUNDINGS, _MARGIN = 8, 4  # their product is the same as in verification
_MOST_RUNS = 32


def reconciled(real: Array, traced: Array, y: Tensor, feeds: Mapping[Tensor, Array]) -> Array:
    """Return the real values, but the traced ones wherever rounding moves `y` about as far."""
    rng = np.random.default_rng(0)
    with np.errstate(all="ignore"):
        plain = reference.run([y], feeds)[y].astype(np.float64)
        gap = np.abs(real.astype(np.float64) - traced)
        for _ in range(_MOST_RUNS):
            moved = {x: _moved(values, rng) for x, values in feeds.items()}
            other = reference.run([y], moved, partial(_rounding_otherwise, rng))[y]
            noise = np.abs(other - plain)
            real = np.where(np.isfinite(noise) & (gap <= _MARGIN * noise), traced, real)
            if not differ(real, traced):
                break
    return real


def _rounding_otherwise(
    rng: np.random.Generator, node: Node, kernel: reference.Kernel, inputs: list[Array]
) -> list[Array]:
    op, (y, *others) = node.op, kernel(inputs)
    if not (op.moves_values or op.discrete or y.dtype.kind != "f" or not y.size):
        y = _moved(y, rng, op.rounding_error(y, *inputs), op.saturates)
    return [y, *others]


def _moved(
    x: Array, rng: np.random.Generator, own_error: Array | float = 0, saturates: bool = False
) -> Array:
    """Move floats by a few roundings. Small whole numbers stay, unless a function saturates."""
    if x.dtype.kind != "f":
        return x
    step = (_ROUNDINGS * np.abs(x) + own_error / 2) * np.finfo(x.dtype).eps
    moved = np.asarray(x + step * rng.uniform(-1, 1, x.shape), x.dtype)
    is_exact = (x == np.rint(x)) & (np.abs(step) < 0.5) & (not saturates)
    return np.where(np.isfinite(moved) & ~is_exact, moved, x)
