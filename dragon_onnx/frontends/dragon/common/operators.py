"""The operators that both generations spell and compute alike."""

from __future__ import annotations

import numpy as np

from dragon_onnx.core import reference
from dragon_onnx.core.graph import Tensor
from dragon_onnx.frontends.dragon.common.arrays import FLATTENED, along, fixed
from dragon_onnx.frontends.dragon.common.layout import channel_axis
from dragon_onnx.frontends.dragon.table import Ints, Op, dragon030, dragon2019, weight
from dragon_onnx.ops import joining, reshaping
from dragon_onnx.ops.activation import Elu, PRelu
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.creation import Sizes
from dragon_onnx.ops.elementwise import Where, add, apply, mul
from dragon_onnx.ops.reshaping import align


@dragon2019("Sigmoid", "Tanh", "Exp", "Log", "Sqrt")
@dragon030("Sigmoid", "Tanh", "Exp", "Log", "Sqrt")
def function(op: Op, x: Tensor) -> Tensor:
    return apply(op.type, x)


@dragon2019("Square")
@dragon030("Square")
def square(op: Op, x: Tensor) -> Tensor:
    return mul(x, x)


@dragon2019("Elu")
@dragon030("Elu")
def elu(op: Op, x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return Elu(alpha)(x)


@dragon2019("BiasAdd")
@dragon030("BiasAdd")
def bias_add(op: Op, x: Tensor, bias: Tensor, *, data_format: str = "NCHW") -> Tensor:
    axis = channel_axis(x, data_format)
    return add(x, reshaping.align(weight(bias, x.shape[axis]), x, axis))


@dragon2019("Shape")
@dragon030("Shape")
def shape(op: Op, x: Tensor) -> Tensor:
    return Sizes(x.shape)()


@dragon2019("Concat")
@dragon030("Concat")
def concat(op: Op, first: Tensor, *rest: Tensor, axis: int = 0) -> Tensor:
    return joining.concat([first, *rest], axis)


@dragon2019("Stack")
@dragon030("Stack")
def stack(op: Op, first: Tensor, *rest: Tensor, axis: int = 0) -> Tensor:
    return joining.stack([first, *rest], axis)


@dragon2019("Transpose", described=["perm"])
@dragon030("Transpose", inert=["copy"], described=["perm"])
def transpose(op: Op, x: Tensor, *, perm: Ints = ()) -> Tensor:
    return reshaping.transpose(x, fixed("perm", perm) or reversed(range(x.rank)))


@dragon2019("Repeat", described=["repeats"])
@dragon030("Repeat", described=["repeats"])
def repeat(op: Op, x: Tensor, *, axis: int = FLATTENED, repeats: int = 1) -> Tensor:
    return joining.repeat(*along(x, axis), repeats)


def prelu(x: Tensor, slopes: Tensor, shared: bool, data_format: str) -> Tensor:
    if shared:
        return PRelu()(x, weight(slopes, 1) if x.rank else weight(slopes))
    axis = channel_axis(x, data_format)
    return PRelu()(x, align(weight(slopes, x.shape[axis]), x, axis))


def without_dropping(op: Op, x: Tensor) -> Tensor:
    """A dropout is a copy at test time."""
    require(
        not op.training,
        "the graph's phase is TRAIN, in which it drops values at random",
        'Convert the TEST graph: set the graph\'s argument "phase" to "TEST".',
    )
    return x


def extreme(op: Op, a: Tensor, b: Tensor) -> Tensor:
    """Maximum or Minimum. Dragon keeps a NaN of `a`, and passes over one of `b`."""
    if b.dtype.kind == "f" and (not b.constant or np.isnan(reference.value_of(b)).any()):
        b = Where()(apply("IsNaN", b), a, b)
    return apply(op.type.removesuffix("imum"), a, b)
