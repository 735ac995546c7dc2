"""A max pooling of kernel 1 and stride 2 has an empty last window at each even size."""

import numpy as np
import pytest

from dragon_onnx import ModelError, convert
from tests.support.models import layer, write_net
from tests.support.operators import run_onnx

POOL = layer("pool", "Pooling", "data", settings="pooling_param { kernel_size: 1 stride: 2 }")


def total(bottom):
    return layer("total", "Reduction", bottom)


@pytest.mark.parametrize("between", ["Flatten", "AbsVal"])
def test_a_sum_over_one_is_refused(between, tmp_path):
    files = write_net(tmp_path, (1, 1, 4, 4), POOL, layer("x", between, "pool"), total("x"))
    with pytest.raises(ModelError, match=r"adds up the -3\.4e38 that layer 'pool'"):
        convert(*files)
    assert convert(*files, outputs=["x"]).verification.max_error == 0


def test_a_relu_makes_it_harmless(tmp_path):
    files = write_net(tmp_path, (1, 1, 4, 4), POOL, layer("x", "ReLU", "pool"), total("x"))
    assert run_onnx(convert(*files).model, np.ones((1, 1, 4, 4), "f"))[0] == 4


def test_a_dynamic_size_that_has_one_fails_the_run(tmp_path):
    files = write_net(tmp_path, (1, 1, 3, 3), POOL, total("pool"))
    model = convert(*files, dynamic_axes={"data": [2, 3]}).model
    assert run_onnx(model, np.ones((1, 1, 5, 7), "f"))[0] == 12
    with pytest.raises(Exception, match="needs a value in each window"):
        run_onnx(model, np.ones((1, 1, 5, 6), "f"))
