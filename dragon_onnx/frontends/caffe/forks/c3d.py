"""Facebook's C3D. Its versions 1.0 and 1.1 keep the same fields in different messages."""

from __future__ import annotations

from typing import Any

from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.sizes import Shape, show
from dragon_onnx.frontends.caffe.fork import Fork
from dragon_onnx.frontends.caffe.forks.classifiers import unit_items
from dragon_onnx.frontends.caffe.layers.pooling import method_of, without_empty_window
from dragon_onnx.frontends.caffe.table import CaffeLayer, Fit, filler
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.convolution import Conv, ConvTranspose
from dragon_onnx.ops.pooling import AveragePool, MaxPool
from dragon_onnx.ops.reshaping import flatten

C3D = Fork("facebookarchive/C3D", "C3D 1.0 and 1.1, for video", schema="c3d")
_FIELDS = frozenset(
    {"kernel_size", "kernel_depth", "stride", "temporal_stride", "pad", "temporal_pad", "pool"}
    | {"num_output", "bias_term", "weight_filler", "bias_filler", "group", "filter_group"}
)
_OTHER_FORK = "If it is another fork's layer of that name, supply it with --plugin."


@C3D.layer("Convolution3D", "Deconvolution3D", evidence=Fit.PROOF, in_place=False)
def convolution(layer: CaffeLayer, x: Tensor) -> Tensor:
    """As in the fork, `group` and `filter_group` change nothing."""
    p = _settings(layer, "convolution")
    kernel, strides = _window(p, x)
    require(p.num_output > 0, "its num_output must be above 0")
    is_transposed = layer.param.type == "Deconvolution3D"
    matrix = (x.shape[1], p.num_output) if is_transposed else (p.num_output, x.shape[1])
    # Version 1.1 left this one field of its Deconvolution3D in the old message.
    has_bias = (layer.param.convolution_param if is_transposed else p).bias_term
    filters, *bias = layer.weights(
        *[(*matrix, *kernel), (1, 1, 1, 1, p.num_output)][: 1 + has_bias],
        fillers=[filler(p, "weight_filler"), filler(p, "bias_filler")],
    )
    pads = (p.temporal_pad, p.pad, p.pad)
    op = (ConvTranspose if is_transposed else Conv)(kernel, strides, pads, pads)
    return op(x, filters, *map(flatten, bias))


@C3D.layer("Pooling3D", evidence=Fit.PROOF, in_place=False)
def pooling(layer: CaffeLayer, x: Tensor) -> Tensor:
    """It rounds up, and keeps a last window that holds only padding."""
    p = _settings(layer, "pooling")
    kernel, strides = _window(p, x)
    pads = (0, p.pad, p.pad)
    after = tuple(pad + stride - 1 for pad, stride in zip(pads, strides))
    if method_of(p) == "MAX":
        require(not p.pad, "only AVE takes a pad in this fork")
        return MaxPool(kernel, strides, pads, after)(x)
    pool = AveragePool(kernel, strides, pads, after, counted=pads)
    require(
        not p.pad or max(p.pad + 1, p.stride) <= p.kernel_size,
        "with a pad, its kernel_size must be above the pad, and no smaller than the stride",
    )
    return pool(without_empty_window(x, pool))


@C3D.layer("L2Normalize", evidence=Fit.IF_KNOWN, in_place=False)
def l2_normalize(layer: CaffeLayer, x: Tensor) -> Tensor:
    """Each item as a whole. The shape stays."""
    return unit_items(x)


def _settings(layer: CaffeLayer, stem: str) -> Any:
    newer = f"{stem}3d_param"
    p = getattr(layer.param, newer if layer.param.HasField(newer) else f"{stem}_param")
    # The schema has BVLC's fields as well.
    others = [field.name for field, _ in p.ListFields() if field.name not in _FIELDS]
    require(not others, f"it has {', '.join(others)}, which C3D's layer lacks", _OTHER_FORK)
    return p


def _window(p: Any, x: Tensor) -> tuple[Shape, Shape]:
    require(x.rank == 5, f"its input is {show(x.shape)}, but it needs 5 axes")
    kernel = (p.kernel_depth, p.kernel_size, p.kernel_size)
    strides = (p.temporal_stride, p.stride, p.stride)
    require(min(kernel) > 0, "it needs a kernel_size and a kernel_depth above 0")
    require(min(strides) > 0, "its stride and temporal_stride must be above 0")
    return kernel, strides
