"""An LSTM whose states are images, and whose products are convolutions."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dragon_onnx.core.graph import Array, Spec, Tensor
from dragon_onnx.core.operator import Operator
from dragon_onnx.core.sizes import is_dynamic, same_shape, same_size, show
from dragon_onnx.ops.builder import Builder
from dragon_onnx.ops.checks import require, same_type
from dragon_onnx.ops.convolution import Conv
from dragon_onnx.ops.recurrent import LSTM, Activation, Arithmetic
from dragon_onnx.ops.value import Value


@dataclass(frozen=True)
class ConvLSTM(Operator):
    """A convolutional LSTM. Returns every step's output, in input order, and the final states.

    x is (steps, batch, 4 * filters, *sizes), already convolved with its own weights, and has the
    bias. Next come the recurrent weights, in the order of the cell's gates; the states, (batch,
    filters, *sizes); and perhaps a mask, which broadcasts to (steps, *states). Where that is false,
    a step keeps the states. The cell's activations must have the states' rank.
    """

    cell: LSTM
    conv: Conv  # it keeps the sizes
    has_gates = True

    def with_gate_error(self, error: float) -> ConvLSTM:
        cell: Any = self.cell.with_gate_error(error)
        return replace(self, cell=cell)

    def infer(self, x: Tensor, weights: Tensor, h: Tensor, c: Tensor, *mask: Tensor) -> list[Spec]:
        require(
            x.shape[2] == weights.shape[0] == 4 * weights.shape[1],
            f"its weights are {show(weights.shape)}, which does not fit {show(x.shape)}",
        )
        shape = (x.shape[1], weights.shape[1], *x.shape[3:])
        for state in (h, c):
            complaint = f"its initial states are {show(state.shape)}, not {show(shape)}"
            same_shape(state.shape, shape, complaint)
        for one in mask:
            same_shape(one.shape[:2], x.shape[:2], "its mask does not have a value for each step")
            for n, size in zip(one.shape[2:], shape[1:]):
                if is_dynamic(n) or n != 1:
                    same_size(n, size, "its mask does not have a value for each place of its state")
        dtype = same_type(x, weights, h, c)
        return [Spec((x.shape[0], *shape), dtype), Spec(shape, dtype), Spec(shape, dtype)]

    def _advance(
        self, m: Arithmetic, weights: Any, states: list[Any], x: Any, *mask: Any
    ) -> list[Any]:
        # Split before adding: OpenVINO merges a sum into its convolution, wrongly for one filter.
        blocks = zip(*(m.split(z, 4) for z in (m.matmul(states[0], weights), x)))
        following = self.cell.gated(m, [a + b for a, b in blocks], states[1])
        return [m.where(mask[0], a, b) for a, b in zip(following, states)] if mask else following

    def run(self, x: Array, weights: Array, h: Array, c: Array, *mask: Array) -> list[Array]:
        m = Arithmetic(self.conv.run, lambda z, n: np.split(z, n, 1), Activation.run, np.where)
        y, states = np.empty((len(x), *h.shape), x.dtype), [h, c]
        for t in range(len(x))[:: -1 if self.cell.reverse else 1]:
            states = self._advance(m, weights, states, *(z[t] for z in (x, *mask)))
            y[t] = states[0]
        return [y, *states]

    def translate(
        self, g: Builder, x: Value, weights: Value, h: Value, c: Value, *mask: Value
    ) -> list[Value]:
        filters, scanned, reverse = weights.shape[1], [x, *mask], self.cell.reverse
        m = Arithmetic(
            lambda z, w: self.conv.translate(g, z, w),
            lambda z, n: g.emit("Split", n, z, axis=1, split=[filters] * n),
            lambda activation, z: activation.translate(g, z),
            g.Where,
        )
        specs = [Spec(h.shape, h.dtype)] * 2 + [Spec(z.shape[1:], z.dtype) for z in scanned]
        with g.body(*specs) as body:
            new = self._advance(m, weights, body.inputs[:2], *body.inputs[2:])
            body.outputs = [*new, new[0]]
        *states, y = g.emit(
            "Scan",
            3,
            *(h, c, *scanned),
            body=body,
            num_scan_inputs=len(scanned),
            scan_input_directions=[1] * len(scanned) if reverse else None,
            scan_output_directions=[1] if reverse else None,
        )
        return [y, *states]
