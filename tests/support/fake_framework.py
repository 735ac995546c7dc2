"""Stands in for `cv2` under `--against`. It computes the net of `tests/pipeline/test_against.py`.

The variable FAULT makes it misbehave.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np

__version__ = "4.0-fake"
FAULT = os.environ.get("FAULT")


class Net:
    def enableFusion(self, _):
        pass

    def setInput(self, values, name):
        self.x = values

    def getLayerNames(self):
        return ["square", "rectify", "shift"]

    def getLayerId(self, name):
        return name

    def getLayer(self, name):
        return SimpleNamespace(name=name, type="")

    def forwardAndRetrieve(self, names):
        print('{"noise": "on standard output"}')
        if FAULT in ("hang", "abort", "exit"):
            sleeper = [sys.executable, "-c", "import time; time.sleep(99)"]
            child = subprocess.Popen(sleeper, stdout=sys.stdout)
            tempfile.mkstemp()
            Path(os.environ["PIDS"]).write_text(f"{os.getpid()} {child.pid}")
            print("Check failed: these are my last words", flush=True)
            time.sleep(99 * (FAULT == "hang"))
            os.abort() if FAULT == "abort" else os._exit(0)
        square = self.x**2 - 0.25
        rectified = np.maximum(square, square * 0.1 * (FAULT == "patched"))
        rectified *= 2 if FAULT == "other sizes" and self.x.shape[2] != 4 else 1
        results = square, rectified, rectified * 2 + 1
        return [[y * np.float32(1 + 2e-6 * (FAULT == "rounding"))] for y in results]


dnn = SimpleNamespace(readNetFromCaffe=lambda *_: Net())
