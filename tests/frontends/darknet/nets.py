"""Small Darknet models for tests."""

import re
import shutil

import numpy as np

from dragon_onnx import convert
from tests.support.models import CASES
from tests.support.runtimes import in_onnxruntime

LAYERS = CASES / "darknet-layers"
NET = "[net] width=8 height=8 channels=4 "
HEADER = np.array([0, 2, 0, 0, 0], "<i4").tobytes()


def write(folder, words, floats=(), header=HEADER):
    """Each word is a line of the cfg. Return it and its weights."""
    cfg, weights = folder / "net.cfg", folder / "net.weights"
    cfg.write_bytes("\n".join(words.split(" ")).encode())
    weights.write_bytes(header + np.asarray(floats, "<f4").tobytes())
    return cfg, weights


def case(name):
    return LAYERS / name / "model.cfg", LAYERS / name / "model.weights"


def edited(name, folder, *replacements):
    """Return a recorded case's files, with pairs of a pattern and its replacement applied."""
    cfg, weights = (folder / shutil.copyfile(x, folder / x.name) for x in case(name))
    text = cfg.read_bytes()
    for pattern, new in replacements:
        text, count = re.subn(pattern, new, text)
        assert count
    cfg.write_bytes(text)
    return cfg, weights


def results(files, x, folder, run=in_onnxruntime, **options):
    conversion = convert(*files, folder / "out.onnx", **options)
    return run(folder / "out.onnx", list(conversion.outputs), {"data": np.asarray(x, "f")})
