"""A layer whose numbers the file does not settle is refused, and its common neighbour is not."""

import pytest

from dragon_onnx import ModelError, convert
from tests.lowering.test_open_sizes import sequential


def test_a_volumes_window_is_refused_only_if_tensorflow_may_shift_it(tmp_path):
    pool = "MaxPooling3D", {"pool_size": [1, 1, 1], "strides": [3, 2, 1], "padding": "same"}
    [y] = convert(sequential(tmp_path, (5, 4, 3, 1), pool)).outputs.values()
    assert y.shape[1:] == (2, 2, 3, 1)
    with pytest.raises(ModelError, match="from one device to another"):
        convert(sequential(tmp_path, (6, 4, 3, 1), pool))


def test_a_slope_above_1_is_refused_only_from_an_early_tensorflow(tmp_path):
    model = sequential(tmp_path, (4,), ("LeakyReLU", {"alpha": 2.0}))
    assert list(convert(model).outputs) == ["l1"]
    model.write_text(model.read_text().replace("2.15.0", "2.2.4"))
    with pytest.raises(ModelError, match="slope is above 1"):
        convert(model)


def test_a_layer_that_would_compute_in_integers_is_refused(tmp_path):
    with pytest.raises(ModelError, match="its dtype is uint8"):
        convert(sequential(tmp_path, (4,), ("Rescaling", {"scale": 2, "dtype": "uint8"})))
