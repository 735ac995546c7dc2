"""Limits on the values and tensors that a model's code may create."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.problems import Code
from dragon_onnx.formats.marshalled import above_limit

MOST_ITEMS = 1 << 16
MOST_TENSORS = 1 << 12

_allowance: ContextVar[Iterator[int] | None] = ContextVar("allowance", default=None)


def require_few(count: float) -> None:
    if count > MOST_ITEMS:
        raise ModelError(
            f"it makes a value above the limit of {MOST_ITEMS} items", code=Code.ABOVE_LIMIT
        )


@contextmanager
def with_few_tensors() -> Iterator[None]:
    """Limit the number of tensors, so that untrusted loops cannot make a huge graph."""
    token = _allowance.set(iter(range(MOST_TENSORS)))
    try:
        yield
    finally:
        _allowance.reset(token)


def spend(tensors: int) -> None:
    if (allowance := _allowance.get()) and len(list(islice(allowance, tensors))) < tensors:
        raise above_limit(f"{MOST_TENSORS} tensors")
