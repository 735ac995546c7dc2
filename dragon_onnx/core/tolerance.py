"""How far two arrays are apart. Every comparison of results uses this one measure."""

from __future__ import annotations

from math import inf

import numpy as np

from dragon_onnx.core.graph import Array, DType

TOLERANCE = 1e-4  # as a fraction of the tensor's largest value
HALF_PRECISION_TOLERANCE = 1e-2


def tolerance_for(dtype: DType) -> float:
    if dtype.kind != "f":
        return 0
    return HALF_PRECISION_TOLERANCE if dtype.itemsize == 2 else TOLERANCE


def error_of(expected: Array, actual: Array, least_scale: float = 0) -> float:
    """Return the largest difference, relative to the largest expected value.

    Where NaN is expected, nothing is compared: runtimes differ in how they pass it on.
    """
    if expected.shape != actual.shape:
        return inf
    if expected.dtype.kind != "f":
        if np.array_equal(expected, actual):
            return 0.0
        if expected.dtype.kind in "OU":
            return inf
        expected, actual = expected.astype(np.float64), actual.astype(np.float64)
    with np.errstate(all="ignore"):
        # Infinities, and the lowest float that marks an empty window, would dwarf every error.
        most = np.finfo(expected.dtype).max
        ordinary = np.abs(expected) < most / 2
        if not ordinary.all():
            extreme = ~ordinary & ~np.isnan(expected)
            if not (actual[extreme] / np.sign(expected[extreme]) >= most / 4).all():
                return inf
            expected, actual = expected[ordinary], actual[ordinary]
        scale = float(np.abs(expected).max(initial=least_scale)) or 1.0
        error = float(np.abs(expected - actual).max(initial=0)) / scale
    return inf if np.isnan(error) else error


def differ(a: Array, b: Array) -> bool:
    """Whether two results differ, where neither is the reference. A NaN in either counts."""
    return max(error_of(a, b), error_of(b, a)) > tolerance_for(a.dtype)


def nan_share(x: Array) -> float:
    return float(np.isnan(x).mean()) if x.dtype.kind == "f" and x.size else 0.0
