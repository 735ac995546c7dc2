"""Results that a type decides: dtype policies, rounded integers, and JAX's weak types."""

import numpy as np
import pytest

keras = pytest.importorskip("keras", reason="the test-keras extra is not installed")

import dragon_onnx  # noqa: E402
from dragon_onnx.core.errors import ModelError  # noqa: E402
from dragon_onnx.frontends.keras.policies import HALF, require_mask_survives_cast  # noqa: E402
from dragon_onnx.frontends.keras.release import Release  # noqa: E402
from tests.conformance.checking import assert_same_values  # noqa: E402
from tests.frontends.keras import oracle  # noqa: E402
from tests.support.runtimes import in_onnxruntime  # noqa: E402

pytestmark = pytest.mark.slow
only_keras3 = pytest.mark.skipif(oracle.IS_KERAS2, reason="it is a rule of Keras 3")

L, MIXED = keras.layers, {"dtype": "mixed_float16"}


def exported(model, x, folder, **options):
    path = folder / "out.onnx"
    dragon_onnx.convert(*oracle.save(model, folder, "keras"), path, **options)
    return in_onnxruntime(path, ["y"], {"x": x})[0]


def chain(x, *layers):
    ending = L.Identity(name="y", dtype=layers[-1].dtype_policy.name)
    return keras.Sequential([L.Input(x.shape[1:], dtype=x.dtype.name, name="x"), *layers, ending])


def dense():
    return L.Dense(1, use_bias=False, **MIXED)


# In float32 each gives another result: the layers, the input, and the weights.
IN_FLOAT16 = {
    "input": (lambda: [L.Rescaling(1.0, -3000.0, **MIXED)], [3000.9, 3010], []),
    "setting": (lambda: [L.Normalization(mean=3000.9, variance=1, **MIXED)], [3002], []),
    "overflowing setting": (lambda: [L.Normalization(mean=0, variance=1e6, **MIXED)], [900], []),
    "weight": (lambda: [dense()], [1, 1], [[[3000.9], [-2998]]]),
    "overflow": (lambda: [dense(), dense()], [300], [[[300]], [[0.01]]]),
    "squares": (lambda: [L.UnitNormalization(**MIXED)], [255, 255], []),
    "epsilon": (lambda: [L.UnitNormalization(**MIXED)], [0, 0], []),
    "threshold": (lambda: [L.ReLU(threshold=0.3, **MIXED)], [0.30005, 1], []),
    "statistics": (lambda: [L.BatchNormalization(**MIXED)], [3002.9], [[1], [0], [3000.9], [1]]),
    "layer norm": (lambda: [L.LayerNormalization(**MIXED)], [3000.9, 3001.1, 3004], []),
}


@pytest.mark.parametrize(("make", "values", "weights"), IN_FLOAT16.values(), ids=list(IN_FLOAT16))
def test_float16_layers_round_where_keras_does(make, values, weights, tmp_path):
    x = np.float32([values])
    model = chain(x, *make())
    if weights:
        model.set_weights([np.float32(w) for w in weights])
    found, [expected] = exported(model, x, tmp_path), oracle.predict(model, {"x": x})
    assert found.dtype == expected.dtype == np.float16
    assert_same_values("y", found, expected)


def test_a_masks_value_is_rounded_with_its_input(tmp_path):
    x = np.float32([[[0.1], [1]]])
    model = chain(x, L.Masking(0.1, **MIXED))
    assert_same_values("y", exported(model, x, tmp_path), *oracle.predict(model, {"x": x}))


def test_a_live_mixed_model_with_a_float32_ending_is_verified(tmp_path):
    hidden = [L.Dense(32, activation="relu", **MIXED) for _ in range(3)]
    model = oracle.build(
        lambda: keras.Sequential([L.Input((8,)), *hidden, L.Dense(4), L.Softmax()])
    )
    assert dragon_onnx.convert(model, output=tmp_path / "out.onnx").verification.against


def test_large_test_inputs_that_overflow_float16_raise_no_alarm(tmp_path):
    x = np.float32([[1, 2, 3]])
    model = chain(x, L.Lambda(lambda x: x * x * 4 / (x * x + 1), **MIXED))
    assert_same_values("y", exported(model, x, tmp_path), *oracle.predict(model, {"x": x}))


@pytest.mark.filterwarnings("ignore:Explicitly requested dtype")
@pytest.mark.parametrize("kind", ["LayerNormalization", "GroupNormalization", "BatchNormalization"])
def test_normalisations_keep_the_digits_of_float64(kind, tmp_path):
    x = 2.0**30 + np.float64([[-1, 0, 1]])
    layer = getattr(L, kind)(**{"groups": 1} if "Group" in kind else {}, dtype="float64")
    model, variance = chain(x, layer), 2 / 3
    if "Batch" in kind:
        model.set_weights([np.full(3, value) for value in (1, 0, 2**30, variance)])
    expected = (x - 2**30) / np.sqrt(variance + layer.epsilon)
    assert_same_values("y", exported(model, x, tmp_path), expected)


