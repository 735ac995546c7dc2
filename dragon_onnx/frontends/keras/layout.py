"""Convert a layer's `data_format`, padding and kernel for the channels-first operators."""

from __future__ import annotations

from collections.abc import Sequence

from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.sizes import Shape, is_dynamic
from dragon_onnx.frontends.keras.layer import KerasLayer
from dragon_onnx.frontends.keras.release import THEANO
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.joining import Slice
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
    layer: KerasLayer, padding: str, sizes: Shape, kernel: Shape, strides: Shape, dilations: Shape
) -> tuple[Shape, Shape]:
    """Return a convolution's pads before and after."""
    release = layer.model.release
    require_padding(layer, padding, "causal")
    spans, none = spans_of(kernel, dilations), (0,) * len(kernel)
    widest = tuple(span - 1 for span in spans)
    if padding != "same":
        return none if padding == "valid" else widest, widest if padding == "full" else none
    if not release.on_theano:
        if len(kernel) == 3 and layer.on_tensorflow:
            _require_one_placement(sizes, spans, strides)
        return same_padding(sizes, spans, strides, odd_unit_last=True)
    # Theano pads by half a window, whatever the stride. Keras itself padded volumes at first.
    small, large = tuple(n // 2 for n in widest), tuple(span // 2 for span in spans)
    return (small, large) if len(kernel) == 3 and not release.since(1, 1, 1) else (large, small)


def _require_one_placement(sizes: Shape, spans: Shape, strides: Shape) -> None:
    """Refuse 3D windows that TensorFlow places differently on different devices."""
    for size, span, stride in zip(sizes, spans, strides):
        left_over = (stride if is_dynamic(size) else (size - 1) % stride + 1) - span
        require(
            left_over < 2,
            "its stride is well above its window, and with the padding 'same' TensorFlow places "
            "such a window in three dimensions differently from one device to another",
            "Use the padding 'valid', and save the model again.",
        )


def require_padding(layer: KerasLayer, padding: str, *others: str) -> None:
    known = ("valid", "same", *others, *(["full"] if layer.model.release.on_theano else []))
    require(padding in known, f"the padding {padding!r} is not supported")


def flipped(kernel: Tensor) -> Tensor:
    """Reverse the window of a kernel, which is all but its last two axes."""
    steps = [-1 if size > 1 else 1 for size in kernel.shape[:-2]]
    return Slice(tuple((None, None, step) for step in steps))(kernel) if -1 in steps else kernel


def oriented(layer: KerasLayer, kernel: Tensor) -> Tensor:
    """Flip a kernel that was trained on Theano, whose convolution flips it."""
    return flipped(kernel) if layer.model.release.weights_backend == THEANO else kernel
