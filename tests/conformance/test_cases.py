"""Convert every recorded case with the command, and compare with what its framework computed."""

from pathlib import Path

import pytest

from tests.conformance import recorded
from tests.conformance.checking import assert_matches_record, convert, name_of
from tests.support.runtimes import in_onnxruntime, installed_runtimes
from tests.support.tensorrt import beyond_tensorrt
from tests.support.thresholds import as_if_large

HERE = Path(__file__).parent
CASES = sorted(path.parent for path in HERE.glob("*/*/case.json"))
REFUSED = [case for case in CASES if "refuse" in recorded.read_spec(case)]
REFUSABLE = [case for case in CASES if recorded.read_spec(case).get("or_refuse")]
CONVERTED = [case for case in CASES if case not in REFUSED + REFUSABLE]
ON_WINDOWS = [
    pytest.param(x, marks=[pytest.mark.windows] * (n % 8 == 0)) for n, x in enumerate(CONVERTED)
]
# TensorRT has running sums only of floats, which would lose the digits of large integers.
BEYOND_TENSORRT = {"k3-cumsum-dtype": {"CumSum of int32"}}
BEYOND_TENSORRT |= {  # these pool a dynamic number of regions
    name: {"a loop whose output has a changing length"}
    for name in ("roi-pooling-dynamic", "mscnn-roi-pooling", "mscnn-cascade")
}
EXTRA_FLAGS = {"unoptimized": ["--no-optimize"], "opset21": ["--opset", "21"]}


@pytest.mark.parametrize("case", ON_WINDOWS, ids=name_of)
def test_the_default_export_gives_the_recorded_outputs(case, tmp_path):
    assert convert(case, tmp_path) == 0
    # Dragon has types, such as int64 and float64, that the other runtimes narrow.
    is_portable = case.parent.name.startswith(("caffe", "darknet", "keras"))
    for runtime in installed_runtimes() if is_portable else [in_onnxruntime]:
        assert_matches_record(case, tmp_path / "out.onnx", runtime)
    if is_portable:
        assert beyond_tensorrt(tmp_path / "out.onnx") == BEYOND_TENSORRT.get(case.name, set())


@pytest.mark.slow
@pytest.mark.parametrize("flags", EXTRA_FLAGS.values(), ids=list(EXTRA_FLAGS))
@pytest.mark.parametrize("case", CONVERTED, ids=name_of)
def test_export_gives_the_recorded_outputs(case, flags, tmp_path):
    assert convert(case, tmp_path, *flags) == 0
    assert_matches_record(case, tmp_path / "out.onnx")


@pytest.mark.slow
@pytest.mark.parametrize("case", CONVERTED, ids=name_of)
def test_the_code_for_large_models_gives_the_recorded_outputs(case, tmp_path):
    with as_if_large():
        assert convert(case, tmp_path) == 0
    assert_matches_record(case, tmp_path / "out.onnx")


@pytest.mark.slow
@pytest.mark.parametrize("case", CONVERTED, ids=name_of)
def test_every_older_opset_is_right_or_names_the_lowest_that_is(case, tmp_path, capsys):
    """All cases try opset 9, and each tries one more, so that together they cover the range."""
    opset = 9
    if convert(case, tmp_path, "--opset", "9") != 0:
        opset = int(capsys.readouterr().err.partition("Pass --opset ")[2].partition(".")[0])
        assert convert(case, tmp_path, "--opset", str(opset - 1)) == 3
        assert convert(case, tmp_path, "--opset", str(opset)) == 0
    assert_matches_record(case, tmp_path / "out.onnx")
    another = max(10 + CONVERTED.index(case) % 11, opset)
    assert convert(case, tmp_path, "--opset", str(another)) == 0
    assert_matches_record(case, tmp_path / "out.onnx")


@pytest.mark.parametrize("case", REFUSED, ids=name_of)
def test_refusal_says_why_and_writes_nothing(case, tmp_path, capsys):
    assert convert(case, tmp_path) == 3
    said = capsys.readouterr().err.lower()
    assert all(word.lower() in said for word in recorded.read_spec(case)["refuse"])
    assert {path.name for path in tmp_path.iterdir()} <= {recorded.read_spec(case).get("weights")}


@pytest.mark.parametrize("case", REFUSABLE, ids=name_of)
def test_a_rare_model_is_right_or_refused(case, tmp_path):
    status = convert(case, tmp_path)
    assert (status, (tmp_path / "out.onnx").exists()) in [(0, True), (3, False)]
    if status == 0:
        assert_matches_record(case, tmp_path / "out.onnx")
