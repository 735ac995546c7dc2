"""Run calls in processes of their own, so that a crash costs one call."""

from __future__ import annotations

import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any, TypeVar

import dragon_onnx
from dragon_onnx.core.errors import InternalError
from dragon_onnx.frontends.registry import FRONTENDS
from dragon_onnx.recorder.process import USERS_PYTHONPATH

Result = TypeVar("Result")

_PROGRAM = "from dragon_onnx.tools.batch.supervisor import serve; serve({})"
_SECONDS_BETWEEN_LOOKS = 0.2


def processors() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _with_frontends(packages: list[str], call: Callable[[], Result]) -> Result:
    """Run a call with the caller's frontends, which may include some that it added."""
    FRONTENDS.packages = packages
    return call()


class ProcessPool:
    def __init__(self, requests: IO[bytes], answers: IO[bytes], reader: ThreadPoolExecutor) -> None:
        self._requests, self._answers, self._reader = requests, answers, reader

    def run(self, calls: Sequence[Callable[[], Result]]) -> Iterator[tuple[int, Result | None]]:
        """Yield each call's position and result as it ends; None if its process died."""
        folder = Path.cwd()
        try:
            for position, call in enumerate(calls):
                pickle.dump(
                    (
                        position,
                        pickle.dumps((folder, partial(_with_frontends, FRONTENDS.packages, call))),
                    ),
                    self._requests,
                )
            self._requests.flush()
            for _ in calls:
                answer = self._reader.submit(pickle.load, self._answers)
                while wait([answer], _SECONDS_BETWEEN_LOOKS).not_done:
                    pass  # on Windows, Ctrl-C would not end a read or a longer wait
                position, result = answer.result()
                yield position, None if result is None else pickle.loads(result)
        except (EOFError, OSError, pickle.UnpicklingError) as error:
            raise InternalError(
                "the process that runs the conversions was ended",
                "Run the command again: what was finished is kept.",
            ) from error


@contextmanager
def started(jobs: int) -> Iterator[ProcessPool]:
    """Start the pool for the block. No worker outlives it."""
    # Ctrl-C is for this process alone, which then ends the others in order.
    apart: dict[str, Any] = {"start_new_session": True}
    if sys.platform == "win32":
        apart = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    # Python imports from the folder that it starts in, and a model's folder may hold any code.
    with tempfile.TemporaryDirectory(prefix="dragon-onnx-", ignore_cleanup_errors=True) as empty:
        process = subprocess.Popen(
            [sys.executable, "-c", _PROGRAM.format(jobs)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL if sys.__stderr__ is None else None,
            cwd=empty,
            env=_environment(jobs),
            **apart,
        )
        assert process.stdin is not None
        assert process.stdout is not None
        with ThreadPoolExecutor(1) as reader:
            try:
                yield ProcessPool(process.stdin, process.stdout, reader)
            finally:
                with suppress(OSError):
                    process.stdin.close()
                reader.submit(process.stdout.read)  # or it might wait to write a last answer
                if process.wait() and sys.platform != "win32":
                    with suppress(OSError):
                        os.killpg(process.pid, signal.SIGKILL)
        process.stdout.close()


def _environment(jobs: int) -> dict[str, str]:
    """Return an environment with this process's import path, without the current folder."""
    home, here = Path(dragon_onnx.__file__).resolve().parents[1], Path.cwd().resolve()
    folders = [Path(entry).resolve() for entry in sys.path]
    path = os.pathsep.join(str(x) for x in folders if x != here or x == home)
    threads = str(max(1, processors() // jobs))
    usual = {"OPENBLAS_NUM_THREADS": threads, USERS_PYTHONPATH: os.environ.get("PYTHONPATH", "")}
    return {**usual, **os.environ, "PYTHONPATH": path}
