"""Handle the parts of a training net: phases, data layers and losses."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from dragon_onnx.core.errors import ModelError, quoted
from dragon_onnx.core.random_inputs import PIXELS
from dragon_onnx.core.sizes import OpenShape
from dragon_onnx.formats.caffemodel import TEST
from dragon_onnx.frontends.caffe.reader import LayerDef, NetDef
from dragon_onnx.lowering.source import Input, Step, Transform
from dragon_onnx.ops.activation import Softmax
from dragon_onnx.ops.checks import axis_of

_USUAL_MEAN = 128  # a placeholder for a mean file, which is not read

_SOFTMAX_LOSSES = ("SoftmaxWithLoss", "SoftmaxWithFocalLoss", "SoftmaxWithLossOHEM")
# Forks put words on both sides, as in SoftmaxWithLossOHEM, or SEG_ACCURACY in the V1 format.
_TRAINING_TYPES = re.compile(
    r"Loss(?![a-z])|_LOSS|Accuracy|ACCURACY|^DetectionEvaluate$|^HDF5Output$"
    r"|^(FLO|Float|Img|PFM)Writer$"
)
_LAYERS_WITHOUT_BOTTOMS = ("Parameter", "DummyData", "ContinuationIndicator")


def transform_of(layer: LayerDef) -> Transform | None:
    message = layer.message
    p, scale = message.transform_param, message.transform_param.scale
    if message.type == "WindowData" and message.window_data_param.HasField("scale"):
        scale = message.window_data_param.scale  # this layer reads its own
    flags = {}
    if any(p.mean_value):
        flags["--mean"] = ",".join(map(_shortest, p.mean_value))
    elif p.mean_file:
        flags["--mean"] = p.mean_file
    if scale != 1:
        flags["--scale"] = _shortest(scale)
    if not flags and not p.crop_size:
        return None
    means = p.mean_value or [_USUAL_MEAN if p.mean_file else 0]
    ends = (PIXELS[0] - max(means)) * scale, (PIXELS[1] - min(means)) * scale
    return Transform(layer.origin, flags, p.crop_size, (min(ends), max(ends)))


def _shortest(value: float) -> str:
    return str(np.float32(value)).removesuffix(".0")


if TYPE_CHECKING:
    from dragon_onnx.frontends.caffe.options import CaffeOptions


def active_layers(net: NetDef, options: CaffeOptions) -> list[LayerDef]:
    """Apply the layers' include and exclude rules, in the TEST phase."""
    # Caffe adds its caller's stages to those in the file.
    stages = {*net.message.state.stage, *options.stages}
    level = net.level if options.level is None else options.level

    def is_met(rule: Any) -> bool:
        return (
            (not rule.HasField("phase") or rule.phase == TEST)
            and (not rule.HasField("min_level") or level >= rule.min_level)
            and (not rule.HasField("max_level") or level <= rule.max_level)
            and stages.issuperset(rule.stage)
            and stages.isdisjoint(rule.not_stage)
        )

    def is_excluded(layer: LayerDef) -> bool:
        # A rule that was not read whole may not be met: the layer stays, and is refused if needed.
        return any(map(is_met, layer.message.exclude)) and not any(
            unknown.path[0] == "exclude" and not unknown.is_among(options.ignore_fields)
            for unknown in layer.unknown_fields
        )

    for layer in net.layers:
        if layer.message.include and layer.message.exclude:
            raise ModelError(
                f"{layer.origin} has both include and exclude rules; Caffe allows one kind"
            )
    active = [
        layer
        for layer in net.layers
        if any(map(is_met, layer.message.include))
        or not (layer.message.include or is_excluded(layer))
    ]
    # A net that has data only for training still needs its inputs.
    made = {top for layer in active for top in layer.message.top}.union(net.message.input)
    lacking = {bottom for layer in active for bottom in layer.message.bottom} - made
    feeders = [_as_input(x) for x in net.layers if not lacking.isdisjoint(x.message.top)]
    return list(filter(is_data_layer, feeders)) + active


def _as_input(layer: LayerDef) -> LayerDef:
    """Turn DummyData that only training uses into an input."""
    old = layer.message
    if old.type != "DummyData":
        return layer
    new = type(old)(name=old.name, type="Input", top=old.top)
    new.input_param.shape.extend(old.dummy_data_param.shape)
    return LayerDef(new, layer.line)


def is_data_layer(layer: LayerDef) -> bool:
    return not layer.message.bottom and layer.message.type not in _LAYERS_WITHOUT_BOTTOMS


