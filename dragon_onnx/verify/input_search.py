"""Search for random inputs on which a model gives numbers that can be compared."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from dragon_onnx.core import random_inputs
from dragon_onnx.core.errors import ModelError, VerificationError
from dragon_onnx.core.graph import Array, Tensor
from dragon_onnx.core.random_inputs import InputRange
from dragon_onnx.core.tolerance import nan_share

SEED = 1  # not the seed that lowering traced with
# Pixels, with or without their mean; then less, for a model that overflows on those.
_LARGE_BOUNDS = (256, 16)

Key = TypeVar("Key")
Feeds = dict[Tensor, Array]


@dataclass(frozen=True)
class Attempt(Generic[Key]):
    spread: InputRange
    feeds: Feeds
    results: Mapping[Key, Any]

    @property
    def nans(self) -> float:
        return sum(map(nan_share, arrays_in(list(self.results.values()))))

    @property
    def all_nan(self) -> int:
        """How many results hold nothing else, and so cannot be compared."""
        return sum(nan_share(x) == 1 for x in arrays_in(list(self.results.values())))

    @property
    def infinities(self) -> int:
        floats = (x for x in arrays_in(list(self.results.values())) if x.dtype.kind == "f")
        return sum(int(np.isinf(x).any()) for x in floats)


def arrays_in(value: Any) -> Iterator[Array]:
    """Yield the arrays in an ONNX value, which may be a sequence, a map or an optional."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from arrays_in(item)
    elif value is not None:
        yield np.asarray(value)


def search(inputs: Collection[Tensor], run: Callable[[Feeds], Mapping[Key, Any]]) -> Attempt[Key]:
    """Return the first kind of input that gives no NaN, or else the one that gives the least."""
    failures: list[Exception] = []
    attempts = []
    for attempt in _attempts(inputs, run, random_inputs.INPUT_RANGES, failures):
        attempts.append(attempt)
        if not attempt.nans or all(x.sample is not None for x in inputs):
            break
    if not attempts:
        raise failures[0]
    return min(attempts, key=lambda attempt: (attempt.all_nan, attempt.nans))


def search_large(
    inputs: Collection[Tensor], run: Callable[[Feeds], Mapping[Key, Any]], usual: Attempt[Any]
) -> Attempt[Key] | None:
    """Search for large input values that the model accepts, for inputs of unknown range."""
    unknown = [x for x in inputs if x.sample is None and not (x.sampler or x.known_range)]
    if not any(x.dtype.kind == "f" or x.dtype == np.uint8 for x in unknown):
        return None
    low, high = usual.spread.floats
    is_half = any(x.dtype == np.float16 for x in unknown)
    spreads = [
        InputRange((low * bound / 2 if low < 0 else low, bound), usual.spread.integers, (0, bound))
        for bound in _LARGE_BOUNDS[is_half:]
        if bound > high
    ]
    fitting = (
        attempt
        for attempt in _attempts(inputs, run, spreads, [])
        if attempt.infinities <= usual.infinities and (not attempt.nans or usual.nans)
    )
    return next(fitting, None)


def _attempts(
    inputs: Collection[Tensor],
    run: Callable[[Feeds], Mapping[Key, Any]],
    spreads: Iterable[InputRange],
    failures: list[Exception],
) -> Iterator[Attempt[Key]]:
    for spread in spreads:
        feeds = {tensor: random_inputs.draw(tensor, SEED, spread) for tensor in inputs}
        try:
            results = run(feeds)
        except (ModelError, VerificationError) as error:
            failures.append(error)
        else:
            yield Attempt(spread, feeds, results)
