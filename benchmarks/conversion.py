"""Conversion beside the floor and the peer, and the latency of what each one exports."""

from __future__ import annotations

import shlex
import sys
import time
from pathlib import Path
from statistics import median

import numpy as np
import onnxruntime

from benchmarks.measure import CONVERT, Command, costs_in_turns, is_on_one_core, print_table

FLOOR, PEER = "floor: import onnx, copy the weights", "the peer"
_COPY = "import onnx, shutil, sys; shutil.copyfile(*sys.argv[1:])"
LATENCY_RUNS, LATENCY_SECONDS = 40, 10


def compare(model: Path, weights: Path, folder: Path, repeats: int, peer: str | None) -> None:
    """`peer` is a command line, with {model}, {weights} and {output} in it."""
    target = folder / "out.onnx"
    commands: dict[str, Command] = {
        FLOOR: [sys.executable, "-c", _COPY, weights, target],
        "dragon-onnx --no-verify": [*CONVERT, model, weights, "-o", target, "--no-verify"],
        "dragon-onnx": [*CONVERT, model, weights, "-o", target],
    }
    if peer:
        files = {"model": model, "weights": weights, "output": target}
        commands[PEER] = [word.format(**files) for word in shlex.split(peer)]
    exports = {name: folder / f"{name}.onnx" for name in ("dragon-onnx", PEER) if name in commands}
    costs = costs_in_turns(
        commands,
        repeats,
        lambda name: target.replace(exports[name]) if name in exports else target.unlink(),
    )
    latencies = dict(zip(exports, latencies_of(list(exports.values()))))
    title = f"{model.stem}, {weights.stat().st_size / 2**20:,.0f} MiB"
    rows = [[title, "time", "peak memory", "CPU time", "× floor"]]
    rows[0] += ["as fast as the peer", "by CPU time", "latency"]
    for name, cost in costs.items():
        ratios = ["", ""]
        if peer:
            times = costs[PEER].seconds / cost.seconds, costs[PEER].cpu_seconds / cost.cpu_seconds
            ratios = [f"{x:.1f}×" for x in times]
        latency = f"{latencies[name] * 1000:.1f} ms" if name in latencies else ""
        share = f"{cost.seconds / costs[FLOOR].seconds:.2f}"
        rows.append([name, *cost.cells(), f"{cost.cpu_seconds:.2f} s", share, *ratios, latency])
    print_table(rows)


def latencies_of(paths: list[Path]) -> list[float]:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = 1 if is_on_one_core() else 0
    clock = time.process_time if is_on_one_core() else time.perf_counter
    # A waiting session must not take the cores from the one that runs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    sessions = [onnxruntime.InferenceSession(path, options) for path in paths]
    rng, times = np.random.default_rng(0), [[] for _ in sessions]
    while len(times[0]) < LATENCY_RUNS and sum(times[0]) < LATENCY_SECONDS:
        for session, own in zip(sessions, times):
            feeds = {
                x.name: rng.random([n if isinstance(n, int) else 1 for n in x.shape], np.float32)
                for x in session.get_inputs()
            }
            start = clock()
            session.run(None, feeds)
            own.append(clock() - start)
    return list(map(median, times))
