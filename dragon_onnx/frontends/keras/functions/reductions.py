"""Operators that reduce axes."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from dragon_onnx.core.graph import BOOL, FLOAT, Tensor
from dragon_onnx.frontends.keras.functions.operands import (
    INT32,
    axes_of,
    real,
    sizes_of,
    type_named,
)
from dragon_onnx.frontends.keras.layer import Layer
from dragon_onnx.frontends.keras.table import keras_op
from dragon_onnx.ops.checks import axis_of, require
from dragon_onnx.ops.elementwise import add, apply, cast, div, maximum, mul, sub
from dragon_onnx.ops.reduction import CumSum, TopK, moments, reduce
from dragon_onnx.ops.reshaping import flatten, reshape, squeeze

Reduction = Callable[[Tensor, list[int], bool], Tensor]


def any_of(x: Tensor, axes: Iterable[int], keep: bool = False) -> Tensor:
    return cast(reduce("Max", cast(cast(x, BOOL), FLOAT), axes, keep), BOOL)


def all_of(x: Tensor, axes: Iterable[int], keep: bool = False) -> Tensor:
    return cast(reduce("Min", cast(cast(x, BOOL), FLOAT), axes, keep), BOOL)


def _plain(kind: str, prepare: Callable[[Tensor], Tensor] = lambda x: x) -> Reduction:
    return lambda x, axes, keep: reduce(kind, prepare(x), axes, keep)


def _widened(x: Tensor) -> Tensor:
    return cast(x, INT32) if x.dtype.kind != "f" and x.dtype.itemsize < 4 else x


def _variance(x: Tensor, axes: list[int], keep: bool) -> Tensor:
    return moments(real(x), axes, keep)[1]


def _logsumexp(x: Tensor, axes: list[int], keep: bool) -> Tensor:
    top = reduce("Max", real(x), axes, keep=True)
    y = add(apply("Log", reduce("Sum", apply("Exp", sub(real(x), top)), axes, keep=True)), top)
    return y if keep else squeeze(y, axes)


_REDUCTIONS: dict[tuple[str, ...], Reduction] = {
    ("Sum",): _plain("Sum", _widened),
    ("Prod",): _plain("Prod", _widened),
    ("Mean",): _plain("Mean", real),
    # TensorFlow's keep an integer's type.
    ("tf.math.reduce_sum", "tf.raw_ops.Sum"): _plain("Sum"),
    ("tf.math.reduce_prod", "tf.raw_ops.Prod"): _plain("Prod"),
    ("tf.math.reduce_mean", "tf.raw_ops.Mean"): _plain("Mean"),
    ("Max", "Amax", "tf.math.reduce_max", "tf.raw_ops.Max"): _plain("Max"),
    ("Min", "Amin", "tf.math.reduce_min", "tf.raw_ops.Min"): _plain("Min"),
    ("Any", "tf.math.reduce_any", "tf.raw_ops.Any"): any_of,
    ("All", "tf.math.reduce_all", "tf.raw_ops.All"): all_of,
    ("Var", "tf.math.reduce_variance"): _variance,
    ("Std", "tf.math.reduce_std"): lambda *given: apply("Sqrt", _variance(*given)),
    ("Logsumexp", "tf.math.reduce_logsumexp"): _logsumexp,
}


def _handler(reduction: Reduction) -> Callable[..., Tensor]:
    def lower(
        layer: Layer, x: Tensor, axis: Any = None, keepdims: bool = False, dtype: str | None = None
    ) -> Tensor:
        x = x if dtype is None else cast(x, type_named(dtype))
        return reduction(x, axes_of(axis, x), bool(keepdims))

    return lower


for _names, _reduction in _REDUCTIONS.items():
    keras_op(*_names, renamed={"keep_dims": "keepdims"})(_handler(_reduction))


@keras_op("Moments", "tf.nn.moments", inert=("synchronized", "shift"))
def mean_and_variance(layer: Layer, x: Tensor, axes: Any, keepdims: bool = False) -> list[Tensor]:
    return list(moments(real(x), axes_of(axes, x), bool(keepdims)))


@keras_op("Cumsum")
def running_sum(layer: Layer, x: Tensor, axis: int | None = None) -> Tensor:
    x = cast(x, INT32) if x.dtype == BOOL else x
    return tf_running_sum(layer, flatten(x) if axis is None else x, axis or 0)


@keras_op("tf.math.cumsum", "tf.raw_ops.Cumsum")
def tf_running_sum(
    layer: Layer, x: Tensor, axis: int = 0, exclusive: bool = False, reverse: bool = False
) -> Tensor:
    return CumSum(axis_of(axis, x.rank), exclusive, reverse)(x)


@keras_op("TopK", "tf.math.top_k", inert=("sorted", "is_stable"))
def top_k(layer: Layer, x: Tensor, k: int = 1, index_type: str = "int32") -> list[Tensor]:
    values, positions = TopK(x.rank - 1, sizes_of(k)[0]).apply(x)
    return [values, cast(positions, type_named(index_type))]


def _position_of_best(x: Tensor, axis: int | None, keepdims: bool, largest: bool) -> Tensor:
    if axis is None:
        return reshape(_position_of_best(flatten(x), 0, True, largest), [1] * x.rank * keepdims)
    _, positions = TopK(axis_of(axis, x.rank), 1, largest).apply(x)
    return positions if keepdims else squeeze(positions, [axis])


def _ranking(largest: bool) -> Callable[..., Tensor]:
    def lower(
        layer: Layer,
        x: Tensor,
        axis: int | None = None,
        keepdims: bool = False,
        output_type: str = "int64",
    ) -> Tensor:
        if layer.model.major_version > 2:
            return cast(_position_of_best(x, axis, keepdims, largest), INT32)
        return cast(_position_of_best(x, axis or 0, False, largest), type_named(output_type))

    return lower


keras_op("Argmax", "tf.math.argmax", "tf.raw_ops.ArgMax")(_ranking(largest=True))
keras_op("Argmin", "tf.math.argmin", "tf.raw_ops.ArgMin")(_ranking(largest=False))


@keras_op("tf.math.l2_normalize", renamed={"dim": "axis"})
def to_unit_length(
    layer: Layer, x: Tensor, axis: Any | None = None, epsilon: float = 1e-12
) -> Tensor:
    """`epsilon` is the least sum of squares."""
    x = real(x)
    squares = reduce("Sum", mul(x, x), axes_of(axis, x), keep=True)
    return div(x, apply("Sqrt", maximum(squares, epsilon)))


@keras_op("Normalize")
def normalize(
    layer: Layer, x: Tensor, axis: Any = -1, order: int = 2, epsilon: float | None = None
) -> Tensor:
    require(order == 2, "only the order 2 is supported")
    return to_unit_length(layer, x, axis, (epsilon or 1e-7) ** 2)
