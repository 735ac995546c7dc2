"""Between a layer's `data_format` and the channels-first operators."""

from __future__ import annotations

from collections.abc import Sequence

from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.sizes import Shape
from dragon_onnx.frontends.keras.layer import Layer
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.reshaping import move_axis
from dragon_onnx.ops.windows import same_padding, spans_of

Counts = int | Sequence[int]  # one for every axis, or one for each


def channel_axis(data_format: str | None) -> int:
    return 1 if data_format == "channels_first" else -1


def to_channels_first(x: Tensor, data_format: str | None) -> Tensor:
    return move_axis(x, channel_axis(data_format), 1)


def from_channels_first(x: Tensor, data_format: str | None) -> Tensor:
    return move_axis(x, 1, channel_axis(data_format))


def spatial_axes(x: Tensor, data_format: str | None) -> range:
    return range(2, x.rank) if data_format == "channels_first" else range(1, x.rank - 1)


def per_axis(counts: Counts, axes: int) -> tuple[int, ...]:
    return (counts,) * axes if isinstance(counts, int) else tuple(counts)


def window_pads(
    layer: Layer, padding: str, sizes: Shape, kernel: Shape, strides: Shape, dilations: Shape
) -> tuple[Shape, Shape]:
    require_tensorflow_windows(layer)
    require(padding in ("valid", "same", "causal"), f"the padding {padding!r} is not supported")
    spans, none = spans_of(kernel, dilations), (0,) * len(kernel)
    if padding == "same":
        return same_padding(sizes, spans, strides, odd_unit_last=True)
    return (tuple(span - 1 for span in spans) if padding == "causal" else none), none


def require_tensorflow_windows(layer: Layer) -> None:
    require(
        layer.model.release.backend != "theano",
        "it was saved on the Theano backend, which flips kernels and pads in its own way",
        "Load the model in Keras 2.2 on TensorFlow, and save it again.",
    )
