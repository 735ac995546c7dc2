"""Rules of whole files. The expected values are model-written."""

import numpy as np
import onnx
import pytest

from dragon_onnx import ModelError, Net, convert
from dragon_onnx.formats import caffemodel, textproto
from dragon_onnx.frontends.caffe.reader import CAFFE, from_text
from tests.conformance.recorded import caffemodel_bytes
from tests.support.operators import assert_same, f32, run_onnx

INPUT = 'input: "x" input_shape { dim: [1, 2] }\n'
ABS = 'layer { name: "abs" type: "AbsVal" bottom: "x" top: "y" }\n'
DATA = 'layer { name: "data" type: "Data" top: "x" top: "label" }\n'
OWNER = 'layer { name: "owner" type: "Scale" bottom: "x" top: "a" param { name: "w" } %s }\n'
SHARER = 'layer { name: "sharer" type: "Scale" bottom: "%s" top: "y" param { name: "w" } %s }\n'
TWICE = "scale_param { filler { value: 2 } }"


def written(folder, text):
    (folder / "net.prototxt").write_text(text)
    return folder / "net.prototxt"


def result(folder, text, **options):
    convert(written(folder, text), None, folder / "out.onnx", **options)
    return run_onnx(folder / "out.onnx", f32([[-1, 2]]))[0]


def test_feeding_dummy_data_keeps_the_layers_that_work_on_it_in_place(tmp_path):
    dummy = 'layer { name: "d" type: "DummyData" top: "x" dummy_data_param { shape { dim: 1 } } }\n'
    less = 'layer { name: "less" type: "Power" bottom: "x" top: "x" power_param { shift: -3 } }\n'
    assert_same(result(tmp_path, dummy + less + ABS, inputs={"x": (1, 2)}), f32([[4, 1]]))


VALUES = {  # id: (net, its output for [-1, 2])
    "engine-of-the-net": ('engine: "MKL2017"\n' + INPUT + ABS, [[1, 2]]),
    "sharer-without-filler": (INPUT + OWNER % TWICE + SHARER % ("a", ""), [[-4, 8]]),
    "v1-blobs-in-text": (
        INPUT + 'layers { name: "fc" type: INNER_PRODUCT bottom: "x" top: "y"\n'
        "inner_product_param { num_output: 1 bias_term: false }\n"
        "blobs { num: 1 channels: 1 height: 1 width: 2 data: [3, 5] } }",
        [[7]],
    ),
    "carriage-return-in-comment": (
        INPUT + 'layer { type: "Power" bottom: "x" top: "y" power_param { # \r shift: 1\n } }',
        [[-1, 2]],
    ),
}


@pytest.mark.parametrize(("text", "y"), VALUES.values(), ids=list(VALUES))
def test_net_gives_the_known_values(text, y, tmp_path):
    assert_same(result(tmp_path, text), f32(y))


UNSURE = 'layer { name: "neg" type: "Power" bottom: "y" top: "y" exclude { rank: 1 } }'
REFUSALS = {  # id: (net, what the error says)
    "top-made-twice": (INPUT + ABS + ABS.replace("AbsVal", "TanH"), "'y' exists already"),
    "unknown-in-exclude": (INPUT + ABS + UNSURE, "exclude.rank"),
    "number-as-type": (INPUT + 'layer { type: 18 bottom: "x" top: "y" }', 'type: "ReLU"'),
    "short-blob-in-text": (
        INPUT + OWNER % "blobs { shape { dim: 2 } data: 1 }",
        r"in the prototxt, a blob of shape \[2\] holds 1",
    ),
    "other-blob-in-text": (
        INPUT + OWNER % "blobs { shape { dim: 1 } data: 1 }",
        "is 1 in the prototxt",
    ),
    "filler-of-the-sharer-only": (INPUT + OWNER % "" + SHARER % ("x", TWICE), "'sharer'"),
    "in-place-to-another-shape": (
        'input: "x" input_dim: [1, 1, 4, 4] layer { type: "Convolution" bottom: "x" top: "x"\n'
        "convolution_param { num_output: 1 kernel_size: 3 } }",
        "a name of its own",
    ),
}


