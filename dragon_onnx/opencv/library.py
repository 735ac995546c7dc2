"""What is needed of OpenCV itself: the module, its errors, and the layers that a script added."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from types import FrameType
from typing import Any

import numpy as np

from dragon_onnx.core.errors import Error, ModelError, UsageError
from dragon_onnx.core.problems import Code


def opencv() -> Any:
    """Return `cv2`, if it can run the exports."""
    hint, code = "Run: pip install --upgrade opencv-python-headless", Code.MISSING_PACKAGE
    try:
        import cv2
    except ImportError as error:
        raise UsageError("dragon_onnx.opencv needs OpenCV", hint, code) from error
    if (cv2.getVersionMajor(), cv2.getVersionMinor()) < (5, 1):
        message = f"dragon_onnx.opencv needs OpenCV 5.1 or later, not {cv2.__version__}"
        raise UsageError(message, hint, code)
    return cv2


@contextmanager
def as_opencv_errors() -> Iterator[None]:
    """Let `except cv2.error` catch our errors too."""
    base = opencv().error
    try:
        yield
    except Error as error:
        if isinstance(error, base):
            raise
        kind: type = type(error)
        both = _derived_from(kind, base)(*error.args)
        vars(both).update(vars(error), msg=str(error))
        raise both.with_traceback(error.__traceback__) from error.__cause__


@cache
def _derived_from(own: type, base: type) -> type[Error]:
    return type(own.__name__, (own, base), {"__module__": own.__module__})


def registers_centre_crop(types: Iterable[str]) -> bool:
    """Whether the script registered the Crop of OpenCV's HED sample. Any other layer is refused."""
    kinds = sorted(set(types))
    with ThreadPoolExecutor(1) as thread:  # a profiler in this one is left alone
        found = dict(zip(kinds, thread.map(_registered_layer, kinds)))
    for kind, layer in found.items():
        if layer is not None and not (kind == "Crop" and _crops_the_middle(layer)):
            raise ModelError(
                f"the script registered a {kind} layer of its own, which cannot be exported",
                "Leave out that call to get ours, or write the layer in NumPy and pass it to "
                "`dragon-onnx convert --plugin` (`python -m pydoc dragon_onnx.plugins` shows how).",
                Code.UNSUPPORTED_LAYER,
            )
    return found.get("Crop") is not None


def _crops_the_middle(layer: Any) -> bool:
    x = np.arange(12 * 15, dtype=np.float32).reshape(1, 1, 12, 15)
    like = np.zeros((1, 1, 5, 6), np.float32)
    with suppress(Exception):  # it may need the parameters of a real layer
        layer.getMemoryShapes([list(x.shape), list(like.shape)])
        return np.array_equal(layer.forward([x, like])[0], x[:, :, 3:8, 4:10])
    return False


def _registered_layer(kind: str) -> Any:
    """OpenCV does not list its Python layers, so have it make one, and watch for the call."""
    cv2, made = opencv(), list[Any]()

    def watch(frame: FrameType, event: str, argument: object) -> None:
        made.extend(x for x in frame.f_locals.values() if hasattr(x, "getMemoryShapes"))

    net = cv2.dnn.Net()
    number = net.addLayer("probe", kind, cv2.CV_32F, {})
    sys.setprofile(watch)
    try:
        with suppress(Exception):
            net.getLayer(number)
    finally:
        sys.setprofile(None)
    return made[0] if made else None
