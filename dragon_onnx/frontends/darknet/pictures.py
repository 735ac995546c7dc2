"""Make an input of a picture, as Darknet or OpenCV's blobFromImage does."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from dragon_onnx.core.graph import FLOAT, Array
from dragon_onnx.frontends.darknet.forks import OPENCV, PJREDDIE
from dragon_onnx.frontends.darknet.table import Net
from dragon_onnx.samples.resizing import interpolated
from dragon_onnx.samples.sets import PictureFit

_GREY = 127.5


def picture_fit(net: Net, is_detector: bool) -> PictureFit:
    if net.fork is OPENCV:
        return PictureFit(white=1)
    if net.fork is PJREDDIE or (is_detector and net.settings.integer("letter_box")):
        return PictureFit(letterboxed, "letterboxed", white=1)
    if is_detector:
        return PictureFit(resized, "resized", white=1)
    return PictureFit(cropped, "resized and cropped", white=1)


def _aligned_corners(old: int, new: int) -> Array:
    return np.arange(new, dtype=FLOAT) * (np.float32(old - 1) / np.float32(max(new - 1, 1)))


def resized(pixels: Array, height: int, width: int) -> Array:
    return _part_of_resized(pixels, (height, width), (np.arange(height), np.arange(width)))


def _part_of_resized(pixels: Array, size: Sequence[int], taken: Sequence[Array]) -> Array:
    """Return those rows and columns of the resized picture. Outside it, the edges repeat."""
    rows, columns = map(_aligned_corners, pixels.shape, size)
    result = interpolated(
        pixels, rows.take(taken[0], mode="clip"), columns.take(taken[1], mode="clip")
    )
    # Darknet's last row lacks its second term. It is black if rounding puts it just short.
    if rows[-1] % 1 > 0.5:
        result[taken[0] >= len(rows) - 1] = 0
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
    """Scale the shorter side to the width, and take the centre."""
    size = [old * width // min(pixels.shape[:2]) for old in pixels.shape[:2]]
    taken = [np.arange(n) + int((new - n) / 2) for n, new in zip((height, width), size)]
    return _part_of_resized(pixels, size, taken)
