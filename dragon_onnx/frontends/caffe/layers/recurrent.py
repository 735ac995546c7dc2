"""Layers that run along time, on (steps, streams, ...) bottoms."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from math import prod

from dragon_onnx.core import reference
from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.sizes import Shape, same_shape, show
from dragon_onnx.frontends.caffe.table import CaffeLayer, caffe_layer, filler
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.elementwise import apply, mul
from dragon_onnx.ops.joining import concat, expand
from dragon_onnx.ops.linear import fully_connected
from dragon_onnx.ops.recurrent import LSTM, Recurrent, SimpleRNN, recur
from dragon_onnx.ops.reshaping import flatten, squeeze, unsqueeze


@caffe_layer("LSTM", states="hc")
def lstm(layer: CaffeLayer, x: Tensor, cont: Tensor, *rest: Tensor) -> list[Tensor]:
    """Its state is an input and an output, unless `cont` starts with 0 or you pass --stateless."""
    tops, _ = _unroll(layer, LSTM(), "ifoc", x, cont, rest)
    if x.shape[0] == 1 and (tops[1:] or not (layer.options.stateless or _starts_afresh(cont))):
        _require_no_later_write(layer)
    return tops


def _require_no_later_write(layer: CaffeLayer) -> None:
    """Refuse a later in-place write: with one step, the result is the hidden state's memory."""
    names, layers = set(layer.param.top[:2]), layer.net.layers
    for later in layers[layers.index(layer.definition) + 1 :]:
        message = later.message
        handler = caffe_layer.get(message.type)
        if names.isdisjoint(message.bottom[:1]) or message.type == "Dropout":
            continue
        if handler and handler.is_view(message):
            names.update(message.top)
        else:
            require(
                message.top[:1] != message.bottom[:1],
                f"{later.origin} works in place on its one step, and so changes its state too",
                "Give that layer's top a name of its own, also in the layers that read it.",
            )


@caffe_layer("RNN", states="h")
def rnn(layer: CaffeLayer, x: Tensor, cont: Tensor, *rest: Tensor) -> list[Tensor]:
    """Its state is an input and an output, unless `cont` starts with 0 or you pass --stateless."""
    units = layer.param.recurrent_param.num_output
    (hidden, *last), blobs = _unroll(
        layer, SimpleRNN(), "h", x, cont, rest, (units, units), (units,)
    )
    return [apply("Tanh", fully_connected(hidden, 2, *blobs, transposed=True)), *last]


def _unroll(
    layer: CaffeLayer,
    cell: Recurrent,
    gates: str,
    x: Tensor,
    cont: Tensor,
    rest: Sequence[Tensor],
    *later_blobs: Shape,
) -> tuple[list[Tensor], list[Tensor]]:
    """Return every step's hidden state and any exposed last states; then the later blobs."""
    p = layer.param.recurrent_param
    require(p.num_output > 0, "its num_output must be positive")
    require(
        not (layer.trains and any(spec.name for spec in layer.param.param)),
        "with `phase: TRAIN`, Caffe gives shared weights to its first step only",
        "Remove its `phase`.",
    )
    require(x.rank >= 2, f"its input is {show(x.shape)}, but needs axes for steps and streams")
    _require_shape("cont", cont.shape, x.shape[:2])
    exposed = cell.state_count if p.expose_hidden else 0
    require(
        len(rest) - exposed in (0, 1),
        f"it has {2 + len(rest)} inputs, but takes {2 + exposed}, or one more that is static",
    )
    statics, states = rest[: len(rest) - exposed], rest[len(rest) - exposed :]
    for static in statics:
        _require_shape("static input's first axis", static.shape[:1], x.shape[1:2])
    for state in states:
        _require_shape("first state", state.shape, (1, x.shape[1], p.num_output))

    rows = len(gates) * p.num_output
    shapes = [
        (rows, prod(x.shape[2:])),
        (rows,),
        *((rows, prod(static.shape[1:])) for static in statics),
        (rows, p.num_output),
        *later_blobs,
    ]
    fillers = [filler(p, "weight_filler" if shape[1:] else "bias_filler") for shape in shapes]
    weights, bias, *blobs = layer.weights(*shapes, fillers=fillers)
    x = flatten(x, 2)
    for static in statics:  # as more features of every step, which ONNX's own cells can take
        features = flatten(static, 1)
        x = concat([x, expand(features, (*x.shape[:2], features.shape[1]))], 2)
        weights = concat([weights, blobs.pop(0)], 1)

    hidden, *last = run_cell(layer, cell, gates, x, (weights, blobs[0], bias), cont, states)
    return [hidden, *(unsqueeze(state, [0]) for state in last[:exposed])], blobs[1:]


def run_cell(
    layer: CaffeLayer,
    cell: Recurrent,
    gates: str,
    x: Tensor,
    blobs: tuple[Tensor, Tensor, Tensor],
    cont: Tensor | None,
    exposed: Sequence[Tensor] = (),
) -> list[Tensor]:
    """Return every step's output, and the last states. Without `cont`, each call starts afresh.

    The blobs are the input's weights, the state's weights, and the bias.
    """
    weights, recurrent, bias = blobs
    if cont is None:
        return recur(cell, x, weights, recurrent, [bias], gates=gates)
    kept = []
    if not (exposed or layer.options.stateless or _starts_afresh(cont)):
        shape = (1, x.shape[1], recurrent.shape[1])
        kept = [layer.state(letter, shape) for letter in "hc"[: cell.state_count]]
    first = [squeeze(state, [0]) for state in exposed or [state.first for state in kept]]
    states, control = _continuation(first, cont)
    cell = replace(cell, control=None if control is None else "carry")
    hidden, *last = recur(
        cell, x, weights, recurrent, [bias], gates=gates, states=states, control=control
    )
    for memory, value in zip(kept, last):
        memory.last = unsqueeze(value, [0])
    return [hidden, *last]


def _starts_afresh(cont: Tensor) -> bool:
    return cont.constant and not reference.value_of(cont)[0].any()


def _continuation(states: list[Tensor], cont: Tensor) -> tuple[list[Tensor], Tensor | None]:
    """Apply `cont`. If it can only restart at the first step, it just scales the first states."""
    if cont.constant and ((values := reference.value_of(cont))[1:] == 1).all():
        return [mul(state, values[0, :, None]) for state in states], None
    return states, cont


def _require_shape(role: str, shape: Shape, wanted: Shape) -> None:
    same_shape(shape, wanted, f"its {role} is {show(shape)}, but its input needs {show(wanted)}")
