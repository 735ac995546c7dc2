"""Functions that reduce, rank or normalise along axes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from dragon_onnx.core.graph import BOOL, FLOAT, INT64, DType, Tensor, constant
from dragon_onnx.core.sizes import Shape
from dragon_onnx.frontends.keras.functions.arithmetic import cast_to
from dragon_onnx.frontends.keras.functions.environment import EPSILON
from dragon_onnx.frontends.keras.functions.operands import (
    INT32,
    Axes,
    Float,
    Number,
    Operand,
    Real,
    axes_of,
    real,
)
from dragon_onnx.frontends.keras.functions.table import defines
from dragon_onnx.frontends.keras.layer import KerasLayer
from dragon_onnx.frontends.keras.non_finite import (
    may_be_nan,
    position_of_extreme,
    reduced,
    rising_order,
    with_zeros_apart,
)
from dragon_onnx.frontends.keras.policies import HALF
from dragon_onnx.ops import arrays, numerics
from dragon_onnx.ops.activation import Clip
from dragon_onnx.ops.checks import axis_of, require
from dragon_onnx.ops.elementwise import Where, add, apply, cast, div, maximum, mul, sub
from dragon_onnx.ops.indexing import GatherElements
from dragon_onnx.ops.reduction import CumSum, TopK, moments, reduce
from dragon_onnx.ops.reshaping import flatten, reshape, squeeze

Reduction = Callable[[Tensor, list[int], bool], Tensor]

# The last three are TensorFlow 1's.
_OF_TENSORFLOW = "input_tensor, axis, keepdims, name, reduction_indices:axis, keep_dims:keepdims"


def any_of(x: Tensor, axes: Iterable[int], keep: bool = False) -> Tensor:
    return cast(reduce("Max", cast(cast(x, BOOL), FLOAT), axes, keep), BOOL)


def all_of(x: Tensor, axes: Iterable[int], keep: bool = False) -> Tensor:
    return cast(reduce("Min", cast(cast(x, BOOL), FLOAT), axes, keep), BOOL)


def _plain(kind: str, prepare: Callable[[Tensor], Tensor] = lambda x: x) -> Reduction:
    return lambda x, axes, keep: reduced(kind, prepare(x), axes, keep)


def _widened(x: Tensor) -> Tensor:
    """Widen narrow integers to 32 bits, as Keras 3 does for sums."""
    require(
        x.dtype != np.uint8,
        "its result is uint32, which is not supported",
        "Cast the uint8 tensor to int32 first, and save the model again.",
    )
    return cast(x, INT32) if x.dtype.kind != "f" and x.dtype.itemsize < 4 else x


def _without_half(x: Tensor) -> Tensor:
    """Widen float16, since runtimes differ on whether a chain of its operators overflows."""
    return cast(x, FLOAT) if x.dtype == HALF else x


def _variance(x: Tensor, axes: list[int], keep: bool) -> Tensor:
    return cast(moments(_without_half(x), axes, keep)[1], x.dtype)


def _deviation(x: Tensor, axes: list[int], keep: bool) -> Tensor:
    deviation = apply("Sqrt", _variance(_without_half(x), axes, keep))
    return cast(_overflowing(deviation, x.dtype), x.dtype)


def _overflowing(length: Tensor, dtype: DType, order: float | str | None = 2) -> Tensor:
    """Every backend adds the powers of float16 in that type, so a length of 256 is infinite."""
    power = order if isinstance(order, int | float) else 2
    if dtype != HALF or not 1 < power < np.inf:
        return length
    is_too_long = apply("Greater", length, float(np.finfo(HALF).max) ** (1 / power))
    return Where()(is_too_long, constant(np.inf, length.dtype), length)


def _length(x: Tensor, axes: list[int], keep: bool, order: float | str | None = None) -> Tensor:
    length = arrays.norm(_without_half(x), order, axes, keep)
    return cast(_overflowing(length, x.dtype, order), x.dtype)


def _add_reduction(paths: str, takes: str, reduction: Reduction) -> None:
    def compute(x: Tensor, axis: Axes | None = None, keepdims: bool = False) -> Tensor:
        return reduction(x, axes_of(axis, x), bool(keepdims))

    compute.__annotations__["x"] = takes
    for path in paths.split():
        if path.startswith("tf.raw_ops."):
            defines(f"{path}(input, axis, keep_dims:keepdims)")(compute)
        elif path in ("tf.reduce_variance", "tf.reduce_std", "tf.reduce_euclidean_norm"):
            defines(f"{path}(input_tensor, axis, keepdims)")(compute)
        else:
            defines(f"{path}({_OF_TENSORFLOW})" if path.startswith("tf.") else path)(compute)


for _row in (
    ("tf.reduce_sum K.sum tf.raw_ops.Sum", "Number", _plain("Sum")),
    ("ops.sum", "Operand", _plain("Sum", _widened)),
    ("tf.reduce_prod K.prod tf.raw_ops.Prod", "Number", _plain("Prod")),
    ("tf.reduce_mean tf.raw_ops.Mean", "Number", _plain("Mean")),
    ("ops.mean", "Real", _plain("Mean")),
    ("tf.reduce_max K.max ops.max ops.amax tf.raw_ops.Max", "Operand", _plain("Max")),
    ("tf.reduce_min K.min ops.min ops.amin tf.raw_ops.Min", "Operand", _plain("Min")),
    ("tf.reduce_any K.any ops.any tf.raw_ops.Any", "Operand", any_of),
    ("tf.reduce_all K.all ops.all tf.raw_ops.All", "Operand", all_of),
    ("tf.reduce_variance", "Float", _variance),
    ("ops.var", "Real", _variance),
    ("tf.reduce_std K.std ops.std", "Real", _deviation),
    ("tf.reduce_logsumexp K.logsumexp ops.logsumexp", "Real", numerics.log_sum_exp),
    ("tf.reduce_euclidean_norm", "Float", _length),
):
    _add_reduction(*_row)


@defines("K.mean")
def mean(layer: KerasLayer, x: Operand, axis: Axes | None = None, keepdims: bool = False) -> Tensor:
    """TensorFlow's mean of integers is an integer."""
    x = real(x) if x.dtype == BOOL or layer.model.release.on_theano else x
    return reduce("Mean", x, axes_of(axis, x), bool(keepdims))


