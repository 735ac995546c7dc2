"""An old architecture that is still JSON, but has a wrong value, converts or is refused clearly."""

import copy
import random

import pytest

from dragon_onnx import ModelError, convert
from tests.formats.damage import convert_or_refuse
from tests.frontends.keras.edited import Edited

pytestmark = pytest.mark.slow

WRONG = [None, 0, -1, 7, 2**40, 0.5, True, "", "th", "cos", [], [0], [1, 2, 3], [[1], None], {}]
SAMPLES = [
    "keras-old/k1-batchnorm-modes",
    "keras-old/k1-gates",
    "keras-old/k1-merge-functional",
    "keras-old/k1-merge-sequential",
    "keras-old/k1-theano-convnet",
    "keras-old/k1-theano-deconvolution",
    "keras-releases/pictures-0.3.3-theano",
]


def places(value):
    """Yield each list or dict within, with each of its keys that Keras reads to predict."""
    if isinstance(value, list | dict):
        for key in range(len(value)) if isinstance(value, list) else value:
            if not str(key).endswith(("regularizer", "constraint", "init", "trainable")):
                yield value, key
                yield from places(value[key])


@pytest.mark.parametrize("sample", SAMPLES)
def test_a_wrong_value(sample, tmp_path):
    model, chance = Edited(sample, tmp_path), random.Random(sample)
    original, converted = model.config, []
    for _ in range(50):
        model.config = copy.deepcopy(original)
        holder, key = chance.choice(list(places(model.config)))
        if chance.random() < 0.2:
            del holder[key]
        else:
            holder[key] = chance.choice(WRONG)
        converted.append(convert_or_refuse(model.files, {}))
    assert not all(converted)


def test_merges_nested_beyond_the_limit_are_refused(tmp_path):
    model = Edited("keras-old/k1-merge-sequential", tmp_path)
    merge = model.first("Merge")
    for _ in range(40):
        inner = {"class_name": "Sequential", "config": [copy.deepcopy(merge)]}
        merge["config"]["layers"][0] = inner
    with pytest.raises(ModelError, match="nested deeper than the limit"):
        convert(*model.files)
