"""The normalisations, and the layers of preprocessing and applications that scale and shift."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from dragon_onnx.core.graph import DType, Tensor, constant
from dragon_onnx.core.random_inputs import PIXEL_SCALE, suggest_pixels
from dragon_onnx.core.sizes import Shape
from dragon_onnx.frontends.keras.functions.operands import axes_of, constant_of, real
from dragon_onnx.frontends.keras.functions.reductions import to_unit_length
from dragon_onnx.frontends.keras.layer import KerasLayer
from dragon_onnx.frontends.keras.layers.core import passed_on
from dragon_onnx.frontends.keras.policies import FLOAT32_HINT, HALF, Floats, policy_name
from dragon_onnx.frontends.keras.table import keras_layer
from dragon_onnx.ops.checks import axis_of, require
from dragon_onnx.ops.creation import Fill
from dragon_onnx.ops.elementwise import Where, add, apply, cast, div, maximum, mul, sub
from dragon_onnx.ops.normalization import (
    BatchNorm,
    LayerNorm,
    group_norm,
    l2_normalize,
    scale_and_shift,
    standardize,
)
from dragon_onnx.ops.reduction import moments, reduce
from dragon_onnx.ops.reshaping import move_axis, reshape

Axes = int | Sequence[int]

KERAS_EPSILON = 1e-7


def _axes(axis: Axes | None, x: Tensor) -> list[int]:
    return sorted(axis_of(one, x.rank) for one in axes_of(axis, x))


def _sizes(x: Tensor, axes: Sequence[int]) -> Shape:
    return tuple(x.shape[axis] for axis in axes)


def _spread(weights: Tensor, x: Tensor, axes: Sequence[int]) -> Tensor:
    """Give weights for some of x's axes a shape that broadcasts against x."""
    sizes = iter(weights.shape)
    return reshape(weights, (next(sizes) if i in axes else 1 for i in range(x.rank)))


def _gamma_and_beta(layer: KerasLayer, shape: Shape, scale: bool, center: bool) -> list[Tensor]:
    fixed = tuple(map(int, shape))
    return [
        layer.weight(shape, scale) or Fill(fixed, 1, layer.dtype)(),
        layer.weight(shape, center) or Fill(fixed, 0, layer.dtype)(),
    ]


@keras_layer(
    *("BatchNormalization", "BatchNormalizationV1", "SyncBatchNormalization"),
    inert=("momentum", "synchronized", "fused", "renorm_clipping", "renorm_momentum"),
    keeps_mask=True,
    floats=Floats.STATISTICS,
)
def batch_normalization(
    layer: KerasLayer,
    x: Tensor,
    *,
    axis: Axes = -1,
    epsilon: float = 1e-3,
    center: bool = True,
    scale: bool = True,
    renorm: bool = False,
    trainable: bool = True,
    mode: int | None = None,  # Keras 1's
) -> Tensor:
    """With `training=True`, or Keras 1's mode 2, it uses the batch's own statistics."""
    axes, mask, x = _axes(axis, x), layer.mask_of(x), cast(x, layer.dtype)
    require(bool(axes), "its axis is an empty list")
    require(
        not layer.config.get("from_tfjs") or list(axes) == [x.rank - 1],
        "in a model that TensorFlow.js saved, it is supported only on the last axis",
        "If the model came from Keras, convert that file instead.",
    )
    if mode is not None:
        return _keras1_batch_normalization(layer, x, axes[0], epsilon, mode)
    shape = tuple(size if i in axes else 1 for i, size in enumerate(x.shape))
    shape = shape if axes[1:] else _sizes(x, axes)
    gamma, beta = _gamma_and_beta(layer, shape, scale, center)
    mean, variance = layer.weights(shape, shape)
    if renorm:
        layer.variables.discard()  # the rest serve training only
    if trainable and layer.is_training:
        require(not (renorm or mask), "training=True is not supported with renorm or a mask")
        y = standardize(x, set(range(x.rank)) - set(axes), epsilon)
        return scale_and_shift(y, gamma, beta, 0 if axes[1:] else axes[0])
    if axes[1:]:
        return add(mul(sub(x, mean), div(gamma, apply("Sqrt", add(variance, epsilon)))), beta)
    y = BatchNorm(epsilon)(move_axis(x, axes[0], 1), gamma, beta, mean, variance)
    return move_axis(y, 1, axes[0])


