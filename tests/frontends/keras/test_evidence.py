"""The release and the backend come from the files, and are asked for only where they matter."""

import json

import numpy as np
import pytest

from dragon_onnx import ModelError, UsageError, convert
from tests.conformance import recorded
from tests.conformance.checking import assert_matches_record
from tests.frontends.keras.edited import Edited
from tests.support.operators import run_onnx


def assert_converts(model, **options):
    result = convert(*model.files, model.output, **options)
    assert_matches_record(model.case, model.output)
    return result


def assert_asks(model, words):
    with pytest.raises(ModelError, match=words):
        convert(*model.files, model.output)
    assert not model.output.exists()


@pytest.mark.parametrize(
    ("case", "backend"),
    [
        ("keras-old/k1-theano-convnet", "theano"),
        ("keras-old/k1-tensorflow-convnet", "tensorflow"),
        ("keras-releases/windows-tf-1.2.2-theano", "theano"),
    ],
)
def test_unnamed_kernels_need_the_backend(case, backend, tmp_path):
    model = Edited(case, tmp_path)
    model.forget_the_names_of_weights()
    assert_asks(model, "--backend theano or --backend tensorflow")
    assert assert_converts(model, backend=backend).reading["backend"] == backend


@pytest.mark.parametrize(
    "case",
    [
        "keras-old/k1-gates",
        "keras-old/k1-merge-sequential",
        "keras-releases/nested-1.2.2-tensorflow",
        "keras-old/k1-theano-borders",  # only Theano has its padding `full`
    ],
)
def test_unnamed_weights_convert_if_the_layers_leave_no_doubt(case, tmp_path):
    model = Edited(case, tmp_path)
    model.forget_the_names_of_weights()
    assert_converts(model)


def test_an_early_batch_normalization_needs_its_release(tmp_path):
    model = Edited("keras-old/k1-early-batchnorm", tmp_path)
    model.record(keras_version=None)
    assert_asks(model, r"'batchnormalization_1'.*differs between[\s\S]*--keras-version")
    with pytest.raises(ModelError, match="differs between"):
        convert(*model.files, keras_version="1.0")  # it changed within that
    assert_converts(model, keras_version="1.0.5")


@pytest.mark.parametrize("case", ["k1-batchnorm-modes", "k1-text"])
def test_no_release_is_asked_for_where_the_settings_tell_enough(case, tmp_path):
    model = Edited(f"keras-old/{case}", tmp_path)
    model.record(keras_version=None)
    assert_converts(model)


def test_masks_need_the_release(tmp_path):
    model = Edited("keras-old/k2-masked-bidirectional", tmp_path)
    model.record(keras_version=None)
    assert_asks(model, "--keras-version")
    assert_converts(model, keras_version="2.2.4")


def test_the_weights_tell_the_release_if_the_architecture_does_not(tmp_path):
    model = Edited("keras-old/k2-masked-bidirectional", tmp_path)
    del model.config["keras_version"]
    assert assert_converts(model).reading["release"] == "Keras 2.2.4"


@pytest.mark.parametrize(
    ("version", "expected"),
    [("tf1.14", [0, 2, 4, 4]), ("1.13", [0, 2, 4, 4]), ("tf2.0", [0, 1, 3, 4])],
)
def test_bilinear_upsampling_needs_tensorflows_version(version, expected, tmp_path):
    settings = {"batch_input_shape": [1, 1, 2, 1], "size": [1, 2], "interpolation": "bilinear"}
    path = one_layer(tmp_path, "2.2.4-tf", "UpSampling2D", settings)
    with pytest.raises(ModelError, match=r"--keras-version tf1\.14 or --keras-version tf2\.0"):
        convert(path)
    convert(path, output=tmp_path / "out.onnx", keras_version=version)
    [y] = run_onnx(tmp_path / "out.onnx", y_input=np.float32([0, 4]).reshape(1, 1, 2, 1))
    assert y.ravel().tolist() == expected


def test_a_result_says_how_the_files_were_read(tmp_path):
    reading = assert_converts(Edited("keras-old/k2-theano-weights", tmp_path)).reading
    assert reading == {"release": "Keras 2.2.4", "backend": "tensorflow, with weights from theano"}


@pytest.mark.parametrize(
    ("options", "kind", "words"),
    [
        ({"keras_version": "2.15"}, ModelError, "from Keras 2.2.4, not 2.15"),
        ({"backend": "tensorflow"}, ModelError, "from the backend theano, not tensorflow"),
        ({"keras_version": "latest"}, UsageError, "such as 1.2.2"),
        ({"backend": "th"}, UsageError, "must be one of tensorflow, theano"),
    ],
)
def test_a_flag_cannot_contradict_the_files(options, kind, words, tmp_path):
    with pytest.raises(kind, match=words):
        convert(*Edited("keras-old/k2-theano", tmp_path).files, **options)


@pytest.mark.parametrize("backend", ["cntk", "mxnet", "plaidml.keras.backend"])
def test_another_backend_is_not_taken_for_tensorflow(backend, tmp_path):
    model = Edited("keras-old/k2-long-crop", tmp_path)
    model.record(backend=backend)
    assert_asks(model, f"(?s)ran on {backend}.*--backend tensorflow")
    assert_converts(model, backend="tensorflow")


