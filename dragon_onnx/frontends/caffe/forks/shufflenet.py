"""ShuffleNet."""

from __future__ import annotations

from dragon_onnx.core.graph import Tensor
from dragon_onnx.frontends.caffe.fork import Fork
from dragon_onnx.frontends.caffe.layers.bottoms import channels_of
from dragon_onnx.frontends.caffe.table import Layer
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.reshaping import reshape, transpose

SHUFFLENET = Fork("farmingyard/ShuffleNet", "ShuffleNet", schema="shufflenet")


@SHUFFLENET.layer("ShuffleChannel")
def shuffle_channel(layer: Layer, x: Tensor) -> Tensor:
    groups, channels = layer.param.shuffle_channel_param.group, channels_of(x)
    require(
        groups > 0 and int(channels) % groups == 0, f"{channels} channels form no {groups} groups"
    )
    grouped = reshape(x, (x.shape[0], groups, channels // groups, *x.shape[2:]))
    return reshape(transpose(grouped, (0, 2, 1, *range(3, grouped.rank))), x.shape)
