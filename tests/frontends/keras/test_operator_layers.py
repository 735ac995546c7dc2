"""Calls of keras.ops that are refused, since the export would differ from Keras on JAX."""

import numpy as np
import pytest

keras = pytest.importorskip("keras", reason="the test-keras extra is not installed")

import dragon_onnx  # noqa: E402
from dragon_onnx.core.errors import ModelError  # noqa: E402
from tests.frontends.keras import oracle  # noqa: E402

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(oracle.IS_KERAS2, reason="these are rules of Keras 3"),
]

L, ops = keras.layers, getattr(keras, "ops", None)
ONES, KERNEL = np.ones(4, "float32"), np.ones((1, 4, 2), "float16")
WEAK, MASKED = "made of Python's numbers", "leaves a masked tensor as it is"


def pooled(call):
    return lambda x: L.GlobalAveragePooling1D()(call(L.Masking()(x)))


def half(x):
    return ops.cast(x, "float16")


REFUSED = {  # id: (the input's type, what is done to it, words of the message)
    "reshape": ("float32", pooled(lambda x: ops.reshape(x, (-1, 3, 4))), MASKED),
    "slice": ("float32", pooled(lambda x: x[:, :3]), MASKED),
    "list of one": ("float32", pooled(lambda x: ops.concatenate([x], 1)), MASKED),
    "roll": ("float32", pooled(lambda x: ops.roll(x, 0, 1)), MASKED),
    "slice in code": ("float32", lambda x: pooled(L.Lambda(lambda t: t[:, :3]))(x), "which mask"),
    "float condition": ("float32", lambda x: ops.where(x, 1.0, 0.0) * half(x), WEAK),
    "through a layer": ("float32", lambda x: L.ReLU()(ops.where(x, 1.0, 0.0)) * half(x), WEAK),
    "fill": ("float32", lambda x: ops.full_like(x, x[0, 0, 0], "uint8"), "tensor of floats"),
    "relu6": ("int32", lambda x: ops.relu6(x) * half(x), WEAK),
    "elu": ("int32", lambda x: ops.elu(x) * half(x), WEAK),
    "layer norm": ("float16", lambda x: ops.layer_normalization(x, ONES), "'x' is float16"),
    "rms norm": ("int32", lambda x: ops.rms_normalization(x, ONES), "'x' is int32"),
    "kernel": ("float32", lambda x: ops.conv(x, KERNEL), "'kernel' is float16"),
    "one_hot": ("uint8", lambda x: ops.one_hot(x, 257), "cannot number its 257 classes"),
    "soft_shrink": ("float32", lambda x: ops.soft_shrink(x, -1.0), "not be below 0"),
}


@pytest.mark.parametrize(("dtype", "use", "words"), REFUSED.values(), ids=REFUSED)
def test_a_call_that_would_differ_from_keras_is_refused(dtype, use, words, tmp_path):
    x = L.Input((3, 4), dtype=dtype)
    files = oracle.save(keras.Model(x, use(x)), tmp_path, "keras")
    with pytest.raises(ModelError, match=words):
        dragon_onnx.convert(*files, tmp_path / "out.onnx")
