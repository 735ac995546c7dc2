"""Recurrent cells, run along axis 0 of a (steps, batch, features) tensor."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from dragon_onnx.core import reference
from dragon_onnx.core.graph import BOOL, FLOAT, Array, DType, Sampler, Spec, Tensor, ancestors
from dragon_onnx.core.operator import Operator
from dragon_onnx.core.sizes import Shape, SymbolicDim, is_dynamic, same_shape, show
from dragon_onnx.ops.activation import Relu
from dragon_onnx.ops.builder import Builder
from dragon_onnx.ops.checks import require, same_type
from dragon_onnx.ops.creation import Fill
from dragon_onnx.ops.elementwise import Apply, cast
from dragon_onnx.ops.joining import concat, split_at
from dragon_onnx.ops.reshaping import unsqueeze
from dragon_onnx.ops.value import Value

# OpenCV and OpenVINO refuse recurrent nodes with any other activation.
_PORTABLE: dict[Operator, str] = {
    Apply("Sigmoid"): "Sigmoid",
    Apply("Tanh"): "Tanh",
    Relu(): "Relu",
}


class Activation:
    """A function of a (batch, units, ...) tensor, kept as the operators that it is made of."""

    def __init__(self, function: Callable[[Tensor], Tensor], rank: int = 2) -> None:
        self._x = Tensor((), FLOAT)
        self._x.shape = tuple(SymbolicDim(2, "axis", (self._x, axis)) for axis in range(rank))
        self._y = function(self._x)
        self._nodes = ancestors([self._y], stop=lambda tensor: tensor.constant)
        require(
            not any(node.op.symbolic_dims() for node in self._nodes),
            "its activation cannot be used inside a recurrent cell",
        )
        self.onnx_name = _PORTABLE.get(self._nodes[0].op) if len(self._nodes) == 1 else None
        self._error = 0.0

    def with_error(self, error: float) -> Activation:
        """Return a copy with that error added to its result, if it saturates."""
        changed = copy(self)
        changed._error = error if any(node.op.saturates for node in self._nodes) else 0.0
        return changed

    def run(self, x: Array) -> Array:
        y = reference.run([self._y], {self._x: x})[self._y]
        return y + y.dtype.type(self._error) if self._error else y

    def translate(self, g: Builder, x: Value) -> Value:
        values = {self._x: x}
        for node in self._nodes:
            inputs = [
                g.constant(reference.value_of(t)) if t.constant else values[t] for t in node.inputs
            ]
            for value, tensor in zip(inputs, node.inputs):
                value.shape = tensor.shape
            values[node.outputs[0]] = node.op.translate(g, *inputs)
        return values[self._y]


SIGMOID, TANH = Activation(Apply("Sigmoid")), Activation(Apply("Tanh"))


class Arithmetic(NamedTuple):
    """The operations of a step besides +, - and *, for either arrays or ONNX values."""

    matmul: Callable[[Any, Any], Any]
    split: Callable[[Any, int], Sequence[Any]]  # into equal parts, along the last axis
    activate: Callable[[Activation, Any], Any]
    where: Callable[[Any, Any, Any], Any]


_NUMPY = Arithmetic(np.matmul, lambda x, n: np.split(x, n, -1), Activation.run, np.where)


def _mostly_ones(rng: np.random.Generator, shape: Shape) -> Array:
    return rng.random(shape) < 0.75


def _emit_matrix(g: Builder, x: Value) -> Value:
    return g.derived(x, lambda w: w[0].T, lambda: g.Transpose(g.Squeeze(x, axes=[0])))


def _emit_columns(g: Builder, x: Value, start: int, end: int) -> Value:
    return g.derived(x, lambda w: w[:, start:end], lambda: g.slice(x, 1, start, end))


def _onnx_arithmetic(g: Builder, units: int) -> Arithmetic:
    def split(x: Value, count: int) -> Sequence[Value]:
        if x.load is not None:
            return [_emit_columns(g, x, n * units, (n + 1) * units) for n in range(count)]
        return g.emit("Split", count, x, axis=1, split=[units] * count)

    return Arithmetic(
        g.MatMul,
        split,
        lambda activation, x: activation.translate(g, x),
        g.Where,
    )


@dataclass(frozen=True)
class Recurrent(Operator):
    """The base of recurrent operators. Returns every step's output and the final states.

    The inputs are x; weights, recurrent weights and both biases, as ONNX lays them out; the
    (batch, units) states, unless they start from zero; and a (steps, batch) `control`, if there
    is one. Where a bool "mask" is false, a step keeps the states and outputs the first of them.
    A float "carry" multiplies the states before each step. `recur` arranges all that.
    """

    activation: Activation = TANH
    reverse: bool = False
    control: str | None = None

    onnx_type: ClassVar[str]
    gates: ClassVar[str]  # a letter for each block of the weights, in ONNX's order
    state_count: ClassVar[int] = 1
    has_gates = True

    def step(self, m: Arithmetic, x: Any, weights: Any, bias: Any, *states: Any) -> list[Any]:
        """Return the next states. x is already multiplied by its weights, and has its bias.

        Keep x the second operand: OpenVINO computes in the first one's place, and a state that
        ends up there is overwritten by the next step's x.
        """
        raise NotImplementedError

    def activations(self) -> list[Activation]:
        return [self.activation]

    def attributes(self) -> dict[str, Any]:
        return {}

    def with_gate_error(self, error: float) -> Recurrent:
        fields = self.arguments().items()
        changed: dict[str, Any] = {
            key: x.with_error(error) for key, x in fields if isinstance(x, Activation)
        }
        return replace(self, **changed)

    def infer(
        self, x: Tensor, weights: Tensor, recurrent: Tensor, bias: Tensor, *rest: Tensor
    ) -> list[Spec]:
        require(x.rank == 3, f"its input is {show(x.shape)}, but it needs 3 axes")
        steps, batch, features = x.shape
        units = recurrent.shape[-1]
        rows = len(self.gates) * units
        states, control = self._parts(rest)
        require(len(states) in (0, self.state_count), f"it takes {self.state_count} states")
        wanted = [
            ("weights", weights, (1, rows, features)),
            ("recurrent weights", recurrent, (1, rows, units)),
            ("biases", bias, (1, 2 * rows)),
            *(("initial states", state, (batch, units)) for state in states),
            *([(f"{self.control} values", control, (steps, batch))] if control else []),
        ]
        for role, tensor, shape in wanted:
            same_shape(
                tensor.shape, shape, f"its {role} are {show(tensor.shape)}, not {show(shape)}"
            )
        dtype = same_type(x, weights, recurrent, bias, *states)
        return [
            Spec((steps, batch, units), dtype),
            *[Spec((batch, units), dtype)] * self.state_count,
        ]

    def samplers(self, *inputs: Tensor) -> dict[int, Sampler]:
        return {len(inputs) - 1: _mostly_ones} if self.control == "carry" else {}

    def _parts(self, rest: Sequence[Any]) -> tuple[list[Any], Any]:
        return (list(rest[:-1]), rest[-1]) if self.control else (list(rest), None)

    def _advance(
        self, m: Arithmetic, x: Any, weights: Any, bias: Any, states: list[Any], control: Any = None
    ) -> list[Any]:
        if self.control == "carry":
            states = [state * control for state in states]
        following = self.step(m, x, weights, bias, *states)
        if self.control == "mask":
            return [m.where(control, new, old) for new, old in zip(following, states)]
        return following

    def run(
        self, x: Array, weights: Array, recurrent: Array, bias: Array, *rest: Array
    ) -> list[Array]:
        states, control = self._parts(rest)
        y = np.empty((*x.shape[:2], recurrent.shape[-1]), x.dtype)
        states = states or [np.zeros(y.shape[1:], x.dtype)] * self.state_count
        input_bias, state_bias = np.split(bias, 2, 1)
        projected, matrix = x @ weights[0].T + input_bias, np.ascontiguousarray(recurrent[0].T)
        for t in range(len(x))[:: -1 if self.reverse else 1]:
            now = None if control is None else control[t, :, None]
            states = self._advance(_NUMPY, projected[t], matrix, state_bias, states, now)
            y[t] = states[0]
        return [y, *states]

    def translate(
        self, g: Builder, x: Value, weights: Value, recurrent: Value, bias: Value, *rest: Value
    ) -> list[Value]:
        if not self.fits_one_node(x.dtype):
            return self.emit_scan(g, x, weights, recurrent, bias, *rest)
        states = [g.Unsqueeze(state, axes=[0]) for state in rest]
        direction = "reverse" if self.reverse else None
        y, *states = self.emit_node(g, x, weights, recurrent, bias, states, direction)
        return [g.Squeeze(y, axes=[1]), *(g.Squeeze(state, axes=[0]) for state in states)]

    def onnx_names(self) -> list[str | None]:
        return [activation.onnx_name for activation in self.activations()]

    def fits_one_node(self, dtype: DType) -> bool:
        return not self.control and all(self.onnx_names()) and dtype == FLOAT

    def can_be_paired(self, dtype: DType) -> bool:
        """OpenCV loads a bidirectional LSTM only if it names no activations: these are ONNX's."""
        *gates, last = self.onnx_names()[:2]
        return self.fits_one_node(dtype) and last == "Tanh" and set(gates) <= {"Sigmoid"}

    def emit_node(
        self,
        g: Builder,
        x: Value,
        weights: Value,
        recurrent: Value,
        bias: Value,
        states: list[Value],
        direction: str | None,
    ) -> list[Value]:
        """Emit ONNX's own node. All but x have an axis for the directions."""
        directions, _, units = recurrent.shape
        if not states and is_dynamic(x.shape[1]):  # OpenCV would keep its first call's zeros
            states = [g.full((directions, x.shape[1], units), 0, FLOAT)] * self.state_count
        return g.emit(
            self.onnx_type,
            1 + self.state_count,
            *(x, weights, recurrent, bias),
            *([None, *states] if states else []),
            hidden_size=units,
            direction=direction,
            activations=self.onnx_names() if directions == 1 else None,
            **self.attributes(),
        )

    def emit_scan(
        self, g: Builder, x: Value, weights: Value, recurrent: Value, bias: Value, *rest: Value
    ) -> list[Value]:
        states, control = self._parts(rest)
        batch, (_, rows, units) = x.shape[1], recurrent.shape
        states = states or [g.full((batch, units), 0, x.dtype)] * self.state_count
        # In OpenVINO, a Scan's body can read constants, but nothing that was computed outside.
        weights, recurrent = (_emit_matrix(g, w) for w in (weights, recurrent))
        input_bias, state_bias = (_emit_columns(g, bias, n, n + rows) for n in (0, rows))
        scanned = [g.MatMul(x, weights) + input_bias]
        specs = [*[Spec((batch, units), x.dtype)] * len(states), Spec((batch, rows), x.dtype)]
        if control is not None:
            scanned.append(g.Unsqueeze(control, axes=[2]))
            specs.append(Spec((batch, 1), control.dtype))
        with g.body(*specs) as body:
            old, (projected, *now) = body.inputs[: len(states)], body.inputs[len(states) :]
            m = _onnx_arithmetic(g, units)
            new = self._advance(m, projected, recurrent, state_bias, old, *now)
            body.outputs = [*new, new[0]]
        *states, y = g.emit(
            "Scan",
            len(states) + 1,
            *states,
            *scanned,
            body=body,
            num_scan_inputs=len(scanned),
            scan_input_directions=[1] * len(scanned) if self.reverse else None,
            scan_output_directions=[1] if self.reverse else None,
        )
        return [y, *states]


