"""Put off Python's full garbage collections while a graph is built.

They walk every live object and free none of ours, which took a third of the time at 10,000 layers.
"""

from __future__ import annotations

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager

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
