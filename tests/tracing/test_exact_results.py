"""Traced code where the obvious ONNX form gives other numbers than NumPy."""

import numpy as np
import pytest

from dragon_onnx import ModelError, VerificationError, convert
from tests.support.models import layer, uniform, write_net
from tests.support.operators import assert_same, export, f32, run_onnx
from tests.support.tracing import assert_traces, traced_graph

AWKWARD = f32([[1, np.nan, np.inf, 0.5], [np.nan, 2, np.nan, -1], [0.3, -0.7, 3, -np.inf]])
TENTHS = f32([[1, 0.5, -0.7, 0.3], [2, -2, 1e4, 0], [0.9, 0.6, -0.3, 7]])
BY_VALUE = {
    "floor division": lambda np, x: x // np.float32(0.1),
    "remainder": lambda np, x: x % np.float32(-0.1),
    "fmod": lambda np, x: np.fmod(x, np.float32(0.1)),
    "max": lambda np, x: x.max(1),
    "min": lambda np, x: x.min(0),
    "argmax": lambda np, x: x.argmax(1),
    "argmin": lambda np, x: x.argmin(1),
    "sort": lambda np, x: np.sort(x, 1),
    "argsort": lambda np, x: np.argsort(x, 1, kind="stable"),
    "maximum": lambda np, x: np.maximum(x, x[::-1]),
    "clip": lambda np, x: x.clip(0, 1),
    "log1p": lambda np, x: np.log1p(np.abs(x)),
}


@pytest.mark.parametrize("name", BY_VALUE)
def test_tenths_infinities_and_nan(name):
    assert_traces(BY_VALUE[name], TENTHS, then=[AWKWARD])


BY_SIZE = {
    "negative floor division": lambda np, x: x + (x.shape[1] - 12) // 2,
    "negative remainder": lambda np, x: x + (x.shape[1] - 12) % 5,
    "a window beyond the end": lambda np, x: x[:, :5] / x[:, :5].shape[1],
    "a window before the start": lambda np, x: x[:, -5:].reshape(-1, x[:, -5:].shape[1]),
}


@pytest.mark.parametrize("name", BY_SIZE)
def test_a_short_axis(name):
    assert_traces(BY_SIZE[name], uniform(2, 16), free=True, then=[uniform(2, 3)])


def through_a_reshape(np, x):
    y = x * 2
    y.transpose(1, 0, 2).reshape(-1)[0] = 7
    return y


@pytest.mark.parametrize("batch", [1, 2])
def test_a_write_through_a_view_that_depends_on_the_batch_is_refused(batch):
    with pytest.raises(ModelError, match="at some sizes"):
        traced_graph(through_a_reshape, uniform(batch, 3, 2), free=[0])


def test_such_a_reshape_can_be_written_if_its_source_is_not_read_again():
    def function(np, x):
        rows = (x * 2).transpose(0, 2, 1).reshape(-1, 3)
        rows[:, 0] = 7
        return rows.sum() + x

    assert_traces(function, uniform(2, 3, 2), free=[0], then=[uniform(1, 3, 2)])


def test_squeezing_a_free_axis_is_refused():
    with pytest.raises(ModelError, match="squeeze"):
        traced_graph(lambda np, x: np.squeeze(x), uniform(2, 3), free=[0])


LAYER = """\
import caffe
import numpy as np

history = []

class Layer(caffe.Layer):
    calls, best = 0, -9

    def reshape(self, bottom, top):
        top[0].reshape(*bottom[0].shape)

    def forward(self, bottom, top):
        x = bottom[0].data
        {}
"""


def converted(folder, line, shape=(2, 2), **options):
    (folder / "mine.py").write_text(LAYER.format(line))
    own = layer("y", "Python", "data", settings='python_param { module: "mine" layer: "Layer" }')
    return convert(*write_net(folder, shape, own), python_path=folder, **options)


MEMORIES = {
    "best": "top[0].data[...] = self.best = np.maximum(self.best, x)",
    "calls": "self.calls += 1; top[0].data[...] = x * self.calls",
    "history": "history.append(x.copy()); top[0].data[...] = history[0]",
}


@pytest.mark.parametrize("name", MEMORIES)
def test_a_layer_with_a_memory_is_refused_unless_each_call_is_the_first(name, tmp_path):
    with pytest.raises(ModelError, match=f"keeps '{name}' between calls"):
        converted(tmp_path, MEMORIES[name])
    x = uniform(2, 2)
    assert_same(run_onnx(converted(tmp_path, MEMORIES[name], stateless=True).model, x)[0], x)


def test_what_a_layer_keeps_only_for_backward_does_no_harm(tmp_path):
    line = "self.calls += 1; self.mask = x > 0; top[0].data[...] = x * self.mask"
    assert_same(run_onnx(converted(tmp_path, line).model, f32([[1, -2]] * 2))[0], f32([[1, 0]] * 2))


@pytest.mark.parametrize("steps", ["(np.exp(x) * 5000).astype(int) % 2", "np.argsort(x.ravel())"])
def test_values_that_jump_the_other_way_by_rounding_are_no_fault(steps, tmp_path):
    converted(tmp_path, f"top[0].data.flat = {steps}", (100, 500))


def test_a_few_values_that_differ_otherwise_are_a_fault(tmp_path):
    line = "top[0].data[...] = np.floor(x * 8); top[0].data[0, 0] += type(x) is np.ndarray"
    with pytest.raises(VerificationError):
        converted(tmp_path, line, (100, 500))


def test_a_blob_keeps_its_diff_and_its_values_when_it_shrinks(tmp_path):
    line = "top[0].diff[...] = x; top[0].data[...] = top[0].diff; top[0].reshape(3)"
    assert_same(run_onnx(converted(tmp_path, line).model, f32([[1, 2], [3, 4]]))[0], f32([1, 2, 3]))


@pytest.mark.parametrize(
    ("name", "power"),
    [("log2", lambda n: 2**n), ("log10", lambda n: 10**n), ("cbrt", lambda n: n**3)],
)
def test_whole_roots_and_logarithms_are_exact(name, power):
    x = f32([power(n) for n in range(31)])
    model = export(traced_graph(lambda np, x: getattr(np, name)(x), x))
    assert run_onnx(model, x)[0].tolist() == list(range(31))


def test_signed_bounds_for_unsigned_values_are_refused():
    with pytest.raises(ModelError, match="signed bounds"):
        traced_graph(lambda np, x: np.clip(x.astype(np.uint8), np.int16(-1), np.int16(9)), TENTHS)


def test_crossed_bounds_of_clip_are_refused():
    with pytest.raises(ModelError, match="bounds are crossed"):
        traced_graph(lambda np, x: np.clip(x, 1, -1), TENTHS)


def test_a_reflection_may_be_wider_than_its_axis():
    assert_traces(lambda np, x: np.pad(x, ((1, 7), (0, 2)), "reflect"), TENTHS)


def test_a_product_of_integers_wraps_around():
    assert_traces(lambda np, x: np.prod(x * 1000, 1, dtype=np.int32), TENTHS[::2])


@pytest.mark.parametrize("dtype", ["uint8", "int64", "bool"])
def test_integers_are_finite(dtype):
    assert_traces(lambda np, x: np.isfinite(x), np.arange(3).astype(dtype))