@defines("K.var")
def var(layer: KerasLayer, x: Operand, axis: Axes | None = None, keepdims: bool = False) -> Tensor:
    """TensorFlow's variance of integers is an integer, in the releases that take them."""
    x = real(x) if x.dtype == BOOL or layer.model.release.on_theano else x
    return _variance(x, axes_of(axis, x), bool(keepdims))


@defines("ops.prod")
def product(
    layer: KerasLayer,
    x: Operand,
    axis: Axes | None = None,
    keepdims: bool = False,
    dtype: DType | None = None,
) -> Tensor:
    x = _widened(x) if dtype is None else cast_to(layer, x, dtype)
    return reduce("Prod", x, axes_of(axis, x), bool(keepdims))


@defines("tf.count_nonzero(input, axis, keepdims, dtype='int64')", "ops.count_nonzero(x, axis)")
def count_nonzero(
    x: Operand, axis: Axes | None = None, keepdims: bool = False, dtype: DType = INT32
) -> Tensor:
    return cast(reduce("Sum", cast(cast(x, BOOL), INT32), axes_of(axis, x), bool(keepdims)), dtype)


@defines("tf.moments(x, axes, shift:_, keepdims, name, keep_dims:keepdims)")
def mean_and_variance(x: Float, axes: Axes | None, keepdims: bool = False) -> tuple[Tensor, Tensor]:
    return moments(x, axes_of(axes, x), bool(keepdims))


@defines("ops.moments")
def finite_moments(x: Float, axes: Axes | None, keepdims: bool = False) -> Sequence[Tensor]:
    """Keras 3 computes those of float16 in float32, and stops them at float16's limits."""
    if x.dtype != HALF:
        return mean_and_variance(x, axes, keepdims)
    largest = float(np.finfo(HALF).max)
    wide = mean_and_variance(cast(x, FLOAT), axes, keepdims)
    return tuple(cast(Clip(-largest, largest)(y), HALF) for y in wide)


@defines("tf.cumsum tf.raw_ops.Cumsum", "K.cumsum(x, axis)")
def running_sum(x: Number, axis: int = 0, exclusive: bool = False, reverse: bool = False) -> Tensor:
    return CumSum(axis_of(axis, x.rank), bool(exclusive), bool(reverse))(x)


@defines("ops.cumsum")
def running_sum_as(
    layer: KerasLayer, x: Operand, axis: int | None = None, dtype: DType | None = None
) -> Tensor:
    """Each value takes the type before it is added."""
    require(dtype != BOOL, "a running sum cannot be bool")
    x = cast_to(layer, x, (INT32 if x.dtype == BOOL else x.dtype) if dtype is None else dtype)
    return running_sum(flatten(x) if axis is None else x, axis or 0)


@defines("tf.top_k(input, k, sorted, index_type)", "ops.top_k(x, k, sorted, is_stable:_)")
def top_k(
    layer: KerasLayer, x: Number, k: Shape = (1,), sorted: bool = True, index_type: DType = INT32
) -> list[Tensor]:
    require(sorted, "with sorted=False, the order of its results is not defined")
    ranked = x if layer.on_tensorflow else with_zeros_apart(x)
    values, positions = TopK(x.rank - 1, k[0]).apply(ranked)
    values = values if ranked is x else GatherElements(x.rank - 1)(x, positions)
    return [values, cast(positions, index_type)]


