"""Give a model's images the other layout: NCHW for NHWC, or the reverse."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from dragon_onnx.core.errors import UsageError
from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.problems import Origin
from dragon_onnx.core.sizes import IMAGE_CHANNELS, IMAGE_RANK, OpenShape
from dragon_onnx.lowering.images import image_inputs
from dragon_onnx.lowering.source import Input, Log, Request, Source, Step
from dragon_onnx.lowering.ssa import Program
from dragon_onnx.ops.reshaping import move_axis

_AXES_IN_NHWC = (0, 3, 1, 2)  # of N, C, H and W
_PICTURE_CHANNELS = (*IMAGE_CHANNELS, 4)
_MOST_INPUTS_TRIED = 8  # each costs a walk through the model
_MOVES_AXES = re.compile(r"(.*\.)?(flatten|moveaxis|permute|reshape|swapaxes|transpose)", re.I)


def as_nhwc(shape: OpenShape) -> OpenShape:
    return shape[0], *shape[2:], shape[1]


def as_nchw(shape: OpenShape) -> OpenShape:
    return shape[0], shape[3], *shape[1:3]


def takes_channels_last(steps: Sequence[Step], inputs: Mapping[str, Input], usual: bool) -> bool:
    """Tell the layout of a model's own images, where its framework allows both."""
    images = [name for name, x in inputs.items() if x.shape is None or len(x.shape) == IMAGE_RANK]
    found = (_layout_of(name, inputs[name].shape, steps) for name in images[:_MOST_INPUTS_TRIED])
    return next((last for last in found if last is not None), usual)


def _layout_of(name: str, shape: OpenShape | None, steps: Sequence[Step]) -> bool | None:
    """Infer the layout from the first layer that states one, or else from the colour axis."""
    sizes = {False: shape[1], True: shape[3]} if shape else {}
    possible = [last for last, size in sizes.items() if size in _PICTURE_CHANNELS]
    by_shape = possible[0] if len(possible) == 1 else None
    reached = {name}
    for step in steps:
        if reached.isdisjoint(step.reads) or _MOVES_AXES.fullmatch(step.origin.type):
            reached.difference_update(step.writes)
        elif step.channels_last is None:
            reached.update(step.writes)
        elif name not in step.reads and by_shape is not None and sizes[by_shape] == 3:
            return by_shape  # code on the way may have moved the axes
        else:
            return step.channels_last
    return by_shape


def _turn(name: str, start: int, end: int) -> Step:
    def lower(inputs: list[Tensor], log: Log) -> Sequence[Tensor]:
        return [move_axis(x, start, end) if x.rank == IMAGE_RANK else x for x in inputs]

    return Step(Origin("layout of", name, "image"), [name], [name], lower)


def with_channels_first(source: Source, request: Request) -> Source:
    """Make the inputs and outputs that have four axes NCHW, in a model where they are NHWC."""
    written = Program(source.steps).written
    if inner := [name for name in request.shapes if name not in source.inputs and name in written]:
        raise UsageError(f"--channels-first cannot be combined with the inner input {inner[0]!r}")
    inputs = {
        name: replace(x, shape=as_nchw(x.shape)) if x.shape and len(x.shape) == IMAGE_RANK else x
        for name, x in source.inputs.items()
    }
    first = [_turn(name, 1, -1) for name in inputs]
    last = [_turn(name, -1, 1) for name in dict.fromkeys(request.outputs or source.outputs)]
    return replace(
        source,
        inputs=inputs,
        steps=first + source.steps + last,
        channels_last=False,
        built_in=source.built_in | {"channels_first": "true"},
    )


def in_own_layout(source: Source, request: Request) -> Request:
    """Convert a request for an NHWC export into one for the NCHW model.

    A shape or an array that can only be NCHW is taken as that.
    """

    def is_nhwc(name: str, shape: OpenShape | None) -> bool:
        if shape is None or len(shape) != IMAGE_RANK:
            return False
        own = source.inputs.get(name, Input()).shape
        channels = own[1:2] if own and len(own) == IMAGE_RANK else IMAGE_CHANNELS
        return shape[3] in channels

    shapes = {
        name: as_nchw(shape) if shape and is_nhwc(name, shape) else shape
        for name, shape in request.shapes.items()
    }
    samples = {
        name: np.moveaxis(x, -1, 1) if is_nhwc(name, x.shape) else x
        for name, x in request.samples.items()
    }
    return replace(request, shapes=shapes, samples=samples)


def with_channels_last(source: Source, request: Request) -> tuple[Source, Request]:
    """Make the image inputs NHWC, in a model and a request where they are NCHW."""
    images = image_inputs(source, request, "--channels-last needs")
    inputs = dict(source.inputs)
    for name in inputs.keys() & images:
        shape, traced = inputs[name].shape, inputs[name].traced_axes
        if shape and len(shape) == IMAGE_RANK:
            traced = tuple(_AXES_IN_NHWC[axis] for axis in traced if 0 <= axis < IMAGE_RANK)
            inputs[name] = replace(inputs[name], shape=as_nhwc(shape), traced_axes=traced)
    source = replace(
        source,
        inputs=inputs,
        steps=[*(_turn(name, -1, 1) for name in images), *source.steps],
        channels_last=True,
        built_in=source.built_in | {"channels_last": "true"},
    )
    return source, replace(
        request,
        shapes={k: as_nhwc(x) if x and k in images else x for k, x in request.shapes.items()},
        samples={
            k: np.moveaxis(x, 1, -1) if k in images and x.ndim == IMAGE_RANK else x
            for k, x in request.samples.items()
        },
        dynamic_axes={
            k: _in_nhwc(x) if k in images else x for k, x in request.dynamic_axes.items()
        },
    )


def _in_nhwc(axes: Mapping[int, str | None]) -> Mapping[int, str | None]:
    """Convert dynamic axes that can only be NCHW's (axis 3 without axis 1) to NHWC."""
    if 3 in axes and axes.keys() <= {0, 2, 3}:
        return {_AXES_IN_NHWC[axis]: label for axis, label in axes.items()}
    return axes
