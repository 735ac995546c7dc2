"""--precision, from the source files to the smaller model."""

import json
import logging
import runpy
from importlib.util import find_spec

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose
from onnx import TensorProto, numpy_helper
from PIL import Image

from dragon_onnx import ModelError, UsageError, VerificationError, convert, verify_onnx
from dragon_onnx.precision import evaluate
from tests.conformance import recorded
from tests.support.dragon_graphs import converted, op
from tests.support.models import CASES, DEPLOY, EXAMPLES, WEIGHTS, conv, layer, uniform, write_net

BOTH = pytest.mark.parametrize("precision", ["float16", "int8"])


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    """Rings, frames and crosses in turn, as the example was trained on."""
    folder, rng = tmp_path_factory.mktemp("shapes"), np.random.default_rng(0)
    picture = runpy.run_path(str(EXAMPLES / "shapes" / "make_data.py"))["picture"]
    for number in range(30):
        Image.fromarray(picture(number % 3, rng)).save(folder / f"{number:02}.png")
    return folder


def chain(folder, *matrices, last=""):
    """1x1 convolutions c0, c1 and so on, over 8x8 pixels."""
    names = ["data", *(f"c{i}" for i in range(len(matrices)))]
    layers = [
        conv(b, a, len(x), 1, "bias_term: false") for a, b, x in zip(names, names[1:], matrices)
    ]
    weights = {name: [np.float32(x)[..., None, None]] for name, x in zip(names[1:], matrices)}
    return write_net(folder, (1, len(matrices[0][0]), 8, 8), *layers, last, weights=weights)


def noise(*shape, count=8):
    return {"data": uniform(count, *shape)}


def run(model, x):
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"data": x})[0]


def weight_type(model, layer_name):
    products = (x for x in model.graph.node if x.op_type in ("Conv", "Gemm"))
    [node] = (x for x in products if x.name.startswith(layer_name))
    makers = {x.output[0]: x.input[0] for x in model.graph.node}
    name = makers.get(node.input[1], node.input[1])
    return next(numpy_helper.to_array(x).dtype for x in model.graph.initializer if x.name == name)


def assert_in_float32(model, layers, expected_operator):
    graph = onnx.shape_inference.infer_shapes(model).graph
    rounded = {
        x.name for x in graph.value_info if x.type.tensor_type.elem_type == TensorProto.FLOAT16
    }
    tail = [x for x in graph.node if x.name.startswith(layers)]
    quantised = {x.input[0] for x in graph.node if x.op_type == "QuantizeLinear"}
    inner = {name for x in tail for name in x.input} & {name for x in tail for name in x.output}
    assert quantised.isdisjoint(inner)
    assert expected_operator in {x.op_type for x in tail}
    assert rounded.isdisjoint(name for x in tail for name in (*x.input, *x.output))


@pytest.mark.windows
@pytest.mark.parametrize(("precision", "most", "tested"), [("float16", 0.6, 30), ("int8", 0.5, 15)])
def test_a_classifier(shapes, tmp_path, command, precision, most, tested):
    target = tmp_path / "m.onnx"
    words = "convert", DEPLOY, WEIGHTS, "-o", target, "--scale", "1/255", "--metadata", "own=kept"
    words += "--sample", f"data={shapes}", "--precision", precision
    said = command(*words, "--report", tmp_path / "m.html").out
    lowest = tested / (tested + 1.96**2)  # Wilson's
    assert f"prob: top-1 100.0% of {tested}" in said
    assert f"95% interval: {lowest:.3f} to 1.000" in said
    report = " ".join((tmp_path / "m.html").read_text("utf-8").split())
    assert f"(95% interval {lowest:.2%} to 100.00%)" in report
    assert f"on {tested} test samples" in report
    first, outcome = target.read_bytes(), command(*words, "--json")
    assert (outcome.err, target.read_bytes()) == ("", first)
    result, model = json.loads(outcome.out), onnx.load(target)
    onnx.checker.check_model(model, full_check=True)
    reduction, metadata = result["precision"], {x.key: x.value for x in model.metadata_props}
    assert reduction.pop("latency").keys() == {"float32_ms", "reduced_ms", "is_faster"}
    assert json.loads(metadata["dragon_onnx.agreement"]) == reduction
    assert (metadata["dragon_onnx.precision"], metadata["own"]) == (precision, "kept")
    assert (reduction["calibration_samples"], reduction["test_samples"]) == (30 - tested, tested)
    assert result["size"] == len(first) < most * reduction["float32_size"]
    assert {x["dtype"] for side in ("inputs", "outputs") for x in result[side].values()} == {
        "float32"
    }
    assert weight_type(model, "conv2") == weight_type(model, "fc3") == precision
    pictures = (np.float32(Image.open(path))[None, None] for path in sorted(shapes.iterdir()))
    assert [run(model, x).argmax() for x in pictures] == [0, 1, 2] * 10


