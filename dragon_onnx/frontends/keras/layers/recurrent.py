"""SimpleRNN, LSTM and GRU, as layers or as the cells of an RNN."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.graph import BOOL, FLOAT, Tensor, constant
from dragon_onnx.core.problems import Code
from dragon_onnx.core.sizes import Shape
from dragon_onnx.frontends.keras.custom.cells import unrolled
from dragon_onnx.frontends.keras.encoding import Config, find
from dragon_onnx.frontends.keras.layer import KerasLayer
from dragon_onnx.frontends.keras.layers.activations import activate
from dragon_onnx.frontends.keras.layers.cudnn import with_plain_weights
from dragon_onnx.frontends.keras.policies import Floats, require_same_policy
from dragon_onnx.frontends.keras.table import (
    CUSTOM_HINT,
    STOCK_PACKAGES,
    keras_layer,
    may_be_supplied,
)
from dragon_onnx.lowering.source import State
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.creation import Range
from dragon_onnx.ops.elementwise import Identity, Where, apply, cast
from dragon_onnx.ops.indexing import Gather
from dragon_onnx.ops.joining import cut
from dragon_onnx.ops.recurrent import GRU, LSTM, Activation, Recurrent, SimpleRNN, recur
from dragon_onnx.ops.reduction import reduce
from dragon_onnx.ops.reshaping import move_axis, transpose, unsqueeze

# The operator, and the order of the blocks in Keras's weights.
_CELLS: dict[str, tuple[type[Recurrent], str]] = {
    "SimpleRNN": (SimpleRNN, "h"),
    "LSTM": (LSTM, "ifco"),
    "GRU": (GRU, "zrh"),
}
_INERT = ("unit_forget_bias", "implementation", "use_cudnn", "enable_caching_device")


def kept_mask(layer: KerasLayer, mask: Tensor | None) -> Tensor | None:
    """Return the mask that a recurrent layer or wrapper passes on. Keras 3.16 drops it."""
    if mask is None or not layer.since(3, 16):
        return mask
    layer.warn(
        f"as in {layer.model.release}, recurrent layers and their wrappers use a mask but do not "
        "pass it on; earlier releases do"
    )
    return None


def kept_states(layer: KerasLayer, letters: str, shape: Shape, given: list[Tensor]) -> list[State]:
    """Return a stateful layer's states. In Keras 3, an initial state always replaces them."""
    if given and layer.model.major_version > 2:
        return []
    require(
        not layer.is_shared,
        "it is stateful, and the model calls it more than once",
        "Build the model with `return_state` instead, and save it again.",
    )
    if layer.model.options.stateless:
        return []
    hint = "Build the model with `return_state` instead or, to start afresh, pass --stateless."
    require(not given, "it is stateful, and has an initial state as well", hint)
    return [layer.log.state(f"{layer.origin.name}{layer.role}_{x}", shape) for x in letters]


def reversed_along(x: Tensor, axis: int) -> Tensor:
    return cut(x, axis, None, None, -1)


