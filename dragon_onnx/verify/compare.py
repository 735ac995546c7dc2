"""How far two results are apart, and how far float arithmetic alone can put them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from math import inf

import numpy as np

from dragon_onnx import native
from dragon_onnx.graph import Array, DType, Node, Tensor
from dragon_onnx.native import Kernel

TOLERANCE = 1e-4  # as a share of the tensor's largest value
HALF_PRECISION_TOLERANCE = 1e-2
ROUNDINGS_PER_OPERATOR = 4
NOISE_MARGIN = 8


def tolerance_for(dtype: DType) -> float:
    return (
        0 if dtype.kind != "f" else HALF_PRECISION_TOLERANCE if dtype.itemsize == 2 else TOLERANCE
    )


def error_of(expected: Array, actual: Array) -> float:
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
        scale = float(np.abs(expected).max(initial=0)) or 1.0
        error = float(np.abs(expected - actual).max(initial=0)) / scale
    return inf if np.isnan(error) else error


@dataclass(frozen=True)
class Difference:
    tensor: Tensor
    error: float
    allowed: float
    shapes: tuple[tuple[int, ...], tuple[int, ...]]

    @property
    def agrees(self) -> bool:
        return self.error <= self.allowed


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
        noise = error_of(value, jittered[tensor]) if tensor.dtype.kind == "f" else 0
        allowed = tolerance_for(tensor.dtype) + (NOISE_MARGIN * noise if noise < inf else 0)
        shapes = value.shape, actual[tensor].shape
        differences.append(Difference(tensor, error_of(value, actual[tensor]), allowed, shapes))
    return differences


def noise_of(tensor: Tensor, feeds: Mapping[Tensor, Array]) -> float:
    """Measure how far rounding alone, all through the graph, moves a tensor."""
    exact = native.run([tensor], feeds)
    noise = error_of(
        exact[tensor],
        _follow([tensor], feeds, exact, np.random.default_rng(0)).get(tensor, exact[tensor]),
    )
    return noise if noise < inf else 0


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
        for position, (tensor, result) in enumerate(zip(node.outputs, results)):
            known = actual.get(tensor)
            if known is not None:
                if not node.op.random:
                    computed[tensor] = result
                if known.shape == result.shape:
                    results[position] = known.astype(result.dtype, copy=False)
        return results

    native.run(wanted, feeds, supervise)
    return computed


def _jitter(x: Array, rng: np.random.Generator) -> Array:
    if x.dtype.kind != "f":
        return x
    step = ROUNDINGS_PER_OPERATOR * float(np.finfo(x.dtype).eps)
    with np.errstate(all="ignore"):
        moved = np.asarray(x * (1 + step * (2 * rng.random(x.shape) - 1)), x.dtype)
    return np.where(np.isfinite(moved), moved, x)