def test_a_flag_may_repeat_the_files(tmp_path):
    model = Edited("keras-old/k2-theano", tmp_path)
    assert_converts(model, keras_version="2.2", backend="theano")


def test_padding_without_an_ordering_is_refused_if_the_other_layers_disagree(tmp_path):
    model = Edited("keras-releases/windows-tf-1.2.2-theano", tmp_path)
    model.first("MaxPooling2D")["config"]["dim_ordering"] = "th"
    assert_asks(model, "does not record whether its channels come first")


NAMESAKES = {  # id: (the release, the class, its settings, words of the message)
    "swish": ("2.2.4", "Activation", {"activation": "swish"}, "'swish' is not one of Keras 2.2.4"),
    "gelu": ("2.3.0-tf", "Activation", {"activation": "gelu"}, "'gelu' is not one of"),
    "selu": ("1.2.2", "Activation", {"activation": "selu"}, "'selu' is not one of"),
    "too-early": ("2.0.8", "Softmax", {"axis": -1}, "had no Softmax"),
    "keras1": ("1.2.2", "Softmax", {"axis": -1}, "not a stock layer"),
    "standalone": ("2.3.1", "LayerNormalization", {"axis": -1}, "had no LayerNormalization"),
    "retired": ("2.15.0", "Highway", {}, "not a stock layer"),
    "no-base": ("2.15.0", "Softmax", {"axis": -1, "trainable": None}, "lacks.*'trainable'"),
    "an-operator": ("2.2.4", "Square", {"trainable": None}, "lacks.*'trainable'"),
    "no-base-keras3": ("3.10.0", "Flatten", {"trainable": None}, "lacks.*'data_format'"),
    "no-axis": ("2.15.0", "Softmax", {}, "lacks the stock layer's 'axis'"),
    "no-format": ("2.2.4", "Flatten", {}, "lacks the stock layer's 'data_format'"),
    "pooling": ("2.15.0", "GlobalMaxPooling1D", {}, "lacks the stock layer's 'data_format'"),
    "one-tensor": ("2.15.0", "Average", {}, "called on one tensor"),
}


def one_layer(folder, version, kind, settings, **more):
    settings = {"name": "y", "trainable": True, "batch_input_shape": [None, 2, 3], **settings}
    settings = {key: value for key, value in settings.items() if value is not None}
    layer = {"class_name": kind, "config": settings, **more}
    model = {"class_name": "Sequential", "config": [layer], "keras_version": version}
    (folder / "model.json").write_text(json.dumps(model))
    return folder / "model.json"


@pytest.mark.parametrize(
    ("version", "kind", "settings", "words"), NAMESAKES.values(), ids=list(NAMESAKES)
)
def test_a_users_own_is_not_taken_for_the_stock_one(version, kind, settings, words, tmp_path):
    with pytest.raises(ModelError, match=words):
        convert(one_layer(tmp_path, version, kind, settings))


@pytest.mark.parametrize("module", [None, "__main__", "keras_contrib.layers"])
def test_a_foreign_module_shows_a_users_own(module, tmp_path):
    with pytest.raises(ModelError, match="not a stock layer"):
        convert(one_layer(tmp_path, "2.15.0", "Softmax", {"axis": -1}, module=module))


@pytest.mark.parametrize("version", ["1.2.2", "2.1.2"])
def test_a_stock_layer_may_lack_a_setting_that_came_later(version, tmp_path):
    convert(one_layer(tmp_path, version, "Flatten", {}), output=tmp_path / "out.onnx")
    [y] = run_onnx(tmp_path / "out.onnx", y_input=np.arange(6, dtype="f").reshape(1, 2, 3))
    assert y.tolist() == [[0, 1, 2, 3, 4, 5]]


KERAS0 = "keras-releases/text-0.3.3-theano"


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda model: model["layers"][0].update(mask_zero=True), "mask_zero"),
        (lambda model: model["layers"][0].update(name="Merge"), "the layer Merge"),
        (lambda model: model["layers"][0].pop("cache_enabled"), "older than Keras 0.3.1"),
        (lambda model: model.update(name="Graph"), "a Graph"),
    ],
)
def test_what_keras0_computed_otherwise_is_refused(edit, words, tmp_path):
    model = Edited(KERAS0, tmp_path)
    edit(model.config)
    assert_asks(model, f"before Keras 1.*{words}")


def test_an_architecture_within_other_json_is_named_as_such(tmp_path):
    model = Edited("keras-old/k1-text", tmp_path)
    model.config = {"keras_model": json.dumps(model.config)}
    assert_asks(model, "inside another program's format")


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: json.dumps(text).encode(),  # `json.dump(model.to_json(), file)`
        lambda text: json.dumps(json.loads(text), indent=2).replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
    ],
    ids=["dumped-twice", "indented", "byte-order-mark"],
)
@pytest.mark.parametrize("case", ["keras-old/k1-text", KERAS0])
def test_an_architecture_as_users_save_it(case, saved, tmp_path):
    model = Edited(case, tmp_path)
    architecture, weights = model.files
    architecture.write_bytes(saved(architecture.read_text()))
    backend = recorded.read_spec(model.case).get("args", [None])[-1]
    convert(architecture, weights, model.output, backend=backend)
    assert_matches_record(model.case, model.output)
