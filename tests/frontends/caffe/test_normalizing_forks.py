"""BN and Normalize, which several forks spell alike and compute differently."""

import numpy as np
import pytest

from dragon_onnx import ModelError, convert
from tests.conformance.recorded import caffemodel_bytes
from tests.support.models import conv, layer, write_net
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


def test_the_number_of_a_stored_bn_param_tells_the_forks_apart(tmp_path):
    bn = layer("bn", "BN", "data", settings="bn_param { eps: 0 }")
    weights = {"bn": [x[None, None] for x in STATISTICS]}
    files, five = write_net(tmp_path, (1, 1, 1, 1), bn, weights=weights), f32([[[[5]]]])
    files[1].write_bytes(caffemodel_bytes(weights, 152))
    assert run_onnx(convert(*files).model, five)[0].item() == 16
    files[1].write_bytes(caffemodel_bytes(weights, 148))
    with pytest.raises(ModelError, match="--fork fwang91/caffe"):
        convert(*files)
    assert run_onnx(convert(*files, fork="fwang91/caffe").model, five)[0].item() == 58


def trained_net(folder, *powers):
    """A filter k spreads inputs of deviation 1 by k. Each BN stores its own power of that."""
    filters, layers, weights = np.arange(1, 65, dtype="f"), [], {}
    for n, power in enumerate(powers):
        layers += [conv(f"conv{n}", "data", 64, more="bias_term: false")]
        layers += [layer(f"bn{n}", "BN", f"conv{n}", settings="bn_param { eps: 0 }")]
        weights[f"conv{n}"] = [filters.reshape(-1, 1, 1, 1)]
        statistics = filters**0, filters * 0, filters * 0, filters**power
        weights[f"bn{n}"] = [x.reshape(1, -1, 1, 1) for x in statistics]
    return write_net(folder, (1, 1, 1, 1), *layers, weights=weights)


def first_output_for_three(files, **options):
    return run_onnx(convert(*files, **options).model, f32([[[[3]]]]))[0].ravel()


def test_spreads_that_fall_as_filters_grow_are_not_taken_for_variances(tmp_path):
    files = trained_net(tmp_path, -1)
    with pytest.raises(ModelError, match="--fork fwang91/caffe") as refusal:
        convert(*files)
    assert "--fork hszhao/PSPNet" in str(refusal.value)
    assert_same(first_output_for_three(files, fork="fwang91/caffe"), f32([3] * 64))
    as_variances = f32(3 * np.arange(1, 65) ** 1.5)
    assert_same(first_output_for_three(files, fork="hszhao/PSPNet"), as_variances)


@pytest.mark.parametrize("powers", [[2], [2, 0], [2, -1, 2]])
def test_variances_need_no_flag_even_beside_an_odd_layer(powers, tmp_path):
    assert_same(first_output_for_three(trained_net(tmp_path, *powers)), f32([3] * 64))


def test_a_normalize_without_blobs_is_not_ssds(tmp_path):
    layers = layer("scaled", "Scale", "data"), layer("unit", "Normalize", "scaled")
    files = write_net(tmp_path, (1, 1, 1, 2), *layers, weights={"scaled": [f32([1])]})
    with pytest.raises(ModelError, match=f"--fork {WINDOWS} .* --fork {TSN}") as asked:
        convert(*files)
    assert "weiliu89" not in str(asked.value)
    for fork, expected in ((WINDOWS, [1, 1]), (TSN, [0.6, 0.8])):
        [y] = run_onnx(convert(*files, fork=fork).model, f32([[[[3, 4]]]]))
        assert_same(y, f32([[[expected]]]))
