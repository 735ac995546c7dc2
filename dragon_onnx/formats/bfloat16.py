"""bfloat16, which NumPy lacks: the upper half of a float32."""

from __future__ import annotations

import numpy as np
import numpy.typing as npt

from dragon_onnx.core.graph import Array


def widened(halves: npt.ArrayLike) -> Array:
    """Convert bfloat16 values, given as the two-byte items of `halves`, to float32."""
    bits = np.asarray(halves).view("<u2").astype(np.uint32)
    return np.asarray(bits << np.uint32(16)).view(np.float32)
