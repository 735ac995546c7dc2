"""The Caffe of the Residual Attention Network."""

from __future__ import annotations

from dragon_onnx.core.graph import Tensor
from dragon_onnx.frontends.caffe.fork import Fork
from dragon_onnx.frontends.caffe.forks.four_blobs import (
    INVERSE_DEVIATION,
    by_inverse_deviation,
    four_blobs,
)
from dragon_onnx.frontends.caffe.forks.pspnet import PSPNET, interpolated
from dragon_onnx.frontends.caffe.table import CaffeLayer, Fit, LayerEvidence, image_shape
from dragon_onnx.ops.checks import require

ATTENTION = Fork("fwang91/caffe", "Residual Attention Network", base=PSPNET)
_BN_PARAM = 148  # its number in a caffemodel


def _bn_fit(evidence: LayerEvidence) -> Fit:
    """Rate the fit. Only a field's number or another layer tells this BN from PSPNet's."""
    return four_blobs(4, Fit.PROOF if evidence.stores_field(_BN_PARAM) else Fit.YES)(evidence)


ATTENTION.layer("BN", evidence=_bn_fit, meaning=INVERSE_DEVIATION)(by_inverse_deviation)


def _has_two_bottoms(evidence: LayerEvidence) -> Fit:
    return Fit.PROOF if evidence.definition.message.bottom[1:] else Fit.NO


@ATTENTION.layer("Interp", evidence=_has_two_bottoms, in_place=False)
def interp(layer: CaffeLayer, x: Tensor, like: Tensor) -> Tensor:
    """To the size of a second bottom."""
    p = layer.param.interp_param
    require(
        not any(map(p.HasField, ("zoom_factor", "shrink_factor", "height", "width"))),
        "both its second bottom and its interp_param give a size",
        "Keep one of them.",
    )
    return interpolated(x, p, image_shape(like)[2:])
