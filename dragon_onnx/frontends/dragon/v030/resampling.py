"""Operators that change the spatial sizes, or pool over regions."""

from __future__ import annotations

from typing import TypeVar

from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.problems import Code
from dragon_onnx.core.sizes import scaled, show
from dragon_onnx.frontends.dragon.common.layout import (
    channels_first,
    in_float32,
    is_channels_last,
    spatial_sizes,
)
from dragon_onnx.frontends.dragon.table import Floats, Ints, Op, choice, dragon030
from dragon_onnx.frontends.dragon.v030 import faults, non_finite
from dragon_onnx.ops.activation import Relu
from dragon_onnx.ops.blocks import DepthToSpace, SpaceToDepth
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.detection.region_align import RoiAlign
from dragon_onnx.ops.detection.region_pooling import RoiMaxPool
from dragon_onnx.ops.detection.regions import roi_rows
from dragon_onnx.ops.elementwise import Where, add, apply, maximum, mul, sub
from dragon_onnx.ops.joining import cut
from dragon_onnx.ops.reshaping import unsqueeze
from dragon_onnx.ops.resize import Resize

Number = TypeVar("Number", int, float)


def _spatial(values: tuple[Number, ...], x: Tensor, data_format: str) -> tuple[Number, ...]:
    """Take one value for all, one for each spatial axis, or one for each axis."""
    if len(values) == x.rank:
        return values[1:-1] if is_channels_last(data_format) else values[2:]
    complaint = f"it has {len(values)} sizes or scales for an input of {show(x.shape)}"
    require(len(values) in (1, x.rank - 2), complaint)
    return values * (x.rank - 2) if len(values) == 1 else values


@dragon030("Resize", described=["sizes", "scales"])
def resize(
    op: Op,
    x: Tensor,
    *,
    sizes: Ints = (),
    scales: Floats = (),
    mode: str = "NEAREST",
    align_corners: bool = False,
    data_format: str = "NCHW",
) -> Tensor:
    if sizes:
        sizes = _spatial(sizes, x, data_format)
    else:
        factors = _spatial(scales, x, data_format)
        sizes = tuple(map(scaled, spatial_sizes(x.shape, data_format), factors))
    if choice("mode", mode.upper(), "NEAREST", "LINEAR") == "NEAREST":
        return channels_first(x, data_format, Resize(sizes, linear=False))
    require(
        x.dtype.kind == "f",
        f"its input is {x.dtype}, but only floats are resized linearly",
        "Cast it to float32 first.",
        Code.UNSUPPORTED_LAYER,  # Dragon cuts the fractions off, so the last bit would decide
    )
    if align_corners:
        faults.check_aligned_corners(sizes)
    linear = Resize(sizes, linear=True, grid="align_corners" if align_corners else "half_pixel")
    return channels_first(x, data_format, lambda x: in_float32(op, linear, x))


@dragon030("DepthToSpace", "SpaceToDepth")
def move_blocks(
    op: Op, x: Tensor, *, block_size: int = 2, mode: str = "DCR", data_format: str = "NCHW"
) -> Tensor:
    move = DepthToSpace if op.type == "DepthToSpace" else SpaceToDepth
    channel_first = choice("mode", mode, "DCR", "CRD") == "CRD"
    # NHWC is always DCR.
    return channels_first(
        x, data_format, move(block_size, channel_first and not is_channels_last(data_format))
    )


@dragon030("RoiPool")
def roi_pool(
    op: Op, x: Tensor, rois: Tensor, *, pooled_h: int, pooled_w: int, spatial_scale: float = 1.0
) -> Tensor:
    """On the CPU, a region whose first bin lies left of the map has no negative maxima."""
    x, rois = non_finite.for_max_pooling(x), roi_rows(rois)
    y = RoiMaxPool((pooled_h, pooled_w), spatial_scale)(x, rois)
    if not op.on_cpu or faults.is_rectified(x):
        return y
    # That kernel never clears its flag for an empty bin within a row.
    left, right = (
        apply("RoundHalfAway", mul(cut(rois, 1, i, i + 1), spatial_scale)) for i in (1, 3)
    )
    width = maximum(add(sub(right, left), 1), 1)
    starts_outside = apply("LessOrEqual", width, mul(left, -pooled_w))
    return Where()(unsqueeze(starts_outside, [2, 3]), Relu(0.0)(y), y)


@dragon030("RoiAlign")
def roi_align(
    op: Op,
    x: Tensor,
    rois: Tensor,
    *,
    pooled_h: int,
    pooled_w: int,
    spatial_scale: float = 1.0,
    sampling_ratio: int = 0,
    aligned: bool = False,
) -> Tensor:
    align = RoiAlign((pooled_h, pooled_w), spatial_scale, max(sampling_ratio, 0), aligned)
    return align(x, roi_rows(rois))
