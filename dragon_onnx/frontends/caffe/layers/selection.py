"""Layers that pick rows by the values of a bottom."""

from __future__ import annotations

from dragon_onnx.core import random_inputs
from dragon_onnx.core.graph import INT64, Tensor
from dragon_onnx.core.sizes import same_shape, show
from dragon_onnx.frontends.caffe.table import Layer, caffe_layer, filler
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.elementwise import add, cast
from dragon_onnx.ops.indexing import Gather
from dragon_onnx.ops.reshaping import flatten
from dragon_onnx.ops.selection import Compress


@caffe_layer("Embed", in_place=False)
def embed(layer: Layer, indices: Tensor) -> Tensor:
    p = layer.param.embed_param
    require(p.input_dim > 0 and p.num_output > 0, "its input_dim and num_output must be above 0")
    shapes = [(p.input_dim, p.num_output), *[(p.num_output,)] * p.bias_term]
    fillers = [filler(p, "weight_filler"), filler(p, "bias_filler")]
    table, *bias = layer.weights(*shapes, fillers=fillers)
    return add(Gather(0)(table, cast(indices, INT64)), *bias)


@caffe_layer("BatchReindex", in_place=False)
def batch_reindex(layer: Layer, x: Tensor, indices: Tensor) -> Tensor:
    require(x.rank > 0, "its first input is a scalar")
    require(indices.rank == 1, f"its indices are {show(indices.shape)}, but must have one axis")
    return Gather(0)(x, cast(indices, INT64))


@caffe_layer("Filter", in_place=False)
def filter_(layer: Layer, first: Tensor, second: Tensor, *more: Tensor) -> list[Tensor]:
    """The tops' first axis has a free size."""
    bottoms = [first, second, *more]
    selector = bottoms.pop()
    for x in bottoms:
        complaint = f"its selector is {show(selector.shape)}: not one value for each item of "
        needed = (*x.shape[:1], *[1] * (selector.rank - 1))
        same_shape(selector.shape, needed, complaint + show(x.shape))
    random_inputs.suggest(selector, random_inputs.Indices(2))
    keeps = flatten(selector)
    return [Compress(0)(x, keeps) for x in bottoms]
