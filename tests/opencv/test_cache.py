"""A net is converted once, whatever happens to the cache or to the model's files."""

import os
import subprocess
import sys

import numpy as np
import pytest

from dragon_onnx import ModelError, UsageError, VerificationError, convert
from dragon_onnx.opencv import DetectionModel, exports, model, readNet, readNetFromCaffe
from dragon_onnx.ops.activation import Softmax
from tests.opencv.nets import write_classifier
from tests.support.models import ROOT, uniform

cv2 = pytest.importorskip("cv2")

FILES = "classifier.prototxt", "classifier.caffemodel"
SCRIPT = f"""
import sys, numpy
from dragon_onnx.opencv import readNet
net = readNet(*{FILES})
net.setInput(numpy.ones((1, 3, 12, 12)))
print(net.forward().tolist(), "onnxruntime" in sys.modules)
"""


@pytest.fixture(autouse=True)
def conversions(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_classifier(tmp_path)
    made, export = [], exports.export
    monkeypatch.setattr(exports, "export", lambda *x: made.append(x) or export(*x))
    return made


def result(net=None, *names):
    net = net or readNetFromCaffe(*FILES)
    net.setInput(uniform(1, 3, 12, 12))
    return net.forward(*names).tolist()


def test_only_the_content_and_the_release_count(conversions, tmp_path, monkeypatch):
    first = result()
    assert result(readNetFromCaffe(*((tmp_path / x).read_bytes() for x in FILES))) == first
    assert len(conversions) == 1
    monkeypatch.setattr(model, "__version__", "99")
    assert (result(), len(conversions)) == (first, 2)
    times = (tmp_path / FILES[1]).stat()
    for name in FILES:
        (tmp_path / name).unlink()
    write_classifier(tmp_path, seed=1)
    os.utime(FILES[1], ns=(times.st_atime_ns, times.st_mtime_ns))
    assert result() != first


def test_a_net_that_takes_any_size_is_converted_once(conversions):
    net = readNetFromCaffe(*FILES)
    for shape in (1, 3, 12, 12), (2, 3, 30, 7), (1, 3, 5, 9):
        net.setInput(uniform(*shape))
        assert net.forward("conv").shape == (shape[0], 2, *shape[2:])
    assert [x[1:] for x in conversions] == [(["prob"], None), (["conv"], None)]


DAMAGES = {
    "empty": lambda x: b"",
    "cut short": lambda x: x[: len(x) // 2],
    "one bit": lambda x: x[:-9] + bytes([x[-9] ^ 1]) + x[-8:],
    "other JSON": lambda x: b"[1]",
}


@pytest.mark.parametrize("suffix", ["onnx", "json"])
@pytest.mark.parametrize("damage", DAMAGES.values(), ids=list(DAMAGES))
def test_a_damaged_entry_is_replaced(damage, suffix, conversions, cache_folder):
    first = result()
    for path in cache_folder.glob(f"*.{suffix}"):
        path.write_bytes(damage(path.read_bytes()))
    assert [result(), result(), len(conversions)] == [first, first, 2]


def test_it_works_without_a_cache(cache_folder, monkeypatch, tmp_path):
    first = result()
    monkeypatch.setenv("DRAGON_ONNX_CACHE", str(tmp_path / FILES[0] / "under a file"))
    assert result() == first


@pytest.mark.skipif(sys.platform != "linux", reason="the folder depends on the system")
def test_the_cache_is_the_users_own(monkeypatch, tmp_path):
    monkeypatch.delenv("DRAGON_ONNX_CACHE")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))
    result()
    [export] = (tmp_path / "xdg" / "dragon-onnx").glob("*.onnx")
    assert export.parent.stat().st_mode & 0o077 == 0


@pytest.mark.slow
def test_two_processes_fill_it_and_a_third_converts_nothing(cache_folder):
    def start():
        variables = os.environ | {"PYTHONPATH": str(ROOT)}
        return subprocess.Popen([sys.executable, "-c", SCRIPT], env=variables, stdout=-1, text=True)

    printed = [x.communicate()[0].rsplit(maxsplit=1) for x in [start(), start()]]
    later, converted = start().communicate()[0].rsplit(maxsplit=1)
    assert [x[0] for x in printed] == [later, later]
    assert ("True" in [x[1] for x in printed], converted) == (True, "False")
    assert sorted(x.suffix for x in cache_folder.iterdir()) == [".json", ".json", ".onnx"]


def test_a_net_outlives_its_files(tmp_path):
    net, other = readNetFromCaffe(*FILES), readNetFromCaffe(*FILES)
    (tmp_path / FILES[0]).unlink()
    (tmp_path / FILES[1]).write_bytes(b"other weights")
    scores = np.exp(result(net, "fc"))
    np.testing.assert_allclose(scores / scores.sum(), result(other), rtol=1e-5)


def test_an_export_that_fails_verification_is_not_kept(cache_folder, monkeypatch):
    monkeypatch.setattr(Softmax, "translate", lambda self, g, x: g.Sigmoid(x))
    with pytest.raises(VerificationError):
        readNetFromCaffe(*FILES)
    assert list(cache_folder.glob("*.onnx")) == []


def test_a_refusal_is_ours_and_opencvs(tmp_path):
    path = tmp_path / FILES[0]
    path.write_text(path.read_text().replace('"LRN"', '"Mystery"'))
    with pytest.raises(ModelError, match=r"classifier\.prototxt(.|\n)*Mystery") as raised:
        readNetFromCaffe(*FILES)
    assert isinstance(raised.value, cv2.error)
    assert raised.value.problems[0].code == "unsupported-layer"


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: readNetFromCaffe(7), "path or a buffer"),
        (lambda: readNet(FILES[1]), r"\.prototxt file is not given"),
        (lambda: readNet(*FILES).forward(), "setInput"),
        (lambda: DetectionModel(*FILES).detect(np.zeros((9, 9, 3))), "ends in a Softmax"),
        (lambda: DetectionModel(*FILES).predict(np.zeros((9, 9, 3))), "setInputSize"),
    ],
)
def test_a_wrong_call_says_what_is_wrong(call, words):
    with pytest.raises(UsageError, match=words):
        call()


@pytest.mark.parametrize("kind", ["Crop", "Eltwise"])
def test_another_registered_layer_is_refused(kind):
    class Corner:
        def __init__(self, params, blobs):
            pass

        def getMemoryShapes(self, inputs):
            return inputs[1:]

        def forward(self, inputs):
            return [inputs[0][..., -5:, -6:]]

    text = 'input: "a" layer { name: "c" type: "KIND" bottom: ["a", "a"] top: "c" }'
    cv2.dnn_registerLayer(kind, Corner)
    try:
        with pytest.raises(ModelError, match=f"registered a {kind}"):
            readNetFromCaffe(text.replace("KIND", kind).encode())
    finally:
        cv2.dnn_unregisterLayer(kind)


def test_other_formats_go_to_opencv(tmp_path):
    convert(*FILES, "a.onnx", inputs={"data": [1, 3, 12, 12]}, fork="opencv/opencv")
    for net in readNet("a.onnx"), readNet("onnx", np.fromfile("a.onnx", np.uint8)):
        assert type(net) is cv2.dnn.Net
        np.testing.assert_allclose(result(net), result(), rtol=1e-5)
