"""Read a map between its cells, at positions that other tensors give."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from dragon_onnx.core.graph import INT64, Array, Sampler, Spec, Tensor, constant
from dragon_onnx.core.operator import Operator
from dragon_onnx.core.random_inputs import Indices
from dragon_onnx.core.sizes import Shape, broadcast
from dragon_onnx.ops.builder import Builder
from dragon_onnx.ops.checks import same_type
from dragon_onnx.ops.creation import Range
from dragon_onnx.ops.elementwise import Where, apply
from dragon_onnx.ops.indexing import inside
from dragon_onnx.ops.reshaping import reshape, unsqueeze
from dragon_onnx.ops.resize import float_sizes
from dragon_onnx.ops.value import Value


@dataclass(frozen=True)
class PositionSampler:
    """Random positions along an axis; some lie beyond its ends."""

    size: int

    def __call__(self, rng: np.random.Generator, shape: Shape) -> Array:
        return rng.uniform(-1, self.size, shape)


@dataclass(frozen=True)
class ReadBilinear(Operator):
    """From a map (N, C, H, W), and int64 images, rows and columns that broadcast to (R, h, w):
    (R, C, h, w). A position beyond the map reads its edge, and NaN reads the first cell.

    ONNX's GridSample pairs each image with one grid, and its scaled positions lose digits.
    """

    def infer(self, x: Tensor, images: Tensor, rows: Tensor, columns: Tensor) -> Spec:
        count, *grid = broadcast(images.shape, rows.shape, columns.shape)
        return Spec((count, x.shape[1], *grid), same_type(x, rows, columns))

    def samplers(self, x: Tensor, *_: Tensor) -> dict[int, Sampler]:
        images, _channels, height, width = map(int, x.shape)
        return {1: Indices(images), 2: PositionSampler(height), 3: PositionSampler(width)}

    def run(self, x: Array, images: Array, rows: Array, columns: Array) -> Array:
        images = inside(images, len(x))
        y = sum(
            x[images, :, row, column] * (down * across)[..., None]
            for row, down in _neighbours(rows, x.shape[2])
            for column, across in _neighbours(columns, x.shape[3])
        )
        return np.transpose(y, (0, 3, 1, 2))

    def translate(self, g: Builder, x: Value, images: Value, rows: Value, columns: Value) -> Value:
        _, channels, height, width = x.shape
        table = g.Reshape(g.Transpose(x, perm=[0, 2, 3, 1]), [-1, channels])
        sideways = _emit_neighbours(g, columns, width)
        lines = []
        for row, down in _emit_neighbours(g, rows, height):
            start = (images * height + row) * width
            left, right = (g.Gather(table, start + i, axis=0) * share for i, share in sideways)
            lines.append((left + right) * down)
        return g.Transpose(lines[0] + lines[1], perm=[0, 3, 1, 2])


def read_inside(
    x: Tensor, positions: Sequence[Tensor], fill: float, *, repeats_edge: bool
) -> Tensor:
    """Read each image at its own rows and columns, both (N, h, w). Outside it they get `fill`.

    With `repeats_edge`, the image reaches up to one cell past its last ones.
    """
    checks = []
    for position, size in zip(positions, x.shape[2:]):
        comparison, end = ("Less", size) if repeats_edge else ("LessOrEqual", size - 1)
        checks.append(apply("GreaterOrEqual", position, 0))
        checks.append(apply(comparison, position, float_sizes(end)))
    images = reshape(Range(0, x.shape[0])(), (x.shape[0], 1, 1))
    return filled_unless(checks, ReadBilinear()(x, images, *positions), fill)


def filled_unless(checks: Sequence[Tensor], values: Tensor, fill: float) -> Tensor:
    """Keep what `ReadBilinear` gave only at the positions that pass every check."""
    passes = unsqueeze(reduce(partial(apply, "And"), checks), [1])
    return Where()(passes, values, constant(fill, values.dtype))


def _neighbours(positions: Array, size: int) -> list[tuple[Array, Array]]:
    """Return the cell before each position and the one after it, each with its weight."""
    positions = np.minimum(np.fmax(positions, 0), size - 1)
    low = positions.astype(INT64)
    share = positions - np.floor(positions)
    return [(low, 1 - share), (np.minimum(low + 1, size - 1), share)]


def _emit_neighbours(g: Builder, positions: Value, size: int) -> list[tuple[Value, Value]]:
    last = g.constant([size - 1], positions.dtype)
    positions = g.Min(g.Where(g.Greater(positions, 0), positions, 0), last)
    low = g.Floor(positions)
    share = g.Unsqueeze(positions - low, axes=[3])
    return [(g.cast(low, INT64), 1 - share), (g.cast(g.Min(low + 1, last), INT64), share)]
