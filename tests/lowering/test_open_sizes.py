"""The size at which a dynamic axis is tried, and what is said of a name that is no tensor's."""

import json
import re

import numpy as np
import pytest

from dragon_onnx import ModelError, UsageError, convert, inspect_model
from dragon_onnx.frontends.loading import load
from dragon_onnx.lowering.lower import lower
from dragon_onnx.lowering.options import ReadOptions
from dragon_onnx.lowering.shape_sweep import lower_at_larger_size, lower_at_smaller_size
from dragon_onnx.lowering.source import Request
from tests.support.models import layer, uniform, write_net
from tests.support.operators import run_onnx


def sequential(folder, shape, *layers):
    first = ("InputLayer", {"batch_input_shape": [None, *shape], "dtype": "float32"})
    listed = [
        {"class_name": kind, "config": {"name": f"l{i}", "trainable": True, **settings}}
        for i, (kind, settings) in enumerate([first, *layers])
    ]
    model = {"class_name": "Sequential", "config": {"layers": listed}, "keras_version": "2.15.0"}
    (folder / "model.json").write_text(json.dumps({**model, "backend": "tensorflow"}))
    return folder / "model.json"


def tried_shapes(path, request=None):
    source, request = load(path, None, ReadOptions()), request or Request()
    first = lower(source, request).checked()
    others = (f(source, request, first) for f in (lower_at_larger_size, lower_at_smaller_size))
    return [x and x.graph.inputs["l0"].shape for x in (first, *others)]


def upsampling(factor):
    return "UpSampling2D", {"size": [factor, factor], "data_format": "channels_last"}


def test_a_net_that_crops_10000_steps_converts(tmp_path):
    model = sequential(tmp_path, (None, 1), ("Cropping1D", {"cropping": [4000, 6000]}))
    convert(model, None, tmp_path / "out.onnx")
    x = np.arange(10003, dtype=np.float32).reshape(1, -1, 1)
    assert run_onnx(tmp_path / "out.onnx", l0=x)[0].ravel().tolist() == [4000, 4001, 4002]


@pytest.mark.parametrize("frames", [[7], [441], [100, 1100]])
def test_a_length_that_must_be_a_multiple_is_found(frames, tmp_path):
    layers = (("Reshape", {"target_shape": [-1, n]}) for n in frames)
    convert(sequential(tmp_path, (None, 1), *layers), None, tmp_path / "out.onnx")
    x = np.ones((1, 2 * frames[-1], 1), "f")
    assert run_onnx(tmp_path / "out.onnx", l0=x)[0].shape == (1, 2, frames[-1])


def test_a_refusal_does_not_blame_a_length_that_we_chose(tmp_path):
    layers = ("Cropping1D", {"cropping": [500, 500]}), ("Mystery", {})
    problems = inspect_model(sequential(tmp_path, (None, 1), *layers)).as_dict()
    assert "leaves nothing" not in str(problems)
    assert "Mystery" in str(problems)


def test_a_net_that_accepts_no_length_is_refused(tmp_path):
    model = sequential(tmp_path, (None, 1), ("Cropping1D", {"cropping": [1 << 40, 0]}))
    with pytest.raises(ModelError, match=r"(?s)leaves nothing of an input of 2x32x1.*--input"):
        convert(model, None, tmp_path / "out.onnx")


@pytest.mark.parametrize(("factor", "size"), [(2, 32), (64, 16), (256, 8)])
def test_a_costly_net_is_tried_on_small_images(factor, size, tmp_path):
    first, larger, _ = tried_shapes(sequential(tmp_path, (None, None, 32), upsampling(factor)))
    assert (first, larger) == ((2, size, size, 32), (3, size + 5, size + 5, 32))


@pytest.mark.parametrize(("factor", "batches"), [(2, [2, 3, 1]), (64, [2, None, 1])])
def test_a_costly_net_is_spared_the_larger_batch(factor, batches, tmp_path):
    shapes = tried_shapes(sequential(tmp_path, (32, 32, 32), upsampling(factor)))
    assert [shape and shape[0] for shape in shapes] == batches


@pytest.mark.parametrize(("tiles", "second"), [(2, (2, 3, 305, 405)), (4096, (2, 3, 37, 37))])
def test_a_costly_caffe_net_is_not_tried_above_its_own_size(tiles, second, tmp_path):
    (tmp_path / "net.prototxt").write_text(
        'input: "l0" input_shape { dim: 1 dim: 3 dim: 300 dim: 400 }\n'
        'layer { name: "y" type: "Tile" bottom: "l0" top: "y" '
        f"tile_param {{ axis: 1 tiles: {tiles} }} }}"
    )
    request = Request(dynamic_axes={"l0": dict.fromkeys((0, 2, 3))})
    assert tried_shapes(tmp_path / "net.prototxt", request) == [
        (1, 3, 300, 400),
        second,
        (1, 3, 1, 1),
    ]


def test_a_python_layer_is_reported_after_an_unknown_one_too(tmp_path):
    (tmp_path / "net.prototxt").write_text(
        'input: "data" input_shape { dim: 1 dim: 4 }\n'
        'layer { name: "t" type: "Mystery" bottom: "data" top: "t" }\n'
        'layer { name: "py" type: "Python" bottom: "t" top: "py" '
        'python_param { module: "mine" layer: "Mine" } }'
    )
    layers = inspect_model(tmp_path / "net.prototxt").layers
    assert [x.name for x in layers if x.status == "unsupported"] == ["t", "py"]


def test_a_layers_name_as_an_output_is_answered_with_its_tops(tmp_path):
    (tmp_path / "net.prototxt").write_text(
        'input: "data" input_shape { dim: 1 dim: 4 }\n'
        'layer { name: "cut" type: "Slice" bottom: "data" top: "conf" top: "rest" }'
    )
    with pytest.raises(UsageError, match=re.escape("a layer, with the tops 'conf', 'rest'")):
        convert(tmp_path / "net.prototxt", None, tmp_path / "out.onnx", outputs=["cut"])


@pytest.mark.parametrize("given", ["data", "other"])
def test_one_inputs_sample_gives_the_size_of_a_shared_label(given, tmp_path):
    model, _ = write_net(tmp_path, (1, 3), layer("sum", "Eltwise", "data other"))
    model.write_text(model.read_text() + 'input: "other" input_shape { dim: 1 dim: 3 }')
    inputs = dict.fromkeys(("data", "other"), ("batch", 3))
    result = convert(model, inputs=inputs, samples={given: uniform(5, 3)})
    assert result.verification.input_shapes[0] == dict.fromkeys(inputs, (5, 3))
