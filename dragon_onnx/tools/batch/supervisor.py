"""A program that runs each call that it is sent in a process of its own.

`multiprocessing` imports the main script again in every worker. Here that is not the user's
script, which therefore needs no `__main__` guard, and whose own pools are left alone.
"""

from __future__ import annotations

import logging
import multiprocessing
import os
import pickle
import sys
import threading
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor, wait
from contextlib import suppress
from multiprocessing.context import BaseContext
from typing import BinaryIO

_PRELOADED = "dragon_onnx.tools.batch.preloaded"
_SECONDS_BETWEEN_KILLS = 0.05


def serve(jobs: int) -> None:
    """Read `(number, pickled call)`, and write `(number, pickled result)`, or None for a crash.

    The end of the input, as when the caller is interrupted or killed, ends all work.
    """
    requests, answers = _private_streams()
    context = _context()
    lock = threading.Lock()

    def run(number: int, call: bytes) -> None:
        result = None
        # A pool that loses a process fails all of its calls, so each call has its own.
        with suppress(BaseException), ProcessPoolExecutor(1, context) as pool:
            result = pool.submit(_perform, call).result()
        with lock, suppress(OSError):
            pickle.dump((number, result), answers)
            answers.flush()

    threads, futures = ThreadPoolExecutor(jobs), list[Future[None]]()
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            futures.append(threads.submit(run, *pickle.load(requests)))
    running = [future for future in futures if not future.cancel()]
    while wait(running, _SECONDS_BETWEEN_KILLS).not_done:
        for worker in multiprocessing.active_children():
            with suppress(OSError, ValueError):  # it has just ended
                worker.kill()
    with suppress(OSError):
        answers.close()


def _context() -> BaseContext:
    """Fork from a server if that can be done. Starting each worker afresh is slower."""
    if sys.platform == "linux":  # macOS' system libraries do not survive a fork
        from multiprocessing import forkserver

        forkserver.set_forkserver_preload([_PRELOADED])
        with suppress(OSError):  # its socket's path is too long under a long TMPDIR
            forkserver.ensure_running()
            return multiprocessing.get_context("forkserver")
    return multiprocessing.get_context("spawn")


def _private_streams() -> tuple[BinaryIO, BinaryIO]:
    """Move the protocol off stdin and stdout, which a model's own code may use."""
    streams = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return streams


def _perform(call: bytes) -> bytes:
    logging.getLogger("dragon_onnx").addHandler(logging.NullHandler())  # results list warnings
    folder, function = pickle.loads(call)
    os.chdir(folder)
    return pickle.dumps(function())
