"""`verify` follows our export of an NHWC net layer by layer."""

import onnx
import pytest
from onnx import numpy_helper

import dragon_onnx
from tests.support.models import CASES


def exported(name, folder, **options):
    [model] = (CASES / "keras" / name).glob("model.*")
    dragon_onnx.convert(model, None, folder / "m.onnx", verify=False, **options)
    return model, folder / "m.onnx"


@pytest.mark.parametrize("options", [{}, {"opset_version": 11}, {"optimize": False}], ids=str)
@pytest.mark.parametrize("name", ["keras3_mnist_convnet", "keras3_unet_any_size"])
def test_every_convolution_and_pooling_is_compared(tmp_path, name, options):
    model, export = exported(name, tmp_path, **options)
    comparison = dragon_onnx.verify_onnx(model, onnx=export)
    layers = dragon_onnx.inspect_model(model).layers
    assert comparison.passed
    assert {x.name for x in layers if "2D" in x.type} <= {x.layer for x in comparison.layers}


def test_a_wrong_filter_is_found_at_its_layer(tmp_path):
    model, export = exported("keras3_mnist_convnet", tmp_path)
    changed = onnx.load(export)
    [name] = (x.input[1] for x in changed.graph.node if x.output == ["conv2d_1/Conv"])
    [filters] = (x for x in changed.graph.initializer if x.name == name)
    filters.CopyFrom(numpy_helper.from_array(2 * numpy_helper.to_array(filters), name))
    onnx.save(changed, export)
    layers = dragon_onnx.verify_onnx(model, onnx=export).layers
    assert [x.layer for x in layers if not x.agrees] == ["conv2d_1"]


def test_a_lambda_layer_is_compared(tmp_path):
    [model] = (CASES / "keras-code" / "py36-backend-functions").glob("model.*")
    export = dragon_onnx.convert(model, None, tmp_path / "m.onnx", verify=False).output
    assert "lambda_1" in {x.layer for x in dragon_onnx.verify_onnx(model, onnx=export).layers}


def test_a_cut_export_with_its_channels_first_passes(tmp_path):
    model, export = exported(
        "keras3_mnist_convnet", tmp_path, channels_first=True, outputs=["conv2d_1"]
    )
    assert dragon_onnx.verify_onnx(model, onnx=export).passed
    assert dragon_onnx.verify_onnx(model, onnx=export, outputs=["conv2d_1"]).passed


@pytest.mark.parametrize(
    "record",
    [
        {"dragon_onnx.detections": "raw"},  # as release 0.2 wrote it, with no detector
        {"dragon_onnx.tensors": "[1, "},
        {"dragon_onnx.tensors": '{"conv2d_1": ["conv2d_1/Conv", [0, 7]], "a": [1, []]}'},
    ],
)
def test_a_record_that_does_not_apply_is_passed_over(tmp_path, record):
    model, export = exported("keras3_mnist_convnet", tmp_path, metadata=record)
    assert dragon_onnx.verify_onnx(model, onnx=export).passed
