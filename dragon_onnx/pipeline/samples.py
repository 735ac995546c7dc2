"""Fit the pictures, arrays and folders that `--sample` names to the model's inputs."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from dragon_onnx.core import limits, native
from dragon_onnx.core.errors import ModelError, UsageError, did_you_mean, quoted
from dragon_onnx.core.graph import Array, DType, Graph, Tensor
from dragon_onnx.core.problems import Code
from dragon_onnx.core.progress import tracked
from dragon_onnx.core.samples import PIXELS, draw
from dragon_onnx.formats import pictures
from dragon_onnx.formats.archives import read_npy
from dragon_onnx.frontends.keras.source import KERAS
from dragon_onnx.lowering.images import IMAGE_RANK, input_shapes
from dragon_onnx.lowering.lower import Lowered, lower
from dragon_onnx.lowering.sample_sets import SampleInfo, SampleSet, batches_of, count_of
from dragon_onnx.lowering.source import Input, OpenShape, Request, Source
from dragon_onnx.lowering.ssa import Program
from dragon_onnx.pipeline.options import ModelOptions
from dragon_onnx.pipeline.request import is_array_file, pictures_and_folders
from dragon_onnx.verify.trial import Trial

OPEN_SIDE = 256  # of a picture, for an input that declares no size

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
        pixels = np.asarray(pictures.read_picture(path, height, width, channels))
        if self.shape and len(self.shape) < IMAGE_RANK:
            return pixels[None]
        pixels = pixels.reshape(1, height, width, channels)
        if self.order == "BGR" and channels > 1:
            pixels = pixels[..., [2, 1, 0, 3][:channels]]
        return pixels if self.channels_last else np.moveaxis(pixels, -1, 1)

    def array(self, path: Path) -> Array:
        """It may lack the batch axis, and an image may be in the other layout."""
        stored = read_npy(path)
        if self.shape is None:
            return stored
        values = stored[None] if stored.ndim == len(self.shape) - 1 else stored
        forms = [values]
        if values.ndim == IMAGE_RANK:
            forms.append(np.moveaxis(values, *((1, -1) if self.channels_last else (-1, 1))))
        for x in (x for x in forms if x.ndim == len(self.shape) and x.size):
            if all(self.fixed(axis) in (None, x.shape[axis]) for axis in range(1, x.ndim)):
                return x
        raise ModelError(
            f"{path} is {list(stored.shape)}, but the input {self.name!r} is {list(self.shape)}",
            code=Code.SHAPE_MISMATCH,
        )


def sample_set(path: Path, slot: Slot) -> SampleSet:
    """Read each file once, so that one which cannot be used is known before any work."""
    logger.info("reading the samples")
    is_folder, batch = path.is_dir(), slot.fixed(0)
    loaders: list[Loader] = []
    shapes, picture_count, failures = set(), 0, {}
    for file in tracked(pictures.samples_in(path) if is_folder else [path], "samples"):
        try:
            is_array = is_array_file(file)
            load = partial(slot.array if is_array else slot.picture, file)
            shape = load().shape
        except (ModelError, UsageError) as error:
            if not is_folder:
                raise
            failures[file.relative_to(path).as_posix()] = error
            continue
        picture_count += not is_array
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
    return SampleSet(loaders, info, batch, len(shapes) == 1 and shapes.pop()[:1] == (1,))


def rows_of(load: Loader, count: int) -> list[Loader]:
    return [partial(lambda row: load()[row : row + 1], row) for row in range(count)]


def with_samples(source: Source, request: Request, options: ModelOptions) -> Request:
    """Give the request a set of samples for each input, and each set's first as its `samples`."""
    sets = {name: _lone_array(x, request.shapes.get(name)) for name, x in request.samples.items()}
    normalises = options.mean is not None or options.scale is not None
    for name, path in pictures_and_folders(options).items():
        found = sample_set(path, _slot(name, source, request, options))
        sets[name] = replace(found, is_raw=found.info.pictures > 0 and not normalises)
    counts = {name: len(x.loaders) for name, x in sets.items() if len(x.loaders) > 1}
    if len(set(counts.values())) > 1:
        raise UsageError(
            "the inputs have different numbers of samples: "
            + ", ".join(f"{count} for {name!r}" for name, count in counts.items()),
            "They are paired in the order of their names. Give each input as many, or just one.",
        )
    return _with_sets(request, sets)


