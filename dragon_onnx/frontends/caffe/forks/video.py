"""Forks for video, whose windows may slide over frames as well as rows and columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.sizes import Shape, show
from dragon_onnx.frontends.caffe.fork import Fork
from dragon_onnx.frontends.caffe.forks.four_blobs import VARIANCE, by_variance, four_blobs
from dragon_onnx.frontends.caffe.forks.pspnet import PSPNET
from dragon_onnx.frontends.caffe.forks.ssd import without_scale
from dragon_onnx.frontends.caffe.layers.convolutions import filters_and_bias, per_axis, spread
from dragon_onnx.frontends.caffe.layers.pooling import (
    method_of,
    rounds_up,
    window_of,
    without_empty_window,
)
from dragon_onnx.frontends.caffe.table import (
    CaffeLayer,
    Fit,
    LayerEvidence,
    require_alike,
    with_four_axes,
)
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.convolution import Conv
from dragon_onnx.ops.guards import with_least_sizes
from dragon_onnx.ops.normalization import l2_normalize
from dragon_onnx.ops.pooling import AveragePool, MaxPool, MaxPoolWithPositions, Pool
from dragon_onnx.ops.reduction import reduce

TSN = Fork("yjxiong/caffe", "Temporal Segment Networks", base=PSPNET, lacks=("Crop",))
TSN.layer("BN", evidence=four_blobs(2, Fit.YES), meaning=VARIANCE)(by_variance)


@TSN.layer("Normalize", evidence=without_scale, meaning="over each item as a whole")
def normalize(layer: CaffeLayer, x: Tensor) -> Tensor:
    """L2 over each item as a whole, without a scale or an epsilon."""
    return l2_normalize(with_four_axes(x), (1, 2, 3), 0)


ECO = Fork(
    "mzolfaghari/ECO-efficient-video-understanding",
    "ECO, for video",
    schema="eco",
    base=TSN,
    lacks=("Crop",),
)
VIDEO_CAFFE = Fork("chuckcho/video-caffe", "C3D, for video", schema="video_caffe")
POOLING_ND = Fork("caffe/pooling-nd", "Pooling of volumes", schema="pooling_nd")

Window = tuple[Shape, Shape, Shape]  # kernel, strides and pads


def _pooling_fit(evidence: LayerEvidence) -> Fit:
    """Rate the fit. A global pooling with a mask is left to BVLC's layer, which is the same."""
    p = evidence.definition.message
    return Fit.NO if p.pooling_param.global_pooling and len(p.top) > 1 else Fit.IF_KNOWN


def _has_frames(bottoms: Sequence[Tensor]) -> bool:
    return any(x.rank == 5 for x in bottoms)


@ECO.layer("Pooling", evidence=_pooling_fit, claims=_has_frames, in_place=False)
def pooling(layer: CaffeLayer, x: Tensor) -> list[Tensor]:
    """Over two or three axes, with a `kernel_size`, `stride` and `pad` for each."""
    p, axes = layer.param.pooling_param, _spatial_axes(x)
    kernel = per_axis(p, "kernel_size", "kernel", axes, 0)
    strides, pads = per_axis(p, "stride", "stride", axes, 1), per_axis(p, "pad", "pad", axes, 0)
    if p.global_pooling:
        require(not any(kernel), "global_pooling takes no kernel")
        return [_pool_globally(p, x, strides, pads)]
    geometry = _geometry((kernel, strides, pads), rounds_up(p))
    if layer.tops > 1:
        require(method_of(p) == "MAX" and axes == 2, "only MAX over two axes has a second top")
        return MaxPoolWithPositions(*geometry).apply(x)
    if axes > 2:
        return [_pool_as_cudnn(p, x, geometry)]
    if method_of(p) == "MAX":
        return [MaxPool(*geometry)(x)]
    pool = AveragePool(*geometry, counted=pads)
    unpadded = tuple(1 if pad else stride for pad, stride in zip(pads, strides))
    return [pool(without_empty_window(x, replace(pool, strides=unpadded)))]


