"""Compare an exported file with Keras's predictions."""

import numpy as np
import onnx

from tests.support.operators import run_onnx

TOLERANCE = 1e-4  # of an output's largest value


def assert_agrees(path, runs):
    onnx.checker.check_model(path, full_check=True)
    names = [output.name for output in onnx.load(path).graph.output]
    for inputs, expected in runs:
        for name, actual, wanted in zip(names, run_onnx(path, **inputs), expected, strict=True):
            assert (name, actual.shape, actual.dtype) == (name, wanted.shape, wanted.dtype)
            actual, wanted = actual.astype(float), wanted.astype(float)
            allowed = TOLERANCE * np.abs(wanted).max()
            np.testing.assert_allclose(actual, wanted, 0, allowed, equal_nan=False, err_msg=name)
