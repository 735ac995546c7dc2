"""Problems as data: on the exception, in JSON and in an inspection."""

import json
import re

import pytest

from dragon_onnx import Error, convert, inspect_model
from dragon_onnx.core.problems import Code
from tests.support.models import DEPLOY, ROOT, conv, layer, write_net

REFUSALS = {  # the layers, and the first problem's code, layer and line
    "unsupported": ([layer("w", "Wobble", "data")], ("unsupported-layer", "w", 2)),
    "field": ([layer("r", "ReLU", "data", settings="\nodd: 1")], ("unknown-field", "r", 3)),
    "no weights": ([conv("c", "data", 1)], ("no-weights", "c", 2)),
    "syntax": (["\n\nlayer { name: }"], ("syntax", None, 4)),
    "code": (
        [layer("p", "Python", "data", settings='python_param { module: "m" layer: "L" }')],
        ("code-not-allowed", "p", 2),
    ),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_a_problem_has_its_code_place_and_next_step(name, tmp_path, command):
    layers, expected = REFUSALS[name]
    net, _ = write_net(tmp_path, (1, 1, 2, 2), *layers)
    with pytest.raises(Error) as failure:
        convert(net)
    [problem] = failure.value.problems
    assert (problem.code, problem.layer, problem.line) == expected
    assert problem.next_step
    printed = json.loads(command("convert", net, "-o", tmp_path / "m.onnx", "--json").out)
    assert (printed["problems"], printed["error"]) == ([problem.as_dict()], str(failure.value))


def test_the_data_is_never_cut_short(tmp_path, command):
    layers = [layer(f"l{n}", f"Kind{n}", "data") for n in range(50)]
    net, _ = write_net(tmp_path, (1,), *layers)
    printed = json.loads(command("convert", net, "-o", tmp_path / "m.onnx", "--json").out)
    assert "more kinds" in printed["error"]
    assert [problem["layer"] for problem in printed["problems"]] == [f"l{n}" for n in range(50)]
    assert [x.as_dict() for x in inspect_model(net).problem_details] == printed["problems"]


def test_json_that_is_no_architecture_is_not_taken_for_keras(tmp_path):
    (tmp_path / "labels.json").write_text('{"0": "cat"}')
    with pytest.raises(Error, match="is JSON, but not") as failure:
        convert(tmp_path / "labels.json", DEPLOY.with_name("shapes.caffemodel"))
    assert failure.value.problems[0].code == "wrong-file"


def test_every_code_is_documented():
    page = (
        (ROOT / "docs/reference/errors.md").read_text("utf-8").partition("## Problems as data")[2]
    )
    assert re.findall(r"^\| `([a-z-]+)` \|", page, re.M) == [code.value for code in Code]
