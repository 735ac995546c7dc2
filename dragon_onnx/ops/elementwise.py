"""Functions of each element, of pairs of elements, and changes of type."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import numpy.typing as npt

from dragon_onnx.core.graph import BOOL, FLOAT, Array, DType, Spec, Tensor, constant
from dragon_onnx.core.operator import Operator
from dragon_onnx.core.sizes import broadcast
from dragon_onnx.ops.builder import Builder
from dragon_onnx.ops.checks import same_type
from dragon_onnx.ops.functions import BINARY, UNARY, Function, equal, where, widen
from dragon_onnx.ops.value import Value

Operand = Tensor | npt.ArrayLike


@dataclass(frozen=True)
class Elementwise(Operator):
    """Each result depends on one position of the inputs, which broadcast as in NumPy."""

    def infer(self, *inputs: Tensor, **_: Any) -> Spec:
        return Spec(broadcast(*(x.shape for x in inputs)), self.result_type(*inputs))

    def result_type(self, *inputs: Any, **_: Any) -> DType:
        return same_type(*inputs)


@dataclass(frozen=True)
class Apply(Elementwise):
    """One of the functions in `functions.UNARY` or `functions.BINARY`."""

    name: str

    @property
    def function(self) -> Function:
        return UNARY.get(self.name) or BINARY[self.name]

    @property
    def discrete(self) -> bool:  # type: ignore[override]
        return self.function.steps or self.function.boolean

    @property
    def saturates(self) -> bool:  # type: ignore[override]
        return self.name in ("Sigmoid", "Tanh")

    @property
    def works_on_sizes(self) -> bool:  # type: ignore[override]
        return self.name in ("Add", "Sub", "Mul")

    def result_type(self, *inputs: Tensor) -> DType:
        dtype = same_type(*inputs)
        return BOOL if self.function.boolean else dtype

    def run(self, *inputs: Array) -> Array:
        return self.function.kernel(*inputs)

    def translate(self, g: Builder, *inputs: Value) -> Value:
        function, dtype = self.function, inputs[0].dtype
        if function.real and dtype.kind != "f":
            inputs = tuple(g.cast(x, FLOAT) for x in inputs)
        elif not function.logical:
            inputs = tuple(widen(g, x) for x in inputs)
        y = function.emit(g, *inputs) if function.emit else g.emit(self.name, 1, *inputs)[0]
        return y if function.boolean else g.cast(y, dtype)


@dataclass(frozen=True)
class Where(Elementwise):
    """a where the condition is not zero, otherwise b."""

    def result_type(self, condition: Tensor, a: Tensor, b: Tensor) -> DType:
        return same_type(a, b)

    def run(self, condition: Array, a: Array, b: Array) -> Array:
        return np.where(condition, a, b)

    def translate(self, g: Builder, condition: Value, a: Value, b: Value) -> Value:
        return where(g, g.cast(condition, BOOL), a, b)


@dataclass(frozen=True)
class Cast(Elementwise):
    """Change the type. Floats truncate toward zero; any non-zero value is true."""

    dtype: DType
    keeps_order = works_on_sizes = True

    @property
    def discrete(self) -> bool:  # type: ignore[override]
        return self.dtype.kind != "f" or self.dtype.itemsize < FLOAT.itemsize

    def result_type(self, x: Tensor) -> DType:
        return self.dtype

    def is_defined_for(self, x: Array) -> bool:
        if x.dtype.kind != "f" or self.dtype.kind not in "iu":
            return True
        return bool(np.all((x >= np.iinfo(self.dtype).min) & (x <= np.iinfo(self.dtype).max)))

    def run(self, x: Array) -> Array:
        return x  # the reference run casts every result

    def translate(self, g: Builder, x: Value) -> Value:
        if x.dtype.kind == "f" and self.dtype.kind == "b":  # OpenVINO's Cast makes NaN false
            return g.Not(equal(g, x, g.constant(0, x.dtype)))
        return g.cast(x, self.dtype)


@dataclass(frozen=True)
class FirmCast(Cast):
    """A Cast to float16 whose rounding stays.

    onnxruntime drops a plain one if it runs the next node, such as a Pad, in float32.
    """

    def translate(self, g: Builder, x: Value) -> Value:
        y = g.cast(x, self.dtype)
        return g.Reshape(y, g.Shape(y))


@dataclass(frozen=True)
class Identity(Elementwise):
    keeps_order = moves_values = works_on_sizes = True

    def run(self, x: Array) -> Array:
        return x

    def translate(self, g: Builder, x: Value) -> Value:
        return g.Identity(x)


@dataclass(frozen=True)
class Labelled(Elementwise):
    """x itself, as the output `label`.

    In OpenCV 5, `getLayerNames()[i - 1]` names the node before an output's, and scripts pass that
    name to `forward`. So that node gets the output's name.
    """

    label: str
    keeps_order = moves_values = True

    def run(self, x: Array) -> Array:
        return x

    def translate(self, g: Builder, x: Value) -> Value:
        for node in (node for node in g.nodes if node.name == self.label):
            node.name = f"{self.label}/{node.type}"
        before = g.Identity(x)
        g.producers[before].name = self.label
        return g.Identity(before)


def apply(name: str, *operands: Operand) -> Tensor:
    """Apply a named function; numbers and arrays take the type of the tensor among the operands."""
    dtype = next(x.dtype for x in operands if isinstance(x, Tensor))
    return Apply(name)(*(x if isinstance(x, Tensor) else constant(x, dtype) for x in operands))


def _chain(name: str, neutral: float | None) -> Callable[..., Tensor]:
    def combine(*operands: Operand) -> Tensor:
        first, *rest = operands
        needed = [x for x in rest if not (isinstance(x, int | float) and x == neutral)]
        return reduce(lambda a, b: apply(name, a, b), needed, first)  # type: ignore[return-value]

    return combine


# Each takes two or more operands, and leaves out a number after the first that changes nothing.
add = _chain("Add", 0)
sub = _chain("Sub", 0)
mul = _chain("Mul", 1)
div = _chain("Div", 1)
power = _chain("Pow", 1)
maximum = _chain("Max", None)
minimum = _chain("Min", None)


def cast(x: Tensor, dtype: npt.DTypeLike) -> Tensor:
    return x if x.dtype == dtype else Cast(np.dtype(dtype))(x)


def affine_power(x: Tensor, scale: float, shift: float, exponent: float) -> Tensor:
    """Return `(scale * x + shift) ** exponent`."""
    return power(add(mul(x, scale), shift), exponent)
