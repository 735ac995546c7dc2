"""Verifying in OpenCV and OpenVINO as well."""

import re
import subprocess
import sys
from importlib.util import find_spec

import pytest

from dragon_onnx import UsageError, VerificationError, convert
from dragon_onnx.core.problems import Code
from dragon_onnx.verify.runtimes import RUNTIMES, base
from tests.support.dragon_graphs import op
from tests.support.models import ROOT

NET = """
input: "data" input_shape { dim: 2 dim: 3 dim: 4 dim: 5 }
layer { name: "first" type: "AbsVal" bottom: "data" top: "size" }
layer { name: "second" type: "TanH" bottom: "size" top: "bent" }
layer { name: "third" type: "Softmax" bottom: "bent" top: "shares" }
"""


def needing(name):
    return pytest.mark.skipif(not find_spec(RUNTIMES[name].module), reason=f"{name} is absent")


each_runtime = pytest.mark.parametrize(
    "name", [pytest.param(name, marks=needing(name)) for name in ("opencv", "openvino")]
)


@pytest.fixture
def net(tmp_path):
    (path := tmp_path / "net.prototxt").write_text(NET)
    return path


def replace_tanh(monkeypatch, name, other):
    """Make one runtime, and no other, see another operator in TanH's place."""
    module = sys.modules[type(RUNTIMES[name]).__module__]

    def changed(model):
        content, outputs = base.self_contained(model)
        return content.replace(b'"\x04Tanh', b'"\x04' + other), outputs

    monkeypatch.setattr(module, "self_contained", changed)


@each_runtime
@pytest.mark.parametrize("external", [False, True])
def test_the_result_lists_the_runtime(name, external, tmp_path):
    folder = ROOT / "tests/conformance/keras/keras3_text_lstm"
    if not find_spec("h5py"):
        pytest.skip("h5py is absent")
    target = tmp_path / "模型.onnx"
    [model] = folder.glob("*.keras")
    result = convert(model, output=target, runtimes=[name], external_data=external)
    assert result.verification.runtimes == ["onnxruntime", name]


@each_runtime
def test_the_first_layer_that_differs_is_named(name, net, monkeypatch):
    replace_tanh(monkeypatch, name, b"Sqrt")
    with pytest.raises(VerificationError, match=f"first to differ is layer 'second'.* In {name},"):
        convert(net, output=net.with_suffix(".onnx"), runtimes=[name])
    assert list(net.parent.iterdir()) == [net]


@each_runtime
def test_a_layer_that_does_not_load_is_named(name, net, monkeypatch, capfd):
    replace_tanh(monkeypatch, name, b"Nope")
    with pytest.raises(VerificationError, match=f"layer 'second'.*{name} cannot") as caught:
        convert(net, runtimes=[name])
    assert caught.value.problems[0].code == Code.RUNTIME_FAILED.value
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("name", "package"), [("opencv", "opencv-python-headless"), ("openvino", "openvino")]
)
def test_a_missing_extra_is_named_before_the_layers_are_looked_at(name, package, net, monkeypatch):
    monkeypatch.setitem(sys.modules, RUNTIMES[name].module, None)
    net.write_text(NET.replace("TanH", "Unheard"))
    with pytest.raises(UsageError, match=f"pip install {package}") as caught:
        convert(net, runtimes=[name])
    assert caught.value.problems[0].code == Code.MISSING_PACKAGE.value


def test_an_opencv_that_is_too_old_is_named(net, monkeypatch):
    monkeypatch.setattr(pytest.importorskip("cv2"), "getVersionMinor", lambda: 0)
    with pytest.raises(UsageError, match=r"OpenCV 5\.1 or later"):
        convert(net, runtimes=["opencv"])


# The reporting package is replaced by one that only records, and no socket can be made.
WATCHED = """
import sys
from unittest.mock import MagicMock

def no_sockets(event, arguments):
    assert not event.startswith("socket."), event

reporter = MagicMock()
sys.modules["openvino_telemetry"] = sys.modules["openvino_telemetry.backend"] = reporter
import dragon_onnx
sys.addaudithook(no_sockets)
dragon_onnx.convert(sys.argv[1], runtimes=["openvino"])
print(bool(reporter.mock_calls))
from openvino import convert_model
print(bool(reporter.Telemetry().send_event.mock_calls))
"""


@needing("openvino")
def test_openvino_reports_nothing_until_the_caller_asks_for_its_converter(net):
    done = subprocess.run(
        [sys.executable, "-c", WATCHED, str(net)], capture_output=True, text=True, cwd=ROOT
    )
    assert done.stdout.split() == ["False", "True"], done.stderr


def test_no_code_imports_openvino_plainly():
    """That would report usage. The one above runs beside a stand-in for the reporter."""
    plain = re.compile(r"^\s*(import|from) openvino\b|importorskip\(.openvino", re.M)
    folders = ("dragon_onnx", "tests", "scripts", "benchmarks")
    files = [path for folder in folders for path in (ROOT / folder).rglob("*.py")]
    found = [path.name for path in files if plain.search(path.read_text("utf-8", "replace"))]
    assert found == ["test_runtimes.py"]


@each_runtime
def test_verify_names_the_layer_and_the_runtime(name, net, monkeypatch, command):
    convert(net, output=(target := net.with_suffix(".onnx")))
    assert command("verify", net, "--onnx", target, "--runtime", name).status == 0
    replace_tanh(monkeypatch, name, b"Sqrt")
    assert command("verify", net, "--onnx", target).status == 0
    outcome = command("verify", net, "--onnx", target, "--runtime", name)
    assert outcome.status == 4
    assert f"the first layer to differ is 'second', in {name}" in outcome.err


# It ends before onnxruntime is loaded, so nothing is reported even if the test fails.
AT_THE_IMPORT = """
import os, sys

def stop(event, arguments):
    if event == "import" and arguments[0].startswith("onnxruntime"):
        print(os.environ.get("ORT_DISABLE_TELEMETRY"), flush=True)
        os._exit(0)

os.environ.pop("ORT_DISABLE_TELEMETRY", None)
sys.addaudithook(stop)
import dragon_onnx
dragon_onnx.convert(sys.argv[1])
"""


def test_onnxruntime_is_told_not_to_report_before_it_is_imported(net):
    command = [sys.executable, "-c", AT_THE_IMPORT, str(net)]
    assert subprocess.check_output(command, text=True, cwd=ROOT).split() == ["1"]


@each_runtime
def test_nan_is_cast_to_true(name, tmp_path):
    """Each operator is tried alone on NaN, so every Keras Masking layer depends on this."""
    (path := tmp_path / "model.txt").write_text(op("Cast", dtype="bool"))
    result = convert(path, format="dragon", inputs={"x": (4, 9)}, runtimes=[name])
    assert result.verification.operators == 1
