"""A model above protobuf's 2 GiB."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from benchmarks import nets
from benchmarks.measure import CONVERT, cost_of, print_table

MODES = {"--no-verify": ["--no-verify"], "verified": []}
WIDTH, DEPTH = 8192, 12  # 256 MiB a layer, 3 GiB in all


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
