"""Lambda layers and custom objects, compared with the Keras that is installed."""

import math
from pathlib import Path

import numpy as np
import pytest

keras = pytest.importorskip("keras", "3", reason="the test-keras extra is not installed")

import dragon_onnx  # noqa: E402
from tests.frontends.keras import oracle  # noqa: E402
from tests.frontends.keras.agreement import assert_agrees  # noqa: E402
from tests.frontends.keras.code import expressions  # noqa: E402
from tests.frontends.keras.code.custom import keras_3 as own  # noqa: E402

pytestmark = pytest.mark.slow

L = keras.layers
NAMES = {"keras": keras, "ops": keras.ops, "K": keras.ops, "np": np, "math": math}


def assert_converts(make, folder, file_format="keras", **options):
    model = oracle.build(make)
    runs = oracle.runs_of(model)
    dragon_onnx.convert(*oracle.save(model, folder, file_format), folder / "out.onnx", **options)
    assert_agrees(folder / "out.onnx", runs)


def with_lambdas(texts):
    inputs = [L.Input(shape, name=name) for name, shape in expressions.INPUTS.items()]
    functions = [eval(f"lambda t: (lambda x, y, v, image: {text})(*t)", NAMES) for text in texts]
    layers = [L.Lambda(f, (1,), name=f"case{i}") for i, f in enumerate(functions)]
    return keras.Model(inputs, [layer(inputs) for layer in layers])


@pytest.mark.parametrize("family", ["PYTHON", "OPS"])
def test_the_functions_give_what_keras_does(family, tmp_path):
    assert_converts(lambda: with_lambdas(getattr(expressions, family)), tmp_path)


def test_k_may_be_either_module_so_only_what_they_agree_on_converts(tmp_path):
    assert_converts(lambda: with_lambdas(["K.concatenate([K.sum(x, 1), K.silu(v)], 1)"]), tmp_path)
    with pytest.raises(dragon_onnx.ModelError, match="may be either"):
        dragon_onnx.convert(with_lambdas(["K.concatenate([x, y])"]))


def stock_functions():
    image = L.Input((4, 4, 3), name="image")
    functions = [keras.applications.vgg16.preprocess_input, keras.ops.gelu, keras.activations.gelu]
    total = L.Lambda(keras.ops.sum, arguments={"axis": 2})
    return keras.Model(image, [total(image), *(L.Lambda(f)(image) for f in functions)])


@pytest.mark.parametrize("file_format", oracle.FORMATS)
def test_a_lambda_may_wrap_a_stock_function(file_format, tmp_path):
    assert_converts(stock_functions, tmp_path, file_format)


def masks_and_lambdas():
    padded = L.Input((5, 3), name="padded")
    masked = L.Masking()(padded)
    layers = [
        L.Lambda(lambda x: x),
        L.Lambda(lambda x: x + 1),
        L.Lambda(lambda x: x + 1, mask=lambda x, mask: mask),
        L.Lambda(lambda x: x + 1, mask=lambda x, mask: x[..., 0] > 0),
    ]
    return keras.Model(padded, [L.SimpleRNN(2)(layer(masked)) for layer in layers])


def masks_in_a_sequential():
    first = [L.Input((5, 3), name="padded"), L.Masking(), L.Lambda(lambda x: x)]
    return keras.Sequential([*first, L.Lambda(lambda x: x + 1, mask=lambda x, m: m), L.GRU(2)])


@pytest.mark.parametrize("make", [masks_and_lambdas, masks_in_a_sequential])
def test_masks_go_through_a_lambda_as_in_keras(make, tmp_path):
    assert_converts(make, tmp_path)


def custom():
    padded, x = L.Input((None, 6), name="padded"), L.Input((None, 6), name="x")
    outputs = [
        own.AttentionPooling(3)(L.Masking()(padded)),
        own.L1Distance()(padded, x),
        L.Dense(3, own.hard_swish)(x),
        L.Dense(3, "hard_swish")(x),
        L.Lambda(own.halve)(x),
        own.Block()(x),
        own.Gain(2)(x),
    ]
    return keras.Model([padded, x], outputs)


def making_a_mask():
    first = L.Input((5,), dtype="int32", name="padded_tokens")
    return keras.Sequential([first, own.Tokens(), L.SimpleRNN(2)])


@pytest.mark.parametrize("file_format", oracle.FORMATS)
@pytest.mark.parametrize("make", [custom, making_a_mask])
def test_custom_objects_give_what_keras_does(make, file_format, tmp_path):
    assert_converts(make, tmp_path, file_format, custom_objects=[Path(own.__file__)])


def test_live_classes_serve_as_well_as_their_file(tmp_path):
    names = ("AttentionPooling", "L1Distance", "hard_swish", "halve", "Block", "Gain")
    assert_converts(custom, tmp_path, custom_objects={name: getattr(own, name) for name in names})
    assert own.tanh is keras.ops.tanh
