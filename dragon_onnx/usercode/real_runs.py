"""Inputs for really running a layer's code, to find what a trace cannot show."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from dragon_onnx.core import reference
from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.graph import Array, Tensor

# The last input lies between the earlier ones, so that a running maximum or minimum shows too.
_RANGES = ((2.0, 9.0), (0.001, 0.05), (0.1, 0.9))


def histories(inputs: Sequence[Tensor]) -> Iterator[list[list[Array]]]:
    """Yield sequences of inputs: random ones first, then those from the preceding layers.

    The latter suit code that rejects random values, as one that takes indices does.
    """
    rng = np.random.default_rng(0)

    def draw(x: Tensor, low: float, high: float) -> Array:
        if x.constant:
            return reference.value_of(x)
        return np.asarray(rng.uniform(low, high, tuple(map(int, x.shape))), x.dtype)

    yield [[draw(x, *bounds) for x in inputs] for bounds in _RANGES]
    with suppress(ModelError):
        yield [reference.sample_of(inputs, seed) for seed in range(len(_RANGES))]
