"""Run a plan's Caffe net in OpenCV 4, and record its last layer's top."""

import tempfile
from pathlib import Path

import cv2
import numpy as np

from tests.conformance import recorded
from tests.generators.conditioning import require_steady


class CentreCrop:
    """What those who run HED in OpenCV register as its Crop."""

    def __init__(self, *_):
        pass

    def getMemoryShapes(self, shapes):
        return [[*shapes[0][:2], *shapes[1][2:]]]

    def forward(self, bottoms):
        x, like = bottoms
        top, left = (np.subtract(x.shape, like.shape) // 2)[2:]
        return [x[:, :, top : top + like.shape[2], left : left + like.shape[3]]]


cv2.dnn_registerLayer("Crop", CentreCrop)


def record(plan, folder):
    model, output = folder / "model.prototxt", plan["output"]
    model.write_text(plan["prototxt"])
    spec = {"model": model.name, "args": plan["args"], "oracle": f"OpenCV {cv2.__version__}"}
    with tempfile.TemporaryDirectory() as scratch:
        files = [model]
        if plan["recipe"]:
            files.append(Path(scratch, "weights.caffemodel"))
            recorded.write_recipe(plan["recipe"], files[1])
            spec.update(weights=files[1].name, recipe=plan["recipe"])
        net = cv2.dnn.readNetFromCaffe(*map(str, files))

    def run(inputs):
        for name, values in inputs.items():
            net.setInput(values, name)
        return {output: net.forward(output).copy()}

    inputs = {name: _values(name, **how) for name, how in plan["inputs"].items()}
    if plan["detects"]:
        spec["detections"] = [output]
    recorded.write_case(folder, [(inputs, require_steady(run, inputs))], **spec)


def _values(name, shapes, low, high, whole):
    values = recorded.seeded_array(name, shapes[0], low, high)
    return np.floor(values) if whole else values
