"""Lower a call under every release that can have made the model, and refuse if they disagree.

So a handler only ever sees one release, and the user is asked only where the answer matters.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.graph import Node, Tensor
from dragon_onnx.core.problems import Code, Origin
from dragon_onnx.frontends.keras.layer import Model, lower_call
from dragon_onnx.frontends.keras.release import Release
from dragon_onnx.frontends.keras.topology import Call
from dragon_onnx.lowering.source import Log
from dragon_onnx.ops.elementwise import Identity

Reading = tuple[Model, Call]
Outcome = list[Tensor] | ModelError


def lower_in_all(
    readings: Sequence[Reading], values: dict[str, Tensor], origin: Origin, log: Log
) -> list[Tensor]:
    """Return the first reading's results. Each of the others keeps its own masks for them."""

    def attempt(model: Model, call: Call, log: Log) -> Outcome:
        try:
            return lower_call(call, values, origin, model, log)
        except ModelError as error:
            return error

    (first, call), *others = readings
    results = attempt(first, call, log)
    outcomes = [(model, attempt(model, call, Log())) for model, call in others]
    if differing := [model.release for model, other in outcomes if not _agree(results, other)]:
        raise _question(first.release, differing)
    if isinstance(results, ModelError):
        raise results
    for model, other in outcomes:
        assert isinstance(other, list)
        for kept, own in zip(results, other):
            if mask := model.masks.pop(own, None):
                usual = first.masks.get(kept)
                model.masks[kept] = usual if usual and _is_same(usual, mask) else mask
    return results


def _question(first: Release, differing: list[Release]) -> ModelError:
    """Ask for the backend, if that alone makes a difference, and otherwise for the release."""
    for other in differing:
        if replace(other, backend=first.backend, weights_backend=first.weights_backend) == first:
            return ModelError(
                "its result depends on whether the model was trained on Theano or on TensorFlow, "
                "and the files do not settle that",
                "Pass --backend theano or --backend tensorflow.",
                Code.AMBIGUOUS,
            )
    older, newer = map(_as_flag, (differing[0], first))
    return ModelError(
        f"its result differs between {_title(differing[0])} and {_title(first)}, and the files do "
        "not say which release wrote them",
        f"Pass the release that the model was made with, as in --keras-version {older} or "
        f"--keras-version {newer}.",
        Code.AMBIGUOUS,
    )


def _title(release: Release) -> str:
    return "TensorFlow {}.{}".format(*release.tensorflow) if release.tensorflow else str(release)


def _as_flag(release: Release) -> str:
    return _title(release).replace("TensorFlow ", "tf").removeprefix("Keras ")


def _agree(one: Outcome, other: Outcome) -> bool:
    if isinstance(one, ModelError) or isinstance(other, ModelError):
        return isinstance(one, ModelError) and isinstance(other, ModelError)
    return _is_same(one, other)


def _is_same(one: Any, other: Any) -> bool:
    """Whether two results are computed by the same operators from the same values."""
    pending, seen = [(one, other)], {}
    while pending:
        a, b = pair = tuple(map(_without_copies, pending.pop()))
        if a is b or (id(a), id(b)) in seen:
            continue
        seen[id(a), id(b)] = pair  # kept, so that no id is used again
        if type(a) is not type(b):
            return False
        of_a, of_b = _parts(a), _parts(b)
        if of_a is None or of_b is None:
            if not _is_equal(a, b):
                return False
        elif len(of_a) != len(of_b):
            return False
        else:
            pending += zip(of_a, of_b)
    return True


def _without_copies(value: Any) -> Any:
    while isinstance(value, Tensor) and value.producer and isinstance(value.producer.op, Identity):
        value = value.producer.inputs[0]
    return value


def _parts(value: Any) -> Sequence[Any] | None:
    """Return what a value is made of; None for one that is compared as a whole."""
    if isinstance(value, Tensor):
        if node := value.producer:
            return node, node.outputs.index(value)
        return value.shape, value.dtype, value.array if value.constant else value.name
    if isinstance(value, Node):
        return value.op, value.inputs
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, dict):
        return list(value.items())
    is_ours = type(value).__module__.startswith("dragon_onnx.ops")
    return list(vars(value).items()) if is_ours and hasattr(value, "__dict__") else None


def _is_equal(a: Any, b: Any) -> bool:
    if isinstance(a, np.ndarray):
        return np.array_equal(a, b, equal_nan=a.dtype.kind == "f")
    return bool(a == b) or (a != a and b != b)
