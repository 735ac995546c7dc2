"""Real Dragon 0.3.0, in this process. Expected values are Dragon's own."""

import functools
import subprocess
import sys

import numpy as np
import onnx
import pytest

import dragon_onnx
from dragon_onnx import ModelError, VerificationError
from tests.support.frameworks import needs_dragon
from tests.support.models import EXAMPLES, uniform
from tests.support.operators import assert_same, run_onnx

pytestmark = needs_dragon

X = uniform(2, 3, 8, 8)
WORKSPACES = []  # Dragon crashes if a tensor is collected after its workspace


@pytest.fixture
def dragon():
    import dragon

    WORKSPACES.append(dragon.Workspace())
    with WORKSPACES[-1].as_default():
        yield dragon


@pytest.fixture
def torch(dragon):
    from dragon.vm import torch

    return torch


@pytest.fixture
def module(torch):
    nn = torch.nn

    class Small(nn.Module):
        def __init__(self):
            super().__init__()
            self.body = nn.Sequential(
                nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(inplace=True), nn.MaxPool2d(2, 2)
            )
            self.head = nn.Linear(36, 5)

        def forward(self, x):
            return self.head(self.body(x).permute(0, 2, 3, 1).reshape(-1, 36) * 2)

    small = Small()
    small(torch.tensor(X * 3))  # moves the running statistics
    return small.eval()


def output_of(module, torch, x):
    return module(torch.tensor(x)).numpy().copy()


@pytest.fixture
def redirected(monkeypatch):
    from dragon.vm.onnx.core.frontend import native, torch

    for frontend in (native, torch):
        monkeypatch.setattr(
            frontend, "graph_def_to_onnx_model", dragon_onnx.graph_def_to_onnx_model
        )


def ends_of(path):
    graph = onnx.load(path).graph
    return [info.name for info in (*graph.input, *graph.output)]


def test_torch_onnx_export_through_us(redirected, module, torch, tmp_path):
    path, other = str(tmp_path / "m.onnx"), uniform(5, 3, 8, 8)
    torch.onnx.export(
        module, torch.tensor(X), path, ["x"], ["y"], {"x": (None, 3, 8, 8)}, opset_version=13
    )
    assert ends_of(path) == ["x", "y"]
    assert_same(run_onnx(path, other)[0], output_of(module, torch, other))


def test_dicts_and_repeats_among_the_ends(redirected, torch, tmp_path):
    class Ends(torch.nn.Module):
        def forward(self, inputs):
            y = torch.nn.functional.tanh(inputs["x"])
            return {"y": y, "again": y}

    path = str(tmp_path / "m.onnx")
    torch.onnx.export(Ends(), {"x": torch.tensor(X)}, path)
    assert ends_of(path) == ["x", "y", "again"]
    for actual in run_onnx(path, X * 2):
        assert_same(actual, np.tanh(X * 2))


def test_eager_export_through_us(redirected, dragon, tmp_path):
    def function(x):
        return dragon.nn.softmax(dragon.reshape(x + 1, (2, -1)) @ weights, axis=1)

    x, weights = dragon.constant(X), dragon.constant(uniform(192, 3))
    with dragon.onnx.record():
        dragon.onnx.export(x, function(x), str(tmp_path / "m.onnx"))
    assert_same(run_onnx(tmp_path / "m.onnx", -X)[0], function(dragon.constant(-X)).numpy())


def test_graph_mode_export_through_us(redirected, dragon, tmp_path):
    """Its intermediates are empty after the run, and its outputs are listed twice."""
    with dragon.graph_mode():
        x = dragon.constant(X, symbolic=True)
        flat = dragon.math.exp(dragon.flatten(x) * 0.5)
        outputs = {"sum": dragon.math.sum(flat), "back": dragon.reshape(flat, dragon.shape(x))}
        dragon.onnx.export({"x": x}, outputs, str(tmp_path / "m.onnx"))
    assert ends_of(tmp_path / "m.onnx") == ["x", "sum", "back"]
    for actual, expected in zip(run_onnx(tmp_path / "m.onnx", X), outputs.values()):
        assert_same(actual, np.asarray(expected.numpy()), 1e-4)