def _keras1_batch_normalization(
    layer: KerasLayer, x: Tensor, axis: int, epsilon: float, mode: int
) -> Tensor:
    """Mode 0 has stored statistics, mode 1 each sample's, and mode 2 the batch's."""
    require(mode in (0, 1, 2), f"its mode {mode} is not one of Keras 1's")
    release = layer.model.release
    gamma, beta, mean, stored = layer.weights(*[_sizes(x, [axis])] * 4)
    # The first releases add epsilon to the deviation, which is what they store.
    is_early = not release.since(1, 0, 7 if release.on_theano else 6)
    adds_inside = not (release.on_theano and (*release.number, release.patch) == (1, 0, 7))
    adds_outside = is_early or not adds_inside
    if mode == 0:
        if adds_outside:
            deviation = add(stored if is_early else apply("Sqrt", stored), epsilon)
            stored, epsilon = mul(deviation, deviation), 0.0
        y = BatchNorm(epsilon)(move_axis(x, axis, 1), gamma, beta, mean, stored)
        return move_axis(y, 1, axis)
    if mode == 1:
        axis, adds_inside, adds_outside = x.rank - 1, release.since(1, 0, 5), True
    axes = [axis] if mode == 1 else [other for other in range(x.rank) if other != axis]
    mean, variance = moments(x, axes, keep=True)
    deviation = apply("Sqrt", add(variance, epsilon) if adds_inside else variance)
    y = div(sub(x, mean), add(deviation, epsilon) if adds_outside else deviation)
    return scale_and_shift(y, gamma, beta, axis)


def _require_wide_variance(layer: KerasLayer, x: Tensor) -> None:
    require(
        layer.since(3, 0) or layer.policy([x]) != HALF,
        "under a float16 dtype policy, Keras 2 takes its variance in float16, which overflows",
        FLOAT32_HINT,
    )


@keras_layer("LayerNormalization", keeps_mask=True, floats=Floats.STATISTICS)
def layer_normalization(
    layer: KerasLayer,
    x: Tensor,
    *,
    axis: Axes,
    epsilon: float = 1e-3,
    center: bool = True,
    scale: bool = True,
    rms_scaling: bool = False,
) -> Tensor:
    layer.require_floats(x, not layer.since(3, 0))
    if policy_name(layer.config["config"]) == HALF.name:  # a mixed policy takes it in float32
        _require_wide_variance(layer, x)
    axes, x = _axes(axis, x), cast(x, layer.dtype)
    shape = _sizes(x, axes)
    if rms_scaling:  # despite the name, it divides by the standard deviation
        deviation = apply("Sqrt", add(moments(x, axes, keep=True)[1], epsilon))
        return mul(div(x, deviation), _spread(layer.weights(shape)[0], x, axes))
    if not (scale or center):
        return standardize(x, axes, epsilon)
    # Keras 2 shapes its weights by the axes as they are listed, and reshapes them to use them.
    stored = shape if layer.since(3, 0) else _sizes(x, axes_of(axis, x))
    gamma, beta = (reshape(w, shape) for w in _gamma_and_beta(layer, stored, scale, center))
    if axes == list(range(axes[0], x.rank)):
        return LayerNorm(axes[0], epsilon)(x, gamma, beta)
    return add(mul(standardize(x, axes, epsilon), _spread(gamma, x, axes)), _spread(beta, x, axes))


@keras_layer("GroupNormalization", keeps_mask=True, floats=Floats.STATISTICS)
def group_normalization(
    layer: KerasLayer,
    x: Tensor,
    *,
    groups: int,
    axis: int = -1,
    epsilon: float = 1e-3,
    center: bool = True,
    scale: bool = True,
) -> Tensor:
    require(
        layer.mask_of(x) is None or layer.model.major_version > 2,
        "Keras 2's GroupNormalization is not supported with a mask",
        "Convert the part before it with --output.",
    )
    layer.require_floats(x)
    _require_wide_variance(layer, x)
    x = move_axis(x, axis, 1)
    y = group_norm(x, max(groups, 0), epsilon)
    if scale or center:
        gamma, beta = _gamma_and_beta(layer, x.shape[1:2], scale, center)
        y = scale_and_shift(y, gamma, beta)
    return move_axis(y, 1, axis)


@keras_layer("RMSNormalization", floats=Floats.DOUBLE)
def rms_normalization(layer: KerasLayer, x: Tensor, *, axis: Axes, epsilon: float) -> Tensor:
    layer.require_floats(x, not layer.since(3, 0))
    axes, x = _axes(axis, x), cast(x, layer.dtype)
    [scale] = layer.weights(_sizes(x, axes))
    return mul(l2_normalize(x, axes, epsilon, "Mean"), scale)


