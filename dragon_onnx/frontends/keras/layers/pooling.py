"""Pooling in one to three dimensions."""

from __future__ import annotations

from dragon_onnx.core.graph import BOOL, FLOAT, Tensor, constant
from dragon_onnx.core.sizes import Shape
from dragon_onnx.frontends.keras.functions.windows import adaptive_pool
from dragon_onnx.frontends.keras.layer import KerasLayer
from dragon_onnx.frontends.keras.layout import (
    Counts,
    channel_axis,
    from_channels_first,
    per_axis,
    spatial_axes,
    to_channels_first,
    window_pads,
)
from dragon_onnx.frontends.keras.non_finite import max_pooled, reduced
from dragon_onnx.frontends.keras.table import keras_layer
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.elementwise import Where, cast, div, mul
from dragon_onnx.ops.joining import Pad
from dragon_onnx.ops.pooling import AveragePool, MaxPool
from dragon_onnx.ops.reduction import reduce
from dragon_onnx.ops.reshaping import unsqueeze


def _in_all_dimensions(*stems: str) -> list[str]:
    return [f"{stem}{axes}D" for stem in stems for axes in (1, 2, 3)]


def _is_max(layer: KerasLayer) -> bool:
    return "Max" in layer.config["class_name"]


def _theano_pads(window: Shape) -> tuple[Shape, Shape]:
    """Return the pads on Theano: nearly a window on both sides, with surplus results dropped."""
    after = tuple(int(size > 2 and size % 2 == 1) for size in window)
    return tuple(size - 1 - last for size, last in zip(window, after)), after


@keras_layer(*_in_all_dimensions("MaxPooling", "AveragePooling"))
def pooling(
    layer: KerasLayer,
    x: Tensor,
    *,
    pool_size: Counts,
    strides: Counts | None = None,
    padding: str = "valid",
    data_format: str | None = None,
) -> Tensor:
    layer.require_floats(x, _is_max(layer) or x.dtype.itemsize >= 4)  # the sum would overflow
    x = to_channels_first(x, data_format)
    window, steps, gaps = (per_axis(n, x.rank - 2) for n in (pool_size, strides or pool_size, 1))
    release = layer.model.release
    require(padding in ("valid", "same"), f"the padding {padding!r} is not supported")
    if padding == "same" and release.on_theano:
        pads = _theano_pads(window)
        counts_pads = release.since(2, 0, 4) and not release.since(2, 1, 5) and x.rank < 5
        if counts_pads and not _is_max(layer):
            x, pads = Pad((0, 0, *pads[0]), (0, 0, *pads[1]))(x), ((0,) * len(window),) * 2
    else:
        pads = window_pads(layer, padding, x.shape[2:], window, steps, gaps)
    if not _is_max(layer):
        return from_channels_first(AveragePool(window, steps, *pads)(cast(x, FLOAT)), data_format)
    is_wide = x.dtype.kind != "f" and x.dtype.itemsize >= 4  # float32 would round such integers
    y = max_pooled(layer, MaxPool(window, steps, *pads), cast(x, "float64" if is_wide else FLOAT))
    return from_channels_first(cast(y, x.dtype), data_format)


@keras_layer(*_in_all_dimensions("GlobalMaxPooling", "GlobalAveragePooling"))
def global_pooling(
    layer: KerasLayer, x: Tensor, *, data_format: str | None = None, keepdims: bool = False
) -> Tensor:
    """As in Keras, only GlobalAveragePooling1D heeds a mask."""
    axes, mask = spatial_axes(x, data_format), layer.mask_of(x)
    if _is_max(layer):
        return reduced("Max", x, axes, keepdims)
    # Keras 2 truncates the mean of integers, and makes that of booleans float32 under any policy.
    layer.require_floats(x, layer.since(3, 0) or (x.dtype == BOOL and layer.policy([x]) == FLOAT))
    x = cast(x, FLOAT)
    if mask is None or x.rank != 3:
        return reduce("Mean", x, axes, keepdims)
    mask = unsqueeze(mask, [channel_axis(data_format)])
    if mask.dtype == BOOL or layer.since(3, 15):
        mask = cast(mask, BOOL)
        kept = Where()(mask, x, constant(0, FLOAT))
    else:  # earlier releases take numbers as weights
        kept = mul(x, cast(mask, FLOAT))
    return div(*(reduce("Sum", y, axes, keepdims) for y in (kept, cast(mask, FLOAT))))


@keras_layer(*_in_all_dimensions("AdaptiveMaxPooling", "AdaptiveAveragePooling"))
def adaptive_pooling(
    layer: KerasLayer, x: Tensor, *, output_size: Counts, data_format: str
) -> Tensor:
    """It needs fixed sizes, unless it pools to one value."""
    layer.require_floats(x)
    return adaptive_pool("Max" if _is_max(layer) else "Average", layer, x, output_size, data_format)
