"""A model as a script gave it: its files, and what the script changed."""

from __future__ import annotations

import hashlib
import json
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from dragon_onnx import __version__
from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.graph import Array
from dragon_onnx.opencv.library import opencv

CAFFE, DARKNET = "caffe", "darknet"


@dataclass(frozen=True)
class File:
    """The content is kept, as the file may be gone by the time that another export is needed."""

    content: bytes
    path: Path | None = None

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.content).hexdigest()

    @contextmanager
    def on_disk(self, name: str) -> Iterator[Path]:
        """Yield the user's own file, which messages should name, or else a copy."""
        if self.path is not None and self._is_at(self.path):
            yield self.path
            if not self._is_at(self.path):
                raise ModelError(f"{self.path} changed while it was converted", "Try again.")
            return
        with tempfile.TemporaryDirectory(prefix="dragon-onnx-") as folder:
            Path(folder, name).write_bytes(self.content)
            yield Path(folder, name)

    def _is_at(self, path: Path) -> bool:
        try:
            return path.is_file() and path.read_bytes() == self.content
        except OSError:
            return False


@dataclass(frozen=True)
class Model:
    format: str
    definition: File
    weights: File | None
    fork: str = "opencv/opencv"
    blobs: Mapping[str, list[Array]] = field(default_factory=dict)  # that replace a layer's own
    suppresses: bool = True  # a Darknet head may zero the scores of overlapping boxes

    def key(self, *purpose: object) -> str:
        """Return a digest of all that a cached result depends on."""
        files = [x and x.digest for x in (self.definition, self.weights)]
        blobs = {
            name: [(x.shape, hashlib.sha256(x.tobytes()).hexdigest()) for x in arrays]
            for name, arrays in self.blobs.items()
        }
        releases = __version__, opencv().__version__
        parts = releases, self.format, files, self.fork, blobs, self.suppresses, purpose
        return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
