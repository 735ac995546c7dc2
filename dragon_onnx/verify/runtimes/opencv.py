"""OpenCV's `dnn` module."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from dragon_onnx.core.graph import Array
from dragon_onnx.verify.probe import Probed
from dragon_onnx.verify.runtimes.base import Runtime, self_contained


class _Net(NamedTuple):
    net: Any
    outputs: list[str]


class OpenCv(Runtime):
    name = "opencv"
    module = "cv2"
    package = "opencv-python-headless"

    def load(self, model: Probed) -> _Net:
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
    """It would print what it also raises."""
    from cv2.utils import logging

    level = logging.setLogLevel(logging.LOG_LEVEL_SILENT)
    try:
        yield
    finally:
        logging.setLogLevel(level)
