"""Export the latest checkpoint of each stage of a pipeline, ready to hand over.

The first stage scans a picture for shapes, and the second classifies crops of what it found.

    python examples/pipeline/export_stages.py OUT_DIR
"""

import shutil
import sys
from pathlib import Path

import numpy as np

import dragon_onnx

EXAMPLES = Path(__file__).parents[1]
STAGES = {  # the net, and a typical input
    "scan": (EXAMPLES / "surgery" / "scanner.prototxt", (2, 1, 48, 64)),
    "classify": (EXAMPLES / "shapes" / "deploy.prototxt", (8, 1, 16, 16)),
}


def lay_out_checkpoints(folder):
    """Stand in for two training runs, each of which has left snapshots in a folder of its own."""
    trained = EXAMPLES / "shapes" / "shapes.caffemodel"
    classifier = dragon_onnx.Net(STAGES["classify"][0], trained)
    scanner = dragon_onnx.Net(STAGES["scan"][0], trained)
    for name in ("fc3", "score"):
        for source, target in zip(classifier.params[name], scanner.params[f"{name}_conv"]):
            target.data.flat = source.data.flat
    for stage, net in (("scan", scanner), ("classify", classifier)):
        (folder / stage).mkdir(parents=True, exist_ok=True)
        net.save(folder / stage / f"{stage}_iter_900.caffemodel")
        shutil.copy(
            folder / stage / f"{stage}_iter_900.caffemodel",
            folder / stage / f"{stage}_iter_1000.caffemodel",
        )


def export_stages(checkpoints, out):
    for position, (stage, (net, shape)) in enumerate(STAGES.items(), start=1):
        (out / stage).mkdir(parents=True, exist_ok=True)
        result = dragon_onnx.convert(
            net,
            checkpoints / stage,  # a folder means its latest snapshot
            out / stage / "model.onnx",
            dynamic_axes={"data": {0: "batch"}},
            samples={"data": np.random.default_rng(0).random(shape, np.float32)},
            save_sample=out / stage,
            metadata={"stage": f"{position} of {len(STAGES)}", "classes": "ring,frame,cross"},
        )
        print(f"{stage}: {result.weights.name}, largest error {result.verification.max_error:.1e}")


if __name__ == "__main__":
    target = Path(sys.argv[1])
    lay_out_checkpoints(target / "checkpoints")
    export_stages(target / "checkpoints", target)
