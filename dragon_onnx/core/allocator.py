"""Tune glibc's allocator. Only the command does: a library call leaves its caller's alone."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_LARGEST_REUSED = 1 << 25  # bytes; the most that glibc allows
_LARGEST_REUSED_WHILE_LOADING = 1 << 21

_mallopt: Callable[[int, int], int] | None = None


def take_charge() -> None:
    """Reuse freed arrays' pages. To fetch new ones for each weight costs as much as to read it."""
    global _mallopt
    if sys.platform == "linux":
        _mallopt = getattr(ctypes.CDLL(None), "mallopt", None)
    _set(_M_MMAP_THRESHOLD, _LARGEST_REUSED)
    _set(_M_TRIM_THRESHOLD, _LARGEST_REUSED)


@contextmanager
def leaving_no_holes() -> Iterator[None]:
    """Give large blocks back at once. A runtime's passing copies pin half the weights' size."""
    _set(_M_MMAP_THRESHOLD, _LARGEST_REUSED_WHILE_LOADING)
    try:
        yield
    finally:
        _set(_M_MMAP_THRESHOLD, _LARGEST_REUSED)


def _set(parameter: int, value: int) -> None:
    if _mallopt is not None:
        _mallopt(parameter, value)