@keras_layer(*_CELLS, inert=_INERT)
def recurrent(
    layer: KerasLayer,
    inputs: Tensor | Sequence[Tensor],
    initial_state: Any = None,
    *,
    units: int,
    activation: Any = "tanh",
    recurrent_activation: Any = "hard_sigmoid",
    use_bias: bool = True,
    reset_after: bool = False,
    dropout: float = 0,
    recurrent_dropout: float = 0,
    return_sequences: bool = False,
    return_state: bool = False,
    go_backwards: bool = False,
    stateful: bool = False,
    unroll: bool = False,
    time_major: bool = False,
    zero_output_for_mask: bool = False,
    then_reversed: bool = False,  # not Keras's: Bidirectional asks it, and two reversals cancel
    stored_in: str = "cell",  # nor this: where a stacked cell's weights are
) -> list[Tensor]:
    """A stateful layer's state is an input and an output, unless you pass --stateless."""
    if dropout or recurrent_dropout:
        layer.require_inference()
    x, *states = find([inputs, initial_state], Tensor)  # Keras 2 lists the states after the input
    mask, time_axis = layer.mask_of(x), 0 if time_major else 1
    steps = mask and move_axis(cast(mask, BOOL), time_axis, 0)
    if steps and states and layer.model.major_version > 2 and not layer.keywords.get("mask"):
        layer.warn(
            "as in Keras 3, a recurrent layer with an initial state heeds only a mask that is "
            "passed to it as `mask`"
        )
        steps = None
    kind, gates = _CELLS[layer.config["class_name"]]
    shape = (x.shape[1 - time_axis], units)
    kept = kept_states(layer, "hc"[: kind.state_count], shape, states) if stateful else []
    states = states or [state.first for state in kept]
    extra: dict[str, Any] = {"reset_after": reset_after} if kind is GRU else {}
    if kind is not SimpleRNN:
        extra["gate"] = Activation(lambda x: activate(layer, x, recurrent_activation))
    squash = Activation(lambda x: activate(layer, x, activation))
    cell = kind(squash, go_backwards, "mask" if steps else None, **extra)

    width = len(gates) * units
    layer = with_plain_weights(layer, len(gates), units) if use_bias else layer
    kernels = layer.weights((x.shape[-1], width), (units, width), part=stored_in)
    bias_shape = (2, width) if reset_after else (width,)
    biases = layer.weights(bias_shape, part=stored_in) if use_bias else []
    if biases and reset_after:
        biases = [Gather(0)(biases[0], constant(row)) for row in (0, 1)]
    kernel, recurrent_kernel = (transpose(weights, (1, 0)) for weights in kernels)
    x = move_axis(cast(x, FLOAT), time_axis, 0)
    states = [cast(state, FLOAT) for state in states]
    y, *final = recur(
        cell, x, kernel, recurrent_kernel, biases, gates=gates, states=states, control=steps
    )

    for state, value in zip(kept, final):
        state.last = Identity()(value)
    last = final[0]
    zeroes = zero_output_for_mask
    # Unrolled and backwards, TensorFlow zeroes the sequence by the mask in the other order.
    is_mirrored = zeroes and unroll and go_backwards and return_sequences and layer.on_tensorflow
    zeroes = zeroes and not is_mirrored
    if steps and (shown := shown_steps(layer, steps, go_backwards, bool(states), zeroes, unroll)):
        y = Where()(unsqueeze(shown, [2]), y, constant(0, FLOAT))
        last = Gather(0)(y, constant(0 if go_backwards else -1))
    if steps and is_mirrored:
        y = Where()(unsqueeze(reversed_along(steps, 0), [2]), y, constant(0, FLOAT))
    if return_sequences:
        y = reversed_along(y, 0) if go_backwards != then_reversed else y
        last = layer.masked(move_axis(y, 0, time_axis), kept_mask(layer, mask))
    elif return_state:
        last = Identity()(last)  # a tensor of its own, since it gets another name
    return [last, *final] if return_state else [last]


def shown_steps(
    layer: KerasLayer,
    steps: Tensor,
    reverse: bool,
    has_states: bool,
    zero_output: bool,
    unroll: bool,
) -> Tensor | None:
    """Return where the output is the state, if that is not everywhere. Elsewhere it is zero."""
    release = layer.model.release
    if release.masked_steps_show_state and not unroll:
        return None
    if zero_output and (layer.on_tensorflow or not unroll):
        return steps
    if not has_states or not (layer.on_tensorflow or unroll):
        return None
    # A masked step repeats the last output, and before the first real step there is none.
    count = steps.shape[0]
    times = Range(0, count)()
    ages = cast(unsqueeze(reversed_along(times, 0) if reverse else times, [1]), FLOAT)
    first = reduce("Min", Where()(steps, ages, constant(float("inf"), FLOAT)), [0], keep=True)
    return apply("GreaterOrEqual", ages, first)


