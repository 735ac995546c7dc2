"""`--against` with each real framework. The rest is tested on a fake one, in tests/pipeline."""

import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest

from dragon_onnx import ModelError, UsageError, VerificationError, convert
from tests.conformance import recorded
from tests.support.frameworks import needs, python_of
from tests.support.models import CASES, DEPLOY, EXAMPLES, WEIGHTS, layer, write_net

pytestmark = pytest.mark.slow

# It suits Keras 1, 2 and 3.
BUILDER = """
from keras import layers, models

class Double(layers.Layer if hasattr(layers, "Layer") else object):
    def call(self, x, mask=None):
        return x * 2

def build():
    x = layers.Input(shape=(5, 3), name="x")
    y = layers.Dense(4, activation="tanh", name="dense")(layers.LSTM(3, name="lstm")(x))
    return models.Model(x, [Double(name="double")(y), layers.Activation("relu", name="relu")(y)])

if __name__ == "__main__":
    build().save_weights("net.weights.h5")
"""


def on(framework, *values):
    return pytest.param(framework, *values, marks=needs(framework), id=framework)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("KERAS_BACKEND", raising=False)  # each launcher has its own


@pytest.mark.parametrize(
    ("framework", "title"), [on("caffe", "Caffe 1"), on("opencv4", "OpenCV 4")]
)
def test_a_trained_net_at_several_sizes(framework, title):
    result = convert(DEPLOY, WEIGHTS, against=python_of(framework), dynamic_axes={"data": [0]})
    against = result.verification.against
    assert against.framework.startswith(title)
    assert against.inner_tensors > 3
    assert len({shapes["data"] for shapes in against.input_shapes}) > 1


@needs("caffe")
def test_stock_caffe_rules_out_the_crop_of_hed():
    up = "num_output: 1 kernel_size: 8 stride: 4 bias_term: false weight_filler {type: 'bilinear'}"
    model, _ = write_net(
        Path(),
        (1, 1, 9, 9),
        layer("down", "Pooling", "data", None, "pooling_param { kernel_size: 4 stride: 4 }"),
        layer("up", "Deconvolution", "down", None, f"convolution_param {{ {up} }}"),
        layer("cut", "Crop", "up data"),
    )
    with pytest.raises(VerificationError, match="layer 'cut'"):
        convert(model, against=python_of("caffe"), fork="s9xie/hed")
    against = convert(model, against=python_of("caffe")).verification.against
    assert against.answers == {"fork": "BVLC/caffe"}


@needs("caffe")
def test_caffe_runs_a_solvers_net_without_its_data_and_a_part_of_a_net():
    solver, options = EXAMPLES / "shapes" / "solver.prototxt", {"against": python_of("caffe")}
    shape = convert(DEPLOY, WEIGHTS).inputs["data"].shape
    assert convert(solver, WEIGHTS, inputs={"data": shape}, **options).verification.against.outputs
    part = convert(DEPLOY, WEIGHTS, inputs={"pool1": None}, outputs=["conv2"], **options)
    assert part.verification.against.outputs == ["conv2"]


@needs("opencv4")
def test_a_detector_is_checked_only_in_its_own_form(tmp_path):
    files = recorded.model_files(CASES / "caffe-forks" / "ssd-whole", tmp_path)
    assert convert(*files, against=python_of("opencv4")).verification.against.outputs
    with pytest.raises(UsageError, match="--detections padded"):
        convert(*files, against=python_of("opencv4"), detections="padded")


@needs("dragon")
def test_dragon(tmp_path, command):
    case = CASES / "dragon-ops" / "dynamic-resize-to-shape"
    words = *recorded.model_files(case, tmp_path), *recorded.read_spec(case)["args"]
    outcome = command("convert", *words, "-o", "a.onnx", "--against", python_of("dragon"))
    assert "against  Dragon 0.3.0" in outcome.out, outcome.err


@pytest.mark.parametrize(
    ("framework", "title"),
    [
        on("keras1", "Keras 1.2"),
        on("keras22", "Keras 2.2"),
        on("keras-py27", "Keras 2.2.4 on theano"),
        on("keras215", "Keras 2.15"),
        on("keras3", "Keras 3"),
    ],
)
def test_keras_builds_a_model_for_its_weights(framework, title):
    Path("net.py").write_text(BUILDER)
    subprocess.run([python_of(framework), "net.py"], check=True, capture_output=True)
    with pytest.raises(ModelError, match=r"(?s)no model.*model.save.*net.py:build"):
        convert("net.weights.h5")
    result = convert("net.py:build", "net.weights.h5", against=python_of(framework))
    against = result.verification.against
    assert against.framework.startswith(title)
    assert (against.outputs, against.inner_tensors) == (["double", "relu"], 2)
    assert result.files == [Path("net.py"), Path("net.weights.h5")]


@needs("keras-py27")
def test_the_script_records_on_python_2(command):
    model = recorded.model_files(CASES / "keras-old" / "k2-theano", Path())
    assert command("record").status == 0
    subprocess.run([python_of("keras-py27"), "record.py", *model], check=True, capture_output=True)
    assert convert(*model, expect="expected.npz").verification.against.inner_tensors


@needs("keras22")
def test_keras_runs_a_part_and_another_size():
    code = """if True:
        from keras import layers, models
        conv = layers.Conv2D(2, 3, input_shape=(6, 6, 3), name="conv")
        models.Sequential([conv, layers.Activation("tanh", name="tanh")]).save("model.h5")
    """
    subprocess.run([python_of("keras22"), "-c", code], check=True, capture_output=True)
    for inputs in ({"conv": None}, {"conv_input": (1, 9, 8, 3)}):
        against = convert(
            "model.h5", inputs=inputs, against=python_of("keras22")
        ).verification.against
        assert (against.outputs, list(against.input_shapes[0])) == (["tanh"], list(inputs))


@needs("keras1")
def test_keras_settles_the_backend():
    """Without their names, the weights do not show which way the kernels are flipped."""
    code = """if True:
        from keras import layers, models
        conv = layers.Convolution2D(2, 3, 3, input_shape=(6, 6, 3), dim_ordering="tf", name="c")
        models.Sequential([conv]).save("model.h5")
    """
    subprocess.run([python_of("keras1"), "-c", code], check=True, capture_output=True)
    with h5py.File("model.h5", "r+") as file:
        group, names = file["model_weights/c"], [b"param_0", b"param_1"]
        for old, new in zip(group.attrs["weight_names"], names):
            group.move(old, new)
        group.attrs["weight_names"] = np.array(names)
    with pytest.raises(ModelError, match=r"--backend.*--against"):
        convert("model.h5")
    against = convert("model.h5", against=python_of("keras1")).verification.against
    assert against.answers == {"backend": "tensorflow"}
