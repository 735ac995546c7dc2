"""Frames, Fourier transforms and the mel scale. A transform is a convolution with fixed waves."""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from dragon_onnx.core import limits
from dragon_onnx.core.graph import FLOAT, Array, Tensor, constant
from dragon_onnx.core.sizes import Shape, is_dynamic
from dragon_onnx.frontends.keras.functions.limits import require_few, spend
from dragon_onnx.frontends.keras.functions.operands import Float32
from dragon_onnx.frontends.keras.functions.table import OF_COMPLEX, defines
from dragon_onnx.frontends.keras.layer import original
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.convolution import Conv
from dragon_onnx.ops.creation import Fill, Range
from dragon_onnx.ops.elementwise import add, apply, mul
from dragon_onnx.ops.indexing import Gather
from dragon_onnx.ops.joining import Complex, Pad, complex_result
from dragon_onnx.ops.linear import MatMul
from dragon_onnx.ops.reshaping import move_axis, reshape, unsqueeze

_WINDOWS = {"hann": 0.5, "hamming": 0.54}  # the constant term; a cosine makes up the rest
_WEIGHTS_PER_TENSOR = 1 << 14  # so many weights count as one tensor against the limit


def power(real: Tensor, imaginary: Tensor) -> Tensor:
    return add(mul(real, real), mul(imaginary, imaginary))


