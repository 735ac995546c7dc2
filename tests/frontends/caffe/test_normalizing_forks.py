"""BN and Normalize, which several forks spell alike and compute differently."""

import pytest

from dragon_onnx import ModelError, convert
from dragon_onnx.frontends.caffe.reader import NetParameter
from tests.conformance.recorded import caffemodel_bytes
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


def four_axes_bn_of_five(folder, numbers, fork=None):
    """`numbers` are those of the fields that the caffemodel stores with the layer."""
    bn = layer("bn", "BN", "data", settings="bn_param { eps: 0 }")
    weights = {"bn": [x[None, None] for x in STATISTICS]}
    files = write_net(folder, (1, 1, 1, 1), bn, weights=weights)
    files[1].write_bytes(caffemodel_bytes(weights, *numbers))
    return run_onnx(convert(*files, fork=fork).model, f32([[[[5]]]]))[0].item()


@pytest.mark.parametrize(("number", "expected"), [(137, 16), (152, 16), (148, 58)])
def test_the_number_of_a_stored_bn_param_tells_the_forks_apart(number, expected, tmp_path):
    assert four_axes_bn_of_five(tmp_path, [number]) == expected


def test_without_that_number_the_fork_is_asked_for(tmp_path):
    with pytest.raises(ModelError, match=r"--fork fwang91/caffe .* --fork hszhao/PSPNet"):
        four_axes_bn_of_five(tmp_path, [])
    assert four_axes_bn_of_five(tmp_path, [], "hszhao/PSPNet") == 16
    assert four_axes_bn_of_five(tmp_path, [], "fwang91/caffe") == 58


def snapshot_in_training_mode(folder, factor):
    net = NetParameter(input=["x"], input_dim=[2, 1, 1, 1])
    bn = net.layer.add(name="bn", type="BatchNorm", bottom=["x"], top=["y"], phase="TRAIN")
    bn.batch_norm_param.use_global_stats, bn.batch_norm_param.eps = False, 0
    for value in (1, 4, 1):
        bn.blobs.add(data=[value * factor], shape={"dim": [1]})
    (folder / "net.caffemodel").write_bytes(net.SerializeToString())
    return folder / "net.caffemodel"


@pytest.mark.parametrize(
    ("factor", "choice", "expected"),
    [(2, "stored", [2, 4]), (2, "batch", [-1, 1]), (0, None, [-1, 1])],
)
def test_the_user_chooses_the_statistics_of_a_snapshot(factor, choice, expected, tmp_path):
    model = convert(snapshot_in_training_mode(tmp_path, factor), batch_norm=choice).model
    assert_same(run_onnx(model, f32([5, 9]).reshape(2, 1, 1, 1))[0].ravel(), f32(expected))


@pytest.mark.parametrize(
    ("factor", "choice", "said"),
    [(2, None, "--batch-norm stored .* --batch-norm batch"), (0, "stored", "no statistics")],
)
def test_a_snapshots_statistics_are_not_guessed(factor, choice, said, tmp_path):
    with pytest.raises(ModelError, match=said):
        convert(snapshot_in_training_mode(tmp_path, factor), batch_norm=choice)


def test_a_net_saved_for_testing_keeps_a_layers_own_phase(tmp_path):
    path = snapshot_in_training_mode(tmp_path, 2)
    net = NetParameter.FromString(path.read_bytes())
    net.layer[0].batch_norm_param.ClearField("use_global_stats")
    net.layer.insert(0, type(net.layer[0])(type="ReLU", bottom=["x"], top=["x"], phase="TEST"))
    path.write_bytes(net.SerializeToString())
    with pytest.raises(ModelError, match="--batch-norm"):
        convert(path)


def test_a_normalize_without_blobs_is_not_ssds(tmp_path):
    layers = layer("scaled", "Scale", "data"), layer("unit", "Normalize", "scaled")
    files = write_net(tmp_path, (1, 1, 1, 2), *layers, weights={"scaled": [f32([1])]})
    with pytest.raises(ModelError, match=f"--fork {WINDOWS} .* --fork {TSN}") as asked:
        convert(*files)
    assert "weiliu89" not in str(asked.value)
    for fork, expected in ((WINDOWS, [1, 1]), (TSN, [0.6, 0.8])):
        [y] = run_onnx(convert(*files, fork=fork).model, f32([[[[3, 4]]]]))
        assert_same(y, f32([[[expected]]]))
