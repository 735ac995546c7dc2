"""How far two results are apart, and how far float arithmetic alone can put them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from math import inf

import numpy as np

from dragon_onnx import native
from dragon_onnx.graph import Array, DType, Node, Tensor
from dragon_onnx.native import Kernel
from dragon_onnx.sizes import show

TOLERANCE = 1e-4  # as a share of the tensor's largest value
HALF_PRECISION_TOLERANCE = 1e-2
ROUNDINGS_PER_OPERATOR = 4
NOISE_MARGIN = 8
SATURATED_ERROR = 1.2e-7  # onnxruntime's sigmoid is this close to the truth, however small that is


def tolerance_for(dtype: DType) -> float:
    return (
        0 if dtype.kind != "f" else HALF_PRECISION_TOLERANCE if dtype.itemsize == 2 else TOLERANCE
    )


def error_of(expected: Array, actual: Array, tensor: Tensor | None = None) -> float:
    """Return the largest difference, as a share of the largest expected value.

    Where NaN is expected, nothing is compared: runtimes differ in how they pass it on.
    """
    if expected.shape != actual.shape:
        return inf
    if expected.dtype.kind != "f":
        if np.array_equal(expected, actual):
            return 0.0
        expected, actual = expected.astype(np.float64), actual.astype(np.float64)
    with np.errstate(all="ignore"):
        # Infinities, and the lowest float that marks an empty window, would dwarf every error.
        ordinary = np.abs(expected) < np.finfo(expected.dtype).max / 2
        if not ordinary.all():
            extreme = ~ordinary & ~np.isnan(expected)
            if not (
                actual[extreme] / np.sign(expected[extreme]) >= np.finfo(expected.dtype).max / 4
            ).all():
                return inf
            expected, actual = expected[ordinary], actual[ordinary]
        scale = float(np.abs(expected).max(initial=_least_scale(tensor))) or 1.0
        error = float(np.abs(expected - actual).max(initial=0)) / scale
    return inf if np.isnan(error) else error


def _least_scale(tensor: Tensor | None) -> float:
    node = tensor.producer if tensor else None
    while node is not None and node.op.moves_values and node.inputs:
        node = node.inputs[0].producer
    return 2 * SATURATED_ERROR / TOLERANCE if node is not None and node.op.saturates else 0


@dataclass(frozen=True)
class Difference:
    tensor: Tensor
    error: float
    allowed: float
    shapes: tuple[tuple[int, ...], tuple[int, ...]]

    @property
    def agrees(self) -> bool:
        return self.error <= self.allowed

    def how(self) -> str:
        expected, actual = self.shapes
        if expected != actual:
            return f"in shape: {show(actual)}, where the native run has {show(expected)}"
        return f"by {self.error:.2g} of its largest value (allowed: {self.allowed:.2g})"


def replay(
    wanted: list[Tensor], feeds: Mapping[Tensor, Array], actual: Mapping[Tensor, Array]
) -> list[Difference]:
    """Run natively, but go on from the runtime's value wherever that is known.

    Each difference then shows only the operators since the last known values, and a near-tie that
    fell the other way harms nothing after it. The allowance grows by what rounding does to those
    same operators, which a second, jittered run measures.
    """
    expected = _follow(wanted, feeds, actual, None)
    jittered = _follow(wanted, feeds, actual, np.random.default_rng(0))
    differences = []
    for tensor, value in expected.items():
        noise = error_of(value, jittered[tensor], tensor) if tensor.dtype.kind == "f" else 0
        allowed = tolerance_for(tensor.dtype) + (NOISE_MARGIN * noise if noise < inf else 0)
        shapes = value.shape, actual[tensor].shape
        differences.append(
            Difference(tensor, error_of(value, actual[tensor], tensor), allowed, shapes)
        )
    return differences


def _follow(
    wanted: list[Tensor],
    feeds: Mapping[Tensor, Array],
    actual: Mapping[Tensor, Array],
    rng: np.random.Generator | None,
) -> dict[Tensor, Array]:
    computed: dict[Tensor, Array] = {}

    def supervise(node: Node, kernel: Kernel, inputs: list[Array]) -> list[Array]:
        if rng is not None and not (node.op.discrete or node.op.moves_values):
            inputs = [
                x if tensor.constant else _jitter(x, rng) for tensor, x in zip(node.inputs, inputs)
            ]
        results = kernel(inputs)
        if rng is not None and node.op.saturates:
            results = [np.asarray(y + SATURATED_ERROR, y.dtype) for y in results]
        for position, (tensor, result) in enumerate(zip(node.outputs, results)):
            known = actual.get(tensor)
            if known is not None:
                if not node.op.random:
                    computed[tensor] = result
                if known.shape == result.shape:
                    results[position] = known.astype(result.dtype, copy=False)
        return results

    # No operator runs for an input or a constant.
    given = native.run(wanted, feeds, supervise)
    return computed | {
        x: given[x] for x in wanted if x in actual and (x.constant or not x.producer)
    }


def _jitter(x: Array, rng: np.random.Generator) -> Array:
    if x.dtype.kind != "f":
        return x
    step = ROUNDINGS_PER_OPERATOR * float(np.finfo(x.dtype).eps)
    with np.errstate(all="ignore"):
        moved = np.asarray(x * (1 + step * (2 * rng.random(x.shape) - 1)), x.dtype)
    return np.where(np.isfinite(moved), moved, x)
