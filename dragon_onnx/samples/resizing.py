"""Give a picture an input's size, as OpenCV or Pillow does. Neither smooths what it shrinks."""

from __future__ import annotations

import numpy as np

from dragon_onnx.core.graph import FLOAT, Array


def linear(pixels: Array, height: int, width: int) -> Array:
    """As `cv2.resize` and `blobFromImage`, to within 1: they round in fixed point."""
    places = map(_pixel_centres, pixels.shape, (height, width))
    return (interpolated(pixels, *places) + 0.5).astype(np.uint8)


def nearest(pixels: Array, height: int, width: int) -> Array:
    """As Pillow's `NEAREST`. Its own rounding decides between two pixels that are equally near."""
    from PIL import Image

    picture = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    return np.atleast_3d(np.asarray(picture.resize((width, height), Image.Resampling.NEAREST)))


def interpolated(pixels: Array, rows: Array, columns: Array) -> Array:
    """Mix the four pixels around each position."""
    for axis, places in enumerate((rows, columns)):
        low = places.astype(int)
        share = (places - low).astype(FLOAT).reshape(-1, *[1] * (2 - axis))
        first, second = (pixels.take(index, axis, mode="clip") for index in (low, low + 1))
        pixels = first * (1 - share) + second * share
    return pixels


def _pixel_centres(old: int, new: int) -> Array:
    return np.clip((np.arange(new) + 0.5) * old / new - 0.5, 0, old - 1).astype(FLOAT)