@BOTH
def test_verify_takes_a_reduced_file_with_a_tolerance(shapes, tmp_path, command, precision):
    options = {"samples": {"data": shapes}, "dtypes": {"data": "uint8"}, "channels_last": True}
    path = convert(
        DEPLOY, WEIGHTS, tmp_path / "m.onnx", precision=precision, scale=1 / 255, **options
    ).output
    outcome = command("verify", DEPLOY, WEIGHTS, "--onnx", path)
    assert (outcome.status, "--tolerance" in outcome.err) == (4, True)
    result = verify_onnx(DEPLOY, WEIGHTS, onnx=path, samples=options["samples"], tolerance=0.2)
    assert result.passed
    assert {"relu1", "relu2", "score", "prob"} <= {x.layer for x in result.layers}


@pytest.mark.parametrize(("after", "is_faster"), [(1.5, True), (1.98, False), (3, False)])
def test_the_summary_says_if_it_is_no_faster(tmp_path, command, monkeypatch, after, is_faster):
    monkeypatch.setattr(evaluate, "milliseconds", lambda *_: [2, after])
    words = "convert", DEPLOY, WEIGHTS, "-o", tmp_path / "m.onnx", "--precision", "float16"
    said = command(*words).out
    assert f"2 ms in float32, {after} ms in float16 (onnxruntime, on one thread of this" in said
    assert ("no faster" not in said) == is_faster


def test_int8_has_a_scale_for_each_channel(tmp_path):
    files = chain(tmp_path, np.diag([1, 10, 100]))
    model = convert(*files, precision="int8", samples=noise(3, 8, 8)).model
    scales = [numpy_helper.to_array(x) for x in model.graph.initializer if x.dims == [3]]
    ratios = [x / x[0] for x in scales if x.dtype == np.float32]
    assert_allclose(ratios, [[1, 10, 100]] * 2, rtol=1e-5)  # of the weights, and of the bias


def test_symmetric_int8_is_signed_with_zero_points_of_0(shapes):
    options = {"samples": {"data": shapes}, "scale": 1 / 255, "target": "tensorrt"}
    model = convert(DEPLOY, WEIGHTS, precision="int8", **options).model
    constants = {x.name: numpy_helper.to_array(x) for x in model.graph.initializer}
    zeros = [constants[x.input[2]] for x in model.graph.node if "uantizeLinear" in x.op_type]
    assert {(x.dtype.name, x.any()) for x in zeros} == {("int8", False)}
    biases = [constants[x.input[2]] for x in model.graph.node if x.op_type == "Conv"]
    assert {x.dtype.name for x in biases} == {"float32"}
    assert weight_type(model, "conv2") == weight_type(model, "fc3") == "int8"
    pictures = (np.float32(Image.open(path))[None, None] for path in sorted(shapes.iterdir()))
    assert [run(model, x).argmax() for x in pictures] == [0, 1, 2] * 10


def test_the_test_samples_are_kept_out_of_calibration(tmp_path):
    """They are ten times as large as the others, and so are clipped."""
    samples = noise(3, 8, 8)
    samples["data"][1::2] *= 10
    with pytest.raises(VerificationError, match=r"below 0\.95"):
        convert(*chain(tmp_path, np.eye(3)), precision="int8", samples=samples)