def with_rows_as_samples(source: Source, request: Request) -> Request:
    """Take the rows of a lone array as samples, which leaves the model its own batch size."""
    if len(request.sample_sets) != 1 or count_of(request.sample_sets) != 1:
        return request
    [(name, given)] = request.sample_sets.items()
    values = given.loaders[0]()
    if values.ndim < 2 or len(values) < 2:
        return request
    shape = request.shapes.get(name) or source.inputs.get(name, Input()).shape
    batch = shape[0] if shape and isinstance(shape[0], int) else 1
    return _with_sets(request, {name: _in_rows(values, batch)})


def _with_sets(request: Request, sets: Mapping[str, SampleSet]) -> Request:
    first = next(batches_of(sets, range(count_of(sets)))).feeds if sets else {}
    return replace(request, samples=first, sample_sets=sets)


def _lone_array(values: Array, asked: OpenShape | None) -> SampleSet:
    """It is the whole input, unless it has more rows than the batch that was asked for."""
    batch = asked[0] if asked and len(asked) == values.ndim else None
    if isinstance(batch, int) and len(values) > batch:
        return _in_rows(values, batch)
    return SampleSet([lambda: values], SampleInfo(0, 1))


def _in_rows(values: Array, batch: int) -> SampleSet:
    loaders = rows_of(lambda: values, len(values))
    return SampleSet(loaders, SampleInfo(0, len(values)), batch, stacks=True)


def _slot(name: str, source: Source, request: Request, options: ModelOptions) -> Slot:
    known = [*source.inputs, *request.shapes, *Program(source.steps).leaves]
    if name not in known:
        raise UsageError(f"{name!r} is not an input", did_you_mean(name, source.inputs or known))
    shape = input_shapes(source, request).get(name)
    dtype = request.dtypes.get(name, source.inputs.get(name, Input()).dtype)
    # The model itself is to see its framework's order, also behind a swap.
    is_rgb = (source.format == KERAS) != options.swap_rb
    order = options.sample_order or ("RGB" if is_rgb else "BGR")
    dynamic = frozenset(axis % len(shape) for axis in request.free_axes.get(name, ()) if shape)
    return Slot(name, shape, dtype, source.channels_last, order, dynamic)


def sample_warnings(request: Request, graph: Graph) -> Iterator[str]:
    for name, samples in request.sample_sets.items():
        if skipped := samples.info.skipped:
            yield (
                f"skipped among the samples, being unreadable or of another shape: "
                f"{quoted(skipped)}; give one alone to see why"
            )
        if samples.is_raw and name in graph.inputs and graph.inputs[name].known_range != PIXELS:
            yield (
                f"the pictures reach {name!r} as raw pixels from 0 to 255, since the graph has no "
                "preprocessing; if the model was trained on other values, give --mean and --scale"
            )


def on_samples(
    source: Source, request: Request, first: Lowered, places: Sequence[int]
) -> Iterator[tuple[Lowered, dict[str, Array]]]:
    """Yield the model at the size of each batch of those samples, and the batch."""
    inputs = first.graph.inputs
    for batch in batches_of(request.sample_sets, places):
        feeds = {name: x for name, x in batch.feeds.items() if name in inputs}
        fits = all(x.shape == inputs[name].shape for name, x in feeds.items())
        yield first if fits else lower(source, replace(request, samples=feeds)).checked(), feeds


def trial_on(graph: Graph, feeds: Mapping[str, Array], wanted: list[Tensor], first: Trial) -> Trial:
    """Run natively on a batch. Inputs without samples keep their values from the first trial."""
    given = {name: first.feeds[x] for name, x in first.graph.inputs.items()} | dict(feeds)
    values = {
        x: np.asarray(given[name], x.dtype) if given[name].shape == x.shape else draw(x)
        for name, x in graph.inputs.items()
    }
    return Trial(graph, values, native.run(wanted, values))
