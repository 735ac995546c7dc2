"""Forks that find or read lines of text: CTPN, caffe_ocr and warp-ctc."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from dragon_onnx.core.graph import FLOAT, INT64, Tensor
from dragon_onnx.core.problems import Code
from dragon_onnx.core.sizes import Shape, same_size, show
from dragon_onnx.frontends.caffe.fork import Fork
from dragon_onnx.frontends.caffe.layers.normalizations import stored_statistics
from dragon_onnx.frontends.caffe.layers.recurrent import run_cell
from dragon_onnx.frontends.caffe.table import CaffeLayer, Fit, LayerEvidence, filler, image_shape
from dragon_onnx.ops import activation
from dragon_onnx.ops.arrays import flip
from dragon_onnx.ops.checks import axis_of, require
from dragon_onnx.ops.convolution import Conv
from dragon_onnx.ops.creation import Fill
from dragon_onnx.ops.elementwise import (
    Identity,
    add,
    apply,
    cast,
    mul,
    sub,
)
from dragon_onnx.ops.joining import concat, cut
from dragon_onnx.ops.normalization import BatchNorm
from dragon_onnx.ops.recurrent import LSTM
from dragon_onnx.ops.reduction import CumSum, TopK
from dragon_onnx.ops.reshaping import flatten, identical, reshape, squeeze, transpose
from dragon_onnx.ops.scatter import ScatterElements

CTPN = Fork("tianzhi0549/CTPN", "CTPN", schema="ctpn", lacks=("Crop",))


@CTPN.layer("Transpose", in_place=False)
def transpose_(layer: CaffeLayer, x: Tensor) -> Tensor:
    order = list(layer.param.transpose_param.dim)
    require(
        sorted(order) == list(range(x.rank)),
        f"its dim, {order}, must name each axis of {show(x.shape)} once, counting from 0",
    )
    return transpose(x, order)


def _lacks_axis(evidence: LayerEvidence) -> Fit:
    """Rate the fit. With an axis, every fork's Reverse is the same."""
    return Fit.IF_KNOWN if evidence.param.reverse_param.HasField("axis") else Fit.YES


@CTPN.layer(
    "Reverse", in_place=False, evidence=_lacks_axis, meaning="without an axis, it flips the first"
)
def reverse(layer: CaffeLayer, x: Tensor) -> Tensor:
    """Along one axis, by default the first."""
    axis = axis_of(layer.param.reverse_param.axis, x.rank)
    return Identity()(x) if identical(x.shape[axis : axis + 1], (1,)) else flip(x, [axis])


@CTPN.layer("Lstm", in_place=False, states="hc", evidence=Fit.PROOF)
def lstm(layer: CaffeLayer, x: Tensor, keeps: Tensor | None = None) -> Tensor:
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


CAFFE_OCR = Fork(
    "senlinuc/caffe_ocr", "DenseNet and LSTM readers of text", schema="caffe_ocr", base=CTPN
)
_EPSILON = 1e-5
_BOTTLENECK_GROWTH = 4
_MOST_STAGES = 1000


@CAFFE_OCR.layer("CTCGreedyDecoder", in_place=False, evidence=Fit.PROOF)
def ctc_greedy_decoder(layer: CaffeLayer, scores: Tensor, *more: Tensor) -> Tensor:
    """With one bottom. Each sequence's classes are followed by -1."""
    p = layer.param.ctc_decoder_param
    require(
        not more,
        "it has a second bottom, which in caffe_ocr makes it a measure for training",
        "Remove that bottom, or export the first with --output.",
        Code.UNSUPPORTED_LAYER,
    )
    require(scores.rank >= 3, f"its input is {show(scores.shape)}, not steps x sequences x classes")
    steps, sequences, classes = scores.shape[:3]
    same_size(prod(scores.shape[3:]), 1, f"its input, {show(scores.shape)}, has too many axes")
    best = cast(TopK(2, 1).apply(flatten(scores, 2))[1], FLOAT)
    labels = transpose(squeeze(best, [2]), (1, 0))
    blank = int(classes) - 1 if p.blank_index < 0 else p.blank_index
    stays = cast(apply("NotEqual", labels, blank), FLOAT)
    spare = Fill((sequences, 1), -1)()
    if p.ctc_merge_repeated:
        previous = reshape(cut(concat([spare, labels], 1), 1, 0, -1), labels.shape)
        stays = mul(stays, cast(apply("NotEqual", labels, previous), FLOAT))
    # Places and labels count from 1 here: every step that is left out writes a 0 to place 0.
    places = cast(mul(CumSum(1)(stays), stays), INT64)
    moved = ScatterElements(1)(Fill((sequences, steps + 1))(), places, mul(add(labels, 1), stays))
    return reshape(sub(cut(moved, 1, 1, None), 1), (sequences, steps, 1, 1))


@CAFFE_OCR.layer("DenseBlock", in_place=False, evidence=Fit.PROOF)
def dense_block(layer: CaffeLayer, x: Tensor) -> Tensor:
    """Also with `use_BC`. As in the fork, its filters are turned by 180 degrees."""
    p = layer.param.denseblock_param
    stages, growth = p.numTransition, p.growthRate
    require(stages > 0 and growth > 0, "its numTransition and growthRate must be above 0")
    require(
        stages <= _MOST_STAGES,
        f"its numTransition is above the limit of {_MOST_STAGES}",
        code=Code.ABOVE_LIMIT,
    )
    seen = [image_shape(x)[1] + stage * growth for stage in range(stages)]
    narrow = [_BOTTLENECK_GROWTH * growth] * stages
    # The blobs come in runs, with one of each run for each stage.
    shapes: list[Shape] = [(growth, c, 3, 3) for c in (narrow if p.use_BC else seen)]
    shapes += [(1, c, 1, 1) for c in seen] * 4
    if p.use_BC:
        shapes += [(n, c, 1, 1) for n, c in zip(narrow, seen)] + [(1, n, 1, 1) for n in narrow] * 4
    *blobs, factor = layer.weights(*shapes, (1,))
    for stage in range(stages):
        filters, *rest = blobs[stage::stages]
        y = _activated(x, rest[:4], factor)
        if p.use_BC:
            y = _activated(Conv((1, 1), (1, 1), (0, 0), (0, 0))(y, rest[4]), rest[5:], factor)
        x = concat([x, Conv((3, 3), (1, 1), (1, 1), (1, 1))(y, flip(filters, [2, 3]))], 1)
    return x


def _activated(x: Tensor, blobs: Sequence[Tensor], factor: Tensor) -> Tensor:
    scale, shift, *sums = map(flatten, blobs)
    return activation.Relu()(BatchNorm(_EPSILON)(x, scale, shift, *stored_statistics(sums, factor)))


WARPCTC = Fork("xmfbit/warpctc-caffe", "CRNN with warp-ctc", schema="warpctc")


@WARPCTC.layer("ContinuationIndicator")
def continuation_indicator(layer: CaffeLayer) -> Tensor:
    p = layer.param.continuation_indicator_param
    require(p.time_step > 0 and p.batch_size > 0, "its time_step and batch_size must be above 0")
    return concat([Fill((1, p.batch_size), 0)(), Fill((p.time_step - 1, p.batch_size), 1)()], 0)