def test_layers_that_overflow_stay_in_float32(tmp_path, command):
    """onnxruntime itself would hide the overflow."""
    eye = np.eye(3)
    files = chain(tmp_path, eye * 1000, eye * 1000, eye / 1000, eye / 1000)
    np.save(tmp_path / "x.npy", uniform(1, 3, 8, 8))
    words = "--precision", "float16", "--sample", f"data={tmp_path / 'x.npy'}"
    outcome = command("convert", *files, "-o", tmp_path / "m.onnx", *words)
    assert "in float32, to avoid overflow: 'c1', 'c2'" in outcome.out
    model = onnx.load(tmp_path / "m.onnx")
    assert [weight_type(model, f"c{i}").itemsize for i in range(4)] == [2, 4, 4, 2]


def test_layers_that_underflow_are_found(tmp_path):
    eye = np.eye(3)
    files = chain(tmp_path, eye, eye / 1e4, eye / 1e4, eye * 1e4, eye * 1e4, eye)
    reduction = convert(*files, precision="float16", samples=noise(3, 8, 8)).precision
    assert reduction.kept_in_float32.keys() == {"c2", "c3"}


@pytest.fixture
def lopsided(tmp_path):
    """Between c1 and c2, one channel is so large that the others have no steps left."""
    eye, scales = np.eye(3), np.array([1000, 1, 1])
    return chain(tmp_path, eye, eye * scales, eye / scales, eye)


def test_the_layers_that_hurt_most_stay_in_float32(lopsided):
    result = convert(*lopsided, precision="int8", samples=noise(3, 8, 8))
    assert result.precision.kept_in_float32.keys() == {"c1", "c2"}
    assert [weight_type(result.model, f"c{i}").itemsize for i in range(4)] == [1, 4, 4, 1]
    x = uniform(1, 3, 8, 8, seed=5)
    assert_allclose(run(result.model, x), x, atol=0.02)
    lenient = convert(*lopsided, precision="int8", samples=noise(3, 8, 8), min_agreement=0)
    assert (lenient.precision.kept_in_float32, lenient.precision.agreement < 0.5) == ({}, True)


def test_too_little_agreement_fails_and_replaces_nothing(lopsided, tmp_path, command):
    np.save(tmp_path / "x.npy", uniform(8, 3, 8, 8))
    (tmp_path / "m.onnx").write_bytes(b"old")
    before = sorted(tmp_path.iterdir())
    words = "--precision", "int8", "--sample", f"data={tmp_path / 'x.npy'}", "--json"
    words += "--min-agreement", "0.9999", "--save-sample", tmp_path / "saved"
    outcome = command("convert", *lopsided, "-o", tmp_path / "m.onnx", *words)
    [problem] = json.loads(outcome.out)["problems"]
    assert (outcome.status, problem["code"]) == (4, "low-agreement")
    assert "--min-agreement 0.9" in problem["next_step"]
    assert ((tmp_path / "m.onnx").read_bytes(), sorted(tmp_path.iterdir())) == (b"old", before)


def test_what_other_nodes_read_is_not_rounded(tmp_path):
    files = chain(tmp_path, np.eye(3) / 1000, last=layer("sum", "Eltwise", "data c0"))
    model = convert(*files, precision="int8", samples=noise(3, 8, 8)).model
    x = uniform(1, 3, 8, 8, seed=5)
    assert_allclose(run(model, x), x * 1.001, atol=2e-5)


def ending(*kinds):
    """Layers after c0, of which the last is y."""
    settings = {
        "pool": ("Pooling", "pooling_param { pool: AVE global_pooling: true }"),
        "ArgMax": ("ArgMax", "argmax_param { axis: 1 }"),
        "best value": ("ArgMax", "argmax_param { axis: 1 out_max_val: true }"),
    }
    names = ["c0", *(f"t{i}" for i in range(len(kinds) - 1)), "y"]
    parts = (settings.get(kind, (kind, "")) for kind in kinds)
    return "".join(
        layer(b, kind, a, None, more) for a, b, (kind, more) in zip(names, names[1:], parts)
    )