@keras_layer("UnitNormalization", keeps_mask=True)
def unit_normalization(layer: KerasLayer, x: Tensor, *, axis: Axes = -1) -> Tensor:
    x = cast(x, HALF) if layer.rounds else x  # its squares overflow as in Keras
    return to_unit_length(layer, x, axis, 1e-24 if layer.model.release.number >= (3, 16) else 1e-12)


def _preprocessed(layer: KerasLayer, x: Tensor, y: Tensor) -> Tensor:
    """Return a preprocessing layer's result, which keeps its mask only in Keras 3."""
    return layer.masked(y, layer.mask_of(x) if layer.model.major_version > 2 else None)


def _as_floats(layer: KerasLayer, x: Tensor) -> Tensor:
    return x if x.dtype.kind == "f" else layer.as_float(x)


@keras_layer("Rescaling", floats=Floats.DOUBLE_OR_INT32)
def rescaling(layer: KerasLayer, x: Tensor, *, scale: Any, offset: Any = 0.0) -> Tensor:
    """With the dtype int32, Keras 3 cuts the input, the scale and the offset to whole numbers."""
    if layer.dtype.kind != "f":
        scale, offset = (constant_of(np.trunc(n), layer.dtype) for n in (scale, offset))
        return _preprocessed(layer, x, add(mul(cast(x, layer.dtype), scale), offset))
    if np.abs(scale).max() < PIXEL_SCALE:
        suggest_pixels(x)
    scale, offset = layer.rounded(scale), layer.rounded(offset)
    y = add(mul(_as_floats(layer, x), scale), offset)
    if y is x and x in layer.model.masks:  # to Keras it is a new tensor, with a mask of its own
        y = apply("Mul", x, 1)
    return _preprocessed(layer, x, y)


@keras_layer("Normalization", floats=Floats.DOUBLE)
def normalization(
    layer: KerasLayer,
    x: Tensor,
    *,
    axis: Axes | None,
    mean: Any = None,
    variance: Any = None,
    invert: bool = False,
) -> Tensor:
    axes = [] if axis is None else _axes(axis, x)
    shape = _sizes(x, axes)
    if mean is None:
        statistics = layer.weights(shape, shape)
        layer.variables.discard()  # the count of samples
    else:
        statistics = [
            _given(layer.rounded(values), tuple(map(int, shape)), layer.dtype)
            for values in (mean, variance)
        ]
    centre, spread = (_spread(values, x, axes) for values in statistics)
    deviation, y = maximum(apply("Sqrt", spread), KERAS_EPSILON), _as_floats(layer, x)
    y = add(mul(y, deviation), centre) if invert else div(sub(y, centre), deviation)
    return _preprocessed(layer, x, y)


def _given(values: Any, shape: Shape, dtype: DType) -> Tensor:
    array = np.asarray(values, dtype)
    return constant(
        array.reshape(shape) if array.size == prod(shape) else np.broadcast_to(array, shape)
    )


@keras_layer("AutoContrast", inert=("bounding_box_format", "data_format"))
def auto_contrast(layer: KerasLayer, x: Tensor, *, value_range: Sequence[float]) -> Tensor:
    """As in Keras, it stretches the values along axes 1 and 2, whatever the format."""
    layer.require_floats(x)
    require(x.rank == 4, "it needs a batch of images")
    bottom, top = value_range
    low, high = (reduce(kind, x, [1, 2], keep=True) for kind in ("Min", "Max"))
    stretched = add(mul(div(sub(x, low), sub(high, low)), top - bottom), bottom)
    return Where()(apply("Greater", high, low), stretched, x)


@keras_layer("LayerScale")
def layer_scale(layer: KerasLayer, x: Tensor, *, init_values: float, projection_dim: int) -> Tensor:
    """ConvNeXt's, from keras.applications."""
    return mul(real(x), *layer.weights((projection_dim,)))


@keras_layer("StochasticDepth", floats=Floats.AS_GIVEN)
def stochastic_depth(layer: KerasLayer, x: Tensor, *, drop_path_rate: float) -> Tensor:
    """ConvNeXt's, from keras.applications. It does nothing at inference."""
    if drop_path_rate:
        layer.require_inference()
    return passed_on(layer, x)


@keras_layer("CustomScaleLayer", "Custom>CustomScaleLayer")  # as Keras 2 registers it
def scaled_residual(layer: KerasLayer, inputs: Sequence[Tensor], *, scale: float) -> Tensor:
    """InceptionResNetV2's, from keras.applications."""
    require(len(inputs) == 2, "it does not have two inputs, so it is a custom layer of that name")
    return add(real(inputs[0]), mul(real(inputs[1]), scale))