@dataclass(frozen=True)
class SimpleRNN(Recurrent):
    onnx_type, gates = "RNN", "h"

    def step(self, m: Arithmetic, x: Any, weights: Any, bias: Any, *states: Any) -> list[Any]:
        return [m.activate(self.activation, m.matmul(states[0], weights) + bias + x)]


@dataclass(frozen=True)
class LSTM(Recurrent):
    """An LSTM. The states are output and cell; the gates are input, output, forget and cell."""

    gate: Activation = SIGMOID
    onnx_type, gates, state_count = "LSTM", "iofc", 2

    def activations(self) -> list[Activation]:
        return [self.gate, self.activation, self.activation]

    def step(self, m: Arithmetic, x: Any, weights: Any, bias: Any, *states: Any) -> list[Any]:
        h, cell = states
        return self.gated(m, m.split(m.matmul(h, weights) + bias + x, 4), cell)

    def gated(self, m: Arithmetic, sums: Sequence[Any], cell: Any) -> list[Any]:
        """Return the next states, given the inputs of the four gates."""
        *gates, candidate = sums
        admit, show_cell, keep = (m.activate(self.gate, gate) for gate in gates)
        cell = keep * cell + admit * m.activate(self.activation, candidate)
        return [show_cell * m.activate(self.activation, cell), cell]


