"""Whether NumPy reshapes without copying, which can depend on a free size."""

from __future__ import annotations

import numpy as np

from dragon_onnx.core.graph import Array
from dragon_onnx.core.sizes import Shape, is_free


def is_view_by_chance(array: Array, shape: Shape, result: Array, new_shape: Shape) -> bool:
    """NumPy overlooks axes of length 1, so a reshape may be a view there and a copy elsewhere."""
    if not is_free(*shape) or _is_always_contiguous(array, shape):
        return False
    if np.may_share_memory(array, result):
        return any(is_free(size) and size == 1 for size in shape)
    smallest = array[tuple(slice(1 if is_free(size) else None) for size in shape)]
    target = [1 if is_free(size) else size for size in new_shape]
    if free := [axis for axis, size in enumerate(new_shape) if is_free(size)]:
        target[free[0]] = -1
    try:
        return bool(np.may_share_memory(smallest, smallest.reshape(target)))
    except ValueError:  # it needs larger sizes, at which it may still be one
        return bool(smallest.flags.c_contiguous)


def _is_always_contiguous(array: Array, shape: Shape) -> bool:
    step = array.itemsize
    for size, stride in zip(shape[::-1], array.strides[::-1]):
        if stride != step and (size != 1 or is_free(size)):
            return False
        step *= int(size)
    return True
