"""Helpers for the forks whose BN has four blobs: a scale, a shift, a mean and a spread.

Their prototxts look alike, but the spread is a variance in some, and in others the inverse of a
standard deviation.
"""

from __future__ import annotations

from collections.abc import Callable

from dragon_onnx.core.graph import Tensor
from dragon_onnx.frontends.caffe.layers.normalizations import refuse_dialects_bn
from dragon_onnx.frontends.caffe.table import CaffeLayer, Fit, LayerEvidence, channels_of
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.elementwise import mul, sub
from dragon_onnx.ops.normalization import BatchNorm, scale_and_shift
from dragon_onnx.ops.reshaping import flatten

VARIANCE = "its last blob is the variance"
INVERSE_DEVIATION = "its last blob is the inverse of the standard deviation"


def four_blobs(rank: int, fit: Fit) -> Callable[[LayerEvidence], Fit]:
    """Return the evidence for a fork whose four blobs have this many axes."""
    return lambda evidence: fit if list(map(len, evidence.stored_shapes)) == [rank] * 4 else Fit.NO


def stored_statistics(layer: CaffeLayer, x: Tensor) -> list[Tensor]:
    """Return the four blobs as vectors."""
    refuse_dialects_bn(layer)
    require(
        layer.param.bn_param.frozen or not layer.trains or layer.options.batch_norm == "stored",
        "with `phase: TRAIN` it uses the statistics of each batch",
        "Remove its `phase`, or write `frozen: true`.",
    )
    shape = (1, channels_of(x), 1, 1)[: min(map(len, layer.stored_shapes), default=4)]
    return [flatten(blob) for blob in layer.weights(*[shape] * 4)]


def by_variance(layer: CaffeLayer, x: Tensor) -> Tensor:
    """As PSPNet's, but its blobs are 1xC."""
    return BatchNorm(layer.param.bn_param.eps)(x, *stored_statistics(layer, x))


def by_inverse_deviation(layer: CaffeLayer, x: Tensor) -> Tensor:
    """Its last blob is the inverse of the standard deviation."""
    scale, shift, mean, inverse = stored_statistics(layer, x)
    factor = mul(scale, inverse)
    return scale_and_shift(x, factor, sub(shift, mul(mean, factor)))
