"""Read a picture, an array or a folder of those as the samples for one input."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from dragon_onnx.core import limits
from dragon_onnx.core.errors import ModelError, UsageError
from dragon_onnx.core.graph import Array, DType
from dragon_onnx.core.problems import Code
from dragon_onnx.core.progress import tracked
from dragon_onnx.core.sizes import IMAGE_RANK, OpenShape
from dragon_onnx.formats.archives import read_npy
from dragon_onnx.formats.regions import whole_file
from dragon_onnx.samples import pictures
from dragon_onnx.samples.pictures import ARRAY_SUFFIX
from dragon_onnx.samples.sets import OPENCV_FIT, PictureFit, SampleInfo, SampleSet

OPEN_SIDE = 256  # of a picture, for an input that declares no size
KEPT_BYTES = 64 << 20  # of resized pictures, since decoding a photo can take longer than a model

Loader = Callable[[], Array]

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Slot:
    """An input that samples must fit."""

    name: str
    shape: OpenShape | None
    dtype: DType
    channels_last: bool
    order: str = "RGB"
    dynamic: frozenset[int] = frozenset()  # axes that have a size, but may change
    fit: PictureFit = OPENCV_FIT

    def fixed(self, axis: int) -> int | None:
        size = self.shape[axis] if self.shape else None
        return size if isinstance(size, int) and axis not in self.dynamic else None

    def picture_size(self) -> tuple[int, int, int]:
        """Return the height, the width and the channels."""
        if self.shape is None:
            raise ModelError(
                f"the input {self.name!r} has no shape to resize pictures to",
                f"Give one, such as: --input {self.name}=1,3,224,224",
                Code.MISSING_SHAPE,
            )
        sizes = self.shape[1:]
        if len(sizes) == 2:
            sizes = (*sizes, 1)
        elif not self.channels_last:
            sizes = (*sizes[1:], *sizes[:1])
        usual = [OPEN_SIDE, OPEN_SIDE, 3]
        known = [size if isinstance(size, int) else other for size, other in zip(sizes, usual)]
        if len(sizes) != 3 or known[2] not in pictures.MODES or not np.can_cast("u1", self.dtype):
            raise UsageError(
                f"the input {self.name!r} is {self.dtype} {list(self.shape)}, so it takes no "
                "picture of 1, 3 or 4 channels",
                "Give its values as .npy files.",
            )
        if min(known) <= 0:
            return replace(self, shape=None).picture_size()
        limits.check_shape((self.fixed(0) or 1, *known), self.dtype.itemsize)
        return known[0], known[1], known[2]

    def picture(self, path: Path) -> Array:
        height, width, channels = self.picture_size()
        pixels = self.fit.resize(pictures.read_picture(path, channels), height, width)
        if self.fit.white != 255:
            pixels = pixels / np.float32(255 / self.fit.white)
        elif self.dtype.kind != "f":
            pixels = pixels.round().astype(np.uint8)
        if self.shape and len(self.shape) < IMAGE_RANK:
            return pixels.reshape(1, height, width)
        pixels = pixels.reshape(1, height, width, channels)
        if self.order == "BGR" and channels > 1:
            pixels = pixels[..., [2, 1, 0, 3][:channels]]
        return pixels if self.channels_last else np.moveaxis(pixels, -1, 1)

    def fitted(self, stored: Array) -> Array | None:
        """Fit an array to the input. It may lack the batch axis, or be in the other layout."""
        if self.shape is None:
            return stored
        values = stored[None] if stored.ndim == len(self.shape) - 1 else stored
        forms = [values]
        if values.ndim == IMAGE_RANK:
            forms.append(np.moveaxis(values, *((1, -1) if self.channels_last else (-1, 1))))
        for x in (x for x in forms if x.ndim == len(self.shape) and x.size):
            if all(self.fixed(axis) in (None, x.shape[axis]) for axis in range(1, x.ndim)):
                return x
        return None

    def array(self, path: Path) -> Array:
        stored = read_npy(path)
        if (values := self.fitted(stored)) is None:
            raise ModelError(
                f"{path} is {list(stored.shape)}, but the input {self.name!r} is "
                f"{list(self.shape or ())}",
                code=Code.SHAPE_MISMATCH,
            )
        self.require_values(values, str(path))
        return values

    def require_values(self, values: Array, title: str) -> None:
        """Refuse values that a cast to the input's integer type would truncate or wrap."""
        if self.dtype.kind == "f":
            return
        with np.errstate(invalid="ignore"):
            lost = values[values.astype(self.dtype) != values]
        if lost.size:
            raise UsageError(
                f"{title} holds {lost[0]:g}, but the input {self.name!r} is {self.dtype}",
                "Give the values as the export takes them, before any --mean and --scale.",
            )


def sample_set(path: Path, slot: Slot) -> SampleSet:
    """Build a sample set, reading each file once so that unusable ones are found early."""
    logger.info("reading the samples")
    is_folder, batch = path.is_dir(), slot.fixed(0)
    loaders: list[Loader] = []
    read_array = lru_cache(1)(slot.array)  # for a file of many rows
    shapes, picture_count, failures, room = set(), 0, {}, KEPT_BYTES
    for file in tracked(pictures.samples_in(path) if is_folder else [path], "samples"):
        try:
            is_array = is_array_file(file)
            load = partial(read_array if is_array else slot.picture, file)
            values = load()
        except (ModelError, UsageError) as error:
            if not is_folder:
                raise
            failures[file.relative_to(path).as_posix()] = error
            continue
        shape = values.shape
        if not is_array:
            picture_count, room = picture_count + 1, room - values.nbytes
            load = partial(np.copy, values) if room >= 0 else load
        splits = batch is not None and shape[0] not in (1, batch)
        loaders += rows_of(load, shape[0]) if splits else [load]
        shapes.add((1, *shape[1:]) if splits else shape)
    if not loaders:
        raise next(iter(failures.values()), None) or UsageError(
            f"the folder {path} holds no picture and no .npy file",
            f"A sample's name ends in one of: {' '.join(sorted(pictures.SAMPLE_SUFFIXES))}",
        )
    info = SampleInfo(picture_count, len(loaders) - picture_count, skipped=list(failures))
    if picture_count:
        height, width, channels = slot.picture_size()
        order = {1: "grey", 3: slot.order, 4: f"{slot.order}A"}[channels]
        info = replace(info, height=height, width=width, channels=order)
        info = replace(info, white=slot.fit.white, fitted=slot.fit.verb)
    return SampleSet(loaders, info, batch, len(shapes) == 1 and shapes.pop()[:1] == (1,))


def rows_of(load: Loader, count: int) -> list[Loader]:
    return [partial(lambda row: load()[row : row + 1], row) for row in range(count)]


def is_array_file(file: Path) -> bool:
    is_named_so = file.suffix.lower() == ARRAY_SUFFIX
    return is_named_so or whole_file(file).start.startswith(np.lib.format.MAGIC_PREFIX)