@only_keras3
def test_outputs_that_need_different_ranges_of_input_are_verified(tmp_path):
    x = L.Input((16,))
    model = keras.Model(x, [keras.ops.arcsin(x), keras.ops.arccosh(x)])
    result = dragon_onnx.convert(*oracle.save(model, tmp_path, "keras"), tmp_path / "out.onnx")
    assert len(result.verification.output_errors) == 2


OF_OTHER_TYPES = {  # id: (the input's type, what is done to it, words of the message)
    "attention": ("int32", lambda x: L.Attention(**MIXED)([x, x]), "integers under a float16"),
    "spectral": ("int32", lambda x: L.SpectralNormalization(L.Dense(2))(x), "input of int32"),
    "cell": ("float32", lambda x: L.RNN(L.GRUCell(2, **MIXED))(x), "its GRUCell in float16"),
}


@only_keras3
@pytest.mark.parametrize(("dtype", "use", "words"), OF_OTHER_TYPES.values(), ids=OF_OTHER_TYPES)
def test_a_layer_that_would_not_compute_in_its_policy_is_refused(dtype, use, words, tmp_path):
    given = L.Input((3, 2), dtype=dtype, name="x")
    with pytest.raises(ModelError, match=words):
        exported(keras.Model(given, use(given)), np.ones((1, 3, 2), dtype), tmp_path)


def test_a_query_that_keras_2_would_cast_and_unmask_is_refused():
    config, given = {"class_name": "MultiHeadAttention"}, np.dtype("float32")
    require_mask_survives_cast(config, Release((2, 15)), given, given)
    require_mask_survives_cast(config, Release((3, 16)), given, HALF)
    with pytest.raises(ModelError, match="loses its query's mask"):
        require_mask_survives_cast(config, Release((2, 15)), given, HALF)


@only_keras3
def test_random_crop_keeps_the_type_of_its_input(tmp_path):
    x = np.full((1, 2, 2, 3), 0.1, np.float32)
    given = L.Input(x.shape[1:], name="x")
    model = keras.Model(given, L.RandomCrop(2, 2, name="y", **MIXED)(given))
    found, [expected] = exported(model, x, tmp_path), oracle.predict(model, {"x": x})
    assert found.dtype == expected.dtype and np.array_equal(found, expected)


@only_keras3
def test_exact_ties_of_resized_integers_round_as_in_keras(tmp_path):
    x = np.random.default_rng(0).integers(0, 256, (16, 7, 7, 3), np.uint8)
    model = chain(x, L.Resizing(4, 4))
    assert_same_values("y", exported(model, x, tmp_path), *oracle.predict(model, {"x": x}))


@only_keras3
@pytest.mark.parametrize(
    ("dtype", "function"),
    [
        ("float16", lambda x: keras.ops.where(x > 0, 1.0, 0.0) * x),
        ("float16", lambda x: x * keras.ops.sqrt(2.0)),
        ("float16", lambda x: x * keras.ops.convert_to_tensor(2.0)),
        ("uint8", lambda x: x + keras.ops.reshape(keras.ops.where(x > 0, 200, 0), (-1, 2))),
        ("uint8", lambda x: x * keras.ops.shape(x)[0]),
    ],
)
def test_a_weak_type_is_refused_unless_the_backend_has_none(dtype, function, tmp_path):
    x, policy = np.ones((1, 2), dtype), "float16" if dtype == "float16" else "float32"
    given = L.Input((2,), dtype=dtype, name="x")
    model = keras.Model(given, L.Lambda(function, (2,), dtype=policy, name="y")(given))
    assert oracle.predict(model, {"x": x})[0].dtype == dtype
    with pytest.raises(ModelError, match="--backend tensorflow"):
        exported(model, x, tmp_path)
    assert exported(model, x, tmp_path, backend="tensorflow").dtype.itemsize == 4


def masked_product(x, *layers):
    """Multiply leaves out the masked steps of the chain, so its result shows their mask."""
    given = y = L.Input(x.shape[1:], name="x")
    for layer in (L.Masking(-1.0), *layers):
        y = layer(y)
    return keras.Model(given, L.Multiply(name="y")([y, L.Rescaling(1.0)(given)]))


