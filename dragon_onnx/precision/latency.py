"""Time models against each other in onnxruntime, on one thread of this machine."""

from __future__ import annotations

import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from typing import Any

from dragon_onnx.core.graph import Array
from dragon_onnx.verify.probe import ProbedModel
from dragon_onnx.verify.runtimes.onnx_runtime import OnnxRuntime, session_of

FEWEST_RUNS, MOST_RUNS, SECONDS = 3, 30, 0.5
# CPU time leaves out what other programs take, but Windows counts it in steps of 16 ms.
_clock = time.perf_counter if sys.platform == "win32" else time.thread_time


class _Timed(OnnxRuntime):
    """onnxruntime as a user has it, without the settings that save memory in verification."""

    def load(self, model: ProbedModel) -> Any:
        return session_of(model.outline(), model.folder, for_timing=True)

    def run(self, loaded: Any, feeds: Mapping[str, Array]) -> dict[str, Array]:
        loaded.run(None, feeds)
        return {}


def milliseconds(
    paths: Sequence[Path], feeds: Mapping[str, Array], fewest_runs: int = FEWEST_RUNS
) -> list[float]:
    """Return each model's median time. They take turns, so that a busy moment hurts all alike."""
    with ExitStack() as stack:
        runs = [stack.enter_context(_Timed().opened(ProbedModel(path))) for path in paths]
        for run in runs:
            run(feeds)  # the first one allocates
        times: list[list[float]] = [[] for _ in runs]
        end = _clock() + SECONDS
        while (done := len(times[0])) < fewest_runs or (done < MOST_RUNS and _clock() < end):
            for run, own in zip(runs, times):
                start = _clock()
                run(feeds)
                own.append(_clock() - start)
    return [float(f"{1000 * median(own):.3g}") for own in times]
