"""Handle SIGINT, SIGTERM and their like in one way, so that the command cleans up."""

from __future__ import annotations

import _thread
import signal
import threading
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")  # no system has all four
_RETRY_SECONDS = 0.05
_MOST_RETRIES = 200


@contextmanager
def interruptible() -> Iterator[None]:
    """Raise KeyboardInterrupt for each of those signals, unless it is ignored, as under nohup."""
    timers: list[threading.Timer] = []

    def interrupt(number: int, frame: FrameType | None) -> None:
        # A compiled module that is interrupted while it loads prints a traceback, or aborts.
        if not _is_importing(frame) or len(timers) >= _MOST_RETRIES:
            raise KeyboardInterrupt
        timers.append(threading.Timer(_RETRY_SECONDS, _thread.interrupt_main, [number]))
        undo.callback(timers[-1].cancel)
        timers[-1].start()

    with ExitStack() as undo:
        if threading.current_thread() is threading.main_thread():
            for number in filter(None, (getattr(signal, name, None) for name in _NAMES)):
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    undo.callback(signal.signal, number, signal.signal(number, interrupt))
        yield
        if timers and timers[-1].is_alive():
            raise KeyboardInterrupt


def _is_importing(frame: FrameType | None) -> bool:
    """Whether the command is inside an import. Imports that started the command do not count."""
    for outer, _ in traceback.walk_stack(frame):
        if outer.f_globals.get("__name__") == __package__:
            return False
        if outer.f_code.co_filename.startswith("<frozen importlib"):
            return True
    return False
