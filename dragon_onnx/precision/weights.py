"""Round a layer's weights to int8, so that their errors cancel as far as they can."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dragon_onnx.core.graph import FLOAT, Array

SMALLEST_SCALE = 1e-18  # the product of two is still a normal float32
# Without VNNI, x86 adds two products of up to 255 in 16 bits. Larger weights would saturate that.
SEVEN_BITS, EIGHT_BITS = 64, 127


@dataclass(frozen=True)
class Rounded:
    """Weights as (outputs, inputs, kernel), with a scale for each output."""

    integers: Array
    scales: Array
    excess: Array  # (outputs, inputs): by how many steps each kernel's sum is too large

    def mean_error(self, input_means: Array) -> Array:
        """Return what the rounding adds to each output, on average."""
        by_group = input_means.reshape(-1, self.excess.shape[1], 1).astype(FLOAT)
        excess = self.excess.reshape(len(by_group), -1, self.excess.shape[1])
        return np.asarray((excess @ by_group).ravel() * self.scales)


def rounded(kernels: Array, limit: int, least_scales: Array | float = 0) -> Rounded:
    """Round weights of (outputs, inputs, kernel) to integers from -limit to limit.

    Neighbouring pixels are alike, so a kernel's sum matters most. To keep it, the weights that
    are nearest to halfway go the other way.
    """
    peaks = np.maximum(kernels.max((1, 2)), -kernels.min((1, 2)))
    scales = np.maximum(peaks / limit, least_scales).clip(SMALLEST_SCALE).astype(FLOAT)
    exact = kernels / scales[:, None, None]
    steps = np.rint(exact)
    if kernels.shape[2] > 1:
        excess = np.rint((steps - exact).sum(2, keepdims=True))
        ranks = (np.sign(excess) * (exact - steps)).argsort(2, "stable").argsort(2)
        steps = (steps - np.sign(excess) * (ranks < np.abs(excess))).clip(-limit, limit)
    errors = np.subtract(steps, exact, out=exact)
    return Rounded(steps.astype(np.int8), scales, errors.sum(2))
