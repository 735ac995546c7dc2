"""Layers that divide by a statistic, stored or measured."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from dragon_onnx.core import reference
from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.problems import Code
from dragon_onnx.core.sizes import is_dynamic, show
from dragon_onnx.formats.binding import enum_name
from dragon_onnx.frontends.caffe.table import (
    AS_DIALECT,
    DIALECT_HINT,
    CaffeLayer,
    Fit,
    caffe_layer,
    channels_of,
    image_shape,
)
from dragon_onnx.ops import normalization
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.creation import Fill
from dragon_onnx.ops.elementwise import add, apply, div, mul, sub
from dragon_onnx.ops.normalization import BatchNorm
from dragon_onnx.ops.reduction import reduce
from dragon_onnx.ops.reshaping import reshape


@caffe_layer(
    "BatchNorm",
    evidence=lambda evidence: Fit.NO if len(evidence.stored_shapes) == 5 else Fit.YES,
    meaning="a factor of 0 zeroes the statistics",
)
def batch_norm(layer: CaffeLayer, x: Tensor) -> Tensor:
    p = layer.param.batch_norm_param
    require(
        len(layer.stored_shapes) != 4,
        "it has 4 blobs, where Caffe's has 3",
        DIALECT_HINT,
        candidates=AS_DIALECT,
    )
    vector = (channels_of(x),)
    is_stored = p.use_global_stats if p.HasField("use_global_stats") else not layer.trains
    if not (is_stored or _uses_stored_statistics(layer)):
        if layer.stored_shapes:
            layer.weights(vector, vector, (1,))
        if layer.options.batch_norm is None:
            return by_the_batch(layer, x, p.eps, "use_global_stats: true")
        return normalization.batch_statistics_norm(x, p.eps)
    *sums, factor = layer.weights(vector, vector, (1,))
    ones, zeros = Fill(sums[0].shape, 1)(), Fill(sums[0].shape, 0)()
    return BatchNorm(p.eps)(x, ones, zeros, *stored_statistics(sums, factor))


def _uses_stored_statistics(layer: CaffeLayer) -> bool:
    """Whether a BatchNorm in training mode uses stored statistics. A snapshot does not say."""
    choice = layer.options.batch_norm
    if choice == "batch" or not (choice or layer.definition.was_saved):
        return False
    blobs = layer.blobs.stored_for(layer.definition)
    has_statistics = 2 in blobs and bool(np.asarray(blobs[2].values).any())
    require(
        choice is not None or not has_statistics,
        "it was saved in training mode, and the file does not say which statistics a deployed "
        "net uses",
        "Pass --batch-norm stored for those that it gathered in training, as deploy files usually "
        "do, or --batch-norm batch for each batch's own.",
        Code.AMBIGUOUS,
        [{"batch_norm": "stored"}, {"batch_norm": "batch"}],
    )
    require(
        not choice or has_statistics or layer.blobs.title is None,
        "the weights hold no statistics for it",
        "Leave out --batch-norm, to use each batch's own.",
    )
    return bool(choice)


def stored_statistics(sums: Sequence[Tensor], factor: Tensor) -> list[Tensor]:
    """Return the mean and variance: the blobs are running sums, divided by the factor."""
    total = reference.value_of(factor)[0]
    return [mul(x, float(np.float32(1) / total) if total else 0) for x in sums]


def refuse_dialects_bn(layer: CaffeLayer) -> None:
    """Refuse the BN of Dragon's dialect, which must not be read as a fork's."""
    require(
        not layer.param.HasField("batch_norm_param"),
        "it has a batch_norm_param",
        DIALECT_HINT,
        candidates=AS_DIALECT,
    )
    require(
        layer.param.HasField("bn_param") or [len(x) for x in layer.stored_shapes] != [1] * 4,
        "its blobs are four vectors, which neither SegNet's BN nor PSPNet's has",
        DIALECT_HINT,
        candidates=AS_DIALECT,
    )


def by_the_batch(layer: CaffeLayer, x: Tensor, epsilon: float, remedy: str) -> Tensor:
    layer.log.warnings.append(
        f"{layer.param.type} layers use each batch's own statistics here, as Caffe would; "
        f"a deployed net usually has `{remedy}`"
    )
    return normalization.batch_statistics_norm(x, epsilon)


@caffe_layer("LRN", in_place=lambda param: _is_within_channel(param.lrn_param))
def lrn(layer: CaffeLayer, x: Tensor) -> Tensor:
    p = layer.param.lrn_param
    image_shape(x)
    if _is_within_channel(p):  # Caffe ignores k here
        return normalization.lrn_within_channel(x, p.local_size, p.alpha, p.beta)
    if p.alpha == 0 and p.k > 0 and p.local_size % 2:  # Caffe skips the squares, which may overflow
        return mul(x, np.float32(p.k) ** np.float32(-p.beta))
    return normalization.LRN(p.local_size, p.alpha, p.beta, p.k)(x)


def _is_within_channel(p: Any) -> bool:
    return enum_name(p, "norm_region") == "WITHIN_CHANNEL"


@caffe_layer("MVN")
def mvn(layer: CaffeLayer, x: Tensor) -> Tensor:
    p = layer.param.mvn_param
    require(x.rank <= 4, f"its input is {show(x.shape)}, but it takes at most 4 axes")
    x = reshape(x, x.shape + (1,) * (4 - x.rank))
    axes = range(1 if p.across_channels else 2, 4)
    centred = sub(x, reduce("Mean", x, axes, keep=True))
    if not p.normalize_variance:
        return centred
    count = prod(x.shape[axes.start :])
    require(
        p.eps != 0 or count != 1 or is_dynamic(count),
        "it normalises single values with an eps of 0, where Caffe gives NaN",
        "Set eps above 0, or check across_channels and --input.",
    )
    deviation = apply("Sqrt", reduce("Mean", mul(centred, centred), axes, keep=True))
    return div(centred, add(deviation, p.eps))  # eps is outside the root
