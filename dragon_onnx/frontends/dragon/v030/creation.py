"""Operators that make a tensor from their arguments."""

from __future__ import annotations

from math import ceil, prod
from typing import Any

import numpy as np

from dragon_onnx.core import limits
from dragon_onnx.core.graph import Tensor, constant
from dragon_onnx.core.sizes import Shape, is_dynamic, show
from dragon_onnx.frontends.dragon.common.arrays import fixed
from dragon_onnx.frontends.dragon.table import (
    Bounds,
    Floats,
    Ints,
    Numbers,
    Op,
    dragon030,
    dtype_named,
)
from dragon_onnx.ops.arrays import diagonal_offsets
from dragon_onnx.ops.checks import axis_of, require
from dragon_onnx.ops.creation import Fill, Range
from dragon_onnx.ops.elementwise import add, apply, cast, mul
from dragon_onnx.ops.functions import DOUBLE
from dragon_onnx.ops.joining import expand


def shape_from(like: Tensor | None, dims: Ints) -> Shape:
    return dims if like is None else like.shape


def diagonals(shape: Shape) -> Tensor:
    """Return column minus row, for a matrix of the last two sizes."""
    require(len(shape) >= 2, f"the shape {show(shape)} holds no matrix")
    return diagonal_offsets(*shape[-2:])


@dragon030("Fill", described=["dims"])
def fill(
    op: Op,
    like: Tensor | None = None,
    *,
    dims: Ints = (),
    value: float = 0.0,
    dtype: str = "float32",
) -> Tensor:
    return Fill(shape_from(like, dims), value, dtype_named(dtype))()


@dragon030("Eye", described=["dims"])
def eye(
    op: Op, like: Tensor | None = None, *, dims: Ints = (), k: int = 0, dtype: str = "float32"
) -> Tensor:
    shape = shape_from(like, dims)
    return expand(cast(apply("Equal", diagonals(shape), k), dtype_named(dtype)), shape)


@dragon030("Range", described=["slice"])
def range_(op: Op, *, slice: Bounds, dtype: str = "float32") -> Tensor:
    require(len(slice) in (2, 3), f"its slice has {len(slice)} values, not 2 or 3")
    start, limit, step = (0, *slice)[-3:]
    require(step != 0, "its step is 0")
    if is_dynamic(*slice):
        sizes: Any = start, limit, step  # all are integers then
        fixed("step", sizes[2:])
        return cast(Range(*sizes)(), dtype_named(dtype))
    counted = cast(Range(0, ceil((limit - start) / step))(), DOUBLE)
    return cast(add(mul(counted, step), start), dtype_named(dtype))


@dragon030("LinSpace", described=["dims", "start", "stop"])
def linspace(
    op: Op, *, dims: Ints, start: Floats, stop: Floats, axis: int = 0, dtype: str = "float32"
) -> Tensor:
    limits.check_shape(fixed("dims", dims), DOUBLE.itemsize)
    axis = axis_of(axis, len(dims))
    lines = prod(dims[:axis] + dims[axis + 1 :])
    require(
        len(dims) <= 2 and len(start) == len(stop) == lines,
        f"{len(start)} starts and {len(stop)} stops do not fill the shape {show(dims)}",
    )
    # One call for each line, because NumPy rounds them all differently if one has no length.
    values = np.array([np.linspace(*ends, dims[axis]) for ends in zip(start, stop)])
    return constant((values if axis else values.T).reshape(dims).astype(dtype_named(dtype)))


@dragon030("GivenTensorFill")
def given_tensor_fill(
    op: Op, *, shape: Ints = (), values: Numbers = (), dtype: str = "float32"
) -> Tensor:
    """Not for float16."""
    require(dtype != "float16", "Dragon does not read float16 values as numbers")
    require(len(values) == prod(shape), f"it has {len(values)} values for the shape {show(shape)}")
    return constant(np.array(values).astype(dtype_named(dtype)).reshape(shape))
