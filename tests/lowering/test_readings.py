import numpy as np
import pytest

from dragon_onnx import ModelError, convert
from dragon_onnx.core.errors import problems_of, question
from dragon_onnx.core.graph import FLOAT, Tensor, constant
from dragon_onnx.core.sizes import SymbolicDim
from dragon_onnx.lowering.readings import lower_each
from dragon_onnx.lowering.source import Log
from dragon_onnx.ops.creation import Sizes
from dragon_onnx.ops.elementwise import Identity, add, apply
from dragon_onnx.ops.equivalence import same_graph
from tests.support.models import layer, write_net

X = Tensor((2,), FLOAT, "x")


def test_graphs_are_the_same_by_their_operators_and_values():
    def shifted(x, by):
        return add(apply("Exp", x), constant(np.float32([by, np.nan])))

    assert same_graph(shifted(X, 1), shifted(Identity()(X), 1))
    assert not same_graph(shifted(X, 1), shifted(X, 2))
    assert not same_graph(apply("Exp", X), apply("Log", X))
    assert not same_graph(Tensor((2,), FLOAT), Tensor((2,), FLOAT))


def test_free_sizes_that_are_equal_only_for_now_differ():
    size = SymbolicDim(2, "axis", (X, 0))
    assert same_graph(Sizes((size + 2,))(), Sizes((size + 2,))())
    assert not same_graph(Sizes((size + 2,))(), Sizes((size * 2,))())


def test_large_weights_that_stay_in_their_file_are_compared():
    a, b = (Tensor((2,), FLOAT, constant=True, stored=np.float32([n, n])) for n in (1, 2))
    assert not same_graph(a, b)


def lowered(names, **more):
    def lower(name, log):
        if name == "refused":
            raise ModelError("no")
        return [apply(name, X)]

    def ask(names):
        return question("which?", "Say.", [{"fork": name} for name in names])

    return [name for name, _ in lower_each(names, lower, ask, Log(), **more)]


def candidates(function, *arguments):
    with pytest.raises(ModelError) as refusal:
        function(*arguments)
    return list(problems_of(refusal.value)[0].candidates)


def test_a_question_is_asked_only_if_the_readings_differ():
    assert lowered(["Exp", "Exp"]) == ["Exp", "Exp"]
    assert lowered(["refused", "Exp"], rules_out=lambda error: True) == ["Exp"]
    assert candidates(lowered, ["Exp", "Exp", "Log"]) == [{"fork": "Exp"}, {"fork": "Log"}]
    assert candidates(lowered, ["Exp", "refused"]) == [{"fork": "Exp"}, {"fork": "refused"}]
    assert candidates(lowered, ["refused", "refused"]) == []


def test_the_candidates_of_a_refusal_are_options_that_convert(tmp_path):
    net = write_net(tmp_path, (1, 2, 3, 3), layer("y", "HardSigmoid", "data"))[0]
    [options] = candidates(convert, net)
    assert convert(net, **options).verification