def _of_parts(compute: Callable[[Tensor, Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    def function(z: Tensor) -> Tensor:
        node = original(z).producer
        if node is None or not isinstance(node.op, Complex):
            raise complex_result()
        return compute(*node.inputs)

    return function


OF_COMPLEX["tf.abs"] = _of_parts(lambda *parts: apply("Sqrt", power(*parts)))
OF_COMPLEX["tf.real"] = _of_parts(lambda real, _: mul(real, 1))
OF_COMPLEX["tf.imag"] = _of_parts(lambda _, imaginary: mul(imaginary, 1))
defines("tf.real(input)", takes="Float")(lambda x: x)
defines("tf.imag(input)", takes="Float")(lambda x: Fill(x.shape, 0, x.dtype)())


def _allow_matrix(rows: int, columns: int) -> None:
    require(min(rows, columns) > 0, "its lengths must be above 0")
    require_few(max(rows, columns))
    limits.check_shape((rows, columns), 8)
    spend(rows * columns // _WEIGHTS_PER_TENSOR)


def _window(name: str, length: int, period: int) -> Array:
    require(name in _WINDOWS, f"the window {name!r} is not supported")
    if length == 1:
        return np.ones(1)
    return _WINDOWS[name] - (1 - _WINDOWS[name]) * np.cos(2 * np.pi * np.arange(length) / period)


def _waves(length: int, fft_length: int) -> list[Array]:
    """Return the real and imaginary factors, by frequency and sample. Later samples are dropped."""
    require(fft_length > 0, "its fft_length must be above 0")
    _allow_matrix(fft_length // 2 + 1, length)
    times = np.arange(length)
    angles = np.outer(np.arange(fft_length // 2 + 1), times) % fft_length * (2 * np.pi / fft_length)
    return [wave * (times < fft_length) for wave in (np.cos(angles), -np.sin(angles))]


def _padded(x: Tensor, before: int, after: int, mode: str = "constant") -> Tensor:
    others = (0,) * (x.rank - 1)
    return Pad((*others, before), (*others, after), mode)(x)


def _transform(x: Tensor, window: Array, step: int, fft_length: int) -> list[Tensor]:
    """Return the two parts of each frame's transform, with the frames and then the frequencies."""
    require(step > 0, "its step must be above 0")
    *leading, length = x.shape
    rows = reshape(x, (prod(leading), 1, length))
    convolution, parts = Conv((len(window),), (step,), (0,), (0,), (1,)), []
    for wave in _waves(len(window), fft_length):
        y = move_axis(convolution(rows, constant((wave * window)[:, None], FLOAT)), 1, 2)
        parts.append(reshape(y, (*leading, *y.shape[1:])))
    return parts


@defines("ops.stft")
def stft(
    x: Float32,
    sequence_length: int,
    sequence_stride: int,
    fft_length: int,
    window: str | None = "hann",
    center: bool = True,
) -> list[Tensor]:
    require(0 < sequence_length <= fft_length, "its sequence_length must be from 1 to fft_length")
    require_few(fft_length)
    spare = fft_length - sequence_length
    if window is None:
        weights = np.ones(fft_length)
    else:
        weights = _window(window, sequence_length, sequence_length)
        weights = np.pad(weights, (spare // 2, spare - spare // 2))
    x = _padded(x, fft_length // 2, fft_length // 2, "reflect") if center else x
    return _transform(x, weights, sequence_stride, fft_length)


@defines("tf.signal.stft(signals, frame_length, frame_step, fft_length, window_fn, pad_end)")
def stft_in_tensorflow(
    signals: Float32,
    frame_length: int,
    frame_step: int,
    fft_length: int | None = None,
    window_fn: Any = "hann",
    pad_end: bool = False,
) -> Tensor:
    """With the Hann window or none. Only tf.abs, tf.math.real and tf.math.imag take its result."""
    require(window_fn in (None, "hann"), "only its usual window_fn, or None, is supported")
    require(frame_length > 0, "its frame_length must be above 0")
    require_few(frame_length)
    # TensorFlow's periodic window is symmetric if its length is odd.
    period = frame_length - frame_length % 2
    window = _window("hann", frame_length, period) if window_fn else np.ones(frame_length)
    x = _padded(signals, 0, frame_length - 1) if pad_end else signals
    fft_length = fft_length or 1 << (frame_length - 1).bit_length()
    return Complex()(*_transform(x, window, frame_step, fft_length))


@defines("ops.rfft")
def rfft(x: Float32, fft_length: int | None = None) -> list[Tensor]:
    length = x.shape[-1]
    require(not is_dynamic(length), "it needs a fixed length", "Fix the length with --input.")
    return [MatMul()(x, constant(w.T, FLOAT)) for w in _waves(length, fft_length or length)]


@defines("tf.signal.rfft(input_tensor, fft_length)")
def rfft_in_tensorflow(x: Float32, fft_length: Shape | None = None) -> Tensor:
    """Only tf.abs, tf.math.real and tf.math.imag take its result."""
    require(not is_dynamic(*fft_length or ()), "its fft_length must be a constant")
    return Complex()(*rfft(x, fft_length[0] if fft_length else None))


@defines(
    "ops.extract_sequences(x, sequence_length, sequence_stride)",
    "tf.signal.frame(signal, frame_length, frame_step, pad_end)",
)
def frames(x: Float32, length: int, step: int, pad_end: bool = False) -> Tensor:
    require(min(length, step) > 0, "its length and step must be above 0")
    require_few(length)
    x = _padded(x, 0, length - 1) if pad_end else x
    require(x.shape[-1] >= length, "its input is shorter than a frame")
    starts = mul(Range(0, (x.shape[-1] - length) // step + 1)(), step)
    return Gather(x.rank - 1)(x, add(unsqueeze(starts, [1]), Range(0, length)()))


@defines("tf.signal.linear_to_mel_weight_matrix")
def mel_matrix(
    num_mel_bins: int = 20,
    num_spectrogram_bins: int = 129,
    sample_rate: float = 8000,
    lower_edge_hertz: float = 125.0,
    upper_edge_hertz: float = 3800.0,
) -> Tensor:
    _allow_matrix(num_spectrogram_bins, num_mel_bins)
    require(0 <= lower_edge_hertz < upper_edge_hertz, "its edges must rise from 0 or more")
    mels = np.log1p(np.linspace(0, sample_rate / 2, num_spectrogram_bins) / 700)[:, None]
    low, high = np.log1p(np.array([lower_edge_hertz, upper_edge_hertz]) / 700)
    edges, width = np.linspace(low, high, num_mel_bins + 2, retstep=True)
    return constant(np.maximum(1 - np.abs(mels - edges[1:-1]) / width, 0), FLOAT)


@defines("tf.signal.mfccs_from_log_mel_spectrograms(log_mel_spectrograms)")
def cepstrum(x: Float32) -> Tensor:
    count = x.shape[-1]
    require(not is_dynamic(count), "it needs a fixed number of mel bins")
    _allow_matrix(count, count)
    angles = np.outer(np.arange(count) + 0.5, np.arange(count)) * (np.pi / count)
    return MatMul()(x, constant(np.cos(angles) * np.sqrt(2 / count), FLOAT))
