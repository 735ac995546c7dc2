"""The base class of operators, and how applying one adds a node to the graph."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from dragon_onnx.core import limits, random_inputs, reference, sizes
from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.graph import Array, DType, Node, Sampler, Spec, Tensor
from dragon_onnx.core.sizes import SymbolicDim

MOST_SIZES_FOLLOWED = 64


@dataclass(frozen=True)
class Operator:
    """An operator. Subclasses are frozen dataclasses whose fields are the arguments.

    An argument that may hold dynamic sizes is an int or a tuple, nested or not. The kernel sees
    their actual values, and the builder computes them wherever they go into a node's input.
    """

    moves_values: ClassVar[bool] = False  # every result is a copy of some input value
    keeps_order: ClassVar[bool] = False  # the result holds the first input's values, in order
    exact_types: ClassVar[bool] = False  # the kernel takes float16 as it is, not widened
    works_on_sizes: ClassVar[bool] = False  # the kernel also takes object arrays of sizes
    # A small change of an input can change the result entirely (rounding, ranking, suppression).
    discrete: ClassVar[bool] = False
    # The result can hide a large error in the input, as a saturated softmax does.
    saturates: ClassVar[bool] = False
    has_gates: ClassVar[bool] = False  # sigmoids inside it scale the result
    random: ClassVar[bool] = False
    is_opaque: ClassVar[bool] = False  # it is the user's code, of which nothing is known
    reads_in_parts: ClassVar[int | None] = None  # the input that may be a StoredArray
    is_reference: ClassVar[bool] = (
        False  # it is there for verification; in ONNX it is its first input
    )

    def infer(self, *inputs: Any, **_: Any) -> Spec | Sequence[Spec]:
        """The shape rule. By default, run once; every axis is dynamic if any input axis is."""
        results = self.run(*reference.sample_of(inputs))
        dynamic = any(sizes.is_dynamic(*tensor.shape) for tensor in inputs)
        return [
            Spec(tuple(SymbolicDim(n) if dynamic else n for n in array.shape), array.dtype)
            for array in map(
                np.asarray, results if isinstance(results, list | tuple) else [results]
            )
        ]

    def run(self, *inputs: Any, **_: Any) -> Array | Sequence[Array]:
        """The kernel. It must not write to its inputs; its results are cast to the rule's types."""
        raise NotImplementedError

    def translate(self, *inputs: Any, **_: Any) -> Any:
        """Given the builder and a Value for each input, return a Value for each result."""
        raise ModelError("it has no ONNX form, and its result depends on the input's values")

    def samplers(self, *inputs: Any, **_: Any) -> dict[int, Sampler]:
        """Return samplers, by input position, for inputs that need special random values."""
        return {}

    def is_defined_for(self, *inputs: Any, **_: Any) -> bool:
        """Whether runtimes must agree with the kernel on these values."""
        return True

    def rounding_error(self, *values: Any, **_: Any) -> Any:
        """Return how far a runtime may be off for these values, in units of rounding error."""
        return 0

    def with_gate_error(self, error: float) -> Operator:
        """Return a copy whose gates are each off by `error`, if the operator has gates."""
        return self

    def arguments(self) -> dict[str, Any]:
        return vars(self)

    def symbolic_dims(self) -> list[SymbolicDim]:
        return sizes.leaves(tuple(self.arguments().values()))

    def __call__(self, *inputs: Tensor) -> Tensor:
        [result] = self.apply(*inputs)
        return result

    def apply(self, *inputs: Tensor) -> list[Tensor]:
        """Add a node, and return all its results."""
        inferred = self.infer(*inputs)
        node = make_node(self, inputs, [inferred] if isinstance(inferred, Spec) else inferred)
        for position, sampler in self.samplers(*inputs).items():
            random_inputs.suggest(inputs[position], sampler)
        if self.works_on_sizes and not node.outputs[0].constant:
            _follow_sizes(node)
        return node.outputs


def make_node(
    op: Operator, inputs: Sequence[Tensor], specs: Sequence[tuple[sizes.Shape, DType]]
) -> Node:
    """Make a node whose results are already known to be `specs`."""
    node = Node(op, list(inputs))
    symbolic_dims = op.symbolic_dims()
    if symbolic_dims:
        in_sight = {id(size) for tensor in inputs for size in tensor.shape}
        node.measured = [leaf.terms[0] for leaf in symbolic_dims if id(leaf) not in in_sight]
    is_constant = not (op.random or symbolic_dims) and all(tensor.constant for tensor in inputs)
    for shape, dtype in specs:
        limits.check_shape(shape, dtype.itemsize)
        tensor = Tensor((), dtype, producer=node, constant=is_constant)
        tensor.shape = tuple(_anchor(size, tensor, axis) for axis, size in enumerate(shape))
        node.outputs.append(tensor)
    if is_constant and any(sizes.is_dynamic(*tensor.shape) for tensor in node.outputs):
        _measure_constants(node)
    return node


def _anchor(size: int, tensor: Tensor, axis: int) -> int:
    """Redefine a computed size as an axis of this tensor, so that formulas stay short."""
    if not isinstance(size, SymbolicDim):
        return int(size)
    if size.rule == "axis":
        return size
    anchored = SymbolicDim(size, "axis", (tensor, axis))
    anchored.formula, anchored.guessed, anchored.from_values = size, size.guessed, size.from_values
    return anchored


def _measure_constants(node: Node) -> None:
    for tensor in node.outputs:
        tensor.array = reference.value_of(tensor)
        tensor.shape = tensor.array.shape


def _follow_sizes(node: Node) -> None:
    """Evaluate a node on symbolic sizes, to learn which of its results are fixed."""
    if not all(
        tensor.sizes is not None
        or (tensor.constant and tensor.dtype.kind == "i" and tensor.size <= MOST_SIZES_FOLLOWED)
        for tensor in node.inputs
    ) or any(t.dtype.kind != "i" or t.size > MOST_SIZES_FOLLOWED for t in node.outputs):
        return
    if node.inputs and node.op.symbolic_dims():
        return
    results = node.op.run(
        *(reference.value_of(t).astype(object) if t.sizes is None else t.sizes for t in node.inputs)
    )
    for tensor, result in zip(node.outputs, results if isinstance(results, list) else [results]):
        tensor.sizes = np.asarray(result, object)
        if not sizes.is_dynamic(*tensor.sizes.flat, *tensor.shape):
            tensor.constant, tensor.array = True, tensor.sizes.astype(tensor.dtype)
            tensor.producer = None


def sizes_in(tensor: Tensor) -> tuple[int, ...]:
    """Read an integer tensor's values as sizes, for an operator's arguments."""
    if tensor.constant:
        return tuple(map(int, reference.value_of(tensor).flat))
    if tensor.sizes is not None:
        return tuple(tensor.sizes.flat)
    [values] = reference.sample_of([tensor])
    return tuple(SymbolicDim(int(n), "element", (tensor, i)) for i, n in enumerate(values.flat))
