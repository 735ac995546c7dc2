"""CTPN, which finds lines of text with a recurrent layer of its own."""

from __future__ import annotations

from math import prod

from dragon_onnx.core.graph import FLOAT, Tensor
from dragon_onnx.core.sizes import same_size, show
from dragon_onnx.frontends.caffe.fork import Fork
from dragon_onnx.frontends.caffe.layers.recurrent import run_cell
from dragon_onnx.frontends.caffe.table import Clues, Fit, Layer, filler
from dragon_onnx.ops.arrays import flip
from dragon_onnx.ops.checks import axis_of, require
from dragon_onnx.ops.elementwise import (
    Identity,
    apply,
    cast,
)
from dragon_onnx.ops.recurrent import LSTM
from dragon_onnx.ops.reshaping import flatten, identical, reshape, transpose

CTPN = Fork("tianzhi0549/CTPN", "CTPN", schema="ctpn", lacks=("Crop",))


@CTPN.layer("Transpose", in_place=False)
def transpose_(layer: Layer, x: Tensor) -> Tensor:
    order = list(layer.param.transpose_param.dim)
    require(
        sorted(order) == list(range(x.rank)),
        f"its dim, {order}, must name each axis of {show(x.shape)} once, counting from 0",
    )
    return transpose(x, order)


def _lacks_axis(clues: Clues) -> Fit:
    """With an axis, every fork's Reverse is the same."""
    return Fit.IF_KNOWN if clues.param.reverse_param.HasField("axis") else Fit.YES


@CTPN.layer(
    "Reverse", in_place=False, evidence=_lacks_axis, meaning="without an axis, it flips the first"
)
def reverse(layer: Layer, x: Tensor) -> Tensor:
    """Along one axis, by default the first."""
    axis = axis_of(layer.param.reverse_param.axis, x.rank)
    return Identity()(x) if identical(x.shape[axis : axis + 1], (1,)) else flip(x, [axis])


@CTPN.layer("Lstm", in_place=False, states="hc", evidence=Fit.PROOF)
def lstm(layer: Layer, x: Tensor, keeps: Tensor | None = None) -> Tensor:
    """Each sequence has its own state, as on the GPU. A second bottom makes that state an input."""
    p, units = layer.param.lstm_param, layer.param.lstm_param.num_output
    require(units > 0, "its num_output must be positive")
    require(x.rank >= 2, f"its input is {show(x.shape)}, but needs axes for steps and sequences")
    shapes = (4 * units, prod(x.shape[2:])), (4 * units, units), (4 * units,)
    fillers = [filler(p, "weight_filler")] * 2 + [filler(p, "bias_filler")]
    weights, recurrent, bias = layer.weights(*shapes, fillers=fillers)
    if keeps is not None:
        complaint = f"its second bottom is {show(keeps.shape)}, but needs a value for each step of "
        same_size(prod(keeps.shape), prod(x.shape[:2]), complaint + show(x.shape))
        keeps = cast(apply("NotEqual", reshape(keeps, x.shape[:2]), 0), FLOAT)
    return run_cell(layer, LSTM(), "ifoc", flatten(x, 2), (weights, recurrent, bias), keeps)[0]
