"""The layers that turn sound into a spectrogram."""

from __future__ import annotations

from math import log10

from dragon_onnx.core.graph import FLOAT, Tensor
from dragon_onnx.frontends.keras.functions.environment import EPSILON
from dragon_onnx.frontends.keras.functions.signals import mel_matrix, power, stft
from dragon_onnx.frontends.keras.layer import KerasLayer
from dragon_onnx.frontends.keras.layout import (
    from_channels_first,
    to_channels_first,
    window_pads,
)
from dragon_onnx.frontends.keras.table import keras_layer
from dragon_onnx.ops import numerics
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.convolution import Conv
from dragon_onnx.ops.elementwise import add, apply, cast, maximum, mul, sub
from dragon_onnx.ops.joining import Pad, concat, cut
from dragon_onnx.ops.linear import MatMul
from dragon_onnx.ops.reduction import reduce
from dragon_onnx.ops.reshaping import flatten, move_axis, reshape, transpose

_MODES = ("log", "magnitude", "psd", "real", "imag", "angle", "stft")


@keras_layer("MelSpectrogram")
def mel_spectrogram(
    layer: KerasLayer,
    x: Tensor,
    *,
    fft_length: int,
    sequence_stride: int,
    sequence_length: int,
    window: str | None,
    sampling_rate: float,
    num_mel_bins: int,
    min_freq: float,
    max_freq: float,
    power_to_db: bool,
    top_db: float,
    mag_exp: float,
    min_power: float,
    ref_power: float,
) -> Tensor:
    """As in Keras, `top_db` counts from the loudest value of the whole batch."""
    y = power(*stft(cast(x, FLOAT), sequence_length, sequence_stride, fft_length, window))
    y = y if mag_exp == 2 else apply("Pow", y, mag_exp / 2)
    y = MatMul()(y, mel_matrix(num_mel_bins, y.shape[-1], sampling_rate, min_freq, max_freq))
    if power_to_db:
        reference = max(abs(ref_power), min_power)
        require(reference > 0, "its ref_power and min_power are both 0")
        y = sub(mul(numerics.log10(maximum(y, min_power)), 10), 10 * log10(reference))
        y = maximum(y, sub(reduce("Max", y, range(y.rank), keep=True), top_db))
    return move_axis(y, -1, -2)


@keras_layer("STFTSpectrogram", inert=("window", "periodic", "scaling"))  # the kernels hold these
def stft_spectrogram(
    layer: KerasLayer,
    x: Tensor,
    *,
    mode: str,
    frame_length: int,
    frame_step: int | None = None,
    fft_length: int | None = None,
    padding: str = "valid",
    expand_dims: bool = False,
    data_format: str | None = None,
) -> Tensor:
    layer.require_floats(x)
    require(mode in _MODES, f"the mode {mode!r} is not supported")
    require(x.rank == 3, "its input needs 3 axes")
    step = frame_step or frame_length // 2
    require(min(frame_length, step) > 0, "its frame_length and frame_step must be above 0")
    bins = (fft_length or 1 << (frame_length - 1).bit_length()) // 2 + 1
    x = to_channels_first(x, data_format)
    batch, channels, length = x.shape
    rows, window = reshape(x, (batch * channels, 1, length)), (frame_length,)
    pads = window_pads(layer, padding, (length,), window, (step,), (1,))
    kernels = layer.weights(*[(frame_length, 1, bins)] * (1 if mode in ("real", "imag") else 2))
    parts = [Conv(window, (step,), *pads, (1,))(rows, transpose(w, (2, 1, 0))) for w in kernels]
    y = _in_mode(mode, parts)
    y = reshape(y, (batch, channels, *y.shape[1:]))
    return from_channels_first(move_axis(y, 2, 3) if expand_dims else flatten(y, 1, 3), data_format)


def _in_mode(mode: str, parts: list[Tensor]) -> Tensor:
    """Combine the real and imaginary parts, whose frequencies are on axis 1."""
    if mode in ("real", "imag", "stft"):
        return concat(parts, 1)
    if mode == "angle":
        return apply("Atan2", parts[1], parts[0])
    y = power(*parts)
    if mode == "psd":
        return add(y, Pad((0, 1, 0), (0, 1, 0))(cut(y, 1, 1, -1)))
    y = apply("Sqrt", maximum(y, EPSILON))
    return apply("Log", y) if mode == "log" else y
