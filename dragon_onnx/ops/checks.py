"""Small checks and helpers for shape rules, kernels and handlers."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from dragon_onnx.core.errors import ModelError, offering
from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.problems import Candidate, Code


def at(*index: Any) -> tuple[Any, ...]:
    """Build an array index from unpacked parts, which Python 3.10 forbids inside brackets."""
    return index


def axis_of(axis: int, rank: int) -> int:
    """Return an axis counted from the front."""
    if not -rank <= axis < rank:
        raise ModelError(f"axis {axis} does not exist in a tensor with {rank} axes")
    return axis % rank


def require(
    condition: bool,
    complaint: str,
    hint: str | None = None,
    code: Code | None = None,
    candidates: Iterable[Candidate] = (),
) -> None:
    """Refuse the model unless the condition holds."""
    if not condition:
        raise offering(ModelError(complaint, hint, code), candidates)


def same_type(*tensors: Tensor) -> np.dtype[Any]:
    types = list(dict.fromkeys(tensor.dtype for tensor in tensors))
    if len(types) > 1:
        raise ModelError(
            f"its inputs mix the types {' and '.join(map(str, types))}",
            "If one is an input of the model, give its type with --dtype.",
        )
    return types[0]
