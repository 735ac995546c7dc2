"""Conversion beside the floor and the peer, and the latency of what each one exports."""

from __future__ import annotations

import sys
import time
from pathlib import Path
from statistics import median

import numpy as np
import onnxruntime

from benchmarks.measure import CONVERT, Command, costs_in_turns, print_table

FLOOR, PEER = "floor: import onnx, copy the weights", "caffe2onnx"
_COPY = "import onnx, shutil, sys; shutil.copyfile(*sys.argv[1:])"
LATENCY_RUNS = 40


def compare(model: Path, weights: Path, folder: Path, repeats: int, peer: Path | None) -> None:
    target = folder / "out.onnx"
    commands: dict[str, Command] = {
        FLOOR: [sys.executable, "-c", _COPY, weights, target],
        "dragon-onnx --no-verify": [*CONVERT, model, weights, "-o", target, "--no-verify"],
        "dragon-onnx": [*CONVERT, model, weights, "-o", target],
    }
    if peer:
        files = ["--prototxt", model, "--caffemodel", weights, "--onnx", target]
        commands[PEER] = [peer, "-m", "caffe2onnx.convert", *files]
    exports = {name: folder / f"{name}.onnx" for name in ("dragon-onnx", PEER) if name in commands}
    costs = costs_in_turns(
        commands,
        repeats,
        lambda name: target.replace(exports[name]) if name in exports else target.unlink(),
    )
    latencies = dict(zip(exports, _latencies(list(exports.values()))))
    title = f"{model.stem}, {weights.stat().st_size / 2**20:,.0f} MiB"
    rows = [[title, "time", "peak memory", "× floor", "as fast as the peer", "latency"]]
    for name, cost in costs.items():
        speedup = f"{costs[PEER].seconds / cost.seconds:.1f}×" if peer else ""
        latency = f"{latencies[name] * 1000:.1f} ms" if name in latencies else ""
        share = f"{cost.seconds / costs[FLOOR].seconds:.2f}"
        rows.append([name, *cost.cells(), share, speedup, latency])
    print_table(rows)


def _latencies(paths: list[Path]) -> list[float]:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    # A waiting session must not take the cores from the one that runs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    sessions = [onnxruntime.InferenceSession(path, options) for path in paths]
    rng, times = np.random.default_rng(0), [[] for _ in sessions]
    for _ in range(LATENCY_RUNS):
        for session, own in zip(sessions, times):
            feeds = {
                x.name: rng.random([n if isinstance(n, int) else 1 for n in x.shape], np.float32)
                for x in session.get_inputs()
            }
            start = time.perf_counter()
            session.run(None, feeds)
            own.append(time.perf_counter() - start)
    return list(map(median, times))
