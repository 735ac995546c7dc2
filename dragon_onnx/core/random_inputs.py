"""Seeded random inputs that suit their use."""

from __future__ import annotations

import zlib
from dataclasses import dataclass

import numpy as np

from dragon_onnx.core.graph import Array, Sampler, Tensor
from dragon_onnx.core.sizes import Shape

PIXELS = (0.0, 255.0)
PIXEL_SCALE = 0.1  # a smaller factor on an image shows that it holds pixels


@dataclass(frozen=True)
class InputRange:
    """A range that random inputs are drawn from when their real range is unknown."""

    floats: tuple[float, float]
    integers: tuple[int, int]
    bytes: tuple[int, int] | None = None  # for uint8, where that differs


# Tried in this order: later ones suit logarithms, roots and small tables.
INPUT_RANGES = (
    InputRange((-1, 1), (1, 9)),
    InputRange((0.1, 1), (0, 2)),
    InputRange((1, 3), (1, 2)),
    InputRange((1e2, 1e3), (1, 2)),
    InputRange((1e7, 1e9), (1, 2)),
    InputRange((-0.01, 0.01), (1, 2)),  # so that a shift keeps a sum above 0
    InputRange((-3, 3), (1, 2)),  # for outputs that need different ranges, as asin and acosh do
)


@dataclass(frozen=True)
class Indices:
    """Whole numbers below a bound."""

    bound: int

    def __call__(self, rng: np.random.Generator, shape: Shape) -> Array:
        return rng.integers(0, max(int(self.bound), 1), shape)


@dataclass(frozen=True)
class Between:
    """A whole number for each pair of a lowest and a highest."""

    bounds: tuple[tuple[int, int], ...]

    def __call__(self, rng: np.random.Generator, shape: Shape) -> Array:
        return np.resize(
            [rng.integers(low, max(high, low) + 1) for low, high in self.bounds], shape
        )


def suggest(tensor: Tensor, sampler: Sampler) -> None:
    """Set the sampler of the input that `tensor` is a rearrangement of."""
    if tensor.constant:
        return
    while tensor.producer is not None:
        op = tensor.producer.op
        if not (op.keeps_order or (op.moves_values and isinstance(sampler, Indices))):
            return
        tensor = tensor.producer.inputs[0]
    known = tensor.sampler
    if known is None or (
        isinstance(known, Indices) and isinstance(sampler, Indices) and sampler.bound < known.bound
    ):
        tensor.sampler = sampler


def suggest_pixels(tensor: Tensor) -> None:
    """Mark the input that `tensor` is a cast or rearrangement of as raw pixels."""
    while (
        (node := tensor.producer) and node.inputs and (node.op.keeps_order or node.op.moves_values)
    ):
        tensor = node.inputs[0]
    if tensor.producer is None:
        tensor.known_range = tensor.known_range or PIXELS


def draw(tensor: Tensor, seed: int = 0, spread: InputRange = INPUT_RANGES[0]) -> Array:
    """Return values for an input: the user's sample, or else random ones."""
    if tensor.sample is not None:
        return tensor.sample
    rng = np.random.default_rng([seed, zlib.crc32(tensor.name.encode(errors="replace"))])
    shape = tuple(map(int, tensor.shape))
    if tensor.sampler is not None:
        values = tensor.sampler(rng, shape)
    elif tensor.dtype.kind == "f":
        # The last ranges are for a model that gives only NaN in its known range.
        low, high = (spread not in INPUT_RANGES[1:] and tensor.known_range) or spread.floats
        values = rng.random(shape, np.float32) * (high - low) + low
    else:
        values = rng.integers(*_whole_range(tensor, spread), shape)
    with np.errstate(over="ignore"):  # the largest range exceeds float16
        return np.asarray(values, tensor.dtype).reshape(shape)


def _whole_range(tensor: Tensor, spread: InputRange) -> tuple[int, int]:
    if tensor.dtype.kind == "b":
        return 0, 2
    if tensor.known_range == PIXELS and tensor.dtype != np.int8:
        return 0, 256
    return (tensor.dtype == np.uint8 and spread.bytes) or spread.integers
