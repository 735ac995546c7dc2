"""A pass that sets to zero the almost-zero weights that cannot change a float32 result.

Training with weight decay leaves such weights, and Intel's processors are slow on their products.
A weight goes if it is below TINY and if, in the worst case, all that go add less to a sum than
its bias loses in rounding. That sum is the layer's own, or else every one that reads its result.
"""

from __future__ import annotations

from dataclasses import dataclass
from math import prod

import numpy as np

from dragon_onnx.core.graph import FLOAT, Array, Node, Spec, Tensor, ancestors, constant
from dragon_onnx.core.operator import Operator
from dragon_onnx.core.stored import StoredArray
from dragon_onnx.export.optimize.bounds import Bounds, Product
from dragon_onnx.export.optimize.rewriter import Rewriter

TINY = 2.0**-63  # the product of two larger numbers is never subnormal
_VALUES_SAMPLED = 1 << 13


@dataclass(frozen=True, eq=False)
class _Zeroed(Operator):
    """Weights, with 0 for each tiny one that stays below 1 when multiplied by both its factors."""

    row_factors: Array  # (groups, rows)
    column_factors: Array  # (groups, columns)

    def infer(self, weights: Tensor) -> Spec:
        return weights.spec

    def run(self, weights: Array, first_row: int = 0) -> Array:
        groups, columns = self.column_factors.shape
        magnitudes = np.abs(weights).reshape(groups, len(weights) // groups, columns, -1)
        rows = slice(first_row, first_row + len(weights))
        return np.where(self.negligible(rows, magnitudes).reshape(weights.shape), 0, weights)

    def negligible(self, rows: slice, magnitudes: Array) -> Array:
        with np.errstate(all="ignore"):
            factors = self.row_factors[:, rows, None] * self.column_factors[:, None]
            limits = np.minimum(1 / factors, TINY).astype(FLOAT)
        return np.asarray((magnitudes < limits[..., None]) & (magnitudes > 0))

    def streamed(self, stored: StoredArray) -> StoredArray:
        """Return the same as `run`, for weights that are copied from their file in parts."""
        width = prod(stored.shape[1:])

        def read_into(buffer: memoryview, offset: int) -> None:
            values = np.frombuffer(buffer, FLOAT)
            first, skipped = divmod(offset // FLOAT.itemsize, width)
            rows = stored[first : first + -(-(skipped + values.size) // width)]
            values[:] = self.run(rows, first).reshape(-1)[skipped : skipped + values.size]

        return StoredArray(read_into, stored.shape, FLOAT)


def zero_tiny_weights(rewriter: Rewriter, node: Node) -> None:
    if zeroed := rewriter.analysis(_replacements):
        node.inputs[:] = (zeroed.get(x, x) for x in node.inputs)


def _replacements(rewriter: Rewriter) -> dict[Tensor, Tensor]:
    products = [
        product
        for product in map(Product.of, rewriter.graph.nodes)
        if product and not rewriter.is_shared(product.weights)
    ]
    if not any(_starts_with_tiny_values(product.weights) for product in products):
        return {}
    bounds = Bounds(rewriter.graph)
    return {x.weights: zeroed for x in products if (zeroed := _zeroed(x, bounds))}


def _starts_with_tiny_values(weights: Tensor) -> bool:
    """Look at the start of the arrays that the weights come from, which spares most models a scan.

    A channel that training gave up shows there, since each filter of the next layer ignores it.
    """
    for x in (weights, *(x for node in ancestors([weights]) for x in node.inputs)):
        if x.dtype != FLOAT or not x.size:
            continue
        if x.stored is not None:
            start = np.abs(next(x.stored.parts(_VALUES_SAMPLED * FLOAT.itemsize)))
        elif x.array is not None:
            flat = x.array.reshape(-1) if x.array.flags.c_contiguous else x.array.flat
            start = np.abs(flat[:_VALUES_SAMPLED])
        else:
            continue
        if start[start < TINY].any():
            return True
    return False


def _zeroed(product: Product, bounds: Bounds) -> Tensor | None:
    weights = product.weights
    # If all are tiny, so is the result. It must keep its value, since verification may compare it.
    all_tiny = all((block < TINY).all() for _, block in product.magnitudes())
    shares = 2 * product.inputs_per_output * prod(weights.shape[2:])
    outputs = shares * bounds.sensitivity(product, by_own_bias=all_tiny)
    inputs = bounds.magnitude(product.node.inputs[0])
    rows, columns = (outputs, inputs) if product.rows_are_outputs else (inputs, outputs)
    op = _Zeroed(product.by_row(rows), product.by_column(columns))
    if not any(op.negligible(*block).any() for block in product.magnitudes()):
        return None
    if weights.stored is not None and product.groups == 1:
        return constant(op.streamed(weights.stored), name=weights.name)
    result = op(weights)
    result.name = weights.name
    return result
