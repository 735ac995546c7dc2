"""The reference run beside real Caffe's forward pass."""

from __future__ import annotations

import timeit
from pathlib import Path
from statistics import median

from benchmarks.measure import output_of, print_table
from dragon_onnx.core import random_inputs, reference
from dragon_onnx.frontends.loading import load
from dragon_onnx.lowering.lower import lower
from dragon_onnx.lowering.options import ReadOptions
from dragon_onnx.lowering.source import Request

RUNS = 9
_CAFFE = f"""
import caffe, numpy, sys, timeit
net = caffe.Net(sys.argv[1], caffe.TEST, weights=sys.argv[2])
for name in net.inputs:
    net.blobs[name].data[...] = numpy.random.rand(*net.blobs[name].shape)
print(numpy.median(timeit.repeat(net.forward, number=1, repeat={RUNS})))
"""


def compare(models: list[tuple[Path, Path]], caffe_python: Path) -> None:
    rows = [["one forward pass", "reference run", "Caffe", "ratio"]]
    for model, weights in models:
        ours = _native_seconds(model, weights)
        theirs = float(output_of([caffe_python, "-c", _CAFFE, model, weights]))
        times = (f"{seconds * 1000:.0f} ms" for seconds in (ours, theirs))
        rows.append([model.stem, *times, f"{ours / theirs:.2f}"])
    print_table(rows)


def _native_seconds(model: Path, weights: Path) -> float:
    graph = lower(load(model, weights, ReadOptions()), Request()).checked().graph
    feeds = {tensor: random_inputs.draw(tensor) for tensor in graph.inputs.values()}
    times = timeit.repeat(
        lambda: reference.run(graph.outputs.values(), feeds), number=1, repeat=RUNS
    )
    return median(times)
