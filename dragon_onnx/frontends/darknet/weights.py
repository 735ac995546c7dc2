"""A file of weights: a header, then floats. Only its length tells whether it belongs to a cfg."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from pathlib import Path

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.graph import Tensor, constant
from dragon_onnx.core.problems import Code
from dragon_onnx.core.sizes import Shape
from dragon_onnx.formats.regions import Region, array_in, whole_file
from dragon_onnx.frontends.darknet.cfg import Section
from dragon_onnx.frontends.darknet.layout import Blob, Layout
from dragon_onnx.ops.checks import require

FLOAT_BYTES = 4
_SHORT_HEADER, _LONG_HEADER = 16, 20
_HIGHEST_VERSION = 1000


def has_usual_header(start: bytes) -> bool:
    """Whether it starts with the version 0.1.x or 0.2.x."""
    if len(start) < _LONG_HEADER:
        return False
    major, minor, revision = struct.unpack_from("<3i", start)
    return major == 0 and minor in (1, 2) and 0 <= revision < 10


@dataclass(frozen=True)
class WeightsFile:
    path: Path
    data: Region
    header: int  # in bytes
    is_transposed: bool  # the first files held no version, and [inputs, outputs] matrices

    @property
    def floats(self) -> int:
        return (len(self.data) - self.header) // FLOAT_BYTES

    def tensor(self, blob: Blob, shape: Shape, name: str) -> Tensor:
        start = self.header + blob.start * FLOAT_BYTES
        end = start + prod(shape) * FLOAT_BYTES
        complaint = f"{self.path} ends before its weights do"
        require(end <= len(self.data), complaint, code=Code.DAMAGED_FILE)
        return constant(array_in(self.data[start:end], "<f4").reshape(shape), name=name)


def read_weights(path: Path) -> WeightsFile:
    data = whole_file(path)
    require(
        len(data) >= _SHORT_HEADER and len(data) % FLOAT_BYTES == 0,
        f"{path} is cut short, or holds no Darknet weights: its {len(data):,} bytes are no header "
        "with floats after it",
        code=Code.DAMAGED_FILE,
    )
    major, minor = struct.unpack_from("<2i", data.start)
    is_transposed = max(major, minor) > _HIGHEST_VERSION
    is_long = 10 * major + minor >= 2 and not is_transposed
    return WeightsFile(path, data, _LONG_HEADER if is_long else _SHORT_HEADER, is_transposed)


def require_length(file: WeightsFile, cfg: Path, sections: Sequence[Section], own: Layout) -> None:
    if file.floats != own.floats:
        raise ModelError(
            f"{file.path} holds {max(file.floats, 0):,} weights, but {cfg} needs {own.floats:,}",
            _likely_cause(file, sections, own),
            Code.SHAPE_MISMATCH,
        )


def _likely_cause(file: WeightsFile, sections: Sequence[Section], layout: Layout) -> str:
    excess = file.floats - layout.floats
    if classes := _classes_that_fit(excess, sections, layout):
        return (
            f"They would fit classes={classes}. Use the cfg that they were trained with, or set "
            "that in each head, and the filters before it to match."
        )
    if excess == 1 and file.header == _SHORT_HEADER:
        return (
            "Some ports write a header of 20 bytes with a version that means 16, and Darknet "
            "misreads such a file. Have the port write the version 0.2.0."
        )
    if excess < 0 and file.floats in layout.ends:
        return (
            f"They end with section {layout.ends.index(file.floats)}, as a backbone for training "
            "does. Use the weights that training wrote."
        )
    if excess < 0:
        return "The file may be cut short: download it again. Or it is another cfg's."
    return "Use the cfg that they were trained with: its classes, filters or sections differ."


def _classes_that_fit(excess: int, sections: Sequence[Section], layout: Layout) -> int | None:
    """Each class costs each head one filter of the convolution before it, for every anchor."""
    cost, classes = 0, set()
    for head, blobs in zip(sections[1:], layout.blobs):
        if head.type in ("yolo", "Gaussian_yolo", "region") and "kernel" in blobs:
            anchors = len(head.integers("mask")) or head.integer("num", 1)
            cost += anchors * sum(prod(blob.shape[1:]) for blob in blobs.values())
            rest = 9 if head.type == "Gaussian_yolo" else 5
            classes.add(blobs["kernel"].shape[0] // max(anchors, 1) - rest)
    if len(classes) != 1 or cost <= 0 or excess % cost:
        return None
    return max(classes.pop() + excess // cost, 0)
