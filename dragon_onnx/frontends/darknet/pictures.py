"""Make an input of a picture, as Darknet or OpenCV's blobFromImage does."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from dragon_onnx.core.graph import FLOAT, Array
from dragon_onnx.frontends.darknet.forks import OPENCV, PJREDDIE
from dragon_onnx.frontends.darknet.table import Net
from dragon_onnx.samples.sets import PictureFit

_GREY = 127.5

Positions = Callable[[int, int], Array]


def picture_fit(net: Net, is_detector: bool) -> PictureFit:
    if net.fork is OPENCV:
        return PictureFit(partial(_resampled, positions=_pixel_centres), "resized", white=1)
    if net.fork is PJREDDIE or (is_detector and net.settings.integer("letter_box")):
        return PictureFit(letterboxed, "letterboxed", white=1)
    if is_detector:
        return PictureFit(resized, "resized", white=1)
    return PictureFit(cropped, "resized and cropped", white=1)


def _aligned_corners(old: int, new: int) -> Array:
    return np.arange(new, dtype=FLOAT) * (np.float32(old - 1) / np.float32(max(new - 1, 1)))


def _pixel_centres(old: int, new: int) -> Array:
    return np.clip((np.arange(new) + 0.5) * old / new - 0.5, 0, old - 1).astype(FLOAT)


def _resampled(pixels: Array, height: int, width: int, positions: Positions) -> Array:
    return _at(pixels, positions(len(pixels), height), positions(pixels.shape[1], width))


def _at(pixels: Array, rows: Array, columns: Array) -> Array:
    """Mix the four pixels around each position."""
    for axis, places in enumerate((rows, columns)):
        low = places.astype(int)
        share = (places - low).astype(FLOAT).reshape(-1, *[1] * (2 - axis))
        first, second = (pixels.take(index, axis, mode="clip") for index in (low, low + 1))
        pixels = first * (1 - share) + second * share
    return pixels


def resized(pixels: Array, height: int, width: int) -> Array:
    result = _resampled(pixels, height, width, _aligned_corners)
    # Darknet's last row lacks its second term. It is black if rounding puts it just short.
    if _aligned_corners(len(pixels), height)[-1] % 1 > 0.5:
        result[-1] = 0
    return result


def letterboxed(pixels: Array, height: int, width: int) -> Array:
    rows, columns, channels = pixels.shape
    if width * rows < height * columns:
        rows, columns = max(rows * width // columns, 1), width
    else:
        rows, columns = height, max(columns * height // rows, 1)
    result = np.full((height, width, channels), _GREY, FLOAT)
    top, left = (height - rows) // 2, (width - columns) // 2
    result[top : top + rows, left : left + columns] = resized(pixels, rows, columns)
    return result


def cropped(pixels: Array, height: int, width: int) -> Array:
    """Scale the shorter side to the width, and take the centre. The edges repeat outside."""
    places = []
    for old, wanted in zip(pixels.shape, (height, width)):
        new = old * width // min(pixels.shape[:2])
        taken = np.arange(wanted) + int((new - wanted) / 2)
        places.append(_aligned_corners(old, new).take(taken, mode="clip"))
    return _at(pixels, *places)
