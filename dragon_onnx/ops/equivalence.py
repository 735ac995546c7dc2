"""Whether two results are computed by the same operators from the same values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from dragon_onnx.core import reference
from dragon_onnx.core.graph import Node, Tensor
from dragon_onnx.core.sizes import SymbolicDim
from dragon_onnx.ops.elementwise import Identity


def same_graph(one: Tensor | Sequence[Tensor], other: Tensor | Sequence[Tensor]) -> bool:
    """Whether two graphs are equal, ignoring copies. Dynamic sizes must have equal formulas."""
    pending: list[tuple[Any, Any, bool]] = [(one, other, False)]
    seen = {}
    partners: dict[Tensor, Tensor] = {}
    while pending:
        *pair, is_in_operator = pending.pop()
        a, b = map(_without_copies, pair)
        if a is b or (id(a), id(b)) in seen:
            continue
        seen[id(a), id(b)] = a, b  # kept, so that no id is used again
        if type(a) is not type(b):
            return False
        if isinstance(a, Node):
            pending += (a.inputs, b.inputs, is_in_operator), (a.op, b.op, True)
        elif isinstance(a, Tensor) and _are_plain_constants(a, b):
            if not _same_values(a, b):
                return False
        elif isinstance(a, Tensor) and not (a.producer or a.name):
            # Only the inputs of a loop's body are made anew without a name. They pair up.
            if not is_in_operator or partners.setdefault(a, b) is not b:
                return False
            pending.append((_parts(a), _parts(b), is_in_operator))
        elif (of_a := _parts(a)) is None or (of_b := _parts(b)) is None:
            if not _is_equal(a, b):
                return False
        elif len(of_a) != len(of_b):
            return False
        else:
            pending += ((x, y, is_in_operator) for x, y in zip(of_a, of_b))
    return True


def _without_copies(value: Any) -> Any:
    while isinstance(value, Tensor) and value.producer and isinstance(value.producer.op, Identity):
        value = value.producer.inputs[0]
    return value


def _are_plain_constants(a: Tensor, b: Tensor) -> bool:
    """Whether to compare by value. Two computed constants are cheaper to compare by operators."""
    return a.constant and b.constant and any(not x.producer or x.array is not None for x in (a, b))


def _same_values(a: Tensor, b: Tensor) -> bool:
    if a.spec != b.spec:
        return False
    if a.stored is not None and a.stored is b.stored:
        return True
    return _is_equal(reference.value_of(a), reference.value_of(b))


def _parts(value: Any) -> Sequence[Any] | None:
    """Return what a value is made of; None for one that is compared as a whole."""
    if isinstance(value, Tensor):
        if node := value.producer:
            return node, node.outputs.index(value)
        return value.shape, value.dtype, value.name, value.constant
    if isinstance(value, SymbolicDim):
        return int(value), value.rule, value.terms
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