@pytest.mark.parametrize(
    ("channels", "kinds", "metric", "expected"),
    [
        (3, [], None, {"PSNR": 8 * 3 * 64}),
        (5, [], None, {"PSNR": 8 * 5 * 64}),
        (3, ["Softmax"], None, {"pixel labels": 8 * 64}),
        (3, ["ArgMax"], None, {"pixel labels": 8 * 64}),
        (3, ["best value"], None, {"PSNR": 8 * 64}),
        (1, ["Sigmoid"], None, {"pixel labels": 8 * 64, "PSNR": 8 * 64}),
        (3, ["Sigmoid"], None, {"PSNR": 8 * 3 * 64}),
        (3, ["pool", "Flatten"], None, {"PSNR": 8 * 3}),
        (3, ["pool", "Softmax", "Flatten"], None, {"top-1": 8}),
        (1, ["pool", "Sigmoid"], None, {"top-1": 8, "PSNR": 8}),
        (3, ["pool", "Sigmoid"], None, {"labels": 8, "PSNR": 8 * 3}),
        (3, ["pool", "AbsVal", "TanH"], None, {"PSNR": 8 * 3}),
        (5, ["ReLU"], "top-1", {"pixel labels": 8 * 64}),
        (3, ["pool"], {"y": "top-1"}, {"top-1": 8}),
        (3, ["pool", "ArgMax"], "top-1", {"top-1": 8}),
        (3, ["pool"], "labels", {"labels": 8}),
        (3, ["pool", "Sigmoid"], ["psnr", "y=labels"], {"labels": 8}),
        (3, ["pool", "Softmax"], "PSNR", {"PSNR": 8 * 3}),
    ],
)
def test_the_measure_suits_the_task(tmp_path, channels, kinds, metric, expected):
    files = chain(tmp_path, uniform(channels, 3), last=ending(*kinds))
    options = {"samples": noise(3, 8, 8), "metric": metric, "min_agreement": 0}
    figures = convert(*files, precision="float16", **options).precision.figures
    assert {x.measure: x.compared for x in figures} == expected


@pytest.mark.parametrize(("kinds", "metric"), [([], "top-1"), (["Sigmoid"], "labels")])
def test_a_ruined_regression_is_refused_though_its_classes_stay(tmp_path, command, kinds, metric):
    """An input that no output needs is so large that the others are rounded to -2, 0 or 2."""
    files = chain(tmp_path, [[0, 1, 0], [0, -1, 0]], last=ending("pool", *kinds))
    x = np.zeros((40, 3, 8, 8), np.float32)
    x[:, 0, 0, :2] = -255, 255
    x[:, 1] = (np.linspace(1.1, 1.6, 40) * np.resize([1, 1, -1, -1], 40))[:, None, None]
    np.save(tmp_path / "x.npy", x)
    words = "convert", *files, "-o", tmp_path / "m.onnx", "--precision", "int8"
    words += "--sample", f"data={tmp_path / 'x.npy'}"
    outcome = command(*words)
    assert (outcome.status, "y: PSNR" in outcome.err) == (4, True)
    assert f"--metric y={metric}" in outcome.err
    assert f"y: {metric} 100.0% of 20" in command(*words, "--metric", f"y={metric}").out


@pytest.mark.parametrize("precision", ["int8", "float16"])
def test_the_test_samples_do_not_shape_the_model(tmp_path, precision):
    """Whatever they are, the file is the same, and they alone give the figure."""
    eye, scales = np.eye(3), np.array([1000, 1, 1] if precision == "int8" else [1e6, 1, 1])
    files = chain(tmp_path, eye, eye * scales, eye / scales, eye)
    samples, results = noise(3, 8, 8, count=9), []
    for factor in (1, 0.9):
        samples["data"][1::2] *= factor
        results.append(convert(*files, precision=precision, samples=samples))
        reduction, x = results[-1].precision, samples["data"][1::2]
        assert (reduction.search_samples, reduction.test_samples) == (5, 4)
        assert reduction.interval[0] < reduction.agreement < reduction.interval[1]
        if precision == "int8":
            error = np.concatenate([run(results[-1].model, row[None]) for row in x]) - x
            assert reduction.agreement == pytest.approx(1 - 4 * error.std() / np.ptp(x), abs=1e-4)
    assert results[0].precision.kept_in_float32
    assert results[0].model.graph == results[1].model.graph
    assert results[0].precision.agreement != results[1].precision.agreement


