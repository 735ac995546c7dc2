"""PSPNet, ICNet and DeepLab, which share their Interp."""

from __future__ import annotations

from typing import Any

from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.sizes import Shape, show
from dragon_onnx.frontends.caffe.fork import Fork
from dragon_onnx.frontends.caffe.forks.four_blobs import VARIANCE
from dragon_onnx.frontends.caffe.layers.convolutions import convolution
from dragon_onnx.frontends.caffe.layers.normalizations import by_the_batch, refuse_dialects_bn
from dragon_onnx.frontends.caffe.layers.pooling import pair_of
from dragon_onnx.frontends.caffe.table import (
    CaffeLayer,
    Fit,
    LayerEvidence,
    channels_of,
    image_shape,
)
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.joining import Slice
from dragon_onnx.ops.normalization import BatchNorm, scale_and_shift
from dragon_onnx.ops.reshaping import flatten, identical
from dragon_onnx.ops.resize import Resize

PSPNET = Fork("hszhao/PSPNet", "PSPNet, ICNet and DeepLab", schema="pspnet", lacks=("Crop",))
_BN_PARAM = (137, 152)  # its numbers in a caffemodel, in earlier and later versions


def _by_blobs(evidence: LayerEvidence) -> Fit:
    if not evidence.stored_shapes:
        return Fit.IF_KNOWN
    shapes = evidence.stored_shapes  # 1xC is how other forks store theirs
    if not shapes[2:] or len(shapes[0]) == 2:
        return Fit.NO
    return Fit.PROOF if any(map(evidence.stores_field, _BN_PARAM)) else Fit.YES


@PSPNET.layer("BN", evidence=_by_blobs, meaning=VARIANCE)
def bn(layer: CaffeLayer, x: Tensor) -> Tensor:
    """With four blobs."""
    p = layer.param.bn_param
    refuse_dialects_bn(layer)
    scale, shift, mean, variance = map(flatten, layer.weights(*[(1, channels_of(x), 1, 1)] * 4))
    if layer.trains and not p.frozen and layer.options.batch_norm != "stored":
        return scale_and_shift(by_the_batch(layer, x, p.eps, "frozen: true"), scale, shift)
    return BatchNorm(p.eps)(x, scale, shift, mean, variance)


@PSPNET.layer("Interp")
def interp(layer: CaffeLayer, x: Tensor) -> Tensor:
    """`zoom_factor: z` gives `(n - 1) * z + 1`, as in DeepLab and OpenCV."""
    return interpolated(x, layer.param.interp_param)


def interpolated(x: Tensor, p: Any, sizes: Shape | None = None) -> Tensor:
    require(max(p.pad_beg, p.pad_end) <= 0, "its pad_beg and pad_end must be 0 or negative")
    require(
        min(image_shape(x)[2:]) + p.pad_beg + p.pad_end > 0,
        f"its pads leave nothing of an input of {show(x.shape)}",
    )
    if p.pad_beg or p.pad_end:
        x = Slice(((None, None, 1),) * 2 + ((-p.pad_beg, p.pad_end or None, 1),) * 2)(x)
    sizes = sizes or _interp_sizes(p, x.shape[2:])
    return x if identical(sizes, x.shape[2:]) else Resize(sizes, True, "align_corners")(x)


def _interp_sizes(p: Any, sizes: Shape) -> Shape:
    factors = p.HasField("shrink_factor") + p.HasField("zoom_factor")
    if factors != 1 and p.HasField("height") and p.HasField("width"):
        return p.height, p.width
    require(factors > 0, "it needs a shrink_factor, a zoom_factor, or both height and width")
    require(min(p.shrink_factor, p.zoom_factor) > 0, "its factors must be above 0")
    return tuple((size - 1) // p.shrink_factor * p.zoom_factor + 1 for size in sizes)


DEEPLAB = Fork(
    "TheLegendAli/DeepLab-Context", "DeepLab v1", schema="deeplab", base=PSPNET, lacks=("Crop",)
)


@DEEPLAB.layer("Convolution", evidence=Fit.IF_KNOWN, meaning="the field is hole")
def with_holes(layer: CaffeLayer, x: Tensor, *others: Tensor) -> list[Tensor]:
    """`hole` is the dilation."""
    p = layer.param.convolution_param
    if (holes := pair_of(p, "hole", "hole")) != (1, 1):
        require(not p.dilation, "it has both hole and dilation", "Keep one of them.")
        layer.param = type(layer.param).FromString(layer.param.SerializeToString())
        layer.param.convolution_param.dilation.extend(holes)
    return convolution(layer, x, *others)