@dataclass(frozen=True)
class GRU(Recurrent):
    """A GRU. The gates are update, reset and candidate.

    With `reset_after`, the reset gate scales the state's product with its weights, not the state.
    """

    gate: Activation = SIGMOID
    reset_after: bool = False
    onnx_type, gates = "GRU", "zrh"

    def activations(self) -> list[Activation]:
        return [self.gate, self.activation]

    def attributes(self) -> dict[str, Any]:
        return {"linear_before_reset": self.reset_after}

    def step(self, m: Arithmetic, x: Any, weights: Any, bias: Any, *states: Any) -> list[Any]:
        [h] = states
        xs, ws, bs = (m.split(whole, 3) for whole in (x, weights, bias))
        keep, reset = (m.activate(self.gate, m.matmul(h, ws[i]) + bs[i] + xs[i]) for i in (0, 1))
        if self.reset_after:
            memory = reset * (m.matmul(h, ws[2]) + bs[2])
        else:
            memory = m.matmul(reset * h, ws[2]) + bs[2]
        return [keep * h + (1 - keep) * m.activate(self.activation, memory + xs[2])]


@dataclass(frozen=True)
class Bidirectional(Operator):
    """A cell that reads x forwards and backwards, with constant weights for each direction.

    The inputs are x, the forward cell's other inputs, and then the backward one's. The results are
    the forward cell's, and then the backward one's.
    """

    cell: Recurrent  # the forward one, which can be paired
    has_gates = True

    def directions(self, rest: Sequence[Any]) -> list[tuple[Recurrent, Sequence[Any]]]:
        half = len(rest) // 2
        return [(self.cell, rest[:half]), (replace(self.cell, reverse=True), rest[half:])]

    def with_gate_error(self, error: float) -> Bidirectional:
        return Bidirectional(self.cell.with_gate_error(error))

    def infer(self, x: Tensor, *rest: Tensor) -> list[Spec]:
        return [y for cell, own in self.directions(rest) for y in cell.infer(x, *own)]

    def run(self, x: Array, *rest: Array) -> list[Array]:
        return [y for cell, own in self.directions(rest) for y in cell.run(x, *own)]

    def emit_scan(self, g: Builder, x: Value, *rest: Value) -> list[Value]:
        return [y for cell, own in self.directions(rest) for y in cell.emit_scan(g, x, *own)]

    def translate(self, g: Builder, x: Value, *rest: Value) -> list[Value]:
        pairs = list(zip(*(own for _, own in self.directions(rest))))
        weights, recurrent, bias = (_joined(g, *pair) for pair in pairs[:3])
        states = [g.Concat(*(g.Unsqueeze(s, axes=[0]) for s in pair), axis=0) for pair in pairs[3:]]
        y, *states = self.cell.emit_node(g, x, weights, recurrent, bias, states, "bidirectional")
        halves = [
            [
                g.Squeeze(half, axes=[axis])
                for half in g.emit("Split", 2, x, axis=axis, split=[1, 1])
            ]
            for x, axis in [(y, 1), *((state, 0) for state in states)]
        ]
        return [result for side in zip(*halves) for result in side]


