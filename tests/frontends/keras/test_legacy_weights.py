"""An .h5 file of weights is matched to an architecture by order, as Keras does."""

import pytest

keras = pytest.importorskip("keras", reason="the test-keras extra is not installed")

import dragon_onnx  # noqa: E402
from dragon_onnx.core.errors import ModelError  # noqa: E402
from tests.frontends.keras import oracle  # noqa: E402
from tests.frontends.keras.agreement import assert_agrees  # noqa: E402

pytestmark = pytest.mark.slow

L = keras.layers


def network(names, extra=()):
    """All its kernels have one shape, so only the numbers can show a wrong match."""
    a, b, c, d, e, f = names
    inner = [L.Dense(4, trainable=False, name=b), L.BatchNormalization(name=c), L.Dense(4, name=d)]
    layers = [L.Dense(4, name=a), L.ReLU(), keras.Sequential(inner, name=e), L.Dense(4, name=f)]
    return keras.Sequential([L.Input((4,), name="x"), *layers, *extra])


@pytest.mark.parametrize("names", ["uvwxyz".upper(), "fbcdea"], ids=["other", "exchanged"])
def test_layers_with_other_names_are_matched_by_order(names, tmp_path):
    trained = oracle.build(lambda: network("abcdef"))
    weights, _ = oracle.save(trained, tmp_path, "h5")
    architecture, _ = oracle.save(oracle.build(lambda: network(names)), tmp_path, "json")
    dragon_onnx.convert(architecture, weights, tmp_path / "out.onnx")
    assert_agrees(tmp_path / "out.onnx", oracle.runs_of(trained))


def test_weights_for_another_number_of_layers_are_refused(tmp_path):
    weights, _ = oracle.save(oracle.build(lambda: network("abcdef", [L.Dense(4)])), tmp_path, "h5")
    architecture, _ = oracle.save(oracle.build(lambda: network("abcdef")), tmp_path, "json")
    with pytest.raises(ModelError, match="for 4 layers, but the model has 3"):
        dragon_onnx.convert(architecture, weights)
