"""Files of custom objects as users have them. The numbers are checked in the recorded cases."""

import json
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dragon_onnx
from dragon_onnx import ModelError, UsageError
from tests.frontends.keras.code.models import X, lambda_layer, layer, result_of, write
from tests.support.operators import run_onnx

HEADER = "import keras\nimport tensorflow as tf\nfrom keras import backend as K\n"
MINE = layer("Mine")


def file_with(folder, text):
    path = folder / "my-layers.py"
    path.write_text(HEADER + text)
    return [path]


def calling(*lines):
    body = "".join(f"        {line}\n" for line in lines)
    return f"class Mine(keras.layers.Layer):\n    def call(self, x):\n{body}"


def test_a_training_script_loads_and_leaves_the_process_alone(tmp_path):
    (tmp_path / "helpers.py").write_text("FACTOR = 3\n")
    script = """
from keras.layers import *
from keras.callbacks import Callback
from keras.utils.generic_utils import get_custom_objects
from helpers import FACTOR
import plotting.pyplot as plt
from metrics_of_mine import Score

tf.random.set_seed(1)
for gpu in tf.config.list_physical_devices("GPU"):
    tf.config.experimental.set_memory_growth(gpu, True)

class Progress(Callback, Score):
    pass

class Triple(Activation):
    def __init__(self, activation, penalty=keras.regularizers.l2(0.1), **kwargs):
        super().__init__(activation, **kwargs)

@tf.function
def scaled(x):
    return x * FACTOR

get_custom_objects().update({"Triple": Triple(scaled)})

if __name__ == "__main__":
    keras.Input((3,))
"""
    before = sys.modules.get("keras")
    path = write(tmp_path, layer("Activation", activation="Triple"), version="2.2.4")
    assert_allclose(result_of(path, custom_objects=file_with(tmp_path, script)), X * 3)
    assert (sys.modules.get("keras"), "helpers" in sys.modules) == (before, False)


REFUSED = {
    "unknown": (calling("return tf.signal.fft(x)"), r"tf\.signal\.fft.*my-layers\.py, line 6"),
    "caught": (calling("try: return tf.signal.fft(x)", "except Exception: return x"), "signal"),
    "branch": (calling("return x if K.sum(x) > 0 else -x"), "branches on.*line 6"),
    "random": (calling("return x + K.random_normal((6,))"), "random values"),
    "numpy": ("import numpy as np\n" + calling("return np.asarray(x)"), "tensor to NumPy"),
    "mistake": (calling("return y"), "NameError.*line 6"),
    "no-weights": (calling("return x * self.add_weight(shape=(6,))"), "needs weights"),
    "package": ("import gone\n" + calling("return gone.f(x)"), "gone is not installed.*line 7"),
    "absent": ("", "nor a class of the custom objects"),
}


@pytest.mark.parametrize(("text", "words"), REFUSED.values(), ids=list(REFUSED))
def test_a_refusal_names_the_layer_and_the_line(text, words, tmp_path):
    with pytest.raises(ModelError, match=f"'mine'.*{words}"):
        dragon_onnx.convert(write(tmp_path, MINE), custom_objects=file_with(tmp_path, text))


TRAINING = "model = keras.Input((3,))\n"
NEEDS_GAIN = calling("return x * GAIN[0]")


def test_a_script_that_trains_gives_its_definitions_and_goes_no_further(tmp_path):
    trace = f"open({str(tmp_path / 'results')!r}, 'w')\n"
    script = f"GAIN = [1]\n{TRAINING}GAIN = [2 + 1]\n{NEEDS_GAIN}{trace}y = Mine()(model)\n"
    objects = file_with(tmp_path, script)
    assert_allclose(result_of(write(tmp_path, MINE), custom_objects=objects), X * 3)
    assert not (tmp_path / "results").exists()


def test_an_installed_package_of_layers_gets_the_stand_ins(tmp_path, monkeypatch):
    (site := tmp_path / "site").mkdir()
    (site / "more_layers.py").write_text("import tf_keras as keras\n" + calling("return x * 3"))
    monkeypatch.syspath_prepend(site)
    monkeypatch.setitem(sys.modules, "tf_keras", None)
    objects = file_with(tmp_path, "from more_layers import Mine\n")
    assert_allclose(result_of(write(tmp_path, MINE), custom_objects=objects), X * 3)


NOT_LOADING = {
    "syntax": "def broken(:",
    "base": "class Mine(unknown): pass",
    "assigned": f"GAIN = [1]\n{NEEDS_GAIN}{TRAINING}GAIN = load()",
    "changed": f"GAIN = [1]\n{NEEDS_GAIN}{TRAINING}GAIN.insert(0, 2)",
    "by-function": f"GAIN = 1,\n{NEEDS_GAIN}def f():\n global GAIN\n GAIN = 2,\n{TRAINING}f()",
    "attribute": f"GAIN = [1]\n{NEEDS_GAIN}{TRAINING}Mine.call = load()",
    "setting": f"K.set_epsilon(0.1)\n{calling('return x + K.epsilon()')}",
}


