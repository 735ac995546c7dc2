"""Layers that multiply by a matrix."""

from __future__ import annotations

from math import prod

from dragon_onnx.core.graph import Tensor
from dragon_onnx.frontends.caffe.table import Layer, caffe_layer, filler
from dragon_onnx.ops.checks import axis_of
from dragon_onnx.ops.linear import fully_connected


@caffe_layer("InnerProduct", in_place=False)
def inner_product(layer: Layer, x: Tensor) -> Tensor:
    p = layer.param.inner_product_param
    axis = axis_of(p.axis, x.rank)
    # Caffe stores (outputs, inputs) unless `transpose` is set.
    matrix = (p.num_output, prod(x.shape[axis:]))[:: -1 if p.transpose else 1]
    shapes = [matrix, (p.num_output,)] if p.bias_term else [matrix]
    blobs = layer.weights(*shapes, fillers=[filler(p, "weight_filler"), filler(p, "bias_filler")])
    return fully_connected(x, axis, *blobs, transposed=not p.transpose)
