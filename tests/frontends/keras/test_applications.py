"""Keras's published architectures, with random weights and statistics."""

from functools import partial

import numpy as np
import onnx
import pytest

jax = pytest.importorskip("jax", reason="the test-keras extra is not installed")
keras = pytest.importorskip("keras", reason="the test-keras extra is not installed")

import dragon_onnx  # noqa: E402
from tests.frontends.keras import oracle  # noqa: E402
from tests.frontends.keras.agreement import TOLERANCE, assert_agrees  # noqa: E402
from tests.support.operators import node_types  # noqa: E402

pytestmark = pytest.mark.slow

APPLICATIONS = {  # name: (image size, largest pixel value that it expects)
    "ResNet50": (64, 1),
    "MobileNetV2": (64, 1),
    "MobileNetV3Small": (64, 255),
    "DenseNet121": (64, 1),
    "InceptionV3": (75, 1),
    "Xception": (71, 1),
    "EfficientNetB0": (64, 255),
}


def randomise_statistics(model, images, rng):
    """Draw them around a batch's own: with unrelated ones, a deep net forgets its input.

    The floor under the variances keeps it from amplifying float32's rounding instead.
    """
    norms = [x for x in model.layers if isinstance(x, keras.layers.BatchNormalization)]
    for norm in norms:
        norm.momentum = 0.0
    state = [
        [x.value for x in xs] for xs in (model.trainable_variables, model.non_trainable_variables)
    ]
    _, updated = jax.jit(partial(model.stateless_call, training=True))(*state, images)
    for variable, value in zip(model.non_trainable_variables, updated):
        if variable.name.startswith("moving_"):
            floor = 0.2 * np.mean(value) if "variance" in variable.name else 0
            variable.assign(np.asarray(value) * rng.uniform(0.9, 1.1, value.shape) + floor)


@pytest.mark.parametrize("name", APPLICATIONS)
def test_export_agrees_and_keeps_at_most_two_transposes(name, tmp_path):
    size, brightest = APPLICATIONS[name]
    settings = {"input_shape": (size, size, 3), "classes": 10, "classifier_activation": None}
    keras.utils.set_random_seed(0)  # for the Dropouts, which run while the statistics are drawn
    model = oracle.build(lambda: getattr(keras.applications, name)(weights=None, **settings))
    rng = np.random.default_rng(0)
    images = rng.uniform(-brightest, brightest, (16, size, size, 3)).astype("float32")
    randomise_statistics(model, images, rng)
    inputs = {model.layers[0].name: images[:2]}
    [scores] = oracle.predict(model, inputs)
    assert np.abs(scores[0] - scores[1]).max() > 100 * TOLERANCE * np.abs(scores).max()

    path = tmp_path / "out.onnx"
    dragon_onnx.convert(*oracle.save(model, tmp_path, "keras"), path)
    assert_agrees(path, [(inputs, [scores])])
    assert node_types(onnx.load(path)).count("Transpose") <= 2
