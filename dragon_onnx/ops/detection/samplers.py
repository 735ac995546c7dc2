"""Samplers of realistic random inputs for the detection operators."""

from __future__ import annotations

from dataclasses import dataclass
from math import prod

import numpy as np

from dragon_onnx.core.graph import Array
from dragon_onnx.core.sizes import Shape


@dataclass(frozen=True)
class Boxes:
    """Boxes of many sizes in an image; some reach over its edge."""

    height: float
    width: float

    def __call__(self, rng: np.random.Generator, shape: Shape) -> Array:
        centres, halves = rng.random((2, prod(shape) // 4, 2))
        halves = 0.02 + 0.3 * halves
        corners = np.hstack([centres - halves, centres + halves])
        return (corners * ([self.width, self.height] * 2)).reshape(shape)


@dataclass(frozen=True)
class Rois:
    images: int
    boxes: Boxes

    def __call__(self, rng: np.random.Generator, shape: Shape) -> Array:
        count = prod(shape) // 5
        images = rng.integers(0, max(self.images, 1), (count, 1))
        return np.hstack([images, self.boxes(rng, (count, 4))]).reshape(shape)


@dataclass(frozen=True)
class Scores:
    """Scores of which most pass a threshold."""

    threshold: float = 0.0

    def __call__(self, rng: np.random.Generator, shape: Shape) -> Array:
        return max(self.threshold, 0) + rng.uniform(-0.2, 0.8, shape)


@dataclass(frozen=True)
class ImageInfo:
    """Rows of `length` values: an image's height and width, then zooms of 1."""

    height: float
    width: float
    length: int

    def __call__(self, rng: np.random.Generator, shape: Shape) -> Array:
        return np.resize([self.height, self.width, *[1] * (self.length - 2)], shape)
