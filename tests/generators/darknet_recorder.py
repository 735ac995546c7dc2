"""Run a plan's cfg in a real Darknet, through its library, or in OpenCV 4."""

import ctypes as c
import os

import numpy as np

from tests.conformance import recorded
from tests.generators.conditioning import UnsteadyError, require_steady

DEBIANS = "/usr/lib/darknet/libdarknet.so"
FLOATS = c.POINTER(c.c_float)
BOX = [("box", c.c_float * 4), ("classes", c.c_int)]
SCORES = [("prob", FLOATS), ("mask", FLOATS), ("objectness", c.c_float), ("sort_class", c.c_int)]


class PjreddiesDetection(c.Structure):
    _fields_ = BOX + SCORES


class AlexeyabsDetection(c.Structure):
    _fields_ = [*BOX, ("best_class", c.c_int), *SCORES, ("rest", c.c_void_p * 5)]


class Darknet:
    def __init__(self, plan, files):
        self.plan, self.is_alexeyabs = plan, plan["fork"] == "AlexeyAB/darknet"
        self.library = c.CDLL(os.environ["DRAGON_ONNX_ALEXEYAB"] if self.is_alexeyabs else DEBIANS)
        load = self.library.load_network_custom if self.is_alexeyabs else self.library.load_network
        load.restype = c.c_void_p
        self.net = c.c_void_p(load(*map(os.fsencode, files), 0, 1))

    def __call__(self, inputs):
        items = [self.predict(np.ascontiguousarray(x), n) for n, x in enumerate(inputs["data"])]
        if self.plan["selection"]:
            rows = [row for item in items for row in item]
            return {"detection_out": np.array(rows, "f").reshape(1, 1, -1, 7)}
        outputs = {name: np.stack([item[name] for item in items]) for name in items[0]}
        is_lone = self.plan["heads"] and len(items) == 1
        return {name: y[0] if is_lone else y for name, y in outputs.items()}

    def predict(self, x, image):
        call = self.library["network_predict_ptr" if self.is_alexeyabs else "network_predict"]
        call.restype = FLOATS
        result = call(self.net, x.ctypes.data_as(FLOATS))
        if self.plan["selection"]:
            return [
                [image, label, score, *(row[:2] - row[2:4] / 2), *(row[:2] + row[2:4] / 2)]
                for row in self.selected(x.shape)
                for label, score in enumerate(row[5:])
                if score
            ]
        if not self.plan["heads"]:
            return {"output": np.ctypeslib.as_array(result, self.plan["shape"]).copy()}
        rows, outputs = self.boxes(x.shape, -1e30, None), {}
        for name, cells, anchors in self.plan["heads"]:
            own, rows = np.split(rows, [cells * anchors])
            if name == "detection_out":  # pjreddie's region goes anchor by anchor
                own = own.reshape(anchors, cells, -1).swapaxes(0, 1).reshape(own.shape)
            outputs[name] = own
        return outputs

    def selected(self, shape):
        """Which of two boxes with one score stays is up to qsort, so that must not matter."""
        first, second = (self.boxes(shape, *self.plan["selection"], step) for step in (1, -1))
        if sorted(first.tolist()) != sorted(second.tolist()):
            raise UnsteadyError("a tie decides detection_out")
        return first

    def boxes(self, shape, threshold, overlap, step=1):
        call, count = self.library.get_network_boxes, c.c_int()
        call.restype = c.POINTER(AlexeyabsDetection if self.is_alexeyabs else PjreddiesDetection)
        size = (1, 1) if self.plan["is_first_yolo"] else shape[:0:-1]
        found = call(
            self.net, *size, c.c_float(threshold), c.c_float(0), None, 1, c.byref(count), 0
        )
        classes = self.plan["classes"]
        if overlap is not None:
            copies = [type(x).from_buffer_copy(x) for x in found[: count.value][::step]]
            found = (found._type_ * len(copies))(*copies)
            self.library.do_nms_sort(found, count, classes, c.c_float(overlap))
        return np.array(
            [[*x.box, x.objectness, *x.prob[:classes]] for x in found[: count.value]], "f"
        )


def in_opencv(plan, files):
    import cv2

    net = cv2.dnn.readNetFromDarknet(*map(str, files))
    names = [name for name, *_ in plan["heads"]]

    def run(inputs):
        net.setInput(inputs["data"])
        results = net.forward(names or [net.getLayerNames()[-1]])
        return {name: y.copy() for name, y in zip(names or ["output"], results)}

    return run


def record(plan, folder):
    files = folder / "model.cfg", folder / "model.weights"
    for name, text in plan["files"].items():
        (folder / name).write_bytes(text.encode())
    blobs = [recorded.seeded_array(f"{plan['seed']}/{n}", *x) for n, x in enumerate(plan["blobs"])]
    files[1].write_bytes(b"".join(x.tobytes() for x in [np.array(plan["header"], "<i4"), *blobs]))
    os.chdir(folder)  # Darknet looks for a tree from there
    try:
        run = in_opencv(plan, files) if plan["fork"] == "opencv/opencv" else Darknet(plan, files)
    finally:
        os.chdir("..")
    inputs = {"data": recorded.seeded_array(str(plan["seed"]), plan["input"], 0, 1)}
    spec = {"detections": ["detection_out"]} if plan["selection"] else {}
    outputs = require_steady(run, inputs)
    if not all(np.isfinite(y).all() for y in outputs.values()):  # Darknet's tanh overflows early
        raise UnsteadyError("it gives NaN")
    recorded.write_case(
        folder,
        [(inputs, outputs)],
        model=files[0].name,
        weights=files[1].name,
        args=plan["args"],
        oracle=plan["fork"],
        **spec,
    )
