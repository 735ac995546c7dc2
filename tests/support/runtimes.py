"""Run a file in each runtime as its users would, without the product's own code.

Never import openvino in another way than `import_openvino`: a plain import reports usage.
"""

from importlib.util import find_spec

from dragon_onnx.verify.runtimes.open_vino import import_openvino
from tests.support.operators import run_onnx


def in_onnxruntime(path, names, feeds):
    return run_onnx(path, **feeds)


def in_opencv(path, names, feeds):
    import cv2

    net = cv2.dnn.readNetFromONNX(str(path))
    for name, values in feeds.items():
        net.setInput(values, name)
    return net.forward(names)


def in_openvino(path, names, feeds):
    core = import_openvino().Core()
    model = core.compile_model(str(path), "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    used = {name for port in model.inputs for name in port.names}
    results = model({name: values for name, values in feeds.items() if name in used})
    return [results[name] for name in names]


# By the module that each needs.
RUNTIMES = {"onnxruntime": in_onnxruntime, "cv2": in_opencv, "openvino": in_openvino}


def installed_runtimes():
    return [run for module, run in RUNTIMES.items() if find_spec(module)]
