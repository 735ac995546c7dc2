"""The three functions that read a net, with OpenCV 4's arguments."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from dragon_onnx.core.errors import ModelError, UsageError
from dragon_onnx.core.problems import Code
from dragon_onnx.opencv.library import as_opencv_errors, opencv
from dragon_onnx.opencv.model import CAFFE, DARKNET, File, Model
from dragon_onnx.opencv.net import Net

_SUFFIXES = {CAFFE: (".prototxt", ".caffemodel"), DARKNET: (".cfg", ".weights")}


def readNetFromCaffe(
    prototxt: Any = None,
    caffeModel: Any = None,
    *,
    bufferProto: Any = None,
    bufferModel: Any = None,
) -> Any:
    """Read a Caffe net from two paths or buffers, and return a `cv2.dnn.Net` as OpenCV 4 did.

    The first call converts and verifies the model, and later ones load it from the cache.
    """
    return _read(CAFFE, _either(prototxt, bufferProto), _either(caffeModel, bufferModel))


def readNetFromDarknet(
    cfgFile: Any = None, darknetModel: Any = None, *, bufferCfg: Any = None, bufferModel: Any = None
) -> Any:
    """Read a Darknet net from two paths or buffers, and return a `cv2.dnn.Net` as OpenCV 4 did.

    The first call converts and verifies the model, and later ones load it from the cache.
    """
    return _read(DARKNET, _either(cfgFile, bufferCfg), _either(darknetModel, bufferModel))


def readNet(*arguments: Any, **keywords: Any) -> Any:
    """Read a net as OpenCV 4 did. Formats other than Caffe and Darknet go to `cv2.dnn.readNet`.

    It takes `(model, config, framework)`, with the two paths in either order, or
    `(framework, bufferModel, bufferConfig)`.
    """
    if "bufferModel" in keywords or any(map(_is_buffer, arguments[1:2])):
        given = dict(zip(("framework", "bufferModel", "bufferConfig"), arguments)) | keywords
        if (framework := str(given.get("framework")).lower()) in _SUFFIXES:
            return _read(framework, given.get("bufferConfig"), given["bufferModel"])
        return opencv().dnn.readNet(*arguments, **keywords)
    given = dict(zip(("model", "config", "framework"), arguments)) | keywords
    weights, definition = given.get("model"), given.get("config")
    suffixes = [Path(x).suffix.lower() if x and _is_path(x) else "" for x in (weights, definition)]
    for framework, own in _SUFFIXES.items():
        if str(given.get("framework")).lower() == framework or set(own) & set(suffixes):
            if suffixes[0] == own[0] or suffixes[1] == own[1]:
                weights, definition = definition, weights
            return _read(framework, definition, weights)
    return opencv().dnn.readNet(*arguments, **keywords)


def _either(first: Any, second: Any) -> Any:
    return second if first is None else first


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def _is_buffer(value: Any) -> bool:
    return value is not None and not _is_path(value)


def _read(format: str, definition: Any, weights: Any) -> Net:
    with as_opencv_errors():
        if (file := _file(definition)) is None:
            raise UsageError(f"the net's {_SUFFIXES[format][0]} file is not given, or is empty")
        return Net(Model(format, file, _file(weights)))


def _file(given: Any) -> File | None:
    """An empty name or buffer stands for no file."""
    if _is_buffer(given):
        try:
            content = bytes(given if isinstance(given, bytes | list | tuple) else memoryview(given))
        except (TypeError, ValueError):
            kind = type(given).__name__
            raise UsageError(f"a model must be a path or a buffer of bytes, not {kind}") from None
        return File(content) if content else None
    if not given:
        return None
    try:
        return File(Path(given).read_bytes(), Path(given))
    except OSError as error:
        message = f"cannot read {os.fspath(given)}: {error.strerror}"
        raise ModelError(message, code=Code.UNREADABLE_FILE) from error