@VIDEO_CAFFE.layer("NdConvolution", evidence=Fit.PROOF, in_place=False)
def nd_convolution(layer: CaffeLayer, x: Tensor, *others: Tensor) -> list[Tensor]:
    p = layer.param.convolution_param
    require_alike(x, *others)
    kernel, strides, pads = _shapes(p, _spatial_axes(x))
    channels, outputs, groups = x.shape[1], p.num_output, p.group
    require(
        min(outputs, groups) > 0 and int(channels) % groups == 0 and outputs % groups == 0,
        f"its {channels} inputs and {outputs} outputs do not both form {groups} groups",
    )
    blobs = filters_and_bias(layer, (outputs, channels // groups, *kernel), outputs)
    op = Conv(kernel, strides, pads, pads, groups=groups)
    return [op(bottom, *blobs) for bottom in (x, *others)]


@VIDEO_CAFFE.layer("NdPooling", evidence=Fit.PROOF, in_place=False)
def nd_pooling(layer: CaffeLayer, x: Tensor) -> Tensor:
    """It rounds up, whatever `round_mode` says."""
    p = layer.param.pooling_param
    window = _shapes(p, _spatial_axes(x))
    if p.global_pooling:
        return _pool_globally(p, x, *window[1:])
    return _pool_as_cudnn(p, x, _geometry(window, ceiling=True))


@POOLING_ND.layer("PoolingND", evidence=Fit.PROOF, in_place=False)
def pooling_nd(layer: CaffeLayer, x: Tensor) -> Tensor:
    """MAX and AVE, as Pooling does them, over two or three axes."""
    p, axes = layer.param.pooling_nd_param, _spatial_axes(x)
    require(p.axis in (1, 1 - x.rank), f"its axis is {p.axis}, and only 1 is supported")
    kernel = spread("kernel_size", p.kernel_size or [0], axes)
    strides, pads = spread("stride", p.stride or [1], axes), spread("pad", p.pad or [0], axes)
    if p.global_pooling:
        require(not any(kernel), "global_pooling takes no kernel")
        return _pool_globally(p, x, strides, pads)
    require(min(kernel) > 0, "it needs a kernel_size above 0, or global_pooling")
    require(min(strides) > 0, "its stride must be above 0")
    window = window_of(kernel, strides, pads, rounds_up=True)
    if method_of(p) == "MAX":
        return MaxPool(*window)(x)
    pool = AveragePool(*window, counted=pads)
    hint = "Choose another size with --input."
    return pool(x if any(pads) else without_empty_window(x, pool, hint))


def _spatial_axes(x: Tensor) -> int:
    require(x.rank in (4, 5), f"its input is {show(x.shape)}, but it needs 4 or 5 axes")
    return x.rank - 2


def _shapes(p: Any, axes: int) -> Window:
    kernel = tuple(p.kernel_shape.dim)
    strides = tuple(p.stride_shape.dim) if p.HasField("stride_shape") else (1,) * axes
    pads = tuple(p.pad_shape.dim) if p.HasField("pad_shape") else (0,) * axes
    require(
        len(kernel) == len(strides) == len(pads) == axes,
        f"it needs a kernel_shape of {axes} dims, and as many in any stride_shape and pad_shape",
    )
    require(min(kernel + strides) > 0, "its kernel_shape and stride_shape must be above 0")
    require(min(pads) >= 0, "its pad_shape is negative")
    return kernel, strides, pads


def _pool_globally(p: Any, x: Tensor, strides: Shape, pads: Shape) -> Tensor:
    require(set(strides) == {1} and not any(pads), "global_pooling takes no stride or pad")
    return reduce("Max" if method_of(p) == "MAX" else "Mean", x, range(2, x.rank), keep=True)


def _geometry(window: Window, ceiling: bool) -> tuple[Shape, Shape, Shape, Shape]:
    """Return the pooling's geometry. Unlike in BVLC Caffe, each axis is padded independently."""
    kernel, strides, pads = window
    require(min(kernel) > 0, "it needs a kernel_size above 0, or global_pooling")
    require(min(strides) > 0, "its stride must be above 0")
    after = (window_of((k,), (s,), (pad,), ceiling)[3][0] for k, s, pad in zip(*window))
    return kernel, strides, pads, tuple(after)


def _pool_as_cudnn(p: Any, x: Tensor, geometry: tuple[Shape, Shape, Shape, Shape]) -> Tensor:
    """Pool as cuDNN does when a fork asks it for one more window than it documents.

    That window's result is certain only for a maximum, and only if it holds a value.
    """
    is_max = method_of(p) == "MAX"
    pool: Pool = MaxPool(*geometry) if is_max else AveragePool(*geometry, counted=geometry[2])
    pool.check(x)
    room = []
    for size, count, k, stride, pad in zip(x.shape[2:], pool.positions(x.shape), *geometry[:3]):
        start = (count - 1) * stride - pad  # of the last window
        if stride > (k if is_max else 1):
            room.append(size - 1 - start if is_max else size + pad - k - start)
    where = "starts beyond the input" if is_max else "reaches beyond the padded input"
    require(
        min(room, default=0) >= 0,
        f"its last window {where}, and the fork leaves that to cuDNN, which has no rule for it",
        "Choose another size with --input.",
    )
    return pool(with_least_sizes(x, [(n, 0) for n in room], f"no last window that {where}"))
