"""Infer the input shapes that a prototxt does not declare from its other parts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import prod
from typing import Any

from dragon_onnx.formats.textproto import PLACEHOLDER, Entry
from dragon_onnx.frontends.caffe.blobs import Blobs
from dragon_onnx.frontends.caffe.reader import LayerDef
from dragon_onnx.lowering.source import Input, ShapeClues

_AROUND_INPUT_SIZES = ("input_shape", "layer", "input_param", "shape")
_COLOURS = 3
# These layers read no pictures, or declare their own shapes.
_WITHOUT_PICTURES = ("Input", "MemoryData", "HDF5Data", "Python")
_KEEPING_THE_SHAPE = ("BatchNorm", "BN", "Bias", "Dropout", "MVN", "Power", "Scale", "Split")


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
        is_open = not layer.message.bottom and name in inputs and inputs[name].shape is None
        if is_open and (sides := _sides(layer)):
            channels = _first_filters_depth(name, sides, layers, blobs) or _channels(layer.message)
            if channels:
                shaped[name] = replace(inputs[name], shape=(1, channels, *sides))
    return shaped


def shape_clues(layers: Sequence[LayerDef], blobs: Blobs, name: str) -> ShapeClues:
    """Return what the data layer and the weights show about the blob of this name."""
    maker = next((x for x in layers if name in x.message.top and not x.message.bottom), None)
    written = maker.plain_parameters().values() if maker else ()
    batches = (x.get("batch_size") for x in written if isinstance(x, dict))
    channels = _first_filters_depth(name, None, layers, blobs)
    return ShapeClues(
        next((n for n in batches if isinstance(n, int) and n > 0), 1),
        channels or (_channels(maker.message) if maker else None),
        _first_dense_input(name, layers, blobs),
    )


def _first_dense_input(
    name: str, layers: Sequence[LayerDef], blobs: Blobs
) -> tuple[str, int] | None:
    """Return the bottom of the first InnerProduct after this blob, and the values it takes."""
    reached = {name}
    for layer in layers:
        message, p = layer.message, layer.message.inner_product_param
        if reached.isdisjoint(message.bottom):
            continue
        if message.type == "InnerProduct":
            stored = blobs.stored_for(layer).get(0)
            if stored is None or p.axis != 1 or not p.num_output:
                return None
            return message.bottom[0], stored.values.size // p.num_output
        reached.update(message.top)
    return None


def _sides(layer: LayerDef) -> tuple[int, int] | None:
    message = layer.message
    # A fork may crop in other ways, and a template may leave the size open.
    has_other_crop = any("crop_" in unknown.path[-1] for unknown in layer.unknown_fields)
    if message.type in _WITHOUT_PICTURES or has_other_crop:
        return None
    if crop := message.transform_param.crop_size:
        return crop, crop
    # A fork's data layer has its own message, which only the prototxt shows.
    written = [x for x in layer.plain_parameters().values() if isinstance(x, dict)]
    resizes = [x["resize_param"] for x in written if isinstance(x.get("resize_param"), dict)]
    candidates: list[tuple[Any, Any]] = [
        *((x.get("height"), x.get("width")) for x in resizes if _has_one_size(x)),
        *((x.get("new_height"), x.get("new_width")) for x in written),
        (message.image_data_param.new_height, message.image_data_param.new_width),
    ]
    return next((x for x in candidates if all(isinstance(n, int) and n > 0 for n in x)), None)


def _has_one_size(resize: Mapping[str, Any]) -> bool:
    """Whether SSD's `resize_param` gives every picture the same size."""
    return resize.get("resize_mode", "WARP") in ("WARP", "FIT_LARGE_SIZE_AND_PAD")


def _first_filters_depth(
    name: str, sides: tuple[int, int] | None, layers: Sequence[LayerDef], blobs: Blobs
) -> int | None:
    images = {name}
    for layer in layers:
        message = layer.message
        if images.isdisjoint(message.bottom[:1]):
            continue
        stored = blobs.stored_for(layer).get(0)
        shape = () if stored is None else stored.values.shape
        if message.type in _KEEPING_THE_SHAPE:
            images.update(message.top)
        elif message.type == "Convolution" and len(shape) == 4:
            return int(shape[1] * message.convolution_param.group)
        elif message.type == "InnerProduct" and shape and message.inner_product_param.axis == 1:
            if sides is None:
                return None
            return prod(shape) // max(message.inner_product_param.num_output * prod(sides), 1)
    return None


def _channels(message: Any) -> int | None:
    transform = message.transform_param
    if message.type == "ImageData":
        return _COLOURS if message.image_data_param.is_color else 1
    if message.type not in ("Data", "WindowData", "AnnotatedData"):
        return None  # a fork's own may stack frames
    if (
        message.type == "WindowData"
        or transform.force_color
        or len(transform.mean_value) == _COLOURS
    ):
        return _COLOURS
    return 1 if transform.force_gray else None
