"""Trace a piece of the user's code, and keep its real run as the reference for verification."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from dragon_onnx.core import reference
from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.graph import Array, Spec, Tensor, constant
from dragon_onnx.core.operator import Operator
from dragon_onnx.core.tolerance import differ
from dragon_onnx.ops.builder import Builder
from dragon_onnx.ops.value import Value
from dragon_onnx.tracing.array import Traced
from dragon_onnx.tracing.nested import lifted
from dragon_onnx.tracing.operands import tensor
from dragon_onnx.tracing.proxy import NumPy
from dragon_onnx.tracing.refusals import WAYS_OUT, Untraceable, running_user_code
from dragon_onnx.tracing.rounding import reconciled

# Runs the code afresh, with this `numpy`, on arrays or proxies; the flag says which.
Code = Callable[[NumPy, list[Any], bool], Sequence[Any]]


@dataclass(frozen=True)
class Reference(Operator):
    """One result of the user's code. The reference run runs the code; ONNX gets its trace.

    The inputs are the traced result, and then the code's own inputs.
    """

    code: Code
    position: int
    constants: tuple[bool, ...]  # which of the code's inputs are constant
    discrete = exact_types = is_reference = True

    def infer(self, traced: Tensor, *inputs: Tensor) -> Spec:
        return traced.spec

    def run(self, traced: Array, *inputs: Array) -> Array:
        with running_user_code():
            results = self.code(NumPy(wraps=False), [np.array(x, order="C") for x in inputs], False)
        real = np.asarray(results[self.position])
        if real.shape == traced.shape and differ(traced, real.astype(traced.dtype, copy=False)):
            tensors = [
                constant(x) if is_constant else Tensor(x.shape, x.dtype)
                for x, is_constant in zip(inputs, self.constants)
            ]
            feeds = {x: values for x, values in zip(tensors, inputs) if not x.constant}
            with suppress(ModelError):  # such as an index that was rounded beyond its table
                return reconciled(real, traced, _results(self.code, tensors)[self.position], feeds)
        return real

    def translate(self, g: Builder, traced: Value, *inputs: Value) -> Value:
        return traced


def trace(code: Code, inputs: Sequence[Tensor]) -> list[Tensor]:
    """Return the code's results. One that no traced value reached is a constant."""
    results = _results(code, inputs)
    if any(y.constant for y in results):
        _require_constant(code, inputs, results)
    constants = tuple(x.constant for x in inputs)
    return [
        y if y.constant else Reference(code, i, constants)(y, *inputs)
        for i, y in enumerate(results)
    ]


def _results(code: Code, inputs: Sequence[Tensor]) -> list[Tensor]:
    try:
        return _attempt(code, inputs, wraps=False)
    except Untraceable as error:
        if not error.needs_proxies:
            raise
        # Only now, since compiled code cannot take a proxy even if it is concrete.
        return _attempt(code, inputs, wraps=True)


def _require_constant(code: Code, inputs: Sequence[Tensor], results: list[Tensor]) -> None:
    """Verification never sees a folded result, so compare it with a real run here."""
    rng = np.random.default_rng(0)
    arrays = [
        np.array(reference.value_of(x), order="C")
        if x.constant
        else np.asarray(rng.uniform(0.1, 0.9, tuple(map(int, x.shape))), x.dtype)
        for x in inputs
    ]
    try:
        with running_user_code():
            real = [np.asarray(y) for y in code(NumPy(wraps=False), arrays, False)]
    except ModelError:
        return  # these values do not suit the code, as indices may not
    for y, wanted in zip(results, real):
        if y.constant and differ(reference.value_of(y), wanted.astype(y.dtype)):
            raise Untraceable(
                "it cannot be traced: a result that seemed constant was different in a real run",
                WAYS_OUT,
            )


def _attempt(code: Code, inputs: Sequence[Tensor], wraps: bool) -> list[Tensor]:
    def proxy_for(x: Tensor) -> Any:
        if not x.constant:
            return Traced.of(x)
        values = np.array(reference.value_of(x), order="C")
        return Traced(values) if wraps else values

    with running_user_code():
        return [tensor(lifted(y)) for y in code(NumPy(wraps), list(map(proxy_for, inputs)), True)]
