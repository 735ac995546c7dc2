"""How an export is judged in a toolchain. The toolchains here are mocks."""

import socket
import sys
from dataclasses import replace

import numpy as np
import pytest

from dragon_onnx import UsageError, VerificationError, convert
from dragon_onnx.export.targets import mnn
from dragon_onnx.export.targets.base import Target, Toolchain
from dragon_onnx.verify import toolchain
from tests.support.models import layer, uniform, write_net

ARG_MAX = layer("y", "ArgMax", "data", settings="argmax_param { axis: 1 }")


def mock(runs):
    """Compute MOCK_RESULT of x, the input as float16, after running the statement MOCK_FIRST."""
    import os
    from pathlib import Path

    import numpy as np

    exec(os.environ["MOCK_FIRST"])
    Path("model.mock").write_text("built")
    results = []
    for feeds, expected in runs:
        given = {"np": np, "x": feeds["data"].astype(np.float16), "right": expected["y"]}
        results.append([np.float32(y) for y in eval(f"[{os.environ['MOCK_RESULT']}]", given)])
    port = {"name": "port", "shape": (1,), "dtype": "float16", "layout": ""}
    return "Mock 1.0", [port], [port], results


def power(name, bottom, settings):
    return layer(name, "Power", bottom, settings=f"power_param {{ {settings} }}")


@pytest.fixture
def export(tmp_path, monkeypatch):
    def run(result, *layers, first="", shape=(1, 8, 4, 4), sample=None, **options):
        mocked = Toolchain(mock, ("numpy",), "Install the mock.", (".mock",), "float16", 2e-2)
        mocked = replace(mocked, **options.pop("toolchain", {}))
        monkeypatch.setattr(mnn, "TARGET", Target("mnn", "Mock", toolchain=mocked))
        monkeypatch.setenv("MOCK_FIRST", first)
        monkeypatch.setenv("MOCK_RESULT", result)
        files = write_net(tmp_path, shape, *(layers or [layer("y", "TanH", "data")]))
        if sample is not None:
            options["samples"] = {"data": sample}
        return convert(*files, tmp_path / "m.onnx", target="mnn", **options).target

    return run


@pytest.fixture
def failure(export, tmp_path):
    def run(*arguments, **options):
        with pytest.raises(VerificationError) as error:
            export(*arguments, **options)
        assert not list(tmp_path.glob("m.*"))
        return str(error.value)

    return run


def test_right_toolchain_passes_and_its_file_is_kept(export, tmp_path):
    result = export("np.tanh(x)")
    assert 0 < result.max_error < 1e-3
    assert (result.checked_in, result.runs, result.runs_set_aside) == ("Mock 1.0", 2, 0)
    assert (tmp_path / "m.mock").read_text() == "built"


@pytest.mark.parametrize(
    "result",
    [
        "np.tanh(x) * 1.05",
        "np.tanh(x) * np.nan",
        "np.tanh(x)[:, :4]",
        "np.where(abs(x) > 100, 0, np.tanh(x))",  # in one run of two
    ],
)
def test_wrong_toolchain_fails(failure, result):
    assert "Rounding to float16 does not explain that" in failure(result)


def test_float16_results_fail_a_toolchain_that_claims_float32(failure):
    strict = {"precision": "float32", "tolerance": 1e-4}
    assert "Rounding to float32 does not explain" in failure("np.tanh(x)", toolchain=strict)


def test_overflow_on_random_inputs_is_set_aside(export):
    result = export("x**4", power("y", "data", "power: 4"))
    assert (result.runs, result.runs_set_aside) == (2, 1)


def test_inputs_are_rescaled_until_a_run_tells(export, failure, tmp_path):
    net = power("y", "data", "power: 2 scale: 1000")
    assert "does not explain" in failure("(x * np.float16(1000)) ** 2 * 0.9", net)
    result = export("(x * np.float16(1000)) ** 2", net)
    assert 2 <= result.runs_set_aside < result.runs
    assert result.max_error < 2e-2