def test_the_search_does_not_go_on_until_the_test_samples_pass(lopsided):
    """Only they use the channels that int8 loses, so nothing that may guide it shows the loss."""
    samples = noise(3, 8, 8)
    samples["data"][::2, 1:] = 0
    with pytest.raises(VerificationError, match=r"on 4 test samples .*95% interval"):
        convert(*lopsided, precision="int8", samples=samples)


def test_a_clear_failure_on_the_other_samples_counts(tmp_path):
    samples = noise(3, 8, 8)
    samples["data"][:, 0] *= 1000
    samples["data"][1::2, 1:] = 0
    with pytest.raises(VerificationError, match="on 4 tuning samples"):
        convert(*chain(tmp_path, [[0, 1, 0]]), precision="int8", samples=samples)


def test_the_agreement_that_a_refusal_offers_is_reached(lopsided):
    options = {"precision": "int8", "samples": noise(3, 8, 8)}
    with pytest.raises(VerificationError) as refusal:
        convert(*lopsided, min_agreement=0.9999, **options)
    offered = float(str(refusal.value).split()[-1])
    assert convert(*lopsided, min_agreement=offered, **options).precision.agreement >= offered > 0.9


@BOTH
@pytest.mark.parametrize("detections", ["rows", "padded", "raw"])
def test_decoding_and_suppression_stay_in_float32(tmp_path, precision, detections):
    files = recorded.model_files(CASES / "caffe-forks" / "ssd-whole", tmp_path)
    options = {"detections": detections, "samples": noise(3, 19, 27), "min_agreement": 0.8}
    result = convert(*files, precision=precision, **options)
    assert [x.measure for x in result.precision.figures] == ["matched boxes"]
    assert weight_type(result.model, "f2_loc") == precision
    assert_in_float32(result.model, ("detection_out", "softmax"), "Exp")


def test_samples_of_one_class_are_pointed_out(shapes):
    def warnings(**options):
        found = convert(DEPLOY, WEIGHTS, precision="float16", verify=False, **options).warnings
        return [x for x in found if "the same class" in x]

    assert warnings(samples={"data": np.zeros((6, 1, 16, 16))})
    assert not warnings(samples={"data": shapes}, scale=1 / 255)


def test_float16_without_samples_says_that_its_inputs_were_random(tmp_path, command):
    outcome = command(
        "convert", DEPLOY, WEIGHTS, "-o", tmp_path / "m.onnx", "--precision", "float16"
    )
    assert "on random inputs" in outcome.out
    assert "score: PSNR" in outcome.out


@BOTH
@pytest.mark.windows
def test_dynamic_axes_and_external_data(tmp_path, precision):
    files = chain(tmp_path, uniform(3, 400))
    options = {
        "dynamic_axes": {"data": [0, 2, 3]},
        "samples": noise(400, 8, 8),
        "min_agreement": 0.9,
    }
    result = convert(
        *files, tmp_path / "m.onnx", precision=precision, external_data=True, **options
    )
    assert result.external_data.stat().st_size == 1200 * np.dtype(precision).itemsize
    assert run(onnx.load(result.output), uniform(2, 400, 3, 5)).shape == (2, 3, 3, 5)


def test_the_root_logger_is_left_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    convert(*chain(tmp_path, np.eye(3)), precision="int8", samples=noise(3, 8, 8))
    assert logging.root.handlers == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precision": "int8"}, "at least two samples"),
        ({"precision": "int8", "samples": noise(1, 16, 16, count=1)}, "at least two samples"),
        ({"precision": "int8", "samples": noise(1, 16, 16), "opset_version": 11}, "opset 13"),
        ({"precision": "int4"}, "must be one of"),
        ({"min_agreement": 0.9}, "needs --precision"),
        ({"precision": "float16", "min_agreement": 95}, "from 0 to 1"),
        ({"metric": "psnr"}, "needs --precision"),
        ({"precision": "float16", "metric": "mse"}, "top-1, labels, psnr"),
        ({"precision": "float16", "metric": ["psnr", "top-1"]}, "given twice"),
        ({"precision": "float16", "metric": "top-1"}, "needs samples"),
        ({"precision": "float16", "metric": {"porb": "psnr"}}, "Did you mean 'prob'"),
    ],
)
def test_wrong_usage(options, message):
    with pytest.raises(UsageError, match=message):
        convert(DEPLOY, WEIGHTS, **options)


