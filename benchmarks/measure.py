"""Time whole processes, take their peak memory, and print tables. Linux only."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from statistics import median
from typing import NamedTuple

Command = Sequence[object]
CONVERT = (sys.executable, "-m", "dragon_onnx", "convert")

# A child starts with its parent's peak memory, so a small process in between does the measuring.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, used.ru_maxrss / 1024, used.ru_utime + used.ru_stime)
sys.exit(status)
"""


class Cost(NamedTuple):
    seconds: float
    mebibytes: float
    cpu_seconds: float = 0.0

    def cells(self) -> list[str]:
        return [f"{self.seconds:.2f} s", f"{self.mebibytes:,.0f} MiB"]


def keep_to_one_core() -> None:
    """Give this process and its children one core, and their libraries one thread."""
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    for library in ("OMP", "OPENBLAS", "MKL"):
        os.environ[f"{library}_NUM_THREADS"] = "1"
    os.environ["OPENCV_FOR_THREADS_NUM"] = "1"


def is_on_one_core() -> bool:
    return len(os.sched_getaffinity(0)) == 1


def output_of(command: Command) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"this failed: {' '.join(map(str, command[-8:]))}\n{done.stderr[-2000:]}")
    return done.stdout


def cost_of(command: Command) -> Cost:
    return Cost(*map(float, output_of([sys.executable, "-c", _LAUNCHER, *command]).split()))


def costs_in_turns(
    commands: Mapping[str, Command], repeats: int, after: Callable[[str], object] = str
) -> dict[str, Cost]:
    """Return each command's median. They take turns, so that a slow minute hurts all alike."""
    runs: dict[str, list[Cost]] = {name: [] for name in commands}
    for _ in range(repeats):
        for name, command in commands.items():
            os.sync()
            runs[name].append(cost_of(command))
            after(name)
    return {name: Cost(*map(median, zip(*costs))) for name, costs in runs.items()}


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """Print Markdown; the first row is the heading."""
    widths = [max(map(len, column)) for column in zip(*rows)]
    for row in (rows[0], ["-" * width for width in widths], *rows[1:]):
        print(f"| {' | '.join(cell.ljust(width) for cell, width in zip(row, widths))} |")
    print(flush=True)
