"""Architectures written without Keras, of layers that have no weights."""

import json

import numpy as np

import dragon_onnx
from tests.frontends.keras.code import snippets
from tests.support.operators import run_onnx

X = np.random.default_rng(0).uniform(-3, 3, (2, 4, 6)).astype("float32")


def layer(kind, **settings):
    return {"class_name": kind, "config": {"name": kind.lower(), "trainable": True, **settings}}


def lambda_layer(function, **settings):
    """`function` is a source that defines `f`, or what Keras stores."""
    if isinstance(function, str):
        function = snippets.stored(snippets.function_of(function, {}))
    return layer("Lambda", name="mine", function=function, function_type="lambda", **settings)


def write(folder, *layers, version="2.15.0", shape=(None, 4, 6)):
    first = layer("InputLayer", name="x", batch_input_shape=shape, dtype="float32")
    config = {"name": "model", "layers": [first, *layers]}
    model = {"class_name": "Sequential", "config": config}
    path = folder / "model.json"
    path.write_text(json.dumps(model | {"keras_version": version, "backend": "tensorflow"}))
    return path


def result_of(path, x=X, **options):
    return run_onnx(dragon_onnx.convert(path, **options).model, x)[0]
