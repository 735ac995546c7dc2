"""What a migrating user feels: one image through the export, beside OpenCV 4's own importers."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from sys import executable

import dragon_onnx
from benchmarks.measure import is_on_one_core, output_of, print_table

# Each runtime has a process of its own, since their thread pools would take each other's cores.
# So they cannot take turns run by run, and the fastest run is the least disturbed one.
_TIMED = """
import numpy, sys, time, timeit
clock, shape, *files = sys.argv[1:]
shape = [int(n) for n in shape.split(",")]
image = numpy.random.default_rng(0).random(shape, numpy.float32)
{load}
times = []
while len(times) < 3 or (len(times) < 30 and sum(times) < 3):
    times.append(timeit.timeit(run, timer=getattr(time, clock), number=1))
print(min(times))
"""
_OPENCV = _TIMED.format(
    load="""
import cv2
net = cv2.dnn.readNet(*files)
names = net.getUnconnectedOutLayersNames()
run = lambda: (net.setInput(image), net.forward(names))
"""
)
_DROP_IN = _OPENCV.replace("cv2.dnn.", "").replace("import cv2", "from dragon_onnx.opencv import *")
_ONNXRUNTIME = _TIMED.format(
    load="""
import onnxruntime
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1 if clock == "process_time" else 0
session = onnxruntime.InferenceSession(*files, options)
run = lambda: session.run(None, {session.get_inputs()[0].name: image})
"""
)


def seconds_in_onnxruntime(path: Path, shape: Sequence[int]) -> float:
    return _seconds(executable, _ONNXRUNTIME, shape, path)


def _seconds(python: object, script: str, shape: Sequence[int], *files: Path) -> float:
    clock = "process_time" if is_on_one_core() else "perf_counter"
    return float(output_of([python, "-c", script, clock, ",".join(map(str, shape)), *files]))


def compare(models: list[tuple[Path, Path]], folder: Path, repeats: int, opencv4: Path) -> None:
    os.environ["DRAGON_ONNX_CACHE"] = str(folder / "cache")
    others = "OpenCV 5", "the drop-in", "onnxruntime"
    rows = [["one image", "OpenCV 4", *(cell for x in others for cell in (x, "as fast"))]]
    for model, weights in models:
        [image] = dragon_onnx.convert(model, weights, export := folder / "out.onnx").inputs.values()
        shape = [size if isinstance(size, int) else 1 for size in image.shape]
        runs = [
            (
                _seconds(opencv4, _OPENCV, shape, weights, model),
                _seconds(executable, _OPENCV, shape, export),
                _seconds(executable, _DROP_IN, shape, weights, model),
                seconds_in_onnxruntime(export, shape),
            )
            for _ in range(repeats)
        ]
        before, *now = map(min, zip(*runs))
        cells = (cell for x in now for cell in (f"{x * 1000:.1f} ms", f"{before / x:.2f}×"))
        rows.append([model.stem, f"{before * 1000:.1f} ms", *cells])
    print_table(rows)
