"""The functions of `keras.ops` that do a whole layer's work: attention and normalisation."""

from __future__ import annotations

from math import sqrt

from dragon_onnx.core.graph import BOOL, FLOAT, Tensor, constant
from dragon_onnx.core.sizes import is_dynamic
from dragon_onnx.frontends.keras.functions.environment import EPSILON
from dragon_onnx.frontends.keras.functions.operands import Axes, Float32, axes_of
from dragon_onnx.frontends.keras.functions.reductions import batch_normalization
from dragon_onnx.frontends.keras.functions.table import defines
from dragon_onnx.ops.activation import Softmax
from dragon_onnx.ops.checks import axis_of, require
from dragon_onnx.ops.creation import Range
from dragon_onnx.ops.elementwise import Where, add, apply, cast, div, mul
from dragon_onnx.ops.joining import repeat
from dragon_onnx.ops.linear import MatMul
from dragon_onnx.ops.normalization import l2_normalize, standardize
from dragon_onnx.ops.reduction import moments
from dragon_onnx.ops.reshaping import reshape, transpose, unsqueeze

_MASKED = -1e38


@defines(
    "ops.dot_product_attention(query, key, value, bias, mask, scale, is_causal, flash_attention, "
    "attn_logits_soft_cap)"
)
def dot_product_attention(
    query: Float32,
    key: Float32,
    value: Float32,
    bias: Float32 | None = None,
    mask: Tensor | None = None,
    scale: float | None = None,
    is_causal: bool = False,
) -> Tensor:
    require(query.rank == key.rank == value.rank == 4, "its query, key and value need 4 axes")
    require(
        all(x is None or x.rank == 4 for x in (bias, mask)),
        "its bias and mask need 4 axes, since backends broadcast fewer in different ways",
    )
    heads, width = query.shape[2:]
    require(not is_dynamic(heads, width, key.shape[2]), "its heads need a fixed number and size")
    if (shared := heads // key.shape[2]) > 1:
        key, value = (repeat(x, 2, shared) for x in (key, value))
    scores = MatMul()(transpose(query, (0, 2, 1, 3)), transpose(key, (0, 2, 3, 1)))
    scores = mul(scores, 1 / sqrt(width) if scale is None else scale)
    scores = add(scores, bias) if bias else scores
    if is_causal:
        queries, keys = (cast(Range(0, x.shape[1])(), FLOAT) for x in (query, key))
        is_past = apply("GreaterOrEqual", unsqueeze(queries, [1]), keys)
        mask = apply("And", cast(mask, BOOL), is_past) if mask else is_past
    if mask:
        scores = Where()(cast(mask, BOOL), scores, constant(_MASKED, FLOAT))
    return transpose(MatMul()(Softmax(3)(scores), transpose(value, (0, 2, 1, 3))), (0, 2, 1, 3))


def _along(weights: Tensor | None, x: Tensor, axes: list[int]) -> Tensor | None:
    """Give weights for some of x's axes a shape that broadcasts against x."""
    if weights is None or weights.rank == x.rank:
        return weights
    return reshape(weights, (size if i in axes else 1 for i, size in enumerate(x.shape)))


def _axes(axis: Axes, x: Tensor) -> list[int]:
    return sorted(axis_of(one, x.rank) for one in axes_of(axis, x))


@defines("ops.layer_normalization")
def layer_normalization(
    x: Float32,
    gamma: Float32 | None = None,
    beta: Float32 | None = None,
    axis: Axes = -1,
    epsilon: float | None = None,
    rms_scaling: bool = False,
) -> Tensor:
    axes, epsilon = _axes(axis, x), EPSILON if epsilon is None else epsilon
    gamma, beta = (_along(weights, x, axes) for weights in (gamma, beta))
    if rms_scaling:  # despite the name, it divides by the standard deviation
        y, beta = div(x, apply("Sqrt", add(moments(x, axes, keep=True)[1], epsilon))), None
    else:
        y = standardize(x, axes, epsilon)
    y = mul(y, gamma) if gamma else y
    return add(y, beta) if beta else y


@defines("ops.rms_normalization")
def rms_normalization(
    x: Float32, scale: Float32 | None = None, axis: Axes = -1, epsilon: float | None = None
) -> Tensor:
    y = l2_normalize(x, _axes(axis, x), EPSILON if epsilon is None else epsilon, "Mean")
    return mul(y, scale) if scale else y


@defines("ops.batch_normalization")
def normalize_along(
    x: Float32,
    mean: Float32,
    variance: Float32,
    axis: int,
    offset: Float32 | None = None,
    scale: Float32 | None = None,
    epsilon: float = 1e-3,
) -> Tensor:
    shape = [-1 if i == axis_of(axis, x.rank) else 1 for i in range(x.rank)]
    offset, scale = (weights and reshape(weights, shape) for weights in (offset, scale))
    return batch_normalization(
        x, reshape(mean, shape), reshape(variance, shape), offset, scale, epsilon
    )
