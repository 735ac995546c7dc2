"""Run a program that may abort or hang, and leave none of its processes behind."""

from __future__ import annotations

import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

# A worker of convert-all has our own import path as PYTHONPATH, and the user's under this name.
USERS_PYTHONPATH = "DRAGON_ONNX_USERS_PYTHONPATH"

_LAST_BYTES, _LAST_LINES, _LONGEST_LINE = 1 << 15, 5, 300
# Frames of a traceback or of glog's stack trace, which say less than the lines around them.
_FRAME = re.compile(r'\s+@ |\*\*\* |Traceback \(|  File "|    \S|\s*[\^~]*$')
# If we are killed outright, its input ends, and it cleans up for us.
_GUARD = 'read line; kill -s KILL -- "-$1"; rm -rf "$2"'


def run(command: Sequence[str], folder: Path, seconds: float) -> tuple[int | None, str]:
    """Return the exit status, or None if the time ran out, and the last words.

    The program's temporary files and all that it prints go into the folder.
    """
    log = folder / "log.txt"
    scratch = dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(folder))
    python = {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8"}
    if USERS_PYTHONPATH in os.environ:
        python["PYTHONPATH"] = os.environ[USERS_PYTHONPATH]
    with log.open("wb") as output:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env=os.environ | scratch | python,
            start_new_session=True,
        )
    status = None
    try:
        with _ending_descendants(process, folder), suppress(subprocess.TimeoutExpired):
            status = process.wait(seconds)
    finally:
        process.kill()
        process.wait()
    return status, _last_words(log)


def _last_words(log: Path) -> str:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - _LAST_BYTES))
        text = re.sub(r"\x1b\[[\d;]*m", "", file.read().decode(errors="replace"))
    lines = [x.strip()[:_LONGEST_LINE] for x in text.splitlines() if not _FRAME.match(x)]
    return " | ".join(lines[-_LAST_LINES:])


if sys.platform == "win32":

    @contextmanager
    def _ending_descendants(process: subprocess.Popen[bytes], folder: Path) -> Iterator[None]:
        """A job ends its processes when its last handle closes, also if we are killed."""
        import ctypes

        kernel = ctypes.WinDLL("kernel32")
        kernel.CreateJobObjectW.restype = ctypes.c_void_p
        job = ctypes.c_void_p(kernel.CreateJobObjectW(None, None))
        # JOBOBJECT_EXTENDED_LIMIT_INFORMATION, whose LimitFlags get KILL_ON_JOB_CLOSE.
        limits = (ctypes.c_uint32 * (36 if ctypes.sizeof(job) == 8 else 28))()
        limits[4] = 0x2000
        kernel.SetInformationJobObject(job, 9, limits, ctypes.sizeof(limits))
        handle = int(process._handle)  # type: ignore[attr-defined]
        kernel.AssignProcessToJobObject(job, ctypes.c_void_p(handle))
        try:
            yield
        finally:
            kernel.TerminateJobObject(job, 1)
            # Until they have ended, they hold their files. The count is the 11th of these words.
            counts, deadline = (ctypes.c_uint32 * 12)(), time.monotonic() + 5
            while time.monotonic() < deadline:
                kernel.QueryInformationJobObject(job, 1, counts, ctypes.sizeof(counts), None)
                if not counts[10]:
                    break
                time.sleep(0.02)
            kernel.CloseHandle(job)

else:

    @contextmanager
    def _ending_descendants(process: subprocess.Popen[bytes], folder: Path) -> Iterator[None]:
        words = ["/bin/sh", "-c", _GUARD, "guard", str(process.pid), str(folder)]
        with subprocess.Popen(
            words, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True
        ) as guard:
            try:
                yield
            finally:
                guard.kill()
                with suppress(ProcessLookupError, PermissionError):  # none is left
                    os.killpg(process.pid, signal.SIGKILL)
