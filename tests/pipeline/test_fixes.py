"""Every fix that a refusal offers gets the model past that problem."""

import json
import shlex
from pathlib import Path

import numpy as np
import pytest

from dragon_onnx import ModelError, convert, inspect_model
from dragon_onnx.pipeline import fixes
from dragon_onnx.tools.report.causes import causes_of
from dragon_onnx.tools.report.entries import ReportEntry
from tests.conformance import checking
from tests.conformance.test_cases import REFUSED
from tests.support.caffe_nets import export, layer, refused
from tests.support.operators import run_onnx

FILES = Path(__file__).with_name("advice")
FIXES = {
    "grey": ["--input", "x=1,1,10,10"],
    "unknown-in-place": ["--output", "y/Version_1"],
    "data-batch": ["--input", "x=3,3,4,4"],
    "training-transform": ["--input", "x=1,3,224,224"],
    "wrong-size": ["--input", "x=1,1,9,9"],
}


def problems_with(*files, **options):
    with pytest.raises(ModelError) as error:
        convert(*files, **options)
    return error.value.problems


@pytest.mark.parametrize(("name", "fix"), FIXES.items(), ids=list(FIXES))
def test_the_fix_converts_the_model(name, fix, tmp_path, command):
    files = sorted(FILES.glob(f"{name}.*"), reverse=True)
    words = ["convert", *files, "-o", tmp_path / "m.onnx"]
    problems = json.loads(command(*words, "--json").out)["problems"]
    assert problems == [x.as_dict() for x in inspect_model(*files).problem_details]
    for problem in problems:
        assert problem["fixes"] == [fix]
        assert " ".join(fix) in problem["next_step"]
        assert "--fork" not in problem["next_step"] and "--against" not in problem["next_step"]
    assert command(*words, *fix).status == 0


@pytest.mark.parametrize("case", REFUSED, ids=checking.name_of)
def test_each_fix_of_a_recorded_refusal_gets_past_its_problem(case, tmp_path, capsys):
    def run(*words):
        assert checking.convert(case, tmp_path, "--json", *words) in (0, 3)
        found = json.loads(capsys.readouterr().out).get("problems", [])
        return {(x["layer"], x["message"]): x["fixes"] for x in found}

    problems = run()
    assert problems
    for problem, alternatives in problems.items():
        for fix in alternatives:
            assert problem not in run(*fix)


def test_the_value_before_an_in_place_layer_has_a_name():
    model = convert(FILES / "unknown-in-place.prototxt", outputs=["y/Version_1"]).model
    x = np.arange(32, dtype="f").reshape(1, 2, 4, 4)
    np.testing.assert_array_equal(run_onnx(model, x)[0], 2 * x)


def test_advice_that_works_keeps_its_reason():
    for problem in problems_with(FILES / "training-transform.prototxt"):
        assert problem.next_step.startswith("To start after the layer that prepares the data")


def test_advice_that_replaces_a_flag_is_no_fix():
    [problem] = problems_with(FILES / "wrong-size.prototxt", inputs={"x": (1, 1, 10, 10)})
    assert (problem.fixes, "--input x=1,1,11,11" in problem.next_step) == ([], True)


def test_a_near_spelling_comes_before_ignoring_the_field(tmp_path):
    problem = refused(tmp_path, layer("ReLU", "x", "y", "relu_param { negativ_slope: 1 }"))
    assert problem.next_step.startswith("Did you mean 'negative_slope'?")
    assert problem.fixes == [["--ignore-field", "negativ_slope"]]


def test_a_flag_that_fails_is_not_named(tmp_path):
    problem = refused(tmp_path, layer("Pooling", "x", "y", "pooling_param { window: 2 }"))
    assert (problem.fixes, "--ignore-field" in problem.next_step) == ([], False)


def test_each_reading_of_a_question_is_a_fix_and_a_command():
    problems = problems_with(net := FILES / "centre-crop.prototxt")
    [cause] = causes_of([ReportEntry("a", net, None, {}, problems=problems)])
    assert ["--fork", "opencv/edge_detection"] in problems[0].fixes
    assert [shlex.split(x)[-2:] for x in cause.cases[0].commands] == problems[0].fixes


def test_the_opset_and_the_rest_of_a_transform_are_fixes(tmp_path):
    text = layer("ArgMax", "x", "y")
    sizes = {"x": [2, 3]}
    assert refused(tmp_path, text, opset_version=9, dynamic_axes=sizes).fixes == [["--opset", "10"]]
    export(tmp_path, text, opset_version=10, dynamic_axes=sizes)
    data = layer("Data", "", "x", "transform_param { crop_size: 4 mean_value: [1, 2, 3] scale: 2 }")
    (net := tmp_path / "data.prototxt").write_text(data + layer("ReLU", "x", "y"))
    assert problems_with(net, scale=2)[0].fixes == [["--mean", "1,2,3"], ["--mean", "0"]]


def test_trials_are_limited(tmp_path, monkeypatch):
    monkeypatch.setattr(fixes, "MOST_TRIALS", 1)
    with pytest.raises(ModelError) as error:
        export(tmp_path, layer("ReLU", "x", "y", "odd: 1 odder: 2"))
    assert [x.fixes for x in error.value.problems] == [[["--ignore-field", "odd"]], []]


def test_a_saved_page_is_recognised():
    [problem] = problems_with(FILES / "saved-page.prototxt")
    assert ("GitHub" in problem.message, "raw" in problem.next_step) == (True, True)


@pytest.mark.parametrize(
    ("name", "shape"), [("resample-factor", (1, 1, 4, 6)), ("pooling-nd", (1, 1, 3, 2, 2))]
)
def test_a_rare_layer_needs_no_advice(name, shape):
    assert convert(FILES / f"{name}.prototxt").outputs["y"].shape == shape
