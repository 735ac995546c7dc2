"""Report the progress of long stages to a listener."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

BYTES = "bytes"

Listener = Callable[[int, int, str], None]  # how much is done, of how much, and of what
Item = TypeVar("Item")

_listener: ContextVar[Listener | None] = ContextVar("progress", default=None)


@contextmanager
def listening(listener: Listener | None) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def report(done: int, total: int, unit: str) -> None:
    if listener := _listener.get():
        listener(done, total, unit)


def tracked(items: Sequence[Item], unit: str) -> Iterator[Item]:
    for done, item in enumerate(items, start=1):
        yield item
        report(done, len(items), unit)
