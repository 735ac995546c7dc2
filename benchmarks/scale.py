"""Models of many operators, and a model above protobuf's 2 GiB."""

from __future__ import annotations

import gc
import timeit
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

import dragon_onnx
from benchmarks import nets
from benchmarks.measure import CONVERT, Cost, cost_of, print_table

MODES = {"--no-verify": ["--no-verify"], "verified": []}
WIDTH, DEPTH = 8192, 12  # 256 MiB a layer, 3 GiB in all


def many_operators(folder: Path, repeats: int) -> None:
    """The times leave out Python's start, which would flatter their ratio."""
    models = [nets.write_files(nets.chain(n), folder / f"chain{n}") for n in (1000, 10_000)]
    target = folder / "out.onnx"
    rows = [["layers", "1,000", "peak", "10,000", "peak", "time ratio"]]
    for mode, flags in MODES.items():
        costs = []
        for files in models:
            call = partial(dragon_onnx.convert, *files, target, verify=not flags)
            seconds = median(timeit.repeat(call, gc.enable, number=1, repeat=repeats))
            costs.append(Cost(seconds, cost_of([*CONVERT, *files, "-o", target, *flags]).mebibytes))
        few, many = costs
        rows.append([mode, *few.cells(), *many.cells(), f"{many.seconds / few.seconds:.1f}"])
    print_table(rows)


def three_gibibytes(folder: Path) -> None:
    net, x, rng, arrays = nets.Prototxt(1, WIDTH), "data", np.random.default_rng(0), {}
    for _ in range(DEPTH):
        x = net.relu(net.dense(x, WIDTH))
        arrays[f"{x}/param:0"] = (rng.random((WIDTH, WIDTH), np.float32) - 0.5) / 18
        arrays[f"{x}/param:1"] = rng.random(WIDTH, np.float32)
    model, weights = net.write(folder / "large.prototxt"), folder / "large.npz"
    np.savez(weights, **arrays)
    del arrays
    rows = [["3 GiB of npz weights", "time", "peak memory", "external data"]]
    for mode, flags in MODES.items():
        cost = cost_of([*CONVERT, model, weights, "-o", folder / "large.onnx", *flags])
        data = folder / "large.onnx.data"
        rows.append([mode, *cost.cells(), f"{data.stat().st_size / 2**30:.2f} GiB"])
        data.unlink()
    print_table(rows)
