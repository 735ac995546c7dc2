"""Operators whose result's size depends on the input's values."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dragon_onnx.core.graph import BOOL, INT64, Array, Spec, Tensor
from dragon_onnx.core.operator import Operator
from dragon_onnx.core.sizes import guess, same_shape, show
from dragon_onnx.ops.builder import Builder
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.joining import with_size
from dragon_onnx.ops.reshaping import flatten
from dragon_onnx.ops.value import Value


@dataclass(frozen=True)
class NonZero(Operator):
    """The int64 positions of the values that are not zero, as (rank, count)."""

    discrete = True

    def infer(self, x: Tensor) -> Spec:
        require(x.rank > 0, "its input is a scalar, which has no positions")
        return Spec((x.rank, guess(int(x.size) // 2)), INT64)

    def run(self, x: Array) -> Array:
        return np.array(np.nonzero(x))

    def translate(self, g: Builder, x: Value) -> Value:
        return g.nonzero(g.cast(x, BOOL))


@dataclass(frozen=True)
class Compress(Operator):
    """The slices along an axis where a vector of that length is not zero."""

    axis: int
    discrete = True

    def infer(self, x: Tensor, mask: Tensor) -> Spec:
        size = x.shape[self.axis]
        same_shape(mask.shape, (size,), f"its mask is {show(mask.shape)}, but must be {size}")
        return Spec(with_size(x.shape, self.axis, guess(int(size) // 2)), x.dtype)

    def run(self, x: Array, mask: Array) -> Array:
        return np.compress(mask.astype(BOOL), x, self.axis)

    def translate(self, g: Builder, x: Value, mask: Value) -> Value:
        return g.compress(x, g.cast(mask, BOOL), self.axis)


@dataclass(frozen=True)
class Unique(Operator):
    """Of a vector: its sorted distinct values, where each first occurs, the inverse, the counts."""

    discrete = True

    def infer(self, x: Tensor) -> list[Spec]:
        require(x.rank == 1, f"its input is {show(x.shape)}, not a vector")
        distinct = (guess(int(x.size) // 2),)
        positions = (Spec(shape, INT64) for shape in (distinct, x.shape, distinct))
        return [Spec(distinct, x.dtype), *positions]

    def run(self, x: Array) -> list[Array]:
        return list(np.unique(x, return_index=True, return_inverse=True, return_counts=True))

    def translate(self, g: Builder, x: Value) -> list[Value]:
        # onnxruntime has kernels for few types.
        wide = g.cast(x, np.promote_types(x.dtype, np.float32) if x.dtype.kind == "f" else INT64)
        values, *positions = g.emit("Unique", 4, wide)
        return [g.cast(values, x.dtype), *positions]


def boolean_mask(x: Tensor, mask: Tensor, axis: int = 0) -> Tensor:
    """NumPy's `x[mask]`: the mask covers x's axes from `axis` on, which become one."""
    stop = axis + mask.rank
    complaint = f"a mask of {show(mask.shape)} does not fit {show(x.shape)}"
    same_shape(mask.shape, x.shape[axis:stop], complaint)
    return Compress(axis)(flatten(x, axis, stop), flatten(mask))
