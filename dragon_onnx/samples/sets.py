"""All the samples that were given for the inputs, which are read one at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from dragon_onnx.core import progress
from dragon_onnx.core.errors import counted
from dragon_onnx.core.graph import Array
from dragon_onnx.samples import resizing


@dataclass(frozen=True)
class PictureFit:
    """A framework's way to make an input of a picture. The default is OpenCV's."""

    # Given pixels (rows, columns, channels), a height and a width, returns values from 0 to 255.
    resize: Callable[[Array, int, int], Array] = resizing.linear
    verb: str = "resized"  # or, for example, "letterboxed"
    white: int = 255  # the value that the model gets for a pixel of 255


OPENCV_FIT = PictureFit()


@dataclass(frozen=True)
class SampleInfo:
    """The samples that were found for one input, and how its pictures were fed.

    Attributes:
        pictures: The number of pictures.
        arrays: The number of arrays.
        height: The height that the pictures were given.
        width: The width that the pictures were given.
        channels: "grey", or the order of the channels, such as "BGR".
        skipped: The files that could not be used.
        white: The value of a white pixel.
        fitted: How the pictures got their size, such as "resized".
    """

    pictures: int
    arrays: int
    height: int | None = None
    width: int | None = None
    channels: str | None = None
    skipped: list[str] = field(default_factory=list)
    white: int = 255
    fitted: str = "resized"

    def __str__(self) -> str:
        pictures = (
            f"{counted(self.pictures, 'picture')} as {self.channels} pixels from 0 to "
            f"{self.white}, {self.fitted} to {self.width} wide and {self.height} high"
        )
        parts = {
            pictures: self.pictures,
            counted(self.arrays, "array"): self.arrays,
            f"{counted(len(self.skipped), 'file')} skipped": len(self.skipped),
        }
        return "; ".join(text for text, count in parts.items() if count)


@dataclass(frozen=True)
class SampleSet:
    """The samples for one input. Each has the input's axes, of which the first counts rows."""

    loaders: Sequence[Callable[[], Array]]
    info: SampleInfo
    batch: int | None = None  # the rows that the input needs, if a sample may have fewer
    stacks: bool = False  # the samples are single rows of one size, which can share a batch
    is_raw: bool = False  # they are pixels, and no flag asks for preprocessing

    def feed(self, places: Sequence[int]) -> Array:
        """Return one input. Its samples repeat until they fill the batch."""
        rows = [self.loaders[place % len(self.loaders)]() for place in places]
        values = np.concatenate(rows) if len(rows) > 1 else rows[0]
        if self.batch is None or len(values) == self.batch:
            return values
        return values[np.arange(self.batch) % len(values)]


@dataclass(frozen=True)
class Batch:
    """Values for the inputs that have samples."""

    feeds: dict[str, Array]
    rows: int | None  # how many are not repeats; None if there are no repeats


def count_of(sets: Mapping[str, SampleSet]) -> int:
    """Return the number of samples. An input with only one repeats it."""
    return max((len(x.loaders) for x in sets.values()), default=0)


def batches_of(sets: Mapping[str, SampleSet], places: Sequence[int]) -> Iterator[Batch]:
    varying = [x for x in sets.values() if len(x.loaders) == count_of(sets)]
    step = min(((x.batch or 1) if x.stacks else 1 for x in varying), default=1)
    for start in range(0, len(places), step):
        chosen = places[start : start + step]
        feeds = {name: x.feed(chosen if len(x.loaders) > 1 else [0]) for name, x in sets.items()}
        repeats = all(x.stacks and (x.batch or 1) > len(chosen) for x in varying)
        yield Batch(feeds, len(chosen) if repeats else None)
        progress.report(start + len(chosen), len(places), "samples")


def spread(places: Sequence[int], most: int) -> list[int]:
    """Return at most that many, evenly spaced from the first to the last."""
    if len(places) <= most:
        return list(places)
    return [places[round(i * (len(places) - 1) / (most - 1))] for i in range(most)]
