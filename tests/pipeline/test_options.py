"""A wrong argument to the library is a UsageError that names it."""

import inspect

import numpy as np
import pytest

import dragon_onnx
from dragon_onnx import UsageError, convert
from dragon_onnx.frontends.registry import FRONTENDS
from dragon_onnx.pipeline.options import ExportOptions, ModelOptions, all_flags, split_options
from tests.support.models import DEPLOY, WEIGHTS, graph_def, op

WRONG = [
    ({"output": 3}, "output must be a path"),
    ({"save_sample": True}, "save_sample must be a path"),
    ({"python_path": True}, "python_path must be a path"),
    ({"outputs": 3}, "outputs must be names"),
    ({"inputs": {0: (1, 1, 16, 16)}}, "keys of inputs must be names"),
    ({"dynamic_axes": {"data": {0: 3}}}, "axis labels of 'data'"),
    ({"weights": {3: [1]}}, "keys of the weights"),
    ({"max_memory": "64G"}, "max_memory must be a whole number"),
    ({"max_memory": -1}, "of 1 or more"),
    ({"level": "a"}, "level must be a whole number"),
    ({"iteration": "200"}, "iteration must be a whole number"),
    ({"scale": "1/255"}, "scale must be a finite number"),
    ({"scale": [1, 2, 3]}, "scale must be a finite number"),
]


@pytest.mark.parametrize(("options", "words"), WRONG, ids=[str(row[0]) for row in WRONG])
def test_convert_names_a_wrong_argument(options, words):
    with pytest.raises(UsageError, match=words):
        convert(DEPLOY, **{"weights": WEIGHTS} | options)


def test_converts_signature_has_every_option_with_its_default():
    parameters = inspect.signature(convert).parameters.values()
    defaults = {p.name: p.default for p in parameters if p.kind is p.KEYWORD_ONLY}
    assert all_flags().keys() - FRONTENDS.flags().keys() <= defaults.keys() <= all_flags().keys()
    assert list(map(vars, split_options(defaults))) == [vars(ModelOptions()), vars(ExportOptions())]
    assert [name for name in all_flags() if f"    {name}: " not in convert.__doc__] == []


SWITCHES = [
    (kind, name)
    for kind in (ModelOptions, ExportOptions, *FRONTENDS.options())
    for name, flag in kind.flags().items()
    if flag.form is None and hasattr(kind(), name)
]


@pytest.mark.parametrize(("kind", "name"), SWITCHES)
def test_a_switch_takes_none_for_its_default_and_nothing_by_its_truth(kind, name):
    assert getattr(kind(**{name: None}), name) is getattr(kind(), name)
    for value in (True, False, np.True_, np.False_, 1, 0):
        assert getattr(kind(**{name: value}), name) is bool(value)
    for value in ("no", "", [], 2, 0.0, np.array([True, False])):
        with pytest.raises(UsageError, match=f"{name} must be True or False"):
            kind(**{name: value})


def test_verify_none_verifies():
    assert convert(DEPLOY, WEIGHTS, verify=None).verification.output_errors


@pytest.mark.parametrize(
    ("call", "name"),
    [
        *(("graph_def_to_onnx_model", x) for x in ("verify", "verbose", "enforce_no_running")),
        *(("graph_def_to_onnx_graph", x) for x in ("enable_onnx_checker", "optimize")),
        *(("watch", "once"), ("SnapshotHook", "strict")),
        *(("save_traced", "verify"), ("convert_all", "verify")),
    ],
)
def test_the_switches_of_the_other_calls(tmp_path, call, name):
    given = [DEPLOY, tmp_path, "a", "b"][: 4 if call == "save_traced" else 2]
    given = [graph_def(op("Relu", "x", "y"))] if call.startswith("graph_def") else given
    with pytest.raises(UsageError, match=f"{name} must be True or False"):
        getattr(dragon_onnx, call)(*given, **{name: "no"})
