"""Checks for the targets that hold int64 in 32 bits."""

from __future__ import annotations

import numpy as np

from dragon_onnx.core.graph import INT64
from dragon_onnx.ops.value import Value


def is_beyond_int32(x: Value) -> bool:
    """Whether x is a constant with a value that 32 bits cannot hold."""
    if x.load is None or x.dtype != INT64:
        return False
    values = x.load()
    return bool((values.astype(np.int32) != values).any())
