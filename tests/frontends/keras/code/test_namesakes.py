"""A user's own layer or activation under a stock name, and the plugins that supply them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dragon_onnx
from dragon_onnx import ModelError, plugins
from tests.frontends.keras.code.models import X, lambda_layer, layer, result_of, write


def activation(name):
    return layer("Activation", activation=name)


OWN = [
    ("2.2.4", activation("swish")),
    ("2.2.4-tf", activation("swish")),
    ("2.3.0-tf", activation("gelu")),
    ("2.3.1", activation("leaky_relu")),
    ("2.9.0", activation("mish")),
    ("2.15.0", activation({"class_name": "function", "config": "gelu", "module": "mine"})),
    ("2.0.8", layer("Softmax", axis=-1)),
    ("2.2.4", layer("Softmax")),
    ("2.2.4", layer("Flatten")),
    ("2.2.4", layer("Average")),
    ("2.15.0", layer("Average")),
    ("2.3.1", layer("LayerNormalization", axis=-1, center=False, scale=False)),
    ("2.15.0", layer("Flatten", data_format="channels_last") | {"module": "mine"}),
]
STOCK = [
    ("2.3.0-tf", activation("swish"), X / (1 + np.exp(-X))),
    ("2.1.5", activation("relu6"), X.clip(0, 6)),
    ("2.1.5", layer("Flatten"), X.reshape(2, -1)),
    ("2.2.4", layer("Softmax", axis=1), np.exp(X) / np.exp(X).sum(1, keepdims=True)),
]


@pytest.mark.parametrize(("version", "own"), OWN)
def test_it_is_refused_and_a_plugin_supplies_it(version, own, tmp_path):
    path = write(tmp_path, own, version=version)
    with pytest.raises(ModelError, match="--custom-objects"):
        dragon_onnx.convert(path)
    name = own["config"].get("activation")
    name = name["config"] if isinstance(name, dict) else name
    declare = plugins.keras_activation(name) if name else plugins.keras_layer(own["class_name"])
    assert_allclose(result_of(path, plugins=[declare(lambda layer, x: x * 3)]), X * 3)


@pytest.mark.parametrize(("version", "stock", "wanted"), STOCK)
def test_the_stock_one_converts(version, stock, wanted, tmp_path):
    assert_allclose(result_of(write(tmp_path, stock, version=version)), wanted, 1e-5)


def test_a_plugin_for_a_layer_that_may_make_a_mask_is_refused_where_the_mask_counts(tmp_path):
    plugin = plugins.keras_layer("Padded")(lambda layer, x: x * 2)
    first = layer("Padded", mask_zero=True), activation("linear")
    assert_allclose(result_of(write(tmp_path, *first), plugins=[plugin]), X * 2)
    pooling = layer("GlobalAveragePooling1D", data_format="channels_last")
    with pytest.raises(ModelError, match=r"which mask.*'padded'"):
        dragon_onnx.convert(write(tmp_path, *first, pooling), plugins=[plugin])
    path = write(tmp_path, layer("Padded", mask_zero=False), pooling)
    assert_allclose(result_of(path, plugins=[plugin]), X.mean(1) * 2, 1e-5)


def test_own_code_needs_no_release_where_the_file_records_none(tmp_path):
    ramp = np.arange(6, dtype="float32")
    given = [
        plugins.keras_layer("Gain")(lambda layer, x: x * ramp),
        plugins.keras_activation("shift")(lambda layer, x: x + ramp),
    ]
    given[1].translator(lambda g, layer, x: x + ramp)
    halve = lambda_layer("f = lambda x: K.abs(x) / np.array([2.0] * 6)")
    path = write(tmp_path, layer("Gain"), activation("shift"), halve, version="")
    assert_allclose(result_of(path, plugins=given), abs(X * ramp + ramp) / 2, 1e-6)
