"""OpenCV's `dnn` module."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from dragon_onnx.core.errors import UsageError
from dragon_onnx.core.graph import Array
from dragon_onnx.core.problems import Code
from dragon_onnx.verify.probe import ProbedModel
from dragon_onnx.verify.runtimes.base import Runtime, self_contained

OLDEST = (5, 1)  # 5.0 loads no graph with an output whose shape is not declared


class _Net(NamedTuple):
    net: Any
    outputs: list[str]


class OpenCv(Runtime):
    name = "opencv"
    module = "cv2"
    package = "opencv-python-headless"

    def check_installed(self) -> None:
        super().check_installed()
        import cv2

        if (cv2.getVersionMajor(), cv2.getVersionMinor()) < OLDEST:
            raise UsageError(
                f"verifying in opencv needs OpenCV 5.1 or later, not {cv2.__version__}",
                f"Run: pip install --upgrade {self.package}",
                code=Code.MISSING_PACKAGE,
            )

    def load(self, model: ProbedModel) -> _Net:
        import cv2

        content, outputs = self_contained(model)
        with _without_log():
            return _Net(cv2.dnn.readNetFromONNX(np.frombuffer(content, np.uint8)), outputs)

    def run(self, loaded: _Net, feeds: Mapping[str, Array]) -> dict[str, Array]:
        with _without_log():
            for name, values in feeds.items():
                loaded.net.setInput(values, name)
            results = loaded.net.forward(loaded.outputs)
        return dict(zip(loaded.outputs, map(np.array, results)))  # the next run reuses them


@contextmanager
def _without_log() -> Iterator[None]:
    """Silence OpenCV's log, which repeats the errors that it raises."""
    from cv2.utils import logging

    level = logging.setLogLevel(logging.LOG_LEVEL_SILENT)
    try:
        yield
    finally:
        logging.setLogLevel(level)