keras_warns_of_lost_masks = pytest.mark.filterwarnings("ignore:.*does not support masking")
PIXELS = np.float32([[[[-1, -1, -1], [2, 3, 4]]]])  # the first is masked


@only_keras3
@keras_warns_of_lost_masks
@pytest.mark.parametrize(
    "make",
    [
        lambda: L.CenterCrop(1, 2),
        lambda: L.RandomFlip(),
        lambda: L.RandomFlip(**MIXED),
        lambda: L.RandomZoom(0.2, **MIXED),
    ],
)
def test_a_layer_that_returns_its_input_passes_its_mask_on(make, tmp_path):
    model = masked_product(PIXELS, make())
    expected = oracle.predict(model, {"x": PIXELS})
    assert_same_values("y", exported(model, PIXELS, tmp_path), *expected)


@only_keras3
@keras_warns_of_lost_masks
@pytest.mark.parametrize("make", [lambda: L.Reshape((1, 2, 3)), lambda: L.Permute((1, 2, 3))])
@pytest.mark.parametrize(("backend", "masked"), [(None, -1), ("tensorflow", 0)])
def test_only_jax_keeps_a_mask_where_nothing_moves(make, backend, masked, tmp_path):
    found = exported(masked_product(PIXELS, make()), PIXELS, tmp_path, backend=backend)
    assert found.tolist() == [[[[masked] * 3, [4, 9, 16]]]]


def test_center_crop_of_one_image_is_refused(tmp_path):
    x = np.ones((4, 4, 3), np.float32)
    with pytest.raises(ModelError, match="needs a batch of images"):
        exported(chain(x, L.CenterCrop(2, 2)), x, tmp_path)


@only_keras3
@pytest.mark.parametrize("axis", [1, 2])
def test_concatenate_merges_a_mask_that_has_every_axis(axis, tmp_path):
    x = np.float32([[[1, -1], [-1, -2], [2, 3]]])
    given = L.Input(x.shape[1:], name="x")
    shares = L.Softmax()(given, mask=keras.ops.greater(given, 0))
    joined = L.Concatenate(axis)([shares, shares])
    model = keras.Model(given, L.GlobalAveragePooling1D(name="y")(joined))
    assert_same_values("y", exported(model, x, tmp_path), *oracle.predict(model, {"x": x}))


@only_keras3
@pytest.mark.filterwarnings("ignore:Explicitly requested dtype")
@pytest.mark.parametrize(
    ("make", "x"),
    [
        (lambda: L.RandomCrop(1, 1, name="y"), np.float64([[[[0.5]]]])),
        (lambda: L.Discretization([0.5], dtype="int64", name="y"), np.int32([[0, 1]])),
        (lambda: L.MaxPooling1D(name="y"), np.int32([[[1], [2**26 + 1]]])),
    ],
)
def test_wide_types_end_as_in_keras(make, x, tmp_path):
    given = L.Input(x.shape[1:], dtype=x.dtype.name, name="x")
    model = keras.Model(given, make()(given))
    found, [expected] = exported(model, x, tmp_path), oracle.predict(model, {"x": x})
    np.testing.assert_array_equal(found, expected, strict=True)


@only_keras3
@pytest.mark.parametrize("policy", ["int32", "mixed_float16"])
def test_the_weights_of_counts_are_cast_before_they_are_summed(policy, tmp_path):
    x, given = np.int32([[1, 1, 2]]), L.Input((3,), dtype="int32", name="x")
    layer = L.CategoryEncoding(3, "count", dtype=policy, name="y")
    model = keras.Model(given, layer(given, count_weights=L.Rescaling(0.75)(given)))
    found, [expected] = exported(model, x, tmp_path), oracle.predict(model, {"x": x})
    np.testing.assert_array_equal(found, expected, strict=True)


@only_keras3
@pytest.mark.parametrize(
    "call",
    [
        lambda x: L.Activation("tanh", dtype="float64", name="y")(x),
        lambda x: L.Softmax(dtype="float64", name="y")(x),
        lambda x: L.Average(dtype="float64", name="y")([x, x]),
        lambda x: L.Dot(1, normalize=True, dtype="float64", name="y")([x, x]),
        lambda x: L.Dot(1, normalize=True, name="y", **MIXED)([x, L.Rescaling(1.0)(x)]),
    ],
)
def test_floats_made_of_integers_that_ignore_the_policy_are_refused(call, tmp_path):
    x, given = np.int64([[1, 2]]), L.Input((2,), dtype="int64", name="x")
    model = keras.Model(given, call(given))
    with pytest.raises(ModelError, match="--ignore-field dtype"):
        exported(model, x, tmp_path)
    assert exported(model, x, tmp_path, ignore_fields=["dtype"]).dtype == np.float32
