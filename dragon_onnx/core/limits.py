"""Limits far above real use, beyond which a model is refused before anything is allocated."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from math import prod

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.problems import Code

MOST_NESTING = 64
MOST_AXES = 32
DEFAULT_MEMORY = 16 << 30

_memory = ContextVar("memory", default=DEFAULT_MEMORY)


@contextmanager
def memory_limit(size: int | None) -> Iterator[None]:
    """Set the memory limit, in bytes, for this thread; None keeps the one in force."""
    token = _memory.set(size or _memory.get())
    try:
        yield
    finally:
        _memory.reset(token)


def check_bytes(size: int, what: str) -> None:
    if size > _memory.get():
        raise ModelError(
            f"{what} would need {show_bytes(size)}, above the limit of {show_bytes(_memory.get())}",
            "If that size is intended, raise the limit with --max-memory.",
            code=Code.ABOVE_LIMIT,
        )


def check_shape(shape: Sequence[int], item_size: int = 4) -> None:
    """Refuse a tensor that cannot exist, or that is too large."""
    if len(shape) > MOST_AXES:
        raise ModelError(
            f"a tensor would have {len(shape)} axes, above the limit of {MOST_AXES}",
            code=Code.ABOVE_LIMIT,
        )
    sizes = list(map(int, shape))
    if any(size < 0 for size in sizes):
        raise ModelError(f"a tensor would have the negative shape {sizes}")
    # An empty axis must not hide absurd others, which operators still loop over.
    size = prod(max(size, 1) for size in sizes) * item_size
    if size > _memory.get():
        check_bytes(size, f"a tensor of shape {sizes}")


def show_bytes(size: int) -> str:
    for power, unit in ((40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")):
        if size >> power:
            return f"{min(size, 1 << 1000) / (1 << power):.4g} {unit}"
    return f"{size} bytes"
