"""BN and Normalize, which several forks spell alike and compute differently."""

import pytest

from dragon_onnx import ModelError, convert
from tests.support.models import layer, write_net
from tests.support.operators import assert_same, f32, run_onnx

WINDOWS, TSN = "happynear/caffe-windows", "yjxiong/caffe"
STATISTICS = [f32([[x]]) for x in (3, 10, 1, 4)]  # scale, shift, mean and spread


def bn_of_five(folder, engine, fork):
    bn = layer("bn", "BN", "data", settings=f"bn_param {{ eps: 0 engine: {engine} }}")
    files = write_net(folder, (1, 1, 1, 1), bn, weights={"bn": STATISTICS})
    return run_onnx(convert(*files, fork=fork).model, f32([[[[5]]]]))[0].item()


@pytest.mark.parametrize(
    ("engine", "fork", "expected"),
    [("CAFFE", WINDOWS, 58), ("CUDNN", WINDOWS, 16), ("CAFFE", TSN, 16), ("CUDNN", None, 16)],
)
def test_the_spread_is_a_variance_or_an_inverse_deviation(engine, fork, expected, tmp_path):
    assert bn_of_five(tmp_path, engine, fork) == expected


@pytest.mark.parametrize(
    ("engine", "fork", "asked"),
    [
        ("DEFAULT", None, f"--fork {WINDOWS} .* --fork {TSN}"),
        ("CAFFE", None, f"--fork {WINDOWS} .* --fork {TSN}"),
        ("DEFAULT", WINDOWS, "engine: CUDNN"),
    ],
)
def test_an_open_meaning_of_the_spread_is_asked_for(engine, fork, asked, tmp_path):
    with pytest.raises(ModelError, match=asked):
        bn_of_five(tmp_path, engine, fork)


def test_a_normalize_without_blobs_is_not_ssds(tmp_path):
    layers = layer("scaled", "Scale", "data"), layer("unit", "Normalize", "scaled")
    files = write_net(tmp_path, (1, 1, 1, 2), *layers, weights={"scaled": [f32([1])]})
    with pytest.raises(ModelError, match=f"--fork {WINDOWS} .* --fork {TSN}") as asked:
        convert(*files)
    assert "weiliu89" not in str(asked.value)
    for fork, expected in ((WINDOWS, [1, 1]), (TSN, [0.6, 0.8])):
        [y] = run_onnx(convert(*files, fork=fork).model, f32([[[[3, 4]]]]))
        assert_same(y, f32([[[expected]]]))
