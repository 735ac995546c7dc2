"""An RNN with a cell of the user's, which is unrolled over a fixed number of steps."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from dragon_onnx.core.errors import question
from dragon_onnx.core.graph import BOOL, Tensor
from dragon_onnx.core.sizes import is_dynamic
from dragon_onnx.frontends.keras.custom.custom_layers import custom_class, lower_class
from dragon_onnx.frontends.keras.custom.tracking import active_run
from dragon_onnx.frontends.keras.custom.user_layers import UserLayer
from dragon_onnx.frontends.keras.encoding import Config, find
from dragon_onnx.frontends.keras.functions.limits import require_few
from dragon_onnx.frontends.keras.functions.symbols import Symbol, active_layer, call, lowering, wrap
from dragon_onnx.frontends.keras.functions.table import unsupported
from dragon_onnx.frontends.keras.io.variables import Listed, Tree
from dragon_onnx.frontends.keras.io.weight_lists import RESAVE_HINT, direction_of
from dragon_onnx.frontends.keras.layer import KerasLayer, original
from dragon_onnx.frontends.keras.op_layers import settings_of
from dragon_onnx.frontends.keras.policies import require_float32
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.elementwise import Identity, cast

_TENSORS_PER_STEP = 16  # about as many as a cell computes


class _Loop(UserLayer):
    """Returns the outputs in the order of the steps taken, and then the last states."""

    def __init__(self, cell: Any, settings: dict[str, Any], states: list[Any], mask: Any) -> None:
        super().__init__()
        self.layer, self.settings, self.states, self.mask = cell, settings, states, mask
        self._is_model = True  # standalone Keras's RNN lists its cell's weights too

    def call(self, x: Symbol) -> list[Symbol]:  # type: ignore[override]
        cell, steps = self.layer, range(x.tensor.shape[1])
        if not cell.built:
            with active_run().calling(cell._record.number):
                cell._build_for(x[:, 0], {})
        states, outputs = self.states or self._first_states(x), list[Symbol]()
        for step in reversed(steps) if self.settings.get("go_backwards") else steps:
            y, new = cell(x[:, step], states if active_layer().since(3, 0) else tuple(states))
            new = list(new) if isinstance(new, list | tuple) else [new]
            if len(new) != len(states) or not all(isinstance(one, Symbol) for one in (y, *new)):
                raise unsupported(
                    "has a cell with nested outputs or states, which is not supported"
                )
            if self.mask is not None:
                shown = self._masked_output(y, new[0], states[0], outputs)
                y, *new = (
                    _chosen(self.mask[:, step], *pair) for pair in zip((y, *new), (shown, *states))
                )
            states = new
            outputs.append(y)
        return [call("ops.stack", outputs, 1), *states]

    def _first_states(self, x: Symbol) -> list[Symbol]:
        cell, batch = self.layer, x.shape[0]
        if hasattr(cell, "get_initial_state") and not active_layer().model.release.is_standalone:
            others = {} if active_layer().since(3, 0) else {"inputs": None, "dtype": x.dtype}
            return find(cell.get_initial_state(batch_size=batch, **others), Symbol)
        sizes = cell.state_size
        if not isinstance(sizes, int) and type(sizes) not in (list, tuple):
            raise unsupported("has a cell whose state_size is neither a number nor a list")
        return [
            call("ops.zeros", [batch, n]) for n in ([sizes] if isinstance(sizes, int) else sizes)
        ]

    def _masked_output(self, y: Symbol, new: Symbol, old: Symbol, outputs: list[Symbol]) -> Symbol:
        """Return what a masked step gives: zeros, the last output, or the first state."""
        layer = active_layer()
        release = layer.model.release
        if release.masked_steps_show_state:
            return old
        if self.settings.get("zero_output_for_mask"):
            return call("ops.zeros_like", y)
        if layer.on_tensorflow:
            return outputs[-1] if outputs else call("ops.zeros_like", y)
        if original(y.tensor) is not original(new.tensor) and release.backend != "jax":
            raise question(
                "its cell's output is not its first state, and backends differ on which of them a "
                "masked step gives",
                "Pass --backend tensorflow or --backend jax.",
                [{"backend": "tensorflow"}, {"backend": "jax"}],
            )
        return old


def _chosen(is_real: Symbol, new: Symbol, old: Symbol) -> Symbol:
    return call("ops.where", is_real[(..., *[None] * (new.ndim - 1))], new, old)


def unrolled(
    layer: KerasLayer, cell: Config, x: Tensor, states: list[Tensor]
) -> list[Tensor] | None:
    """Return the outputs of all steps and the last states, or None if the cell is not supplied."""
    if (kind := custom_class(layer, cell)) is None:
        return None
    settings, mask = layer.config["config"], layer.mask_of(x)
    for name in ("time_major", "num_constants"):
        require(not settings.get(name), f"its {name!r} is not supported with a custom cell")
    require(
        not settings.get("stateful") or layer.model.options.stateless,
        "it is stateful, which is not supported with a custom cell",
        "To start afresh at every call, pass --stateless.",
    )
    require(
        not (mask and (states or settings.get("unroll"))),
        "with a custom cell, a mask is not supported together with an initial state or `unroll`",
    )
    require(
        x.rank > 2 and not is_dynamic(x.shape[1]),
        "with a custom cell, it needs a fixed number of steps",
        "Fix the length of the sequence with --input.",
    )
    require_few(x.shape[1] * _TENSORS_PER_STEP)
    if not layer.model.release.is_standalone:
        require_float32(cell["config"], layer.model.options)
    made: list[_Loop] = []

    def make() -> _Loop:
        own = kind.from_config(settings_of(cell))
        made.append(_Loop(own, settings, wrap(states), mask and Symbol(cast(mask, BOOL))))
        return made[-1]

    stored = layer.variables.of_part("cell")
    stored = stored.wrapped() if isinstance(stored, Tree) else stored
    keywords = {"training": layer.keywords.get("training")}
    config = {"class_name": "RNN", "config": settings, "build_config": {}}
    inner = replace(layer, config=config, variables=stored, keywords=keywords)
    start = stored.position if isinstance(stored, Listed) else 0
    results = lower_class(inner, make, (Identity()(x),))
    if layer.role.endswith("ward") and isinstance(stored, Listed):
        with lowering(layer):
            is_mixed = made[-1].trainable_weights and made[-1].non_trainable_weights
        shown = {direction_of(path) for path, _ in stored.named[start : stored.position]}
        require(
            all(layer.role.endswith(way) if way else not is_mixed for way in shown),
            "it is partly frozen, and the weights' names do not show which direction has which",
            RESAVE_HINT,
        )
    return results