def test_a_python_plugin_is_traced_beside_the_real_dragon(dragon, tmp_path, monkeypatch):
    from dragon.vm.onnx.core.frontend import native

    (tmp_path / "doubling.py").write_text(
        "import dragon\nclass Op:\n    def forward(self, inputs, outputs):\n"
        "        ws = dragon.get_workspace()\n"
        "        y = ws.get_tensor(inputs[0]).ToNumpy() * float(self.kwargs_str)\n"
        "        ws.create_tensor(outputs[0]).FromNumpy(y, True)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(
        native,
        "graph_def_to_onnx_model",
        functools.partial(dragon_onnx.graph_def_to_onnx_model, python_path=[]),
    )
    with dragon.graph_mode():
        x = dragon.constant(X, symbolic=True)
        y = dragon.python_plugin([x], "doubling", "Op", kwargs_str="2")
        dragon.onnx.export(x, y, str(tmp_path / "m.onnx"))
    assert_same(run_onnx(tmp_path / "m.onnx", X)[0], y.numpy())
    assert_same(run_onnx(tmp_path / "m.onnx", -X)[0], -y.numpy())
    assert sys.modules["dragon"] is dragon


def test_export_module(module, torch, tmp_path):
    result = dragon_onnx.export_module(
        module, torch.tensor(X), tmp_path / "m.onnx", dynamic_axes={"input": {0: "n"}}
    )
    assert result.inputs["input"].shape == ("n", 3, 8, 8)
    other = uniform(7, 3, 8, 8)
    assert_same(run_onnx(result.output, other)[0], output_of(module, torch, other))


def test_export_module_takes_an_eager_function_and_arrays(dragon):
    def function(table, indices):
        total = dragon.zeros((3, 4))
        total += dragon.gather([table, indices])
        return {"total": total, "top": dragon.math.argmax(total, axis=1)}

    table, indices = uniform(5, 4), np.int64([4, 0, 2])
    result = dragon_onnx.export_module(function, (table, indices))
    total, top = run_onnx(result.model, -table, indices)
    assert list(result.outputs) == ["total", "top"]
    assert_same(total, -table[indices])
    assert_same(top, total.argmax(1))


def test_export_module_catches_what_python_computed(torch):
    def frozen_value(x):
        return x * float(x.numpy().max())

    def frozen_size(x):
        return x / x.size(0)

    for function, axes in ((frozen_value, None), (frozen_size, {"input": [0]})):
        with pytest.raises(VerificationError, match="Dragon's own"):
            dragon_onnx.export_module(function, torch.tensor(X), dynamic_axes=axes)


def test_a_saved_trace_converts_without_dragon(module, torch, tmp_path, command):
    graph, weights = tmp_path / "graph.pbtxt", tmp_path / "weights.npz"
    dragon_onnx.save_traced(module, X, graph, weights)
    assert command("convert", graph, weights, "-o", tmp_path / "m.onnx").status == 0
    assert_same(run_onnx(tmp_path / "m.onnx", -X)[0], output_of(module, torch, -X))
    torch.save(module.state_dict(), str(tmp_path / "checkpoint.pkl"))
    with pytest.raises(ModelError, match=r"attribute path.*save_traced"):
        dragon_onnx.convert(graph, tmp_path / "checkpoint.pkl", inputs={"input": X.shape})


def test_the_hook_in_a_training_loop(module, dragon, torch, tmp_path):
    dragon_onnx.save_traced(module, X, tmp_path / "small.pbtxt", tmp_path / "first.npz")
    hook = dragon_onnx.SnapshotHook(
        tmp_path / "small.pbtxt", tmp_path, every=2, strict=True, inputs={"input": X.shape}
    )
    optimizer, labels = (
        torch.optim.SGD(module.parameters(), lr=0.05),
        torch.tensor(np.int64([1, 3])),
    )
    expected = {}
    for iteration in range(1, 7):
        torch.nn.functional.cross_entropy(module.train()(torch.tensor(X)), labels).backward()
        optimizer.step()
        optimizer.zero_grad()
        if path := hook(iteration, dragon.get_workspace()):
            expected[path] = output_of(module.eval(), torch, -X)
    assert [path.name for path in expected] == [f"small_iter_{n}.onnx" for n in (2, 4, 6)]
    assert np.ptp(list(expected.values()), axis=0).max() > 0.01
    for path, values in expected.items():
        assert_same(run_onnx(path, -X)[0], values, 1e-4)


def test_the_example_runs(tmp_path):
    subprocess.run(
        [sys.executable, EXAMPLES / "live_dragon" / "export_both_ways.py", tmp_path], check=True
    )
    dragon_onnx.convert(tmp_path / "graph.pbtxt", tmp_path / "weights.npz", tmp_path / "later.onnx")
    first, *others = (
        run_onnx(tmp_path / f"{name}.onnx", X)[0] for name in ("module", "redirected", "later")
    )
    for other in others:
        assert_same(other, first)
