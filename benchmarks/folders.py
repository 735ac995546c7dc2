"""Time `convert-all` on 100 small models and on 1,000: python -m benchmarks.folders. Linux only."""

from __future__ import annotations

import ctypes
import json
import os
import resource
import shutil
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from benchmarks import nets
from benchmarks.measure import Command, output_of, print_table

COUNTS = (100, 1000)
_SET_CHILD_SUBREAPER = 36


def fill(folder: Path, count: int, files: tuple[Path, Path]) -> None:
    """One architecture throughout, so that all weights fit all nets: the worst case for pairing."""
    for number in range(count):
        own = folder / (f"run{number}" if number % 2 else "flat")
        own.mkdir(parents=True, exist_ok=True)
        for file in files:
            shutil.copy(file, own / f"model{number}{file.suffix}")


def processor_seconds() -> float:
    with suppress(ChildProcessError):
        while True:
            os.wait()
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def times_of(command: Command, statuses: list[str]) -> tuple[float, float]:
    start, used = time.perf_counter(), processor_seconds()
    models = json.loads(output_of(command))["models"]
    seconds = time.perf_counter() - start
    if [model["status"] for model in models] != statuses:
        sys.exit(f"expected {len(statuses)} models that are {statuses[0]}")
    return seconds, processor_seconds() - used


def main() -> None:
    # The workers' server outlives its parent. Its time counts only if this process adopts it.
    ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    results = []
    with tempfile.TemporaryDirectory() as scratch:
        files = nets.write_files(nets.chain(5), Path(scratch, "small"))
        for count in COUNTS:
            fill(folder := Path(scratch, str(count)), count, files)
            command = [sys.executable, "-m", "dragon_onnx", "convert-all", folder, "--json"]
            command += ["-o", f"{folder}-out"]
            runs = [times_of(command, [status] * count) for status in ("converted", "unchanged")]
            results.append([seconds for run in runs for seconds in run])
    rows = [["models", "first run", "CPU time", "second run", "CPU time"]]
    rows += [[f"{n:,}", *(f"{x:.1f} s" for x in times)] for n, times in zip(COUNTS, results)]
    print_table([*rows, ["ratio", *(f"{many / few:.1f}" for few, many in zip(*results))]])


if __name__ == "__main__":
    main()