def test_nothing_passes_if_no_run_tells(failure):
    net = power("big", "data", "shift: 1e6"), power("y", "big", "power: 0.5")
    message = failure("np.sqrt(x + np.float16(1e6))", *net)
    assert "cannot be judged" in message
    assert "layer 'big'" in message
    assert "--sample" in message


def test_output_of_one_value_is_not_enough(failure):
    net = power("low", "data", "shift: -1.5"), layer("y", "ReLU", "low")
    assert "does not explain" in failure("x * 0", *net, scale=1 / 255)


def test_overflow_on_samples_fails_and_names_the_layer(failure):
    message = failure("x**4", power("y", "data", "power: 4"), sample=uniform(1, 8, 4, 4) * 255)
    assert "On your samples, values in layer 'y' (Power" in message
    assert "exceed float16's largest, 65504" in message
    assert "--scale" in message


def test_lost_digits_on_samples_fail(failure):
    sample = uniform(1, 8, 4, 4) + 1000
    message = failure("x - 1000", power("y", "data", "shift: -1000"), sample=sample)
    assert "needs more digits than float16 has" in message


def test_few_near_ties_may_flip(export, failure):
    sample = uniform(1, 2, 20, 20, low=1, high=2)
    sample[0, 0, 0, :8], sample[0, 1, 0, :8] = 1.5002, 1.5001
    options = {"shape": sample.shape, "sample": sample}
    assert "does not explain" in failure("x.argmin(1)[:, None]", ARG_MAX, **options)
    result = export("1 - x[:, ::-1].argmax(1)[:, None]", ARG_MAX, **options)
    assert (result.max_error, result.runs_set_aside) == (0, 0)


def test_flip_without_a_tie_fails(failure):
    sample = np.tile(np.float32([1.5, 1.2]).reshape(1, 2, 1, 1), (1, 1, 20, 20))
    one_flip = "np.arange(400).reshape(right.shape) == 7"
    assert "does not explain" in failure(one_flip, ARG_MAX, shape=sample.shape, sample=sample)


def test_sample_that_a_near_tie_decides_needs_another(export, failure):
    samples = np.float32([[1.5002, 1.5001], [1.1, 1.9]])
    last_best = "1 - x[:, ::-1].argmax(1)[:, None]"
    assert "rounding decides" in failure(last_best, ARG_MAX, shape=(1, 2), sample=samples[:1])
    result = export(last_best, ARG_MAX, shape=(1, 2), sample=samples)
    assert (result.max_error, result.runs_set_aside) == (0, 0)


@pytest.mark.parametrize(
    "first", ["raise ValueError('no such layer')", "print('no such layer'); os._exit(9)"]
)
def test_crash_is_reported_with_its_last_words(failure, first):
    message = failure("right", first=first)
    assert "Mock failed on the file" in message
    assert "no such layer" in message


def test_hang_is_ended(failure, monkeypatch):
    monkeypatch.setattr(toolchain, "MOST_SECONDS", 0.5)
    assert "did not finish" in failure("right", first="import time; time.sleep(600)")


def test_lost_output_or_file_fails(failure):
    assert "did not give every output" in failure("")
    assert "wrote nothing" in failure("right", toolchain={"suffixes": (".other",)})


def test_missing_toolchain_is_not_run(export, tmp_path):
    for missing in (
        {"toolchain": {"modules": ("no_such_mock",)}},
        {"first": "import no_such_mock"},
    ):
        result = export("right", **missing)
        assert (result.checked_in, result.max_error) == (None, None)
        assert "Install the mock." in result.not_run
        assert [x.name for x in tmp_path.glob("m.*")] == ["m.onnx"]


def test_named_python_must_have_the_toolchain(export):
    with pytest.raises(UsageError, match="cannot run Mock"):
        export("right", first="import no_such_mock", target_python=sys.executable)


def test_toolchain_cannot_connect(failure):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = server.getsockname()
        message = failure("right", first=f"import socket; socket.socket().connect({address})")
        assert "lets no toolchain use the network" in message
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