def test_a_model_without_weights_is_refused(tmp_path):
    with pytest.raises(ModelError, match="no float32 weights"):
        convert(*write_net(tmp_path, (1, 3), layer("y", "ReLU", "data")), precision="float16")


@BOTH
@pytest.mark.parametrize(("runtime", "module"), [("opencv", "cv2"), ("openvino", "openvino")])
def test_it_is_measured_in_each_runtime(shapes, precision, runtime, module):
    if find_spec(module) is None:
        pytest.skip(f"needs the {runtime} extra")
    options = {"samples": {"data": shapes}, "scale": 1 / 255, "runtimes": [runtime]}
    figures = convert(DEPLOY, WEIGHTS, precision=precision, **options).precision.figures
    assert [(x.runtime, x.value) for x in figures] == [("onnxruntime", 1), (runtime, 1)]


@BOTH
def test_a_two_stage_detector_proposes_in_float32(tmp_path, precision):
    proposal = "proposal_param { feat_stride: 4 base_size: 4 min_size: 1 ratio: 1 scale: 4 }"
    pooling = "roi_pooling_param { pooled_h: 2 pooled_w: 2 spatial_scale: 0.25 }"
    layers = [
        'input: "info" input_shape { dim: 1 dim: 3 }',
        conv("f", "data", 4, 4, "stride: 4 bias_term: false"),
        conv("objects", "f", 2, 1, "bias_term: false"),
        conv("moves", "f", 4, 1, "bias_term: false"),
        layer("rois", "Proposal", "objects moves info", None, proposal),
        layer("pool", "ROIPooling", "f rois", None, pooling),
        layer(
            "fc",
            "InnerProduct",
            "pool",
            None,
            "inner_product_param { num_output: 3 bias_term: false }",
        ),
        layer("prob", "Softmax", "fc"),
    ]
    sizes = {"f": (4, 3, 4, 4), "objects": (2, 4, 1, 1), "moves": (4, 4, 1, 1), "fc": (3, 16)}
    weights = {
        name: [uniform(*size) / (20 if name == "moves" else 2)] for name, size in sizes.items()
    }
    files = write_net(tmp_path, (1, 3, 16, 16), *layers, weights=weights)
    options = {
        "samples": noise(3, 16, 16),
        "constants": {"info": [16, 16, 1]},
        "min_agreement": 0.7,
    }
    result = convert(*files, precision=precision, **options)
    assert [(x.output, x.measure) for x in result.precision.figures] == [("prob", "matched boxes")]
    assert weight_type(result.model, "moves") == weight_type(result.model, "fc") == precision
    assert_in_float32(result.model, ("rois", "pool"), "Exp")


def test_a_model_with_only_random_outputs_is_refused(tmp_path):
    last = layer("d", "Dropout", "c0", "d", "dropout_param { sample_weights_test: true }")
    with pytest.raises(ModelError, match=r"every output is random.*\n.*--output"):
        convert(*chain(tmp_path, np.eye(2, dtype="f"), last=last), precision="float16")


def test_no_float16_transpose_feeds_a_product(tmp_path):
    """onnxruntime 1.32 crashes on that."""
    text = (
        op("MatMul", "x v", "a") + op("Transpose", "a", "t", perm=[1, 0, 2]) + op("MatMul", "t w")
    )
    weights = {"v": uniform(4, 5), "w": uniform(5, 4)}
    result = converted(
        tmp_path, text, {"x": uniform(2, 3, 4)}, weights, format="dragon", precision="float16"
    )
    nodes = result.model.graph.node
    makers = {node.output[0]: node.op_type for node in nodes}
    assert "Transpose" in makers.values()
    assert [makers[node.input[0]] for node in nodes if node.op_type == "MatMul"] == ["Cast"] * 2
