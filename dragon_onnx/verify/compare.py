"""Decide whether results agree, allowing for floating-point rounding."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from math import inf

import numpy as np

from dragon_onnx.core import reference
from dragon_onnx.core.graph import FLOAT, Array, Node, Tensor
from dragon_onnx.core.operator import Operator
from dragon_onnx.core.reference import Kernel
from dragon_onnx.core.sizes import show
from dragon_onnx.core.tolerance import TOLERANCE, error_of, nan_share, tolerance_for

ROUNDINGS_PER_OPERATOR = 4
NOISE_MARGIN = 8
_HALF_STEP = float(np.finfo(FLOAT).eps) / 2  # the largest relative error of one rounding
SATURATED_ERROR = 1.2e-7  # onnxruntime's sigmoid is this close to the truth, however small that is


@dataclass(frozen=True)
class Difference:
    error: float
    allowed: float
    shapes: tuple[tuple[int, ...], tuple[int, ...]]
    ill_conditioned: bool = False  # rounding alone moves the reference by more than the tolerance

    @property
    def agrees(self) -> bool:
        return self.error <= self.allowed

    def how(self) -> str:
        expected, actual = self.shapes
        if expected != actual:
            return f"in shape: {show(actual)}, where {show(expected)} is expected"
        return f"by {self.error:.2g} of its largest value (allowed: {self.allowed:.2g})"


def judge(
    expected: Array, actual: Array, least_scale: float = 0, jittered: Array | None = None
) -> Difference:
    """Compare results. `jittered`, the expected one with other roundings, widens the tolerance."""
    tolerance = tolerance_for(expected.dtype)
    noise = error_of(expected, jittered, least_scale) if jittered is not None and tolerance else 0
    return Difference(
        error_of(expected, actual, least_scale),
        tolerance + (NOISE_MARGIN * noise if noise < inf else 0),
        (expected.shape, actual.shape),
        ill_conditioned=noise > tolerance and expected.shape == actual.shape,
    )


def least_scale_of(tensor: Tensor) -> float:
    """Return a floor for the error's scale: a saturating function's error does not shrink."""
    node = tensor.producer
    while node is not None and node.op.moves_values and node.inputs:
        node = node.inputs[0].producer
    is_squashed = node is not None and (node.op.saturates or node.op.has_gates)
    return 2 * SATURATED_ERROR / TOLERANCE if is_squashed else 0


def replay(
    wanted: list[Tensor],
    feeds: Mapping[Tensor, Array],
    actual: Mapping[Tensor, Array],
    in_runtime: bool = True,
) -> dict[Tensor, Difference]:
    """Repeat the reference run, substituting the runtime's values wherever they are known.

    Each difference then reflects only the operators since the last known values, so a near-tie that
    broke the other way does not affect later tensors. A second, jittered run measures the effect of
    rounding on those operators, which is added to the tolerance.

    With `in_runtime`, results that ONNX leaves undefined are not compared.
    """
    expected = follow(wanted, feeds, actual, None, in_runtime)
    plain = {x: judge(value, actual[x], least_scale_of(x)) for x, value in expected.items()}
    if all(difference.agrees for difference in plain.values()):
        return plain
    jittered = follow(wanted, feeds, actual, np.random.default_rng(0))
    return {
        x: judge(value, actual[x], least_scale_of(x), jittered[x]) for x, value in expected.items()
    }


def follow(
    wanted: list[Tensor],
    feeds: Mapping[Tensor, Array],
    actual: Mapping[Tensor, Array],
    rng: np.random.Generator | None,
    in_runtime: bool = False,
) -> dict[Tensor, Array]:
    """Return the reference value of each tensor in `actual`, jittered if `rng` is given."""
    computed: dict[Tensor, Array] = {}

    def supervise(node: Node, kernel: Kernel, inputs: list[Array]) -> list[Array]:
        op = node.op
        if rng is not None and (op.is_opaque or not (op.discrete or op.moves_values)):
            inputs = [
                x if tensor.constant else jitter(x, rng) for tensor, x in zip(node.inputs, inputs)
            ]
        if rng is not None and op.has_gates:
            kernel = reference.kernel_of(node, op.with_gate_error(SATURATED_ERROR))
        results = kernel(inputs)
        if rng is not None and op.saturates:
            results = [np.asarray(y + SATURATED_ERROR, y.dtype) for y in results]
        if rng is not None and results[0].dtype.kind == "f" and results[0].size:
            results[0] = _with_rounding_error(op, inputs, results[0])
        for position, (tensor, result) in enumerate(zip(node.outputs, results)):
            known = actual.get(tensor)
            if known is not None:
                if not (op.random or (in_runtime and _ranks_nan(op, inputs))):
                    computed[tensor] = result
                if known.shape == result.shape:
                    results[position] = known.astype(result.dtype, copy=False)
        return results

    # No operator runs for an input or a constant.
    given = reference.run(wanted, feeds, supervise)
    return computed | {
        x: given[x] for x in wanted if x in actual and (x.constant or not x.producer)
    }


def _ranks_nan(op: Operator, inputs: list[Array]) -> bool:
    """Whether the operator ranks or truncates a NaN, for which each runtime has its own result."""
    return op.discrete and any(map(nan_share, inputs)) and not op.is_defined_for(*inputs)


def _with_rounding_error(op: Operator, inputs: list[Array], y: Array) -> Array:
    """Add the errors that arise inside an operator, which jitter in its inputs does not show."""
    with np.errstate(all="ignore"):
        moved = np.asarray(y + op.rounding_error(y, *inputs) * np.finfo(FLOAT).eps / 2, y.dtype)
    return np.where(np.isfinite(moved), moved, y)


def jitter(x: Array, rng: np.random.Generator) -> Array:
    if x.dtype.kind != "f":
        return x
    step = ROUNDINGS_PER_OPERATOR * float(np.finfo(x.dtype).eps)
    with np.errstate(all="ignore"):
        moved = np.asarray(x * (1 + step * (2 * rng.random(x.shape) - 1)), x.dtype)
    return np.where(np.isfinite(moved), moved, x)