# The settings are checked when they are passed on.
@keras_layer("RNN", inert=("*",), floats=Floats.AS_GIVEN)
def rnn(
    layer: KerasLayer, inputs: Tensor | Sequence[Tensor], initial_state: Any = None, *, cell: Config
) -> list[Tensor]:
    """With a SimpleRNNCell, LSTMCell or GRUCell, a stack of them, or a cell of your own."""
    if may_be_supplied(cell, layer.model.options):
        x, *states = find([inputs, initial_state], Tensor)
        if results := unrolled(layer, cell, x, states):
            return _from_custom_cell(layer, x, *results)
    if cell["class_name"] != "StackedRNNCells":
        return _with_cell(layer, cell, inputs, {}, initial_state=initial_state)
    x, *states = find([inputs, initial_state], Tensor)
    require(
        not (states or layer.config["config"].get("return_state")),
        "stacked cells are not supported with an initial state, or with return_state",
        "Give each cell a layer of its own, and save the model again.",
    )
    cells, mask = cell["config"]["cells"], layer.mask_of(x)
    backwards = bool(layer.config["config"].get("go_backwards"))
    release, sequences = layer.model.release, []
    # Keras 2.2.3 put the first cell's state first, and that is what masked steps then show.
    shows_first = bool(mask and cells[1:]) and release.masked_steps_show_state
    shows_first &= release.since(2, 2, 3) and not layer.config["config"].get("unroll")
    for position, one in enumerate(cells):
        kind = one["class_name"]
        number = sum(earlier["class_name"] == kind for earlier in cells[:position])
        name = re.sub(r"(?<=[a-z])(?=[A-Z])|(?=Cell$)", "_", kind).lower()
        settings: dict[str, Any] = {
            "stored_in": f"cell/cells/{name}" + (f"_{number}" if number else "")
        }
        keywords: dict[str, Any] = {"mask": mask}
        if position < len(cells) - 1 or shows_first:
            settings["return_sequences"], keywords = True, keywords | {"then_reversed": backwards}
            settings["zero_output_for_mask"] = False  # Keras zeroes only the stack's result
        [x] = _with_cell(
            replace(layer, role=f"{layer.role}_cell{position}"), one, x, settings, **keywords
        )
        sequences.append(x)
    return [_first_where_masked(layer, sequences[0], x, mask) if mask and shows_first else x]


def _from_custom_cell(layer: KerasLayer, x: Tensor, y: Tensor, *states: Tensor) -> list[Tensor]:
    settings = layer.config["config"]
    if settings.get("return_sequences"):
        y = reversed_along(y, 1) if layer.keywords.get("then_reversed") else y
        y = layer.masked(y, kept_mask(layer, layer.mask_of(x)))
    else:
        y = Gather(1)(y, constant(-1))
    return [y, *states] if settings.get("return_state") else [y]


def _first_where_masked(layer: KerasLayer, first: Tensor, last: Tensor, mask: Tensor) -> Tensor:
    """Both cells' sequences are in the input's order."""
    require(first.shape[-1] == last.shape[-1], "with a mask, its cells need the same units")
    y, settings = Where()(unsqueeze(cast(mask, BOOL), [2]), last, first), layer.config["config"]
    if not settings.get("return_sequences"):
        return Gather(1)(y, constant(0 if settings.get("go_backwards") else -1))
    is_reversed = bool(settings.get("go_backwards")) != bool(layer.keywords.get("then_reversed"))
    return layer.masked(reversed_along(y, 1) if is_reversed else y, mask)


def _with_cell(
    layer: KerasLayer, cell: Config, inputs: Any, changed: dict[str, Any], **given: Any
) -> list[Tensor]:
    kind = cell["class_name"].removesuffix("Cell")
    is_stock = (cell.get("module", "keras") or "").split(".")[0] in STOCK_PACKAGES
    complaint = f"its cell {cell['class_name']!r} is not supported"
    if not (is_stock and kind in _CELLS):
        is_stacked = "stored_in" in changed
        hint = "Give each cell a layer of its own, and save the model again."
        raise ModelError(complaint, hint if is_stacked else CUSTOM_HINT, Code.UNSUPPORTED_LAYER)
    if layer.since(3, 0):  # earlier releases fail on a mix
        require_same_policy(layer.config, cell, layer.model.options)
    settings = {**cell["config"], **layer.config["config"], "cell": None, **changed}
    keywords = {**layer.keywords, **given}
    return replace(layer, config={"class_name": kind, "config": settings}, keywords=keywords)(
        inputs
    )
