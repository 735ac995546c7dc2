"""Which stored weight a custom layer gets. The paths are as real Keras writes them."""

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose

import dragon_onnx
from dragon_onnx import ModelError
from tests.frontends.keras.code.models import X, layer, result_of, write
from tests.support.operators import run_onnx

DENSE = "layers.Dense(6, use_bias=False)"


def source(folder, init, build="pass", call="return self.a(x) - self.b(x)", more=""):
    path = folder / "mine.py"
    path.write_text(
        f"import copy\nfrom keras import layers\n{more}\nclass Mine(layers.Layer):\n"
        f"    def __init__(self, **kwargs):\n        super().__init__(**kwargs); {init}\n"
        f"    def build(self, shape):\n        {build}\n"
        f"    def call(self, x):\n        {call}\n"
    )
    return [path]


def weights(folder, factors, version="2.15.0", owner="mine"):
    """Each kernel multiplies by its factor."""
    with h5py.File(path := folder / "weights.h5", "w") as file:
        file.attrs.update(layer_names=[owner], keras_version=version, backend="tensorflow")
        file.create_group(owner).attrs["weight_names"] = list(factors)
        for name, factor in factors.items():
            file[owner][name] = np.eye(6, dtype="float32") * factor
    return path


def convert(folder, objects, factors, version="2.15.0"):
    model = write(folder, layer("Mine"), version=version)
    return dragon_onnx.convert(model, weights(folder, factors, version), custom_objects=objects)


# In each, `a` multiplies by 5 and `b` by 2.
PLACED = {
    "frozen-later": (
        {"init": f"self.a = {DENSE}; self.b = {DENSE}"},
        {"mine/dense_10/kernel:0": 2, "mine/dense_9/kernel:0": 5},
    ),
    "named": (
        {"init": "self.a, self.b = (layers.Dense(6, use_bias=False, name=x) for x in 'za')"},
        {"mine/a/kernel:0": 2, "mine/z/kernel:0": 5},
    ),
    "named-as-it-was-numbered-in-build": (
        {"init": f"self.a = {DENSE}", "build": f"self.b = {DENSE[:-1]}, name='dense')"},
        {"mine/dense_2/kernel:0": 5, "mine/dense/kernel:0": 2},
    ),
    "wrapped-and-held": (
        {"init": f"self.c = {DENSE}; self.b = {DENSE}; self.a = layers.TimeDistributed(self.c)"},
        {"mine/time_distributed/kernel:0": 5, "mine/dense_1/kernel:0": 2},
    ),
}


@pytest.mark.parametrize(("code", "factors"), PLACED.values(), ids=list(PLACED))
def test_each_inner_layer_gets_its_own_kernel(code, factors, tmp_path):
    result = convert(tmp_path, source(tmp_path, **code), factors)
    assert_allclose(run_onnx(result.model, X)[0], X * 3, 1e-5)


def test_a_deep_and_partly_frozen_layer_is_matched_in_good_time(tmp_path):
    init = f"self.all = [{DENSE} for _ in range(400)]"
    call = "return self.all[0](x) - sum(one(x) for one in self.all[1:])"
    factors = {f"mine/dense_{i + 1}/kernel:0": i == 0 for i in (*range(200, 400), *range(200))}
    result = convert(tmp_path, source(tmp_path, init, call=call), factors)
    assert_allclose(run_onnx(result.model, X)[0], X, 1e-5)


def test_standalone_keras_stores_what_a_layer_lists_in_that_order(tmp_path):
    listing = "self.trainable_weights = self.b.trainable_weights + self.a.trainable_weights"
    objects = source(tmp_path, f"self.a = {DENSE}; self.b = {DENSE}", listing)
    result = convert(tmp_path, objects, {"mine/kernel:0": 2, "mine/kernel_1:0": 5}, "2.2.4")
    assert_allclose(run_onnx(result.model, X)[0], X * 3, 1e-5)


def test_names_that_contradict_the_order_and_settle_nothing_are_refused(tmp_path):
    init, call = f"self.a = {DENSE}; self.b = {DENSE}", "return self.a(self.b(self.c(x)))"
    objects = source(tmp_path, init, f"self.c = {DENSE}", call)
    factors = {f"mine/dense{suffix}/kernel:0": 1 for suffix in ("_3", "", "_2")}
    with pytest.raises(ModelError, match="names of its stored weights contradict"):
        convert(tmp_path, objects, factors)


def test_unnamed_layers_of_two_methods_that_could_be_swapped_are_refused(tmp_path):
    objects = source(tmp_path, f"self.a = {DENSE}", f"self.b = {DENSE}")
    with pytest.raises(ModelError, match="give each the `name` that is in its path"):
        convert(tmp_path, objects, {"mine/dense_2/kernel:0": 5, "mine/dense/kernel:0": 2})


SCRIPTS = {  # the lines of a function beside the class: whether they change the layer
    "block = Mine(); block.a.max_value = 1": True,
    "inner = model.layers[1].a; inner.max_value = limit": True,
    "for part in parts: part.max_value = 1": True,
    "block = Mine(); block.gain *= 2": True,
    "block.a.max_value = 2; block.a.trainable = False; block.activity_regularizer = l2": False,
    "arguments = parse(); arguments.max_value = 1; other.c.gain = 5": False,
}


@pytest.mark.parametrize(("lines", "changes"), SCRIPTS.items())
def test_a_script_that_changes_a_setting_from_outside_is_refused(lines, changes, tmp_path):
    init, call = "self.a, self.gain = layers.ReLU(2), 3.0", "return self.a(x) * self.gain"
    objects = source(tmp_path, init, call=call, more=f"def train():\n    {lines}")
    model = write(tmp_path, layer("Mine"))
    if changes:
        with pytest.raises(ModelError, match=r"line 4 of mine\.py may change"):
            dragon_onnx.convert(model, custom_objects=objects)
    else:
        assert_allclose(result_of(model, custom_objects=objects), X.clip(0, 2) * 3)


HOOK = "class Own(layers.Conv1D):\n    def convolution_op(self, x, kernel): return x"
REFUSED = {
    "setting": ("self.a = layers.MaxPooling1D(); self.a.padding = 'same'", "", "sets the padding"),
    "kernel": ("self.a = layers.Dense(2)", "x = x @ self.a.kernel", "reads the kernel"),
    "hook": ("self.a = Own(2, 1)", "", "may replace the convolution_op"),
    "patch": ("self.a = layers.ReLU(); self.a.step = abs", "", "may replace the step"),
    "copy": ("self.a = copy.deepcopy(layers.ReLU())", "", "copies a layer"),
    "counter": ("self.a, self.n = layers.ReLU(), 0", "self.n += 1", "changes its n at each call"),
    "mask": ("self.a = layers.ReLU()", "x._keras_mask = None", "sets a tensor's _keras_mask"),
    "training": ("self.a = layers.Dropout(0.5)", "x = self.a(x, training=True)", "training=True"),
}


@pytest.mark.parametrize(("init", "step", "words"), REFUSED.values(), ids=list(REFUSED))
def test_what_the_stand_ins_cannot_follow_is_refused(init, step, words, tmp_path):
    objects = source(tmp_path, init, call=f"{step or 'pass'}; return self.a(x)", more=HOOK)
    with pytest.raises(ModelError, match=words):
        dragon_onnx.convert(write(tmp_path, layer("Mine"), version="3.5.0"), custom_objects=objects)
