"""The file that camera.md ends with finds what it should, through the page's own code."""

import shlex

from numpy.testing import assert_allclose

from tests.project.test_docs import ROOT, blocks_of, detector_and_pictures
from tests.support import detector


def test_the_int8_detector_finds_a_square_in_a_frame(tmp_path, monkeypatch, command, capsys):
    detector_and_pictures(tmp_path)
    monkeypatch.chdir(tmp_path)
    _, (_, reduce), (_, code), *_ = blocks_of(ROOT / "docs/guides/camera.md")
    outcome = command(*shlex.split(reduce.replace("\\\n", ""))[1:])
    assert "matched boxes 100.0% of 2" in outcome.out
    image, box = detector.frame(11)
    exec(code, {"image": image})
    [line] = capsys.readouterr().out.splitlines()
    assert_allclose([float(word) for word in line.split()[1:]], box, atol=0.005)
