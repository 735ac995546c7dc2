"""Keras and Dragon allow both layouts, and the image flags follow the model's own."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

from dragon_onnx import convert, verify_onnx
from tests.support.dragon_graphs import op
from tests.support.models import uniform
from tests.support.operators import run_onnx

MEAN = np.float32([1, 20, 300])
FIRST, LAST = ({"data_format": f"channels_{end}"} for end in ("first", "last"))
RELU = "Activation", {"activation": "relu"}


def pool(layout):
    return "MaxPooling2D", {"pool_size": [1, 1], "strides": [1, 1], "padding": "valid", **layout}


def keras_model(folder, shape, *layers):
    layers = [("InputLayer", {"batch_input_shape": [1, *shape]}), *layers]
    listed = [
        {
            "class_name": kind,
            "config": {"name": f"x{i}", "trainable": True, "dtype": "float32", **settings},
        }
        for i, (kind, settings) in enumerate(layers)
    ]
    model = {"class_name": "Sequential", "config": {"name": "m", "layers": listed}}
    record = {"keras_version": "2.15.0", "backend": "tensorflow"}
    (folder / "model.json").write_text(json.dumps(model | record))
    return folder / "model.json"


@pytest.mark.parametrize(
    ("shape", "layers", "is_last"),
    [
        ((3, 3, 3), [pool(FIRST)], False),
        ((3, 3, 3), [pool(LAST)], True),
        ((3, 5, 6), [pool(LAST)], True),
        ((1, 5, 6), [RELU, pool(LAST)], True),
        ((6, 5, 3), [pool(FIRST)], False),
        ((6, 5, 7), [RELU, pool(FIRST)], False),
        ((3, 5, 6), [("Permute", {"dims": [2, 3, 1]}), pool(LAST)], False),
        ((5, 6, 3), [("Permute", {"dims": [3, 1, 2]}), pool(FIRST)], True),
        ((1, 5, 6), [("Flatten", LAST)], False),
        ((5, 6, 7), [RELU], True),
    ],
)
def test_the_layout_of_a_keras_model(shape, layers, is_last, tmp_path):
    model = keras_model(tmp_path, shape, *layers)
    nchw, nhwc = (
        convert(model, verify=False, **{flag: True}).inputs["x0"].shape[1:]
        for flag in ("channels_first", "channels_last")
    )
    assert (nhwc if is_last else nchw) == shape
    assert nhwc == (*nchw[1:], nchw[0])
    assert bool(convert(model, verify=False, channels_first=True).built_in) == is_last


def test_preprocessing_and_pictures_for_a_keras_model_with_its_channels_first(tmp_path):
    model, x = keras_model(tmp_path, (3, 4, 3), pool(FIRST)), uniform(1, 3, 4, 3)
    expected = x[:, ::-1] - MEAN[:, None, None]
    assert_allclose(run_onnx(convert(model, mean=MEAN, swap_rb=True).model, x0=x)[0], expected)
    Image.new("RGB", (9, 9)).save(tmp_path / "a.png")
    model = keras_model(tmp_path, (3, 4, 5), pool(FIRST))
    result = convert(
        model, output=tmp_path / "m.onnx", channels_last=True, samples={"x0": tmp_path / "a.png"}
    )
    assert result.inputs["x0"].shape == (1, 4, 5, 3)
    assert verify_onnx(model, onnx=result.output).passed


def test_the_mean_of_a_dragon_graph_that_takes_nhwc(tmp_path):
    (tmp_path / "model.txt").write_text(op("ImageData", data_format="NCHW"))
    x = uniform(1, 3, 4, 3)
    result = convert(tmp_path / "model.txt", inputs={"x": x.shape}, mean=MEAN)
    assert_allclose(run_onnx(result.model, x=x)[0], np.moveaxis(x - MEAN, -1, 1))
