"""Export trained models with and without their almost-zero weights, and compare the two files."""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import onnx
from onnx import numpy_helper

import dragon_onnx
from benchmarks import measure
from benchmarks.conversion import latencies_of
from dragon_onnx.export.optimize import tiny_weights
from tests.support.operators import run_onnx

INPUTS = 10  # of each range
RANGES = ((0, 1), (0, 255))


def _row(model: Path, weights: Path, folder: Path) -> list[str]:
    kept, zeroed = paths = [folder / "kept.onnx", folder / "zeroed.onnx"]
    with patch.object(tiny_weights, "TINY", 0):
        dragon_onnx.convert(model, weights, kept)
    [info] = dragon_onnx.convert(model, weights, zeroed).inputs.values()
    sizes = [np.abs(_weights_of(path)) for path in paths]
    counts = [np.count_nonzero(x[x < tiny_weights.TINY]) for x in sizes]
    rng = np.random.default_rng(0)
    inputs = (rng.uniform(*bounds, info.shape).astype(np.float32) for bounds in RANGES * INPUTS)
    is_same = all(
        np.array_equal(*pair)
        for x in inputs
        for pair in zip(run_onnx(kept, x), run_onnx(zeroed, x))
    )
    times = ", ".join(f"{seconds * 1000:.1f}" for seconds in latencies_of(paths))
    figures = (f"{n:,}" for n in (sizes[0].size, *counts))
    return [model.stem, *figures, "identical" if is_same else "differ", f"{times} ms"]


def _weights_of(path: Path) -> np.ndarray:
    arrays = map(numpy_helper.to_array, onnx.load(path).graph.initializer)
    return np.concatenate([x.ravel() for x in arrays if x.ndim > 1])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.tiny_weights", description=__doc__)
    parser.add_argument(
        "--model", action="append", required=True, nargs=2, type=Path, metavar=("MODEL", "WEIGHTS")
    )
    models = parser.parse_args().model
    measure.keep_to_one_core()
    heading = ["model", "weights", "tiny", "tiny and kept", "outputs", "latency with and without"]
    with tempfile.TemporaryDirectory() as folder:
        measure.print_table([heading, *(_row(*files, Path(folder)) for files in models)])


if __name__ == "__main__":
    main()
