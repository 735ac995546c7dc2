"""Lower a graph that fits both generations, as long as they agree on what it computes."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.problems import Code, Finding
from dragon_onnx.frontends.dragon.common.arrays import SizeDependentError
from dragon_onnx.frontends.dragon.generations import DRAGON_030, DRAGON_2019
from dragon_onnx.frontends.dragon.steps import OperatorStep
from dragon_onnx.lowering.source import Log, Step

FORMAT_HINT = f"Say which wrote it: --format {DRAGON_2019}, or --format {DRAGON_030} for 0.3.0."
_FITS_BOTH = "the graph fits both generations of Dragon"


def either_step(old: OperatorStep, new: OperatorStep) -> Step:
    """An operator that only one generation could run is that generation's."""
    first, second = old.step(), new.step()
    if old.is_plugged:
        return first
    if (first.reads, first.writes) != (second.reads, second.writes) or (
        first.is_view and old.is_overwritten_later
    ):
        problem = Finding(
            f"{_FITS_BOTH}, where it touches different tensors",
            FORMAT_HINT,
            old.origin,
            code=Code.AMBIGUOUS,
        )
        return replace(first, check=lambda: [problem])

    def check() -> list[Finding]:
        return old.check() and new.check()

    def lower(inputs: list[Tensor], log: Log) -> list[Tensor]:
        readings, errors = [], []
        for operator in (operator for operator in (old, new) if not operator.check()):
            notes = Log()
            try:
                results = operator.lower(inputs, notes)
            except SizeDependentError:
                raise
            except ModelError as error:
                errors.append(error)
            else:
                readings.append((results[: len(first.writes)], notes))
        if not readings:
            raise errors[0]
        results, notes = max(readings, key=lambda reading: len(reading[0]))
        for other, _ in readings:
            if len(other) == len(results) and not all(map(_same, results, other)):
                raise ModelError(
                    f"{_FITS_BOTH}, which compute it differently", FORMAT_HINT, code=Code.AMBIGUOUS
                )
        log.warnings += notes.warnings
        return results

    return replace(first, lower=lower, check=check)


def _same(a: Tensor, b: Tensor) -> bool:
    """Whether two tensors come from the same operators on the same inputs."""
    if a is b or a.spec != b.spec:
        return a is b
    if a.producer is None or b.producer is None:
        return a.array is not None and b.array is not None and np.array_equal(a.array, b.array)
    return (
        a.producer.op == b.producer.op
        and a.producer.outputs.index(a) == b.producer.outputs.index(b)
        and len(a.producer.inputs) == len(b.producer.inputs)
        and all(map(_same, a.producer.inputs, b.producer.inputs))
    )
