"""The Caffe of Temporal Segment Networks, from which ECO's comes."""

from __future__ import annotations

from dragon_onnx.core.graph import Tensor
from dragon_onnx.frontends.caffe.fork import Fork
from dragon_onnx.frontends.caffe.forks.four_blobs import VARIANCE, by_variance, four_blobs
from dragon_onnx.frontends.caffe.forks.pspnet import PSPNET
from dragon_onnx.frontends.caffe.forks.ssd import without_scale
from dragon_onnx.frontends.caffe.layers.bottoms import with_four_axes
from dragon_onnx.frontends.caffe.table import Fit, Layer
from dragon_onnx.ops.normalization import l2_normalize

TSN = Fork("yjxiong/caffe", "Temporal Segment Networks", base=PSPNET, lacks=("Crop",))
TSN.layer("BN", evidence=four_blobs(2, Fit.YES), meaning=VARIANCE)(by_variance)


@TSN.layer("Normalize", evidence=without_scale, meaning="over each item as a whole")
def normalize(layer: Layer, x: Tensor) -> Tensor:
    """L2 over each item as a whole, without a scale or an epsilon."""
    return l2_normalize(with_four_axes(x), (1, 2, 3), 0)
