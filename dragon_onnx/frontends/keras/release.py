"""One release of Keras on one backend. Some layers give other numbers from one to the next."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

THEANO, TENSORFLOW = "theano", "tensorflow"


@dataclass(frozen=True)
class Release:
    number: tuple[int, int]
    patch: int = 0
    in_tensorflow: bool = False  # tf.keras kept its own numbers until 2.4, such as "2.2.4-tf"
    backend: str | None = None  # the one that ran the model
    weights_backend: str | None = None  # the one that saved the weights
    tensorflow: tuple[int, int] | None = None  # where several of its releases record this number

    def __str__(self) -> str:
        patch = f".{self.patch}" if self.number[0] else ""  # Keras 0's files do not tell theirs
        return "Keras {}.{}".format(*self.number) + patch + ("-tf" if self.in_tensorflow else "")

    def since(self, major: int, minor: int, patch: int = 0) -> bool:
        return (*self.number, self.patch) >= (major, minor, patch)

    @property
    def is_standalone(self) -> bool:
        """Whether it is multi-backend Keras before 2.4, which also ran on Theano."""
        return self.number < (2, 4) and not self.in_tensorflow

    @property
    def on_theano(self) -> bool:
        return self.backend == THEANO

    @property
    def softmax_heeds_masks(self) -> bool:
        return self.number >= (2, 4) and self.tensorflow != (2, 3)

    @property
    def samples_pixel_corners(self) -> bool:
        """Whether bilinear upsampling has the grid of TensorFlow up to 1.14, without centres."""
        return self.is_standalone or (self.tensorflow or (2, 0)) < (1, 15)

    @property
    def zeroes_masked_steps(self) -> bool:
        """Whether Bidirectional's sequences are zero at masked steps, and do not repeat."""
        return not self.is_standalone and self.since(2, 2, 4)

    @property
    def masked_steps_show_state(self) -> bool:
        """Whether a recurrent layer that is not unrolled gives its first state at masked steps."""
        was_mended = self.since(2, 2, 4 if self.in_tensorflow else 5)
        return self.since(1, 0, 8) and not (was_mended or self.on_theano)


def text_of(value: Any) -> str | None:
    """Decode an HDF5 attribute, which may be bytes or text."""
    text = value.decode(errors="replace") if isinstance(value, bytes) else value
    return text if isinstance(text, str) else None


def release_of(record: dict[str, Any]) -> Release | None:
    """Read the `keras_version` and `backend` that a file records."""
    version = text_of(record.get("keras_version")) or ""
    if not (match := re.match(r"(\d{1,4})\.(\d{1,4})(?:\.(\d{1,4}))?", version)):
        return None
    major, minor, patch = map(int, match.groups("0"))
    return Release((major, minor), patch, version.endswith("-tf"), text_of(record.get("backend")))