def declared_inputs(net: Any, data_layers: Sequence[LayerDef]) -> dict[str, Input]:
    names = list(net.input)
    shapes: list[OpenShape | None] = [tuple(shape.dim) for shape in net.input_shape]
    dims = net.input_dim
    axes = 5 if len(dims) == 5 * len(names) else 4  # the forks for video have five
    shapes += [tuple(dims[i : i + axes]) for i in range(0, len(dims), axes)]
    if shapes and (len(shapes) != len(names) or len(dims) % axes):
        raise ModelError(
            f"the inputs {quoted(names)} need one input_shape, or four input_dim, each"
        )
    inputs = {name: Input(shape) for name, shape in zip(names, shapes or [None] * len(names))}
    for layer in data_layers:
        tops = layer.message.top
        for position, (top, shape) in enumerate(zip(tops, _top_shapes(layer))):
            transform = None if position else transform_of(layer)
            known_range = transform.result_range if transform else None
            inputs[top] = Input(shape, transform=transform, known_range=known_range)
    return inputs


def _top_shapes(layer: LayerDef) -> Sequence[OpenShape | None]:
    message, tops = layer.message, len(layer.message.top)
    if message.type == "Input":
        if problems := [unknown for unknown in layer.unknown_fields if unknown.complaint]:
            raise ModelError(f"{layer.origin}: {problems[0].problem().message}")
        shapes: list[OpenShape | None] = [tuple(shape.dim) for shape in message.input_param.shape]
        if len(shapes) not in (0, 1, tops):
            raise ModelError(f"{layer.origin} has {len(shapes)} shapes for {tops} tops")
        return shapes if len(shapes) == tops else (shapes or [None]) * tops
    if message.type == "MemoryData":
        p = message.memory_data_param
        return [(p.batch_size, p.channels, p.height, p.width), *[(p.batch_size,)] * tops]
    return [None] * tops


def is_training_only(layer: LayerDef) -> bool:
    message = layer.message
    if message.type == "Python":
        return any(message.loss_weight) and len(message.bottom) > 1
    if not message.top and "write" in message.type.lower():
        return True  # it saves its bottom to a file, as DeepLab's MatWrite does
    return _TRAINING_TYPES.search(message.type) is not None


def default_outputs(
    layers: Sequence[LayerDef], inputs: Sequence[str]
) -> tuple[list[str], list[Step], str | None]:
    """Return the outputs, steps that make some of them, and what to tell the user about that."""
    unread = dict.fromkeys(inputs, False)  # True for a layer's result
    computed: set[str] = set()  # blobs that depend on weights or more, rather than on labels alone
    heads: dict[str, LayerDef] = {}
    for layer in layers:
        message = layer.message
        for bottom in message.bottom:
            unread.pop(bottom, None)
        if not is_training_only(layer):
            unread.update(dict.fromkeys(message.top, True))
            if message.type not in (
                "Split",
                "Slice",
                "Reshape",
                "Flatten",
            ) or not computed.isdisjoint(message.bottom):
                computed.update(message.top)
            continue
        predictions = (
            message.bottom[:2]
            if message.type in ("ContrastiveLoss", "MultiBoxLoss")
            else message.bottom[:1]
        )
        if message.type == "EuclideanLoss" and computed.isdisjoint(predictions):
            predictions = message.bottom[1:2]  # the label may come first
        for bottom in predictions:
            if bottom in computed and (bottom not in heads or message.type in _SOFTMAX_LOSSES):
                heads[bottom] = layer
    outputs = [name for name, is_result in unread.items() if is_result]
    steps, names = [], []
    known = {top for layer in layers for top in layer.message.top}
    for bottom, layer in heads.items():
        if layer.message.type in _SOFTMAX_LOSSES and f"{bottom}_prob" not in known:
            steps.append(_probabilities(layer, bottom))
            names.append(f"{bottom}_prob")
        else:
            names.append(bottom)
    if not names:
        return sorted(outputs), steps, None
    outputs = [name for name in outputs if name in computed]
    said = f"this is a training net: exporting what feeds its losses, {quoted(sorted(names))}"
    said += " (a softmax loss as probabilities)" if steps else ""
    return sorted({*outputs, *names}), steps, f"{said}. --output chooses otherwise"


def _probabilities(loss: LayerDef, scores: str) -> Step:
    axis = loss.message.softmax_param.axis
    return Step(
        loss.origin,
        [scores],
        [f"{scores}_prob"],
        lambda x, _: [Softmax(axis_of(axis, x[0].rank))(x[0])],
    )
