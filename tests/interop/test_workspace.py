import pickle
import threading
from types import SimpleNamespace

import numpy as np
import pytest

from dragon_onnx import ModelError, UsageError
from dragon_onnx import workspace as ws
from tests.support.models import CASES, graph_def, op
from tests.support.operators import assert_same, f32


@pytest.fixture(autouse=True)
def fresh():
    with ws.Workspace().as_default() as workspace:
        yield workspace


@pytest.mark.parametrize(
    ("tensor", "values", "dtype", "expected"),
    [
        ("x", [1, 2], None, "float32"),
        ("x", True, None, "float32"),
        ("x", np.float64(1), None, "float32"),
        ("x", np.zeros(()), None, "float64"),
        ("x", np.zeros(2), "int8", "int8"),
        (SimpleNamespace(name="x", dtype="int64"), np.zeros(2), "int8", "int64"),
    ],
)
def test_fed_type_follows_dragons_rule(tensor, values, dtype, expected):
    ws.FeedTensor(tensor, values, dtype=dtype)
    assert (ws.FetchTensor("x").dtype, ws.FetchTensor("x").shape) == (expected, np.shape(values))


def test_feeding_and_fetching_copy():
    values = f32([1, 2])
    ws.FeedTensor("x", values)
    values[0] = ws.FetchTensor("x")[1] = 9
    assert ws.FetchTensor("x").tolist() == [1, 2]


def test_errors_are_exceptions():
    ws.CreateTensor("empty")
    assert ws.HasTensor("empty")
    with pytest.raises(UsageError, match="no value"):
        ws.FetchTensor("empty")
    with pytest.raises(UsageError, match="Did you mean 'empty'"):
        ws.FetchTensor("emptx")
    with pytest.raises(TypeError, match="complex"):
        ws.FeedTensor("x", np.zeros(1, complex))
    with pytest.raises(TypeError, match="format"):
        ws.Snapshot([], "x", format="json")
    with pytest.raises(UsageError, match="inside as_default"):
        ws.reset_default_workspace()


def test_defaults_nest_and_belong_to_their_thread(fresh):
    seen = []
    with ws.Workspace().as_default() as inner:
        ws.FeedTensor("x", 1)
        thread = threading.Thread(target=lambda: seen.append(ws.get_default_workspace()))
        thread.start()
        thread.join()
    assert seen[0] not in (inner, fresh)
    assert inner.HasTensor("x")
    assert not ws.HasTensor("x")
    assert fresh.merge_from(inner).FetchTensor("x") == 1


def test_run_graph_feeds_runs_and_keeps_results():
    graph = graph_def(op("Mul", "x w", "y"), op("Relu", "y", "y"), op("Add", "y w", "z"))
    with pytest.raises(ModelError, match="'x', 'w'"):
        ws.CreateGraph(graph)
    ws.CreateTensor("x")
    ws.FeedTensor("w", [2, 3])
    name = ws.CreateGraph(graph)
    with pytest.raises(ModelError, match="'x'"):
        ws.RunGraph(name)
    assert ws.RunGraph(name, (["x"], [[1, -1]])) is None
    assert ws.FetchTensor("z").tolist() == [4, 3]
    assert ws.RunGraph(name, (["x"], [[0, 1]]), ["z"]).tolist() == [2, 6]
    assert [x.tolist() for x in ws.RunGraph(name, outputs=["y", "z"])] == [[0, 3], [2, 6]]
    with pytest.raises(RuntimeError):
        ws.RunGraph(name, (["x"], []))


@pytest.mark.parametrize("kind", ["pickle", "npz", "caffe"])
def test_a_snapshot_comes_back_whole(kind, tmp_path):
    arrays = {"a/b/param:0": f32([[1, 2], [3, 4]]), "a/b/param:1": f32(5)}
    if kind != "caffe":
        arrays |= {"file": np.arange(3), "float32(2.0)": np.zeros((0, 2), np.float16)}
    for name, array in arrays.items():
        ws.FeedTensor(name, array)
    ws.Snapshot(arrays, "s", prefix=f"{tmp_path}/new/", format=kind)
    with ws.Workspace().as_default():
        ws.Restore(tmp_path / "new" / "s.bin", format=kind)
        for name, array in arrays.items():
            assert_same(ws.FetchTensor(name), array)


def test_restore_feeds_only_names_that_exist(tmp_path):
    (tmp_path / "s.bin").write_bytes(pickle.dumps({"a": f32([1]), "b": f32([2])}))
    ws.CreateTensor("a")
    ws.Restore(tmp_path / "s.bin")
    assert (ws.FetchTensor("a").tolist(), ws.HasTensor("b")) == ([1], False)


def test_restore_reads_python_2s_pickles(fresh):
    path = CASES / "dragon2019" / "weights-python2" / "weights.bin"
    ws.Restore(path)
    for name, array in pickle.loads(path.read_bytes(), encoding="latin1").items():
        assert_same(ws.FetchTensor(name), array)


def test_dragons_assertion_errors_are_kept(tmp_path):
    with pytest.raises(AssertionError, match="No such file"):
        ws.Restore(tmp_path / "absent.bin")
    with ws.Workspace().as_default(), pytest.raises(AssertionError, match="cannot be reset"):
        ws.reset_default_workspace()
