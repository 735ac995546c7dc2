"""Find what each section reads and stores. The weights have no names or shapes of their own."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import prod
from typing import NamedTuple

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.problems import Code
from dragon_onnx.core.sizes import Shape, show
from dragon_onnx.frontends.darknet.cfg import Section
from dragon_onnx.frontends.darknet.forks import OPENCV, Fork
from dragon_onnx.ops.checks import require

STATISTICS = ("scale", "mean", "variance")
_HAS_SOURCES = ("shortcut", "scale_channels", "sam")


class Map(NamedTuple):
    channels: int
    height: int
    width: int


class Window(NamedTuple):
    size: int
    strides: tuple[int, int]
    padding: int  # of both sides together
    blur: int = 0  # the kind of antialiasing, which then takes the strides

    def over(self, x: Map, channels: int) -> Map:
        spare = self.padding - self.size - (self.blur == 2)
        height, width = (max((n + spare) // s + 1, 0) for n, s in zip(x[1:], self.strides))
        return Map(channels, height, width)


def window_of(section: Section) -> Window:
    stride, blur = section.positive("stride"), section.integer("antialiasing")
    strides = section.positive("stride_y", stride), section.positive("stride_x", stride)
    if section.type not in ("convolutional", "local"):
        size = section.positive("size", stride)
        return Window(size, strides, section.integer("padding", size - 1), blur)
    size, pad = section.positive("size"), section.integer("pad")
    if section.type == "convolutional":
        pad = size // 2 if pad else section.integer("padding")
    return Window(size, strides, 2 * pad, blur)


def sources_of(section: Section) -> list[int]:
    """Return the sections that it reads. -1 is the input."""
    if section.type == "route":
        return section.earlier("layers")
    return [section.index - 1, *(section.earlier("from") if section.type in _HAS_SOURCES else ())]


def has_batch_norm(section: Section) -> bool:
    return bool(section.integer("batch_normalize") or section.integer("cbn"))


class Blob(NamedTuple):
    start: int  # in floats, after the header
    shape: Shape


@dataclass
class Layout:
    """It ends before the first section that cannot be measured, and `error` then says why."""

    maps: dict[int, Map]  # the results at the cfg's own size
    blobs: list[dict[str, Blob]] = field(default_factory=list)
    ends: list[int] = field(default_factory=list)  # the floats up to each section's end
    error: ModelError | None = None

    @property
    def floats(self) -> int:
        return self.ends[-1] if self.ends else 0


def input_shape(net: Section) -> Shape:
    """Return the shape of one sample: a picture, or a vector."""
    shape = tuple(net.integer(key) for key in ("channels", "height", "width"))
    if min(shape) > 0:
        return shape
    require(
        net.integer("inputs") > 0,
        "its [net] needs a width, a height and channels above 0",
        "Add those that the net was trained with.",
        Code.MISSING_SHAPE,
    )
    return (net.integer("inputs"),)


def lay_out(shape: Shape, sections: Sequence[Section], fork: Fork) -> Layout:
    layout = Layout({-1: Map(*(*shape, 1, 1)[:3])})
    for section in sections:
        try:
            require(section.type in fork.sections, "it is not known")
            inputs = [layout.maps[index] for index in sources_of(section)]
            result = _result(section, inputs)
            shapes = _blob_shapes(section, inputs, result, fork)
            blobs, end = _shared_blobs(section, shapes, layout), layout.floats
        except ModelError as error:
            layout.error = error
            break
        for role in [role for role in shapes if role not in blobs]:
            blobs[role], end = Blob(end, shapes[role]), end + prod(shapes[role])
        layout.maps[section.index] = result
        layout.blobs.append(blobs)
        layout.ends.append(end)
    return layout


def _result(section: Section, inputs: list[Map]) -> Map:
    """Sizes that do not fit together pass here, since the model may be fed another size."""
    channels, height, width = x = inputs[0]
    match section.type:
        case "convolutional" | "local":
            return window_of(section).over(x, section.positive("filters"))
        case "maxpool" if section.integer("maxpool_depth"):
            window = window_of(section)
            kept = Window(1, window.strides if window.blur else (1, 1), 0, window.blur)
            return kept.over(x, section.positive("out_channels"))
        case "maxpool" | "local_avgpool":
            return window_of(section).over(x, channels)
        case "avgpool":
            return Map(channels, 1, 1)
        case "connected":
            return Map(section.positive("output"), 1, 1)
        case "route":
            return Map(sum(y.channels for y in inputs) // section.positive("groups"), height, width)
        case "scale_channels":
            return inputs[1]
        case "crop":
            return Map(channels, section.positive("crop_height"), section.positive("crop_width"))
        case "upsample" if (stride := section.integer("stride", 2)) < 0:
            return Map(channels, height // -stride, width // -stride)
        case "upsample":
            stride = section.positive("stride", 2)
            return Map(channels, height * stride, width * stride)
        case "reorg" | "reorg3d":
            stride = section.positive("stride")
            if section.integer("reverse"):
                return Map(channels // stride**2, height * stride, width * stride)
            return Map(channels * stride**2, height // stride, width // stride)
    return x


def _blob_shapes(section: Section, inputs: list[Map], y: Map, fork: Fork) -> dict[str, Shape]:
    x = inputs[0]
    bias: dict[str, Shape] = {"bias": y[:1]}
    is_stored = has_batch_norm(section) and not section.integer("dontloadscales")
    statistics: dict[str, Shape] = dict.fromkeys(
        STATISTICS if is_stored or section.type == "batchnorm" else (), y[:1]
    )
    match section.type:
        case "convolutional":
            groups, size = section.positive("groups"), section.positive("size")
            require(
                x.channels >= groups and x.channels % groups == y.channels % groups == 0,
                f"its {x.channels} channels and {y.channels} filters form no {groups} groups",
            )
            return bias | statistics | {"kernel": (y.channels, x.channels // groups, size, size)}
        case "connected":
            require(min(x) > 0, "nothing is left of the input at the size that [net] gives")
            matrix: dict[str, Shape] = {"kernel": (y.channels, prod(x))}
            return bias | (statistics | matrix if fork is OPENCV else matrix | statistics)
        case "batchnorm":
            return bias | statistics
        case "local":
            require(min(y) > 0, "nothing is left of the input at the size that [net] gives")
            patch = x.channels * section.positive("size") ** 2
            return {"bias": tuple(y), "kernel": (y.height * y.width, y.channels, patch)}
        case "shortcut" if (kind := section.values.get("weights_type", "none")) != "none":
            columns = {"per_feature": 1, "per_layer": 1, "per_channel": x.channels}
            require(kind in columns, f"its weights_type is {kind!r}, which is not known")
            return {"weights": (len(inputs), columns[kind], 1, 1)}
    return {}


def _shared_blobs(section: Section, shapes: dict[str, Shape], layout: Layout) -> dict[str, Blob]:
    if "share_index" not in section.values:
        return {}
    index = section.earlier("share_index")[0]
    blobs = layout.blobs[index]
    require(
        shapes == {role: blob.shape for role, blob in blobs.items()},
        f"it shares the weights of section {index}, which has no kernel of "
        f"{show(shapes['kernel'])} or differs in batch_normalize",
    )
    return dict(blobs)
