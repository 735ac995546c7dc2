"""YAML that Python dumped is read as plain data, and builds no object."""

import json
import sys
from collections import OrderedDict
from pathlib import Path

import numpy as np
import pytest
import yaml

from dragon_onnx import ModelError, convert
from dragon_onnx.formats import yaml_data
from tests.conformance.checking import assert_matches_record
from tests.support.models import CASES

HEAD = "class_name: Sequential\nconfig: "


def read(text):
    return yaml_data.read_yaml(text.encode(), Path("model.yaml"))


@pytest.mark.parametrize(
    ("value", "plain"),
    [
        ({"shape": (None, 3), "rate": 1e-5}, {"shape": [None, 3], "rate": 1e-5}),
        ([np.float32(0.5), np.int64(-3), np.bool_(True)], [0.5, -3, True]),
        (np.float32([[1, 2], [3, 4]]).T, [[1, 3], [2, 4]]),
        (OrderedDict(a=1), {"a": 1}),
        ([(3, 3)] * 2, [[3, 3], [3, 3]]),  # the second is an alias
    ],
)
def test_what_python_dumps_is_read_as_plain_data(value, plain):
    assert read(yaml.dump(value)) == plain


def test_python2s_tags():
    assert read("!!python/unicode 'a': [!!python/long '3', !!python/str b]") == {"a": [3, "b"]}


@pytest.mark.parametrize(
    "tagged",
    [
        "!!python/object/apply:os.mkdir [made]",
        "!!python/object/new:os.mkdir [made]",
        "!!python/object/apply:numpy.save [made, 1]",
        "!!python/name:os.mkdir ''",
        "!!python/module:os ''",
    ],
)
def test_a_tag_that_asks_for_code_is_refused(tagged, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.yaml").write_text(HEAD + tagged)
    with pytest.raises(ModelError, match=r"line 2.*never run"):
        convert("model.yaml")
    assert [path.name for path in tmp_path.iterdir()] == ["model.yaml"]


def aliases(first):
    lines = (f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(12))
    return f"[]\na0: &a0 {first}\n" + "".join(lines)


@pytest.mark.parametrize(
    "text",
    [aliases("[1]"), aliases("x" * 50_000), "&loop [*loop]", "[" * 5000 + "]" * 5000],
    ids=["many-values", "long-values", "loop", "deep"],
)
def test_yaml_beyond_the_limits_is_refused(text, tmp_path):
    (tmp_path / "model.yaml").write_text(HEAD + text)
    with pytest.raises(ModelError, match="above the limit"):
        convert(tmp_path / "model.yaml")


def test_a_missing_pyyaml_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "yaml", None)
    with pytest.raises(ModelError, match="pip install pyyaml"):
        convert(CASES / "keras-old" / "k2-yaml" / "model.yaml")


@pytest.mark.parametrize(
    "style",
    [
        {"default_flow_style": None},  # as PyYAML wrote until 5.1
        {"line_break": "\r\n", "explicit_start": True},
        {"sort_keys": False, "indent": 4},
    ],
)
def test_keras1_in_yaml(style, tmp_path):
    case = CASES / "keras-old" / "k1-theano-borders"
    text = yaml.dump(json.loads((case / "model.json").read_bytes()), **style)
    (tmp_path / "model.yml").write_bytes(text.encode("utf-8-sig"))
    convert(tmp_path / "model.yml", case / "weights.h5", tmp_path / "out.onnx")
    assert_matches_record(case, tmp_path / "out.onnx")
