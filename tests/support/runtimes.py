"""Run a file in each runtime as its users would, without the product's own code."""

from importlib.util import find_spec

from tests.support.operators import run_onnx


def in_onnxruntime(path, names, feeds):
    return run_onnx(path, **feeds)


def in_opencv(path, names, feeds):
    import cv2

    net = cv2.dnn.readNetFromONNX(str(path))
    for name, values in feeds.items():
        net.setInput(values, name)
    return net.forward(names)


RUNTIMES = {"onnxruntime": in_onnxruntime, "cv2": in_opencv}  # by the module that each needs


def installed_runtimes():
    return [run for module, run in RUNTIMES.items() if find_spec(module)]