@pytest.mark.parametrize("text", NOT_LOADING.values(), ids=list(NOT_LOADING))
def test_a_file_that_does_not_load_is_named(text, tmp_path):
    with pytest.raises(UsageError, match=r"my-layers\.py do not load"):
        dragon_onnx.convert(write(tmp_path, MINE), custom_objects=file_with(tmp_path, text))


def test_a_model_cannot_reach_what_the_file_only_imports(tmp_path):
    objects = file_with(tmp_path, "import os\nfrom os import makedirs\n")
    for name in ("makedirs", "os.makedirs"):
        mine = lambda_layer(f"f = lambda x: {name}({str(tmp_path / 'made')!r})")
        with pytest.raises(ModelError, match="global"):
            dragon_onnx.convert(write(tmp_path, mine), custom_objects=objects)
    assert not (tmp_path / "made").exists()


def test_division_that_python_2_rounds_is_asked_about(tmp_path):
    objects = file_with(tmp_path, calling("return x * (7 / 2)"))
    assert_allclose(result_of(write(tmp_path, MINE), custom_objects=objects), X * 3.5)
    path = write(tmp_path, MINE, version="2.1.5")
    with pytest.raises(ModelError, match="--python2"):
        dragon_onnx.convert(path, custom_objects=objects)
    assert_allclose(result_of(path, custom_objects=objects, python2=True), X * 3)


def test_a_dict_supplies_a_lambdas_globals(tmp_path):
    path = write(tmp_path, lambda_layer("f = lambda x: twice(x) - MEAN"))
    objects = {"twice": lambda x: x * 2, "MEAN": np.arange(6)}
    assert_allclose(result_of(path, custom_objects=objects), X * 2 - np.arange(6), 1e-6, 1e-6)


@pytest.mark.parametrize(("name", "words"), [("gone.py", "no file"), ("a.ipynb", "nbconvert")])
def test_what_is_not_a_source_file_is_named(name, words, tmp_path):
    (tmp_path / "a.ipynb").write_text("{}")
    with pytest.raises(UsageError, match=words):
        dragon_onnx.convert(write(tmp_path, MINE), custom_objects=[tmp_path / name])


def test_a_file_from_windows_loads_and_may_be_given_alone(tmp_path):
    text = f"{HEADER}# größer\n{TRAINING}GAIN = [3]\n{NEEDS_GAIN}".replace("\n", "\r\n")
    (file := tmp_path / "mine.py").write_bytes(text.encode("utf-8-sig"))
    assert_allclose(result_of(write(tmp_path, MINE), custom_objects=str(file)), X * 3)


@pytest.mark.parametrize("policy", ["float16", "mixed_float16", "float64"])
def test_a_custom_layer_needs_a_float32_policy(policy, tmp_path):
    path = write(tmp_path, layer("Mine", dtype=policy))
    files = file_with(tmp_path, calling("return x * 3"))
    with pytest.raises(ModelError, match=f"(?s)policy {policy}.*--ignore-field dtype"):
        result_of(path, custom_objects=files)
    assert_allclose(result_of(path, custom_objects=files, ignore_fields=["dtype"]), X * 3)


def test_a_shared_layer_is_not_built_for_a_later_call(tmp_path):
    inputs = [
        layer("InputLayer", name=name, batch_input_shape=(None, width), dtype="float32")
        for name, width in (("a", 2), ("b", 3))
    ]
    calls = {"inbound_nodes": [[["a", 0, 0, {}]], [["b", 0, 0, {}]]]}
    config = {
        "layers": [*inputs, MINE | calls],
        "input_layers": [["a", 0, 0], ["b", 0, 0]],
        "output_layers": [["mine", 0, 0], ["mine", 1, 0]],
    }
    path = tmp_path / "model.json"
    path.write_text(
        json.dumps({"class_name": "Model", "config": config, "keras_version": "2.15.0"})
    )
    build = "    def build(self, shape):\n        self.width = shape[-1]\n"
    files = file_with(tmp_path, calling("return x * self.width") + build)
    with pytest.raises(ModelError, match="Add --output mine,"):
        dragon_onnx.convert(path, custom_objects=files, outputs=["mine_call2"])
    model = dragon_onnx.convert(path, custom_objects=files, outputs=["mine_call2", "mine"]).model
    assert_allclose(run_onnx(model, a=X[0, :, :2], b=X[0, :, :3])[0], X[0, :, :3] * 2)
