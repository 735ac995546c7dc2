"""Tune Python's garbage collector and, in the command only, glibc's allocator.

A full collection walks every live object, which takes a third of the time at 10,000 layers.
"""

from __future__ import annotations

import ctypes
import gc
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module

_NEVER = 1 << 30
_YOUNG_OBJECTS = 20_000

_lock = threading.Lock()
_thresholds: list[tuple[int, int, int]] = []  # one for each open block; the first is the caller's

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_LARGEST_REUSED = 1 << 25  # bytes; the most that glibc allows
_LARGEST_REUSED_WHILE_LOADING = 1 << 22


@contextmanager
def without_full_collections() -> Iterator[None]:
    """Suspend full garbage collections. The last thread to leave restores the setting."""
    with _lock:
        _thresholds.append(gc.get_threshold())
        gc.set_threshold(*_thresholds[0][:2], _NEVER)
    try:
        yield
    finally:
        with _lock:
            before = _thresholds.pop()
            if not _thresholds:
                gc.set_threshold(*before)


@cache
def import_and_freeze(module: str) -> None:
    """Import the module, then call gc.freeze() so that later collections skip it.

    Young objects are collected less often too. Only the command does this, since it affects the
    whole process.
    """
    gc.set_threshold(_YOUNG_OBJECTS)
    with without_full_collections():
        import_module(module)
    gc.freeze()


_mallopt: Callable[[int, int], int] | None = None


def tune_allocator() -> None:
    """Make glibc reuse freed pages: new ones for each weight cost as much as reading it."""
    global _mallopt
    if sys.platform == "linux":
        _mallopt = getattr(ctypes.CDLL(None), "mallopt", None)
    _set(_M_MMAP_THRESHOLD, _LARGEST_REUSED)
    _set(_M_TRIM_THRESHOLD, _LARGEST_REUSED)


@contextmanager
def releasing_large_blocks() -> Iterator[None]:
    """Make glibc release large blocks at once, or a runtime's temporary copies pin memory."""
    _set(_M_MMAP_THRESHOLD, _LARGEST_REUSED_WHILE_LOADING)
    try:
        yield
    finally:
        _set(_M_MMAP_THRESHOLD, _LARGEST_REUSED)


def _set(parameter: int, value: int) -> None:
    if _mallopt is not None:
        _mallopt(parameter, value)
