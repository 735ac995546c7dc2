"""What cannot be converted exactly is refused by name, or converted with a warning."""

import numpy as np
import pytest

keras = pytest.importorskip("keras", reason="the test-keras extra is not installed")

import dragon_onnx  # noqa: E402
from dragon_onnx.core.errors import ModelError  # noqa: E402
from tests.frontends.keras import oracle  # noqa: E402
from tests.frontends.keras.agreement import assert_agrees  # noqa: E402
from tests.support.models import uniform  # noqa: E402
from tests.support.operators import assert_same, run_onnx  # noqa: E402

pytestmark = pytest.mark.slow

L = keras.layers


class Attention(L.Layer):
    def call(self, x):
        return x * 2


def relu(x):
    return x * 2


def saved(function, folder, file_format="keras"):
    x = L.Input((4, 4, 3), name="x")
    return oracle.save(oracle.build(lambda: keras.Model(x, function(x))), folder, file_format)


REFUSED = {  # id: (what is done to the input, words of the message)
    "lambda": (lambda x: L.Lambda(lambda y: relu(y), name="mine")(x), "'mine'.*global 'relu'"),
    "custom-with-stock-name": (lambda x: Attention(name="mine")(x), "'mine'.*Attention.*stock"),
    "custom-activation": (lambda x: L.Dense(2, relu, name="mine")(x), "'mine'.*activation 'relu'"),
    "wrapped": (lambda x: L.TimeDistributed(L.Lambda(relu))(x), "TimeDistributed.*function 'relu'"),
    "operator": (lambda x: keras.ops.median(x), "Median"),
    "setting": (lambda x: L.Dense(2, dtype="mixed_bfloat16")(x), "bfloat16"),
    "training": (lambda x: L.Dropout(0.5)(x, training=True), "training=True"),
    "nested-training": (
        lambda x: keras.Sequential([L.Dropout(0.5)])(x, training=True),
        "training=True",
    ),
}
if oracle.IS_KERAS2:  # which records no more of an activation than its name
    del REFUSED["custom-activation"], REFUSED["operator"], REFUSED["setting"]
    REFUSED["lost-operand"] = (lambda x: x == 0, "does not record all its operands")


@pytest.mark.parametrize("file_format", ["keras", "h5"])
@pytest.mark.parametrize(("function", "words"), REFUSED.values(), ids=list(REFUSED))
def test_refusal_names_the_cause(function, words, file_format, tmp_path):
    with pytest.raises(ModelError, match=words):
        dragon_onnx.convert(*saved(function, tmp_path, file_format), tmp_path / "out.onnx")
    assert not (tmp_path / "out.onnx").exists()


@pytest.mark.skipif(oracle.IS_KERAS2, reason="only Keras 3 quantises")
def test_quantised_model_is_refused(tmp_path):
    model = keras.Sequential([L.Input((4,)), L.Dense(2)])
    model.quantize("int8")
    with pytest.raises(ModelError, match=r"int8.*quantised"):
        dragon_onnx.convert(*oracle.save(model, tmp_path, "keras"))


def test_architecture_alone_asks_for_weights(tmp_path):
    architecture, _ = saved(L.Dense(2, name="mine"), tmp_path, "json")
    with pytest.raises(ModelError, match=r"'mine'.*needs weights"):
        dragon_onnx.convert(architecture)


@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_a_16_bit_policy_is_exported_in_float32_on_request(policy, tmp_path):
    model = oracle.build(
        lambda: keras.Sequential([L.Input((4,), name="x"), L.Dense(2, dtype=policy)])
    )
    files = oracle.save(model, tmp_path, "keras")
    if policy == "mixed_bfloat16":
        with pytest.raises(ModelError, match="--ignore-field dtype"):
            dragon_onnx.convert(*files)
    dragon_onnx.convert(*files, tmp_path / "out.onnx", ignore_fields=["dtype"])
    x, (kernel, bias) = np.float32([[1, 2, 3, 4]]), model.get_weights()
    assert_agrees(tmp_path / "out.onnx", [({"x": x}, [x @ kernel + bias])])


@pytest.mark.skipif(oracle.IS_KERAS2, reason="only Keras 3 ignores the policy")
@pytest.mark.parametrize(
    "make",
    [
        lambda: L.UnitNormalization(dtype="mixed_float16"),
        lambda: L.GlobalAveragePooling1D(dtype="float64"),
        lambda: L.TimeDistributed(L.Rescaling(0.5, dtype="mixed_float16")),
    ],
)
def test_a_layer_whose_type_may_not_be_its_policys_is_refused(make):
    x = L.Input((2, 3), dtype="int32")
    with pytest.raises(ModelError, match="--ignore-field dtype"):
        dragon_onnx.convert(keras.Model(x, make()(x)))


@pytest.mark.skipif(oracle.IS_KERAS2, reason="only Keras 3 takes them")
def test_prelu_of_bytes_is_refused():
    x = L.Input((3,), dtype="uint8")
    with pytest.raises(ModelError, match="input of uint8"):
        dragon_onnx.convert(keras.Model(x, L.PReLU()(x)))


@pytest.mark.skipif(oracle.IS_KERAS2, reason="only Keras 3 divides a bool")
def test_a_bool_divided_by_zero_is_refused():
    x = L.Input((2,), dtype="bool")
    with pytest.raises(ModelError, match="a fixed 0"):
        dragon_onnx.convert(keras.Model(x, keras.ops.divide(x, 0.0)))


def test_a_centre_crop_of_a_smaller_image_fails_the_run():
    model = keras.Sequential([keras.Input((None, None, 1)), keras.layers.CenterCrop(4, 4)])
    exported = dragon_onnx.convert(model).model
    x = uniform(1, 6, 4, 1)
    assert_same(run_onnx(exported, x)[0], x[:, 1:5])
    with pytest.raises(Exception, match="at least 4x4"):
        run_onnx(exported, uniform(1, 6, 3, 1))


def test_a_stock_operation_in_an_h5_file_is_not_taken_for_custom_code(tmp_path):
    if not hasattr(keras, "ops"):
        pytest.skip("it needs Keras 3")
    x = keras.Input((3,))
    keras.Model(x, keras.ops.cumprod(x, axis=1)).save(tmp_path / "m.h5")
    with pytest.raises(ModelError, match="this operator is not supported") as error:
        dragon_onnx.convert(tmp_path / "m.h5")
    assert "--custom-objects" not in str(error.value)