@pytest.mark.parametrize(("text", "words"), REFUSALS.values(), ids=list(REFUSALS))
def test_refusal_says_why(text, words, tmp_path):
    with pytest.raises(ModelError, match=words):
        result(tmp_path, text)


def test_an_ignored_part_of_a_rule_counts_as_met(tmp_path):
    text = INPUT + ABS + UNSURE.replace("exclude", "power_param { scale: -1 } exclude")
    assert_same(result(tmp_path, text, ignore_fields=["rank"]), f32([[1, 2]]))


LOSSES = {  # id: (the net after its data, the outputs)
    "label-first": (ABS + 'layer { type: "EuclideanLoss" bottom: ["label", "y"] top: "l" }', "y"),
    "python": (
        ABS + 'layer { type: "Python" bottom: ["y", "label"] top: "l" loss_weight: 1 }',
        "y",
    ),
    "hard-examples": (
        ABS + 'layer { type: "SoftmaxWithLossOHEM" bottom: ["y", "label"] top: "l" }',
        "y_prob",
    ),
    "fork-accuracy": (ABS + 'layer { type: "MultiAccuracy" bottom: ["y", "label"] top: "l" }', "y"),
}


@pytest.mark.parametrize(("text", "output"), LOSSES.values(), ids=list(LOSSES))
def test_the_output_is_what_feeds_a_loss(text, output, tmp_path):
    result(tmp_path, DATA + text, inputs={"x": (1, 2)})
    assert [y.name for y in onnx.load(tmp_path / "out.onnx").graph.output] == [output]


@pytest.mark.parametrize("rule", ["include { phase: TRAIN }", "exclude { phase: TEST }"])
def test_a_snapshot_alone_does_not_lose_a_layer_whose_twin_it_lacks(rule, tmp_path):
    twin = f'layer {{ name: "norm" type: "Scale" bottom: "y" top: "y" {rule} }}'
    net = from_text(textproto.parse((INPUT + ABS + twin).encode(), ""), "", CAFFE, frozenset())
    with (tmp_path / "net.caffemodel").open("wb") as file:
        file.write(net.message.SerializeToString())
        headers = [layer.message.SerializeToString() for layer in net.layers]
        caffemodel.write_layers(file, zip(headers, [[], [np.ones(2)]]))
    with pytest.raises(ModelError, match=r"'norm'.*give the prototxt"):
        convert(tmp_path / "net.caffemodel", None, tmp_path / "out.onnx")


@pytest.mark.parametrize("holder", ["owner", "sharer"])
def test_copying_in_one_copy_changes_a_shared_blob(holder, tmp_path):
    net = Net(written(tmp_path, INPUT + OWNER % TWICE + SHARER % ("a", "")))
    (tmp_path / "one.caffemodel").write_bytes(caffemodel_bytes({holder: [f32([3, 4])]}))
    net.copy_from(tmp_path / "one.caffemodel")
    assert_same(net.forward(x=[[1, 1]])["y"], f32([[9, 16]]))


def test_blobs_in_the_prototxt_are_saved_once(tmp_path):
    Net(written(tmp_path, INPUT + OWNER % "blobs { shape { dim: 2 } data: [3, 5] }")).save(
        tmp_path / "net.caffemodel"
    )
    [blob] = dict(caffemodel.read_layers(tmp_path / "net.caffemodel"))["owner"]
    assert_same(blob.values, f32([3, 5]))


def test_strings_take_protobufs_escapes():
    [entry] = textproto.parse(rb'name: "\u00e9\x9\?\101\\x\q"', "")
    assert entry.value == "é\t?A\\x\\q".encode()
