"""Run two stages concurrently, without leaving a thread behind."""

from __future__ import annotations

import contextvars
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import TypeVar

from dragon_onnx.core import progress

Result = TypeVar("Result")

_sparing = (
    threading.Lock()
)  # the setting is the whole process's, so one caller changes it at a time


def run_concurrently(foreground: Callable[[], object], background: Callable[[], Result]) -> Result:
    """Run both functions, and return the background's result. The foreground's error wins.

    The foreground keeps the caller's thread, which is the one that Ctrl-C reaches. The background
    is stopped when it next reports its progress.
    """
    abandoned, callers = threading.Event(), contextvars.copy_context()

    def report(done: int, total: int, unit: str) -> None:
        if abandoned.is_set():
            raise CancelledError
        callers.run(progress.report, done, total, unit)

    def stoppable() -> Result:
        with progress.listening(report):
            return background()

    with _one_core_spared(), ThreadPoolExecutor(1) as pool:
        try:
            future = pool.submit(contextvars.copy_context().run, stoppable)
            foreground()
            return future.result()
        finally:
            abandoned.set()


@contextmanager
def _one_core_spared() -> Iterator[None]:
    """Give BLAS one thread fewer. Its threads spin-wait, so one on a shared core stalls all."""
    from threadpoolctl import ThreadpoolController

    with ExitStack() as stack:
        if _sparing.acquire(blocking=False):
            stack.callback(_sparing.release)
            blas = ThreadpoolController().select(user_api="blas")
            threads = min((library["num_threads"] for library in blas.info()), default=1)
            stack.enter_context(blas.limit(limits=max(threads - 1, 1)))
        yield
