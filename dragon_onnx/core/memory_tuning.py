"""Spare Python's garbage collector the objects that it cannot free.

A full collection walks every live object, which takes a third of the time at 10,000 layers.
"""

from __future__ import annotations

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module

_NEVER = 1 << 30

_lock = threading.Lock()
_thresholds: list[tuple[int, int, int]] = []  # one for each open block; the first is the caller's


@contextmanager
def without_full_collections() -> Iterator[None]:
    """Young objects are still collected. The last thread to leave restores the setting."""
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
def import_for_good(module: str) -> None:
    """No collection walks what exists by then, not even the one at exit. Only for the command."""
    with without_full_collections():
        import_module(module)
    gc.freeze()
