"""Old scripts return what they did in OpenCV 4. After a change to them, record that again with:

python -m tests.opencv.test_old_scripts
"""

import json
import subprocess
import tempfile
from pathlib import Path

import pytest

from dragon_onnx import opencv
from tests.opencv import nets
from tests.support.frameworks import needs, python_of

pytest.importorskip("cv2")

from tests.opencv import old_scripts

RECORD = Path(__file__).with_name("opencv4.json")


def in_opencv_4(folder):
    nets.write_all(folder)
    command = [python_of("opencv4"), old_scripts.__file__]
    return json.loads(subprocess.check_output(command, cwd=folder).splitlines()[-1])


def assert_same(found, expected):
    if isinstance(expected, dict):
        assert (found["dtype"], found["shape"]) == (expected["dtype"], expected["shape"])
        assert found["values"] == pytest.approx(expected["values"], rel=1e-4, abs=1e-6)
    elif isinstance(expected, list):
        assert len(found) == len(expected)
        for pair in zip(found, expected):
            assert_same(*pair)
    else:
        assert found == expected


@pytest.mark.parametrize("name", old_scripts.SCRIPTS)
def test_it_returns_what_opencv_4_did(name, tmp_path, monkeypatch):
    nets.write_all(tmp_path)
    monkeypatch.chdir(tmp_path)
    expected = json.loads(RECORD.read_bytes())[name]
    for _ in ("converted", "cached"):
        assert_same(old_scripts.plain(old_scripts.SCRIPTS[name](opencv)), expected)


@pytest.mark.slow
@needs("opencv4")
def test_the_record_is_opencv_4s(tmp_path):
    found, expected = in_opencv_4(tmp_path), json.loads(RECORD.read_bytes())
    assert list(found) == list(expected)
    assert_same(list(found.values()), list(expected.values()))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        lines = [f'"{name}": {json.dumps(x)}' for name, x in in_opencv_4(Path(scratch)).items()]
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")
