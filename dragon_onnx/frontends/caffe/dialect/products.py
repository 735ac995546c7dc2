"""The inner product."""

from __future__ import annotations

from math import prod
from typing import Any

from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.sizes import Shape
from dragon_onnx.frontends.caffe.dialect.operators import as_op
from dragon_onnx.frontends.caffe.table import Layer, dragon_layer
from dragon_onnx.frontends.dragon.v2019 import products
from dragon_onnx.ops.checks import axis_of, require


def weights_and_bias(layer: Layer, p: Any, shape: Shape) -> list[Tensor]:
    """`p` has `num_output` and `bias_term`."""
    require(p.num_output > 0, "it needs a num_output")
    return layer.weights(shape, (p.num_output,)) if p.bias_term else layer.weights(shape)


@dragon_layer("InnerProduct", source="Dragon")
def inner_product(layer: Layer, x: Tensor) -> Tensor:
    p = layer.param.inner_product_param
    matrix = p.num_output, prod(x.shape[axis_of(p.axis, x.rank) :])
    blobs = weights_and_bias(layer, p, matrix[::-1] if p.transpose else matrix)
    return products.fully_connected(
        as_op(layer), x, *blobs, axis=p.axis, transW=not p.transpose, num_output=p.num_output
    )