@defines("tf.sort(values, axis, direction)", "ops.sort(x, axis)")
def sort(x: Number, axis: int = -1, direction: str = "ASCENDING") -> Tensor:
    largest = {"ASCENDING": False, "DESCENDING": True}[direction]
    if may_be_nan(x) and not largest:
        axis = axis_of(axis, x.rank)
        return GatherElements(axis)(x, rising_order(x, axis))
    return TopK(axis_of(axis, x.rank), x.shape[axis], largest).apply(x)[0]


def _add_positions(name: str, largest: bool) -> None:
    @defines(
        f"tf.arg{name}(input, axis, output_type:dtype, name, dimension:axis)",
        f"tf.raw_ops.Arg{name.title()}(input, dimension:axis, output_type:dtype)",
        f"K.arg{name}(x, axis=-1)",
    )
    def along(
        layer: KerasLayer, x: Operand, axis: int | None = None, dtype: DType = INT64
    ) -> Tensor:
        positions = position_of_extreme(layer, x, axis_of(axis or 0, x.rank), largest)
        return cast(squeeze(positions, [axis or 0]), dtype)

    @defines(f"ops.arg{name}")
    def along_or_flat(
        layer: KerasLayer, x: Operand, axis: int | None = None, keepdims: bool = False
    ) -> Tensor:
        x = with_zeros_apart(x) if layer.since(3, 9) else x
        y = along(layer, flatten(x) if axis is None else x, axis, INT32)
        axes = [axis_of(one, x.rank) for one in axes_of(axis, x)]
        return reshape(y, (1 if i in axes else n for i, n in enumerate(x.shape))) if keepdims else y


_add_positions("max", largest=True)
_add_positions("min", largest=False)


@defines("ops.norm", "tf.norm(tensor, ord, axis, keepdims, name, keep_dims:keepdims)")
def norm(
    x: Float, ord: float | str | None = None, axis: Axes | None = None, keepdims: bool = False
) -> Tensor:
    """The Euclidean norm, or any other along one axis."""
    return _length(x, axes_of(axis, x), bool(keepdims), None if ord == "euclidean" else ord)


@defines("tf.normalize(tensor, ord, axis)")
def with_norm(x: Float, ord: float | str | None = None, axis: Axes | None = None) -> Any:
    length = norm(x, ord, axis, keepdims=True)
    return div(x, length), length


@defines("tf.clip_by_norm(t, clip_norm, axes)")
def clip_by_norm(x: Float, limit: Float, axes: Axes | None = None) -> Tensor:
    return div(mul(x, limit), maximum(norm(x, None, axes, keepdims=True), limit))


@defines("tf.l2_normalize(x, axis, epsilon, name, dim:axis)")
def to_unit_length(
    layer: KerasLayer, x: Float, axis: Axes | None = None, epsilon: float = 1e-12
) -> Tensor:
    """`epsilon` is the least sum of squares."""
    x = real(x)
    # Runtimes differ on whether a chain of float16 operators overflows.
    wide, least = (cast(x, FLOAT), float(np.float16(epsilon))) if x.dtype == HALF else (x, epsilon)
    squares = reduce("Sum", mul(wide, wide), axes_of(axis, x), keep=True)
    return cast(div(wide, _overflowing(apply("Sqrt", maximum(squares, least)), x.dtype)), x.dtype)


@defines("K.l2_normalize")
def l2_normalize(layer: KerasLayer, x: Float, axis: Axes | None = None) -> Tensor:
    on_theano = EPSILON if layer.since(2, 0) else 0.0
    return to_unit_length(layer, x, axis, on_theano if layer.model.release.on_theano else 1e-12)


@defines("ops.normalize")
def normalize(
    layer: KerasLayer, x: Real, axis: Axes | None = -1, order: int = 2, epsilon: float | None = None
) -> Tensor:
    least = EPSILON if epsilon is None else epsilon
    if order == 2:
        return to_unit_length(layer, x, axis, least**2)
    return div(x, maximum(norm(x, order, axis, keepdims=True), least))


@defines("tf.batch_normalization")
def batch_normalization(
    x: Float,
    mean: Float,
    variance: Float,
    offset: Float | None,
    scale: Float | None,
    variance_epsilon: float,
) -> Tensor:
    y = div(sub(x, mean), apply("Sqrt", add(variance, variance_epsilon)))
    return add(mul(y, scale or 1), offset or 0)
