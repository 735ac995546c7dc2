"""Live models, the NCHW option, and plugins for custom layers."""

import numpy as np
import onnx
import pytest

keras = pytest.importorskip("keras", reason="the test-keras extra is not installed")

import dragon_onnx  # noqa: E402
from dragon_onnx import ModelError, VerificationError, plugins  # noqa: E402
from tests.frontends.keras import oracle  # noqa: E402
from tests.frontends.keras.agreement import assert_agrees  # noqa: E402
from tests.support.operators import node_types  # noqa: E402

pytestmark = pytest.mark.slow

L = keras.layers


class Gain(L.Layer):
    def __init__(self, offset=0.0, **settings):
        super().__init__(**settings)
        self.offset = offset

    def build(self, shape):
        self.gain = self.add_weight(name="gain", shape=(shape[-1],), initializer="ones")

    def call(self, x):
        return x * self.gain + self.offset

    def get_config(self):
        return super().get_config() | {"offset": self.offset}


gain = plugins.keras_layer("Gain")(lambda layer, x: x * layer.weights[0] + layer.params["offset"])
square = plugins.keras_layer("square")(lambda layer, x: x * x)


def two_headed():
    x = L.Input((6, 6, 3), name="image")
    y = L.Conv2D(4, 3, activation="relu", name="maps")(x)
    return keras.Model(x, [y, L.Dense(2, name="scores")(L.Flatten()(y))])


def custom():
    x = L.Input((3,), name="x")
    y = L.Lambda(lambda y: y * y, name="square")(Gain(0.5)(L.Dense(4)(x)))
    return keras.Model(x, L.Dense(2)(y))


def test_a_live_model_keeps_its_names_and_free_batch(tmp_path):
    model = oracle.build(two_headed)
    graph = dragon_onnx.keras_graph_to_onnx_graph(model, name="mine")
    assert [graph.name, *(x.name for x in (*graph.input, *graph.output))] == [
        "mine",
        "image",
        "maps",
        "scores",
    ]
    assert graph.input[0].type.tensor_type.shape.dim[0].dim_param == "batch"
    dragon_onnx.convert(model, output=tmp_path / "out.onnx")
    assert_agrees(tmp_path / "out.onnx", oracle.runs_of(model))


def test_channels_first_leaves_no_transpose(tmp_path):
    model = oracle.build(two_headed)
    dragon_onnx.convert(model, output=tmp_path / "out.onnx", channels_first=True)
    [(inputs, (maps, scores))] = oracle.runs_of(model)
    run = {"image": np.moveaxis(inputs["image"], 3, 1)}, [np.moveaxis(maps, 3, 1), scores]
    assert_agrees(tmp_path / "out.onnx", [run])
    assert "Transpose" not in node_types(onnx.load(tmp_path / "out.onnx"))


@pytest.mark.parametrize("file_format", oracle.FORMATS)
def test_plugins_supply_a_custom_layer_and_a_lambda(file_format, tmp_path):
    model = oracle.build(custom)
    files = oracle.save(model, tmp_path, file_format)
    dragon_onnx.convert(*files, tmp_path / "out.onnx", plugins=[gain, square])
    assert_agrees(tmp_path / "out.onnx", oracle.runs_of(model))


def test_keras_own_prediction_exposes_a_wrong_plugin():
    cube = plugins.keras_layer("square")(lambda layer, x: x * x * x)
    with pytest.raises(VerificationError, match="Keras"):
        dragon_onnx.convert(oracle.build(custom), plugins=[gain, cube])


def test_a_mask_that_reaches_a_plugin_is_refused():
    model = oracle.build(lambda: keras.Sequential([L.Input((2, 3)), L.Masking(), Gain()]))
    with pytest.raises(ModelError, match="mask"):
        dragon_onnx.convert(model, plugins=[gain])


def test_a_live_model_with_an_ellipsis_and_a_repeated_output(tmp_path):
    def make():
        x = L.Input((2, 3), name="x")
        y = L.Dense(2)(x)
        return keras.Model(x, [y, y, x[..., :2]])

    model = oracle.build(make)
    dragon_onnx.convert(model, output=tmp_path / "out.onnx")
    assert_agrees(tmp_path / "out.onnx", oracle.runs_of(model))
