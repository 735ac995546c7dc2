"""Which Keras wrote a file. Some layers give other numbers from one release to the next."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Release:
    number: tuple[int, int]
    in_tensorflow: bool = False  # tf.keras kept its own numbers until 2.4, such as "2.2.4-tf"
    backend: str | None = None  # only .h5 and Keras 2's .json record it
    guessed: bool = False

    def __str__(self) -> str:
        return "Keras {}.{}".format(*self.number)


def release_of(record: dict[str, Any]) -> Release | None:
    """Read the `keras_version` and `backend` that a file records."""
    version, backend = (
        text.decode() if isinstance(text, bytes) else text
        for text in map(record.get, ("keras_version", "backend"))
    )
    if not (match := re.match(r"(\d+)\.(\d+)", str(version))):
        return None
    return Release((int(match[1]), int(match[2])), str(version).endswith("-tf"), backend)


def guess_release(config: object) -> Release:
    """Keras 3's `to_json` records no version, so go by the keys that came and went."""
    text = json.dumps(config)
    if '"batch_input_shape"' in text:
        return Release((2, 15), guessed=True)
    is_older = (
        '"optional"' not in text
        or ('"GlorotUniform"' in text and '"input_axes"' not in text)
        or re.search(r'"(build_input_shape|mask)":', text)
    )
    return Release((3, 15) if is_older else (3, 16), guessed=True)
