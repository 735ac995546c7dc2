"""Convert every recorded case with the command, and compare with what its framework computed."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from dragon_onnx.cli import main
from tests.conformance import recorded
from tests.support.operators import run_onnx

HERE = Path(__file__).parent
CASES = sorted(path.parent for path in HERE.glob("*/*/case.json"))
REFUSED = [case for case in CASES if "refuse" in recorded.read_spec(case)]
CONVERTED = [case for case in CASES if case not in REFUSED]
EXTRA_FLAGS = {"default": [], "unoptimized": ["--no-optimize"], "opset21": ["--opset", "21"]}


def name_of(case):
    return f"{case.parent.name}/{case.name}"


def convert(case, scratch, *extra):
    flags = [word.replace("{case}", str(case)) for word in recorded.read_spec(case).get("args", [])]
    files = map(str, recorded.model_files(case, scratch))
    return main(["convert", *files, "-o", str(scratch / "out.onnx"), *flags, *extra])


def assert_matches_record(case, path):
    spec = recorded.read_spec(case)
    onnx.checker.check_model(path, full_check=True)
    graph = onnx.load(path).graph
    names = [output.name for output in graph.output]
    for inputs, expected in recorded.read_runs(case):
        assert (
            set(names) >= set(expected)
            if spec.get("other_outputs")
            else set(names) == set(expected)
        )
        results = dict(zip(names, run_onnx(path, *(inputs[i.name] for i in graph.input))))
        for name, (shape, values) in expected.items():
            if name in spec.get("detections", ()):
                assert_same_detections(results[name], values)
                continue
            assert (results[name].shape, results[name].dtype) == (shape, values.dtype)
            allowed = spec.get("tolerance", 1e-4) if values.dtype.kind == "f" else 0
            scale = float(np.abs(values.astype(float)).max(initial=0)) or 1
            actual = recorded.thinned(results[name]).astype(float)
            np.testing.assert_allclose(actual, values.astype(float), rtol=0, atol=allowed * scale)


def assert_same_detections(actual, expected):
    """Some records come from OpenCV, which orders and pads the rows in its own way."""
    assert actual.shape[:2] + actual.shape[3:] == (1, 1, 7)
    found, wanted = (rows[rows[:, 2] > 0] for rows in (actual[0, 0], expected.reshape(-1, 7)))
    assert len(found) == len(wanted)
    assert all(np.abs(found - row).max(axis=1).min() <= 1e-3 for row in wanted)


@pytest.mark.parametrize("flags", EXTRA_FLAGS.values(), ids=list(EXTRA_FLAGS))
@pytest.mark.parametrize("case", CONVERTED, ids=name_of)
def test_export_gives_the_recorded_outputs(case, flags, tmp_path):
    assert convert(case, tmp_path, *flags) == 0
    assert_matches_record(case, tmp_path / "out.onnx")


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
