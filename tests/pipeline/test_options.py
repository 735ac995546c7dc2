"""A wrong argument to the library is a UsageError that names it."""

import inspect

import pytest

from dragon_onnx import UsageError, convert
from dragon_onnx.pipeline.options import ExportOptions, ModelOptions, split_options
from tests.support.models import DEPLOY, WEIGHTS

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
    assert defaults.keys() == ModelOptions.flags().keys() | ExportOptions.flags().keys()
    assert list(map(vars, split_options(defaults))) == [vars(ModelOptions()), vars(ExportOptions())]
    assert [name for name in defaults if f"    {name}: " not in convert.__doc__] == []
