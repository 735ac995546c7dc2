"""A model's image inputs, and the preprocessing that is added before them on request."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from dragon_onnx.core.errors import ModelError, UsageError, proposing
from dragon_onnx.core.flag_values import numbers_or_file
from dragon_onnx.core.graph import FLOAT, INT64, Array, Tensor, constant
from dragon_onnx.core.problems import Code, Origin, as_text
from dragon_onnx.core.random_inputs import PIXEL_SCALE, PIXELS
from dragon_onnx.core.sizes import IMAGE_CHANNELS, IMAGE_RANK, OpenShape, is_dynamic, show
from dragon_onnx.formats import archives, caffemodel, files
from dragon_onnx.formats.regions import whole_file
from dragon_onnx.lowering.source import Input, Log, Request, Source, Step
from dragon_onnx.lowering.ssa import Program
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.elementwise import cast, mul, sub
from dragon_onnx.ops.indexing import Gather
from dragon_onnx.ops.reshaping import move_axis

_NEUTRAL = {"--mean": 0, "--scale": 1}


def read_mean(mean: Any) -> Array:
    """Return a vector, or an image of (channels, height, width)."""
    if isinstance(mean, Path):
        data = whole_file(mean)
        with files.reading(mean, "a .binaryproto or .npy file"):
            is_npy = data.start.startswith(np.lib.format.MAGIC_PREFIX)
            mean = archives.read_npy(mean) if is_npy else caffemodel.read_blob(data).values
    values = np.array(mean, FLOAT, ndmin=1)
    values = values[0] if values.ndim == IMAGE_RANK and len(values) == 1 else values
    values = values[None] if values.ndim == 2 else values
    if values.ndim not in (1, 3) or values.size == 0 or not np.isfinite(values).all():
        raise UsageError(
            "the mean must be a finite value per channel, or an image of (channels, height, width)"
        )
    return values.reshape(-1) if values.shape[1:] == (1, 1) else values


def input_shapes(source: Source, request: Request) -> dict[str, OpenShape | None]:
    """Return the shapes that the model declares, or that are given in their place."""
    shapes = {name: declared.shape for name, declared in source.inputs.items()}
    shapes |= {name: sample.shape for name, sample in request.samples.items()}
    return shapes | {name: shape for name, shape in request.shapes.items() if shape is not None}


def image_inputs(source: Source, request: Request, who_needs: str) -> dict[str, OpenShape]:
    """Return the shapes of the model's own inputs that are images."""
    leaves = Program(source.steps).leaves
    found = {
        name: shape
        for name, shape in input_shapes(source, request).items()
        if shape and len(shape) == IMAGE_RANK and name in leaves and name not in request.constants
    }
    if len(found) > 1:
        channels, height = (3, 1) if source.channels_last else (1, 2)
        found = {name: x for name, x in found.items() if x[channels] in IMAGE_CHANNELS}
        # Caffe pads a short list of numbers, such as an image's size, to four axes.
        found = {name: x for name, x in found.items() if x[height:][:2] != (1, 1)} or found
    if not found:
        raise UsageError(
            f"{who_needs} an image among the model's own inputs",
            "That is one with four axes. If the model does not declare its shape, give --input.",
        )
    return found


@dataclass(frozen=True)
class Preprocessing:
    """As OpenCV's blobFromImage: exchange channels, subtract the mean, and then scale."""

    mean: Array | None
    scale: float | None
    swap_rb: bool
    channels_last: bool

    def added_to(self, source: Source, request: Request) -> Source:
        shapes = image_inputs(source, request, "--mean, --scale and --swap-rb need")
        names = list(shapes)
        steps = [
            Step(Origin("preprocessing of", name, "image"), [name], [name], self._lower)
            for name in names
        ]
        inputs = dict(source.inputs)
        for name in inputs.keys() & names:
            inputs[name] = self._before(inputs[name])
        for name in (name for name in names if name not in inputs):
            inputs[name] = self._before(Input(shapes[name]))
        built_in = source.built_in | self._record()
        return replace(source, steps=steps + source.steps, inputs=inputs, built_in=built_in)

    def _record(self) -> dict[str, str]:
        """Return the preprocessing steps in order, each with the value of its flag."""
        record = {"swap_rb": "true"} if self.swap_rb else {}
        if self.mean is not None and self.mean.ndim == 1:
            record["mean"] = ",".join(np.format_float_positional(x, trim="-") for x in self.mean)
        elif self.mean is not None:
            record["mean"] = f"an image of {show(self.mean.shape)}"
        return record | ({} if self.scale is None else {"scale": str(float(self.scale))})

    def _before(self, declared: Input) -> Input:
        """Return an input's declaration as it is once preprocessing is added."""
        transform = declared.transform
        if transform is not None:
            given = {"--mean": self.mean, "--scale": self.scale}
            if rest := {flag: x for flag, x in transform.flags.items() if given[flag] is None}:
                error = ModelError(
                    f"the flags restore only a part of the transform_param of {transform.origin}",
                    f"Add {' '.join(f'{flag} {x}' for flag, x in rest.items())}. If you apply that "
                    f"yourself, say so with {' '.join(f'{x} {_NEUTRAL[x]}' for x in rest)}.",
                    code=Code.PARTIAL_PREPROCESSING,
                )
                neutral = tuple((flag, str(_NEUTRAL[flag])) for flag in rest)
                # A mean file is named as it was in training, and may be elsewhere by now.
                mean = numbers_or_file(rest.get("--mean", "0"))
                is_lost = isinstance(mean, str) and not os.path.isfile(mean)  # noqa: PTH113
                raise proposing(error, *([] if is_lost else [tuple(rest.items())]), neutral)
        takes_pixels = (self.mean is not None and self.mean.max() > 1) or abs(
            self.scale or 1
        ) < PIXEL_SCALE
        return replace(
            declared,
            transform=replace(transform, flags={}) if transform and transform.crop else None,
            known_range=PIXELS if takes_pixels else None,
        )

    def _lower(self, inputs: list[Tensor], log: Log) -> Sequence[Tensor]:
        x = cast(inputs[0], FLOAT)  # first, since TensorRT takes uint8 only into a Cast
        x = move_axis(x, -1, 1) if self.channels_last else x
        channels = int(x.shape[1])
        if self.swap_rb:
            require(channels >= 3, f"--swap-rb needs three channels, but there are {channels}")
            x = Gather(1)(x, constant([2, 1, 0, *range(3, channels)], INT64))
        if self.mean is not None:
            require(
                len(self.mean) in (1, channels),
                f"the mean has {len(self.mean)} channels, but the image has {channels}",
            )
            x = sub(
                x, self.mean.reshape(-1, 1, 1) if self.mean.ndim == 1 else _centre(self.mean, x)
            )
        x = mul(x, self.scale or 1)
        return [move_axis(x, 1, -1) if self.channels_last else x]


def _centre(mean: Array, x: Tensor) -> Array:
    """Crop a larger mean image in the centre, as Caffe does at test time."""
    height, width = x.shape[2:]
    if is_dynamic(height, width) or height > mean.shape[1] or width > mean.shape[2]:
        means = (("--mean", ",".join(f"{value:.6g}" for value in mean.mean((1, 2)))),)
        error = ModelError(
            f"a mean image of {show(mean.shape[1:])} fits only a fixed size that is no larger",
            f"Use its channels' means: {as_text(means)}",
        )
        raise proposing(error, means)
    top, left = (mean.shape[1] - height) // 2, (mean.shape[2] - width) // 2
    return mean[:, top : top + height, left : left + width]
