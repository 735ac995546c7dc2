"""The manual's conversion of an SSD keeps an old script's shapes."""

import shlex

import pytest

from tests.project.test_docs import ROOT, blocks_of
from tests.support import detector


@pytest.mark.parametrize("found", [0, 1])
def test_an_ssds_rows_survive_squeeze(found, tmp_path, monkeypatch, command):
    cv2 = pytest.importorskip("cv2")
    monkeypatch.chdir(tmp_path)
    (_, line), *_ = blocks_of(ROOT / "docs/guides/detectors.md", ["sh"])
    flags = shlex.split(line.replace("\\\n", ""))[4:]
    assert command("convert", *detector.write_detector(tmp_path), *flags).status == 0
    net = cv2.dnn.readNetFromONNX("face.onnx")
    net.setInput(cv2.dnn.blobFromImage(detector.frame(0)[0] * found, mean=(115,) * 3))
    scores = net.forward().squeeze()[:, 2]
    assert (scores > 0).tolist() == [True] * found + [False] * (10 - found)