def _joined(g: Builder, first: Value, second: Value) -> Value:
    """Concatenate two constants when they are written."""
    loads = [x.load for x in (first, second) if x.load]
    shape = (2, *first.shape[1:])
    return Value(g, first.dtype, first.name, shape, lambda: np.concatenate([x() for x in loads]))


def recur(
    cell: Recurrent,
    x: Tensor,
    weights: Tensor,
    recurrent: Tensor,
    biases: Sequence[Tensor] = (),
    *,
    gates: str,
    states: Sequence[Tensor] = (),
    control: Tensor | None = None,
) -> list[Tensor]:
    """Run a cell with (blocks * units, features) and (blocks * units, units) weights.

    `biases` may hold the input's bias, and then the state's. `gates` gives the order of their
    blocks, in the letters of `cell.gates`.
    """

    def reordered(tensor: Tensor) -> Tensor:
        if gates != cell.gates:
            blocks = split_at(tensor, 0, (), len(gates))
            tensor = concat([blocks[gates.index(gate)] for gate in cell.gates], 0)
        return unsqueeze(tensor, [0])

    zeros = Fill((1, weights.shape[0]), 0, weights.dtype)()
    bias = concat([*map(reordered, biases), zeros, zeros][:2], 1)
    rest = [] if control is None else [cast(control, BOOL if cell.control == "mask" else x.dtype)]
    return cell.apply(x, reordered(weights), reordered(recurrent), bias, *states, *rest)
