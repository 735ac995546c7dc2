"""What a migrating user feels: one image through the export, beside OpenCV 4's Caffe importer."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from sys import executable

import dragon_onnx
from benchmarks.measure import output_of, print_table

# Each runtime has a process of its own, since their thread pools would take each other's cores.
# So they cannot take turns run by run, and the fastest run is the least disturbed one.
_TIMED = """
import numpy, sys, timeit
shape, files = [int(n) for n in sys.argv[1].split(",")], sys.argv[2:]
image = numpy.random.default_rng(0).random(shape, numpy.float32)
{load}
print(min(timeit.repeat(run, number=1, repeat=30)))
"""
_OPENCV = _TIMED.format(
    load="""
import cv2
net = cv2.dnn.readNet(*files)
names = net.getUnconnectedOutLayersNames()
run = lambda: (net.setInput(image), net.forward(names))
"""
)
_ONNXRUNTIME = _TIMED.format(
    load="""
import onnxruntime
session = onnxruntime.InferenceSession(*files)
run = lambda: session.run(None, {session.get_inputs()[0].name: image})
"""
)


def seconds_in_onnxruntime(path: Path, shape: Sequence[int]) -> float:
    return _seconds(executable, _ONNXRUNTIME, shape, path)


def _seconds(python: object, script: str, shape: Sequence[int], *files: Path) -> float:
    return float(output_of([python, "-c", script, ",".join(map(str, shape)), *files]))


def compare(models: list[tuple[Path, Path]], folder: Path, repeats: int, opencv4: Path) -> None:
    rows = [["one image", "OpenCV 4, Caffe", "OpenCV 5", "as fast", "onnxruntime", "as fast"]]
    for model, weights in models:
        [image] = dragon_onnx.convert(model, weights, export := folder / "out.onnx").inputs.values()
        shape = [size if isinstance(size, int) else 1 for size in image.shape]
        runs = [
            (
                _seconds(opencv4, _OPENCV, shape, weights, model),
                _seconds(executable, _OPENCV, shape, export),
                seconds_in_onnxruntime(export, shape),
            )
            for _ in range(repeats)
        ]
        before, *now = map(min, zip(*runs))
        cells = (cell for x in now for cell in (f"{x * 1000:.1f} ms", f"{before / x:.2f}×"))
        rows.append([model.stem, f"{before * 1000:.1f} ms", *cells])
    print_table(rows)
