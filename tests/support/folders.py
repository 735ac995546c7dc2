"""Small models to fill folders with."""

import numpy as np
import onnxruntime

from tests.support.models import caffemodel_bytes, layer

PYTHON_LAYER = """
import os, pathlib, signal, time
import caffe

class Odd(caffe.Layer):
    def setup(self, bottom, top):
        {}
    def reshape(self, bottom, top):
        top[0].reshape(*bottom[0].data.shape)
    def forward(self, bottom, top):
        top[0].data[...] = bottom[0].data
"""


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def dense(name, outputs, bottom="data", more=""):
    settings = f"inner_product_param {{ num_output: {outputs} bias_term: false {more} }}"
    return layer(name, "InnerProduct", bottom, settings=settings)


def net(path, name="fc", inputs=3, outputs=2, then=""):
    head = f'input: "data" input_shape {{ dim: 1 dim: {inputs} }}\n'
    return put(path, head + dense(name, outputs) + then)


def training_net(path, name="fc", outputs=2):
    data = layer("data", "Data", "", "data label", 'data_param { source: "db" batch_size: 4 }')
    return put(
        path, data + dense(name, outputs) + layer("loss", "SoftmaxWithLoss", f"{name} label")
    )


def weights(path, value=1, name="fc", inputs=3, outputs=2, **more):
    blobs = {name: [np.full((outputs, inputs), value, np.float32)], **more}
    return put(path, caffemodel_bytes(blobs))


def model(stem, value=1, **shape):
    net(stem.with_name(f"{stem.name}.prototxt"), **shape)
    weights(stem.with_name(f"{stem.name}.caffemodel"), value, **shape)


def python_net(folder, name, statement):
    """A net whose one layer runs the statement when it is set up."""
    put(folder / f"{name}_layer.py", PYTHON_LAYER.format(statement))
    settings = f'python_param {{ module: "{name}_layer" layer: "Odd" }}'
    head = 'input: "data" input_shape { dim: 1 dim: 3 }\n'
    return put(folder / f"{name}.prototxt", head + layer("odd", "Python", "data", None, settings))


def weight_in(export):
    """Return the value that `weights` was given, as the export computes it."""
    session = onnxruntime.InferenceSession(str(export))
    [data] = session.get_inputs()
    return session.run(None, {data.name: np.eye(*data.shape, dtype=np.float32)})[0].flat[0]
