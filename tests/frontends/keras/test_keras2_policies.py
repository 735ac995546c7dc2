"""Keras 2's layers whose numbers or types under a dtype policy are not reproduced."""

import pytest

from dragon_onnx import ModelError, convert
from tests.lowering.test_open_sizes import sequential

PLAIN_NORM = {"axis": [2], "center": False, "scale": False}


@pytest.mark.parametrize(("policy", "is_refused"), [("float16", True), ("mixed_float16", False)])
def test_a_variance_in_float16_is_refused(policy, is_refused, tmp_path):
    model = sequential(tmp_path, (4, 3), ("LayerNormalization", {**PLAIN_NORM, "dtype": policy}))
    if is_refused:
        with pytest.raises(ModelError, match="variance in float16"):
            convert(model, None, tmp_path / "out.onnx")
    convert(model, None, tmp_path / "out.onnx", ignore_fields=["dtype"] if is_refused else [])


def test_an_average_of_booleans_that_ignores_its_policy_is_refused(tmp_path):
    settings = {"data_format": "channels_last", "dtype": "mixed_float16"}
    model = sequential(tmp_path, (4, 3), ("GlobalAveragePooling1D", settings))
    model.write_text(model.read_text().replace("float32", "bool"))  # the input's type
    with pytest.raises(ModelError, match="an input of bool"):
        convert(model, None, tmp_path / "out.onnx")
