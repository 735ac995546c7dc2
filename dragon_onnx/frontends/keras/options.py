"""The options that a Keras model takes."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dragon_onnx.core import arguments
from dragon_onnx.core.errors import UsageError
from dragon_onnx.core.options import Group, listed, single
from dragon_onnx.lowering.options import (
    CodeOptions,
)

BACKENDS = ("tensorflow", "theano", "jax", "torch", "numpy", "openvino")
RELEASE = re.compile(r"(tf)?([0-3])\.(\d{1,3})(?:\.(\d{1,3}))?(-tf)?")


def _backend(name: Any, what: str) -> str:
    if arguments.text(name, what) not in BACKENDS:
        raise UsageError(f"--backend must be one of {', '.join(BACKENDS)}, not {name!r}")
    return str(name)


def _version(text: Any, what: str) -> str:
    if not RELEASE.fullmatch(arguments.text(text, what)):
        raise UsageError(
            f"--keras-version takes a release such as 1.2.2, 3.10 or tf1.14, not {text!r}"
        )
    return str(text)


@dataclass(frozen=True, eq=False)
class KerasOptions(CodeOptions):
    keras_version: str | None = single(
        Group.READING,
        "--keras-version",
        "X.Y.Z",
        "The [release of Keras](keras.md) that the model was made with",
        check=_version,
    )
    backend: str | None = single(
        Group.READING,
        "--backend",
        "NAME",
        "What Keras ran on, such as `theano` or `tensorflow`",
        check=_backend,
    )
    custom_objects: Sequence[Any] = listed(
        Group.CODE,
        "--custom-objects",
        "FILE.py",
        "The file that defines a Keras model's [custom layers and activations](keras-code.md)",
        lambda value, _: (value,) if isinstance(value, Mapping) else arguments.several(value),
    )


OPTIONS = KerasOptions
