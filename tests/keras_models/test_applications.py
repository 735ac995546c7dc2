"""Keras's published architectures, with random weights and statistics."""

import numpy as np
import onnx
import pytest

pytest.importorskip("jax", reason="the test-keras extra is not installed")
keras = pytest.importorskip("keras", reason="the test-keras extra is not installed")

import dragon_onnx  # noqa: E402
from tests.keras_models import oracle  # noqa: E402
from tests.keras_models.agreement import TOLERANCE, assert_agrees  # noqa: E402
from tests.support.operators import node_types  # noqa: E402

APPLICATIONS = {  # name: (image size, largest pixel value that it expects)
    "ResNet50": (32, 1),
    "MobileNetV2": (32, 1),
    "MobileNetV3Small": (32, 255),
    "DenseNet121": (32, 1),
    "InceptionV3": (75, 1),
    "Xception": (71, 1),
    "EfficientNetB0": (32, 255),
}


@pytest.mark.parametrize("name", APPLICATIONS)
def test_export_agrees_and_keeps_at_most_two_transposes(name, tmp_path):
    size, brightest = APPLICATIONS[name]
    settings = {"input_shape": (size, size, 3), "classes": 10, "classifier_activation": None}
    model = oracle.build(lambda: getattr(keras.applications, name)(weights=None, **settings))
    images = np.random.default_rng(0).uniform(-brightest, brightest, (2, size, size, 3))
    inputs = {model.inputs[0].name: images.astype("float32")}
    [scores] = oracle.predict(model, inputs)
    assert np.abs(scores[0] - scores[1]).max() > 100 * TOLERANCE * np.abs(scores).max()

    path = tmp_path / "out.onnx"
    dragon_onnx.convert(*oracle.save(model, tmp_path, "keras"), path)
    assert_agrees(path, [(inputs, [scores])])
    assert node_types(onnx.load(path)).count("Transpose") <= 2
