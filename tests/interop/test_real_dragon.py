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

pytestmark = [pytest.mark.slow, needs_dragon]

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
        return dragon.nn.softmax(dragon.reshape(x + x, (2, -1)) @ weights, axis=1)

    x, weights = dragon.constant(X), dragon.constant(uniform(192, 3))
    weights.requires_grad = True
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


def test_a_python_plugin_is_traced_beside_the_real_dragon(dragon, tmp_path, monkeypatch, request):
    from dragon.vm.onnx.core.frontend import native

    (tmp_path / "doubling.py").write_text(
        "import dragon\nclass Op:\n    def forward(self, inputs, outputs):\n"
        "        ws = dragon.get_workspace()\n"
        "        y = ws.get_tensor(inputs[0]).ToNumpy() * float(self.kwargs_str)\n"
        "        ws.create_tensor(outputs[0]).FromNumpy(y, True)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    request.addfinalizer(lambda: sys.modules.pop("doubling", None))  # Dragon itself imports it
    monkeypatch.setattr(
        native,
        "graph_def_to_onnx_model",
        functools.partial(dragon_onnx.graph_def_to_onnx_model, python_path=tmp_path),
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


def with_free_batch(function, torch, how, folder):
    free = {"dynamic_axes": {"input": [0]}}
    if how == "export_module":
        return dragon_onnx.export_module(function, torch.tensor(X), **free).model
    dragon_onnx.save_traced(function, torch.tensor(X), folder / "g.pbtxt", folder / "w.npz")
    return dragon_onnx.convert(folder / "g.pbtxt", folder / "w.npz", **free).model


def overwriting(torch, x):
    copied, cleared = torch.empty(1), x * 2
    return copied.copy_(x) + cleared.zero_() + x


def with_collected_weight(torch, x):
    y = (x * torch.tensor(X[0, 0])).detach()
    return y + torch.tensor(X[1, 1])


FUNCTIONS = {
    "view": lambda torch, x: x.view(x.size(0), -1),
    "numel": lambda torch, x: x.view(x.numel() // 8, 8),
    "slices": lambda torch, x: x[: x.shape[0] // 2] + x[x.size(0) - 1],
    "pad": lambda torch, x: torch.nn.functional.pad(x, (0, 4 - x.size(0) % 4)),
    "positions": lambda torch, x: x + torch.arange(x.size(0), dtype="float32").view(-1, 1, 1, 1),
    "mask": lambda torch, x: torch.ones(x.size(0), x.size(0)).tril() @ x.flatten(1),
    "negative-size": lambda torch, x: x[: (x.size(0) - 6) // 2 + 3],
    "overwriting": overwriting,
    "collected-weight": with_collected_weight,
}


@pytest.mark.parametrize("how", ["export_module", "save_traced"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_trace_holds_for_another_batch(torch, tmp_path, how, name):
    function, other = functools.partial(FUNCTIONS[name], torch), uniform(5, 3, 8, 8)
    model = with_free_batch(function, torch, how, tmp_path)
    assert_same(run_onnx(model, other)[0], output_of(function, torch, other))
    assert type(torch.tensor(X).size(0)) is int


def test_attention_with_free_sizes(torch):
    encoder, other = torch.nn.TransformerEncoder(8, 2, 1, 16).eval(), uniform(6, 5, 8)
    result = dragon_onnx.export_module(encoder, uniform(3, 2, 8), dynamic_axes={"input": [0, 1]})
    assert_same(run_onnx(result.model, other)[0], output_of(encoder, torch, other), 1e-4)


@pytest.mark.parametrize("is_graph", [False, True])
def test_sizes_in_eager_and_graph_functions(dragon, is_graph):
    if is_graph:
        function = dragon.function(lambda x: dragon.reshape(dragon.flatten(x) * 2, dragon.shape(x)))
    else:
        function = lambda x: dragon.reshape(dragon.flatten(x) * 2, x.shape)  # noqa: E731
    result = dragon_onnx.export_module(function, X, dynamic_axes={"input": [0]})
    other = uniform(5, 3, 8, 8)
    assert_same(run_onnx(result.model, other)[0], other * 2)


def test_a_module_in_training_is_exported_for_testing_and_left_alone(module, torch):
    expected = output_of(module, torch, -X)
    module.train().head.eval()
    result = dragon_onnx.export_module(module, X)
    assert (module.body.training, module.head.training) == (True, False)
    assert_same(run_onnx(result.model, -X)[0], expected)
    assert_same(output_of(module.eval(), torch, -X), expected)


def copying(torch, x):
    return torch.empty(2, 3, 8, 8).copy_(x) + x


UNRECORDED = {
    "copy": (copying, None),
    "numpy alone": (lambda torch, x: torch.tensor(np.exp(x.numpy())) + 1, None),
    "numpy beside": (lambda torch, x: x * float(x.numpy().max()), None),
    "view": (lambda torch, x: x.view(x.size(0), -1), [(None, 3, 8, 8)]),
    "size as a number": (lambda torch, x: x / x.size(0), [(None, 3, 8, 8)]),
}


@pytest.mark.parametrize("name", UNRECORDED)
def test_what_torch_onnx_export_misses_is_refused(redirected, torch, tmp_path, name):
    function, shapes = UNRECORDED[name]
    with pytest.raises(VerificationError, match="export_module"):
        torch.onnx.export(
            functools.partial(function, torch),
            torch.tensor(X),
            str(tmp_path / "m.onnx"),
            input_shapes=shapes,
        )
    assert not list(tmp_path.iterdir())


EAGER = {
    "array": (lambda dragon, x: x + dragon.constant(np.exp(x.numpy())), None),
    "number": (lambda dragon, x: x * float(x.numpy().max()), None),
    "round number": (lambda dragon, x: x * float(x.numpy().argmax()), None),
    "array that is kept": (
        lambda dragon, x: x + vars(x).setdefault("kept", dragon.constant(x.numpy() * 2)),
        None,
    ),
    "dynamic axis": (lambda dragon, x: x / x.shape[0], [(None, 3, 8, 8)]),
}


@pytest.mark.parametrize("name", EAGER)
def test_an_eager_recording_that_cannot_be_checked_is_refused(redirected, dragon, tmp_path, name):
    (function, shapes), x = EAGER[name], dragon.constant(X)
    with dragon.onnx.record(), pytest.raises(ModelError, match="export_module"):
        dragon.onnx.export(x, function(dragon, x), str(tmp_path / "m.onnx"), input_shapes=shapes)


def test_an_eager_recording_is_compared_with_its_results(redirected, dragon, tmp_path):
    x = dragon.constant(X)
    with dragon.onnx.record():
        y = x + x
        y.numpy()[...] *= 2
        with pytest.raises(VerificationError, match="Dragon's own"):
            dragon.onnx.export(x, y, str(tmp_path / "m.onnx"))


def test_save_traced_checks_the_trace_and_keeps_no_example(torch, tmp_path):
    paths = tmp_path / "g.pbtxt", tmp_path / "w.npz"
    with pytest.raises(VerificationError, match="NumPy"):
        dragon_onnx.save_traced(lambda x: x * float(x.numpy().max()), torch.tensor(X), *paths)
    assert not list(tmp_path.iterdir())
    dragon_onnx.save_traced(lambda x: x / x.size(0), torch.tensor(X), *paths)
    assert X.tobytes()[:16] not in paths[1].read_bytes()
    wider = dragon_onnx.convert(*paths, dynamic_axes={"input": [3]}).model
    assert_same(run_onnx(wider, X[..., :5])[0], X[..., :5] / 2)
    for options in ({"dynamic_axes": {"input": [0]}}, {"inputs": {"input": (4, 3, 8, 8)}}):
        with pytest.raises(ModelError, match="axis 0 of the input 'input'"):
            dragon_onnx.convert(*paths, **options)


def test_a_cut_or_preprocessed_module_is_still_compared(torch):
    with pytest.raises(VerificationError, match="Dragon's own"):
        dragon_onnx.export_module(lambda x: x * float(x.numpy().max()), torch.tensor(X), scale=2)


def test_dragons_faulty_clip_is_refused(torch):
    with pytest.raises(ModelError, match="Use Maximum and Minimum"):
        dragon_onnx.export_module(lambda x: x.clamp(-0.5, 0.5), torch.tensor(X))


def test_reshaping_in_place_through_dragons_export(redirected, torch, tmp_path):
    def function(x):
        return x.unsqueeze_(0) + torch.tensor(X[0, 0]).reshape_(1, 8, 8)

    path = str(tmp_path / "m.onnx")
    with pytest.raises(ModelError, match="input_shapes"):
        torch.onnx.export(function, torch.tensor(X), path)
    torch.onnx.export(function, torch.tensor(X), path, input_shapes=[X.shape])
    assert_same(run_onnx(path, -X)[0], output_of(function, torch, -X))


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
