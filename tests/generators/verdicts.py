"""Convert one generated case with the command, and say how it went."""

import contextlib
import io
import multiprocessing
import re
import tempfile
import traceback
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dragon_onnx import cli
from tests.conformance import recorded
from tests.conformance.checking import assert_matches_record, convert
from tests.support.thresholds import as_if_large

AGREES, REFUSED, INVALID = "agrees", "refused", "invalid"
WRONG, FALSE_ALARM, CRASH = FAULTS = "wrong", "false alarm", "crash"
KINDS = (AGREES, REFUSED, *FAULTS, INVALID)
MOST_SECONDS = 120
# An export refuses a dynamic size by failing at a node whose name gives the reason.
GUARD = re.compile(r"while running Reshape node\. Name:'[^\n]* needs ")


class Verdict(NamedTuple):
    kind: str
    reason: str = ""


def judge(case, large):
    """Work in a child process, so that a crash or a user's module costs only this case."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    with tempfile.TemporaryDirectory() as scratch:
        child = multiprocessing.get_context("fork").Process(
            target=lambda: sender.send(_judge(case, Path(scratch), large))
        )
        child.start()
        sender.close()
        try:
            return receiver.recv() if receiver.poll(MOST_SECONDS) else Verdict(CRASH, "it hangs")
        except EOFError:
            return Verdict(CRASH, "the process died")
        finally:
            child.kill()
            child.join()


def _judge(case, scratch, large):
    with as_if_large() if large else contextlib.nullcontext():
        status, said = _convert(case, scratch)
    if status == cli.REFUSED or (status == cli.UNVERIFIED and _is_rightly_called_nan(case, said)):
        return Verdict(REFUSED, said)
    if status == cli.UNVERIFIED:
        # Verification may have been right to stop it. That is a fault too, but of another kind.
        is_sound = _convert(case, scratch, "--no-verify")[0] == 0 and not _mismatch(case, scratch)
        return Verdict(FALSE_ALARM, said) if is_sound else Verdict(CRASH, f"exit 4: {said}")
    if status:
        return Verdict(CRASH, f"exit {status}: {said}")
    mismatch = _mismatch(case, scratch)
    if mismatch and GUARD.search(mismatch):
        return Verdict(REFUSED, mismatch)
    return Verdict(WRONG, mismatch) if mismatch else Verdict(AGREES)


def _is_rightly_called_nan(case, said):
    """An output that is NaN throughout in the framework too is refused as unverifiable."""
    [(_, outputs), *_] = recorded.read_runs(case)
    return any(
        f"{name!r} is NaN throughout" in said and np.isnan(values).all()
        for name, (_, values) in outputs.items()
    )


def _convert(case, scratch, *flags):
    said = io.StringIO()
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(said):
        try:
            status = convert(case, scratch, *flags)
        except SystemExit as stop:
            status = stop.code
    return status, said.getvalue()


def _mismatch(case, scratch):
    try:
        assert_matches_record(case, scratch / "out.onnx")
    except Exception as error:
        return "".join(traceback.format_exception_only(error))
    return None
