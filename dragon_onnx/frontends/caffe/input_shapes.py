"""Input shapes that a prototxt leaves open, as far as its other parts tell them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from dragon_onnx.formats.textproto import PLACEHOLDER, Entry
from dragon_onnx.frontends.caffe.blobs import Blobs
from dragon_onnx.frontends.caffe.reader import LayerDef
from dragon_onnx.lowering.source import Input

_AROUND_INPUT_SIZES = ("input_shape", "layer", "input_param", "shape")
_COLOURS = 3


def without_placeholders(entries: list[Entry]) -> list[Entry]:
    """Turn a template's input sizes into 0, so that --input is asked for, and replaces them."""

    def filled(entry: Entry) -> Entry:
        if isinstance(entry.value, list) and entry.name in _AROUND_INPUT_SIZES:
            return replace(entry, value=without_placeholders(entry.value))
        is_size = entry.name in ("dim", "input_dim") and isinstance(entry.value, str)
        is_open = is_size and (entry.value == PLACEHOLDER or str(entry.value).isidentifier())
        return replace(entry, value="0") if is_open else entry

    return list(map(filled, entries))


def with_image_shapes(
    inputs: Mapping[str, Input], layers: Sequence[LayerDef], blobs: Blobs
) -> dict[str, Input]:
    """Give a data layer's image the size that the layer makes, with a batch of 1."""
    shaped = dict(inputs)
    for layer in layers:
        name = "".join(layer.message.top[:1])
        if not layer.message.bottom and name in inputs and inputs[name].shape is None:
            sides = _sides(layer)
            channels = sides and (
                _first_filters_depth(name, layers, blobs) or _channels(layer.message)
            )
            if sides and channels:
                shaped[name] = replace(inputs[name], shape=(1, channels, *sides))
    return shaped


def _sides(layer: LayerDef) -> tuple[int, int] | None:
    if layer.message.type not in ("Data", "ImageData", "WindowData", "AnnotatedData"):
        return None  # a fork's own may stack frames, or crop otherwise
    images, crop = layer.message.image_data_param, layer.message.transform_param.crop_size
    sides = (crop, crop) if crop else (images.new_height, images.new_width)
    return sides if all(sides) else None


def _first_filters_depth(name: str, layers: Sequence[LayerDef], blobs: Blobs) -> int | None:
    for layer in layers:
        message = layer.message
        if message.type == "Convolution" and name in message.bottom:
            filters = blobs.stored_for(layer).get(0)
            if filters is not None and filters.values.ndim == 4:
                return filters.values.shape[1] * message.convolution_param.group
    return None


def _channels(message: Any) -> int | None:
    transform = message.transform_param
    if message.type == "ImageData":
        return _COLOURS if message.image_data_param.is_color else 1
    if (
        message.type == "WindowData"
        or transform.force_color
        or len(transform.mean_value) == _COLOURS
    ):
        return _COLOURS
    return 1 if transform.force_gray else None
