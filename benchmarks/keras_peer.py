"""Keras 2 files, beside tf2onnx. It needs TensorFlow, and verifies nothing."""

from __future__ import annotations

from pathlib import Path

from benchmarks.latency import seconds_in_onnxruntime
from benchmarks.measure import CONVERT, Command, costs_in_turns, output_of, print_table

NETS = ("MobileNetV2", "ResNet50")
SHAPE = (1, 224, 224, 3)
PEER = "tf2onnx"
# Fresh statistics would let the values vanish, which gives verification more to do.
_SAVE = """
import keras, numpy, sys
keras.utils.set_random_seed(0)
model = getattr(keras.applications, sys.argv[1])(weights=None)
for layer in model.layers:
    if isinstance(layer, keras.layers.BatchNormalization):
        layer.momentum = 0.0
model(numpy.random.rand(4, 224, 224, 3).astype("float32"), training=True)
model.save(sys.argv[2])
"""


def compare(folder: Path, repeats: int, peer: Path) -> None:
    for net in NETS:
        output_of([peer, "-c", _SAVE, net, model := folder / f"{net}.h5"])
        ours, theirs = folder / "ours.onnx", folder / "theirs.onnx"
        commands: dict[str, Command] = {
            "dragon-onnx --no-verify": [*CONVERT, model, "-o", ours, "--no-verify"],
            "dragon-onnx": [*CONVERT, model, "-o", ours],
            PEER: [peer, "-m", "tf2onnx.convert", "--keras", model, "--output", theirs],
        }
        costs = costs_in_turns(commands, repeats)
        rows = [[net, "time", "peak memory", "as fast as the peer", "latency"]]
        for name, cost in costs.items():
            latency = seconds_in_onnxruntime(theirs if name == PEER else ours, SHAPE)
            speedup = costs[PEER].seconds / cost.seconds
            rows.append([name, *cost.cells(), f"{speedup:.1f}×", f"{latency * 1000:.1f} ms"])
        print_table(rows)
