"""Operators that read or replace chosen elements."""

from __future__ import annotations

from dragon_onnx.core.graph import Tensor, constant
from dragon_onnx.core.sizes import same_size, show
from dragon_onnx.frontends.dragon.common import arrays
from dragon_onnx.frontends.dragon.table import Ints, Op, dragon030
from dragon_onnx.frontends.dragon.v030 import faults
from dragon_onnx.frontends.dragon.v030.creation import diagonals
from dragon_onnx.frontends.dragon.v030.shapes import axis_range
from dragon_onnx.ops import scatter
from dragon_onnx.ops.checks import axis_of
from dragon_onnx.ops.elementwise import Where, apply
from dragon_onnx.ops.indexing import Gather, GatherElements
from dragon_onnx.ops.joining import crop_like
from dragon_onnx.ops.reshaping import flatten, identical, reshape, transpose
from dragon_onnx.ops.selection import NonZero, Unique, boolean_mask


@dragon030("Assign", inert=["copy"], described=["starts", "sizes"])
def assign(op: Op, x: Tensor, value: Tensor, *, starts: Ints = (), sizes: Ints = ()) -> Tensor:
    windows = arrays.region_windows(x, starts, sizes)
    value = faults.broadcast_to(value, arrays.region_shape(x, starts, sizes))
    return scatter.assign(x, windows, value)


@dragon030("Trilu")
def triangle(op: Op, x: Tensor, *, k: int = 0, upper: bool = False) -> Tensor:
    outside = apply("Less" if upper else "Greater", diagonals(x.shape), k)
    return Where()(outside, constant(0, x.dtype), x)


@dragon030("Gather")
def gather(
    op: Op, x: Tensor, indices: Tensor, *, axis: int = 0, end_axis: int | None = None
) -> Tensor:
    axes = axis_range(x, axis, end_axis)
    return Gather(axes.start)(flatten(x, axes.start, axes.stop), indices)


@dragon030("GatherElements")
def gather_elements(op: Op, x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return GatherElements(axis_of(axis, x.rank))(x, indices)


@dragon030("ScatterElements", "ScatterAdd")
def scatter_elements(
    op: Op, x: Tensor, indices: Tensor, values: Tensor, *, axis: int = 0
) -> Tensor:
    if not identical(values.shape, indices.shape):
        values = crop_like(values, indices.shape, 0, ())
    adds = op.type == "ScatterAdd"
    return scatter.ScatterElements(axis_of(axis, x.rank), adds)(x, indices, values)


@dragon030("OneHot")
def one_hot(
    op: Op, x: Tensor, *, depth: int, on_value: float = 1.0, off_value: float = 0.0
) -> Tensor:
    return arrays.one_hot(x, depth, on_value, off_value)


@dragon030("BooleanMask")
def masked_values(op: Op, x: Tensor, mask: Tensor) -> Tensor:
    arrays.require_mask(mask)
    same_size(x.size, mask.size, f"a mask of {show(mask.shape)} does not fit {show(x.shape)}")
    return boolean_mask(flatten(x), flatten(mask))


@dragon030("Unique")
def unique(
    op: Op, x: Tensor, *, return_inverse: bool = False, return_counts: bool = False
) -> list[Tensor]:
    values, _, inverse, counts = Unique().apply(flatten(x))
    results = [values]
    if return_inverse:
        results.append(reshape(inverse, x.shape))
    if return_counts:
        results.append(counts)
    return results


@dragon030("NonZero")
def nonzero(op: Op, x: Tensor) -> Tensor:
    return transpose(NonZero()(x), (1, 0))
