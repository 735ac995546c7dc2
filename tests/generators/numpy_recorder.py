"""Run a plan's code on NumPy's arrays, in Python 2.7 or 3, and record it.

The code is a Caffe layer, in `source`; or the `functions` of Lambda layers, which are stored as
Keras 2.2 stores them. All of this file is valid in Python 2.7.
"""

import base64
import json
import marshal
import math
import sys
import types
import warnings

import numpy as np

warnings.simplefilter("ignore")


class Blob:
    """What pycaffe gives a layer."""

    def __init__(self, data):
        self.data = data

    @property
    def shape(self):
        return self.data.shape

    def reshape(self, *shape):
        self.data = np.zeros(shape, np.float32)


def record(plan, folder):
    rng, runs = np.random.RandomState(0), []
    for run in plan["runs"]:
        inputs = {x: rng.uniform(-2, 2, run[x]["shape"]).astype("float32") for x in sorted(run)}
        runs.append((inputs, (_run_layer if "source" in plan else _run_lambdas)(plan, inputs)))
    if "source" in plan:
        files = {"model": ("net.prototxt", plan["net"]), "code": ("drawn.py", plan["source"])}
    else:
        files = {"model": ("model.json", json.dumps(_architecture(plan)))}
    arrays, described = {}, []
    for i, (inputs, outputs) in enumerate(runs):
        arrays.update((str(i) + "/in/" + name, x) for name, x in inputs.items())
        arrays.update((str(i) + "/out/" + name, y.ravel()) for name, y in outputs.items())
        shapes = {name: y.shape for name, y in outputs.items()}
        described.append({"inputs": dict.fromkeys(inputs, "stored"), "outputs": shapes})
    spec = {"model": files["model"][0], "args": plan.get("args", []), "runs": described}
    spec["oracle"] = "Python " + sys.version.split()[0] + " and NumPy " + np.__version__
    for name, text in [("case.json", json.dumps(spec))] + list(files.values()):  # noqa: RUF005
        with open(str(folder) + "/" + name, "w") as file:  # noqa: PTH123
            file.write(text)
    np.savez_compressed(str(folder) + "/expected.npz", **arrays)


def _defined_by(source, **names):
    exec(compile(source, "train.py", "exec"), names)
    return names


def _run_layer(plan, inputs):
    sys.modules["caffe"] = types.ModuleType("caffe")
    sys.modules["caffe"].Layer = object
    layer = _defined_by(plan["source"])["Drawn"]()
    layer.param_str = str(plan["param_str"])
    bottom = [Blob(inputs[name].copy()) for name in sorted(inputs)]
    top = [Blob(None) for _ in plan["steps"]]
    layer.forward(bottom, top)
    return {"r" + str(i): blob.data for i, blob in enumerate(top)}


def _function(stored):
    return _defined_by(stored["source"], np=np, K=np, math=math)["f"]


def _run_lambdas(plan, inputs):
    return {
        "y" + str(i): _function(stored)(inputs["x"].copy(), **stored["arguments"]).astype("float32")
        for i, stored in enumerate(plan["functions"])
    }


def _architecture(plan):
    def layer(kind, name, nodes, **config):
        config.update(name=name, trainable=True, dtype="float32")
        return {"class_name": kind, "name": name, "config": config, "inbound_nodes": nodes}

    shape = plan["runs"][0]["x"]["shape"]
    layers = [layer("InputLayer", "x", [], batch_input_shape=shape)]
    for i, stored in enumerate(plan["functions"]):
        function = _function(stored)
        code = base64.b64encode(marshal.dumps(function.__code__)).decode()
        closure = [cell.cell_contents for cell in function.__closure__ or ()]
        config = {"function": [code, function.__defaults__, closure], "function_type": "lambda"}
        config["arguments"] = stored["arguments"]
        layers.append(layer("Lambda", "y" + str(i), [[["x", 0, 0, {}]]], **config))
    ends = [[one["name"], 0, 0] for one in layers]
    config = {
        "name": "model",
        "layers": layers,
        "input_layers": ends[:1],
        "output_layers": ends[1:],
    }
    return {
        "class_name": "Model",
        "config": config,
        "keras_version": "2.2.4",
        "backend": "tensorflow",
    }
