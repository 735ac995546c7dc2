"""Make a model fail at a size for which it would give other numbers than its source."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from dragon_onnx.core.graph import FLOAT, Array, Spec, Tensor
from dragon_onnx.core.operator import Operator
from dragon_onnx.core.sizes import is_dynamic, larger, may_be_below
from dragon_onnx.ops.builder import Builder
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.functions import widen
from dragon_onnx.ops.value import Value


@dataclass(frozen=True)
class Guard(Operator):
    """Pass x through, but fail at run time unless `shortfall` is 0. `need` gives the reason."""

    shortfall: int
    need: str
    moves_values = True

    def infer(self, x: Tensor) -> Spec:
        require(self.shortfall == 0, f"it needs {self.need}")
        return x.spec

    def run(self, x: Array) -> Array:
        require(self.shortfall == 0, f"it needs {self.need}")
        return x

    def translate(self, g: Builder, x: Value) -> Value:
        # ONNX has no assertion, but every runtime refuses a reshape that adds values. It must feed
        # x's values: onnxruntime would merge a reshape of x itself into the next one.
        shape = g.size(self.shortfall + 1)
        scope, g.scope = g.scope, f"{g.scope} needs {self.need}"  # errors quote the node's name
        one, g.scope = g.Reshape(g.constant([1], FLOAT), shape), scope
        wide = widen(g, x)
        one = one if x.rank else g.ReduceMax(one, keepdims=0)
        return g.cast(wide * g.cast(one, wide.dtype), x.dtype)


def with_least_sizes(x: Tensor, bounds: Iterable[tuple[int, int]], need: str) -> Tensor:
    """Return x, guarded by pairs of a size and the least that it may be."""
    gaps = [larger(low - n, 0) for n, low in bounds if is_dynamic(n) and may_be_below(n, low)]
    return Guard(sum(gaps), need)(x) if gaps else x
