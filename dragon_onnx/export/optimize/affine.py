"""Passes that fold per-channel arithmetic, and padding, into a neighbour."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dragon_onnx.core import reference
from dragon_onnx.core.graph import FLOAT, Array, Node, Tensor, constant
from dragon_onnx.core.sizes import is_dynamic
from dragon_onnx.export.optimize.rewriter import Rewriter, made_by
from dragon_onnx.ops.convolution import Conv, ConvTranspose
from dragon_onnx.ops.elementwise import Apply, Cast, mul
from dragon_onnx.ops.functions import DOUBLE
from dragon_onnx.ops.joining import Pad
from dragon_onnx.ops.linear import Dense
from dragon_onnx.ops.normalization import BatchNorm
from dragon_onnx.ops.reshaping import reshape

# Their sum is exactly 1, and some runtimes refuse an epsilon of 0.
UNIT_VARIANCE, UNIT_EPSILON = 0.75, 0.25


class Affine(NamedTuple):
    """(x - mean) * scale + shift, along axis 1, with float64 vectors."""

    x: Tensor
    mean: Array
    scale: Array
    shift: Array
    per_channel: bool  # rather than one number for all

    def then(self, later: Affine) -> Affine:
        shift = (self.shift - later.mean) * later.scale + later.shift
        return Affine(
            self.x,
            self.mean,
            self.scale * later.scale,
            shift,
            self.per_channel or later.per_channel,
        )


def as_affine(node: Node | None) -> Affine | None:
    if node is None or not isinstance(node.op, Apply | BatchNorm):
        return None
    y, varying = node.outputs[0], [x for x in node.inputs if not x.constant]
    if len(varying) != 1 or y.rank < 2 or is_dynamic(y.shape[1]) or y.dtype not in (FLOAT, DOUBLE):
        return None
    with np.errstate(all="ignore"):
        affine = (
            _from_batch_norm(node, node.op)
            if isinstance(node.op, BatchNorm)
            else _from_arithmetic(node, node.op)
        )
    finite = affine is not None and affine.x is varying[0] and np.isfinite(affine[1:4]).all()
    return affine if finite else None


def _from_batch_norm(node: Node, op: BatchNorm) -> Affine | None:
    if node.inputs[0].constant:
        return None
    scale, shift, mean, variance = (
        reference.value_of(x).astype(np.float64) for x in node.inputs[1:]
    )
    return Affine(node.inputs[0], mean, scale / np.sqrt(variance + op.epsilon), shift, True)


def _from_arithmetic(node: Node, op: Apply) -> Affine | None:
    if op.name not in ("Add", "Sub", "Mul", "Div"):
        return None
    x, operand = (
        node.inputs[::-1] if node.inputs[0].constant and op.name in ("Add", "Mul") else node.inputs
    )
    shape = (1,) * (x.rank - operand.rank) + operand.shape
    if not operand.constant or x.shape != node.outputs[0].shape or operand.size != shape[1]:
        return None
    zeros = np.zeros(x.shape[1])
    values = reference.value_of(operand).reshape(-1) + zeros
    if op.name in ("Add", "Sub"):
        return Affine(
            x, zeros, zeros + 1, values if op.name == "Add" else -values, operand.size > 1
        )
    return Affine(x, zeros, values if op.name == "Mul" else 1 / values, zeros, operand.size > 1)


def _before_steps(rewriter: Rewriter) -> set[str]:
    """Name the tensors that element-wise arithmetic takes to a rounding or a comparison."""
    names: set[str] = set()
    for node in reversed(rewriter.graph.nodes):
        is_arithmetic = isinstance(node.op, Apply | Cast)
        passes_on = (is_arithmetic or node.op.moves_values) and node.outputs[0].name in names
        if passes_on or (is_arithmetic and node.op.discrete):
            names.update(x.name for x in node.inputs if not x.constant)
    return names


def merge_affine_chain(rewriter: Rewriter, node: Node) -> Tensor | None:
    """BatchNorm, Scale and Bias in a row become one BatchNorm."""
    middle = next((x for x in node.inputs if not x.constant), None)
    if middle is None or rewriter.is_shared(middle) or not isinstance(node.op, Apply | BatchNorm):
        return None
    if (first := as_affine(middle.producer)) is None or (second := as_affine(node)) is None:
        return None
    both, y = first.then(second), node.outputs[0]
    assert middle.producer is not None
    has_norm = any(isinstance(x.op, BatchNorm) for x in (middle.producer, node))
    # On plain rows, BatchNorm's four vectors may be most of the file.
    if not both.per_channel or (y.rank == 2 and not has_norm):
        return None
    # (x - 1) / 3 is exact for some whole numbers, which a product with a third is not.
    if not has_norm and y.name in rewriter.analysis(_before_steps):
        return None
    vectors = {
        "scale": both.scale,
        "bias": both.shift,
        "mean": both.mean,
        "variance": np.full_like(both.mean, UNIT_VARIANCE),
    }
    stored = [constant(values, y.dtype, f"{y.name}/{role}") for role, values in vectors.items()]
    return rewriter.make(
        BatchNorm(UNIT_EPSILON), [both.x, *stored], y, origin=middle.producer.origin
    )


def fold_into_product(rewriter: Rewriter, node: Node) -> Tensor | None:
    """Fold a per-channel scale and shift into the preceding convolution or inner product."""
    middle = next((x for x in node.inputs if not x.constant), None)
    product = middle.producer if middle is not None and not rewriter.is_shared(middle) else None
    if product is None or not isinstance(product.op, Conv | ConvTranspose | Dense):
        return None
    x, weights, *bias = product.inputs
    if (
        not all(tensor.constant for tensor in (weights, *bias))
        or (affine := as_affine(node)) is None
    ):
        return None
    y = node.outputs[0]
    if (affine.scale != 1).any():
        if rewriter.is_shared(weights):
            return None
        weights = _scaled(product.op, weights, affine.scale)
    shift = (
        (reference.value_of(bias[0]) if bias else 0) - affine.mean
    ) * affine.scale + affine.shift
    name = bias[0].name if bias else f"{y.name}/bias"
    bias = [constant(shift, y.dtype, name)] if shift.any() else []
    return rewriter.make(product.op, [x, weights, *bias], y, origin=product.origin)


def _scaled(op: Conv | ConvTranspose | Dense, weights: Tensor, scale: Array) -> Tensor:
    """Scale the weights lazily: the product is computed when it is written."""
    if isinstance(op, ConvTranspose):
        grouped = reshape(
            weights,
            (
                op.groups,
                -1,
                weights.shape[1],
                weights.size // (weights.shape[0] * weights.shape[1]),
            ),
        )
        result = reshape(mul(grouped, scale.reshape(op.groups, 1, -1, 1)), weights.shape)
    elif isinstance(op, Dense) and not op.transposed:
        result = mul(weights, scale)
    else:
        result = mul(weights, scale.reshape(-1, *[1] * (weights.rank - 1)))
    result.name = weights.name
    return result


def fold_padding(rewriter: Rewriter, node: Node) -> Tensor | None:
    """Fold a zero Pad into the following convolution."""
    if not isinstance(op := node.op, Conv) or not (earlier := made_by(node.inputs[0], Pad)):
        return None
    pad, x = earlier
    if (
        pad.mode != "constant"
        or pad.value
        or any(pad.before[:2] + pad.after[:2])
        or pad.symbolic_dims()
    ):
        return None
    before = tuple(a + b for a, b in zip(op.before, pad.before[2:]))
    after = tuple(a + b for a, b in zip(op.after, pad.after[2:]))
    return rewriter.make(
        replace(op, before=before, after=after), [x, *node.inputs[1:]], node.outputs[0]
    )
