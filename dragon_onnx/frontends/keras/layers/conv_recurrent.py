"""ConvLSTM, in one to three dimensions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from dragon_onnx.core.graph import BOOL, FLOAT, Tensor, ancestors, constant
from dragon_onnx.core.sizes import Shape, show
from dragon_onnx.frontends.keras.encoding import find
from dragon_onnx.frontends.keras.layer import KerasLayer
from dragon_onnx.frontends.keras.layers.activations import activate
from dragon_onnx.frontends.keras.layers.recurrent import (
    kept_mask,
    kept_states,
    reversed_along,
    shown_steps,
)
from dragon_onnx.frontends.keras.layout import (
    Counts,
    channel_axis,
    from_channels_first,
    oriented,
    per_axis,
    to_channels_first,
    window_pads,
)
from dragon_onnx.frontends.keras.release import TENSORFLOW
from dragon_onnx.frontends.keras.table import keras_layer
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.conv_lstm import ConvLSTM
from dragon_onnx.ops.convolution import Conv
from dragon_onnx.ops.creation import Fill
from dragon_onnx.ops.elementwise import Elementwise, Identity, Where, cast
from dragon_onnx.ops.indexing import Gather
from dragon_onnx.ops.joining import concat, split_at
from dragon_onnx.ops.recurrent import LSTM, Activation
from dragon_onnx.ops.reshaping import flatten, move_axis, reshape, transpose

_GATES = "ifco"  # the order of the blocks in Keras's weights


@keras_layer("ConvLSTM1D", "ConvLSTM2D", "ConvLSTM3D", inert=("unit_forget_bias", "implementation"))
def conv_lstm(
    layer: KerasLayer,
    inputs: Tensor | Sequence[Tensor],
    initial_state: Any = None,
    *,
    filters: int,
    kernel_size: Counts,
    strides: Counts = 1,
    padding: str = "valid",
    data_format: str | None = None,
    dilation_rate: Counts = 1,
    activation: Any = "tanh",
    recurrent_activation: Any = "hard_sigmoid",
    use_bias: bool = True,
    dropout: float = 0,
    recurrent_dropout: float = 0,
    return_sequences: bool = False,
    return_state: bool = False,
    go_backwards: bool = False,
    stateful: bool = False,
    unroll: bool = False,
    zero_output_for_mask: bool = False,
    then_reversed: bool = False,  # not Keras's: Bidirectional asks it, and two reversals cancel
) -> list[Tensor]:
    """A stateful layer's state is an input and an output, unless you pass --stateless."""
    if dropout or recurrent_dropout:
        layer.require_inference()
    x, *states = find([inputs, initial_state], Tensor)  # Keras 2 lists the states after the input
    axes = int(layer.config["class_name"][-2])
    require(x.rank == axes + 3, f"its input is {show(x.shape)}, but it needs {axes + 3} axes")
    require(len(states) in (0, 2), "it takes 2 states")
    mask = layer.mask_of(x)
    steps = mask and _per_step(mask, x.rank, data_format)
    if states and layer.model.major_version > 2 and not layer.keywords.get("mask"):
        steps = None  # as in the other recurrent layers of Keras 3

    window, width = per_axis(kernel_size, axes), len(_GATES) * filters
    x = move_axis(cast(x, FLOAT), 1, 0)
    frames = to_channels_first(flatten(x, 0, 2), data_format)
    kernels = layer.weights(*((*window, n, width) for n in (frames.shape[1], filters)), part="cell")
    kernel, recurrent = (
        _reordered(transpose(oriented(layer, k), (-1, -2, *range(axes)))) for k in kernels
    )
    bias = map(_reordered, layer.weights((width,), part="cell") if use_bias else [])
    conv = _conv(layer, frames.shape, window, padding, strides, dilation_rate)
    frames = conv(frames, kernel, *bias)

    shape = (x.shape[1], filters, *frames.shape[2:])
    own_shape = shape if channel_axis(data_format) == 1 else (shape[0], *shape[2:], filters)
    kept = kept_states(layer, "hc", own_shape, states) if stateful else []
    states = states or [state.first for state in kept]
    first = [to_channels_first(cast(state, FLOAT), data_format) for state in states]
    gate, squash = (
        _activation(layer, name, len(shape), data_format)
        for name in (recurrent_activation, activation)
    )
    op = ConvLSTM(LSTM(squash, go_backwards, gate=gate), _conv(layer, shape, window, "same"))
    y, *final = op.apply(
        reshape(frames, (*x.shape[:2], *frames.shape[1:])),
        recurrent,
        *(first or [Fill(shape)()] * 2),
        *([steps] if steps else []),
    )

    last = final[0]
    zeroes = zero_output_for_mask and layer.model.major_version > 2  # Keras 2 ignores it here
    shown = steps and shown_steps(
        _masking(layer), flatten(steps, 1), go_backwards, bool(states), zeroes, unroll
    )
    if steps and shown:
        y = Where()(reshape(shown, steps.shape), y, constant(0, FLOAT))
        last = Gather(0)(y, constant(0 if go_backwards else -1))
    last, *final = (Identity()(from_channels_first(z, data_format)) for z in (last, *final))
    for state, value in zip(kept, final):
        state.last = Identity()(value)
    if return_sequences:
        y = move_axis(reversed_along(y, 0) if go_backwards != then_reversed else y, 0, 1)
        y = y if channel_axis(data_format) == 1 else move_axis(y, 2, -1)
        last = layer.masked(y, kept_mask(layer, mask))
    return [last, *final] if return_state else [last]


def _per_step(mask: Tensor, rank: int, data_format: str | None) -> Tensor:
    """Lay a mask out as the operator's results. That of a Masking layer has a value per pixel."""
    require(2 <= mask.rank <= rank, f"its mask is {show(mask.shape)}, which fits no frames")
    steps = move_axis(reshape(cast(mask, BOOL), (*mask.shape, *[1] * (rank - mask.rank))), 1, 0)
    return steps if channel_axis(data_format) == 1 else move_axis(steps, -1, 2)


def _masking(layer: KerasLayer) -> KerasLayer:
    """Default the backend to TensorFlow, since Keras 3 fails on a ConvLSTM's mask under JAX."""
    release = layer.model.release
    release = replace(release, backend=release.backend or TENSORFLOW)
    return replace(layer, model=replace(layer.model, release=release))


def _reordered(weights: Tensor) -> Tensor:
    blocks = dict(zip(_GATES, split_at(weights, 0, (), len(_GATES))))
    return concat([blocks[gate] for gate in LSTM.gates], 0)


def _conv(
    layer: KerasLayer,
    shape: Shape,
    window: Shape,
    padding: str,
    strides: Counts = 1,
    rates: Counts = 1,
) -> Conv:
    steps, gaps = per_axis(strides, len(window)), per_axis(rates, len(window))
    return Conv(window, steps, *window_pads(layer, padding, shape[2:], window, steps, gaps), gaps)


def _activation(
    layer: KerasLayer, activation: Any, rank: int, data_format: str | None
) -> Activation:
    def apply(x: Tensor) -> Tensor:
        y = activate(layer, x, activation)
        if all(isinstance(node.op, Elementwise) for node in ancestors([y], lambda z: z.constant)):
            return y
        # One that mixes values, as softmax does, must see the layer's own layout.
        y = activate(layer, from_channels_first(x, data_format), activation)
        return to_channels_first(y, data_format)

    return Activation(apply, rank)
