"""The reference run: a graph's operators, computed by their NumPy kernels."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from dragon_onnx.core import limits, random_inputs, sizes
from dragon_onnx.core.errors import ModelError, problems_of, refusal
from dragon_onnx.core.graph import FLOAT, Array, Node, Tensor, ancestors, peak_of

if TYPE_CHECKING:
    from dragon_onnx.core.operator import Operator

LARGEST_KEPT_CONSTANT = 1 << 16  # bytes; a larger one is computed again, to keep memory flat
_RUN = "running the model"

# Given a node, a way to run it on other inputs, and its inputs, return its results.
Kernel = Callable[[Sequence[Array]], list[Array]]
Supervisor = Callable[[Node, Kernel, list[Array]], list[Array]]


def run(
    wanted: Iterable[Tensor], feeds: Mapping[Tensor, Array], supervisor: Supervisor | None = None
) -> dict[Tensor, Array]:
    """Compute the wanted tensors, freeing every other one as soon as nothing needs it."""
    wanted = list(wanted)
    nodes = ancestors(wanted, stop=lambda tensor: tensor.constant or tensor in feeds)
    return _run(nodes, wanted, feeds, supervisor)


def value_of(tensor: Tensor) -> Array:
    """Return a constant's values. The caller must not write to them."""
    if tensor.array is not None:
        return tensor.array
    if tensor.stored is not None:
        return np.asarray(tensor.stored)
    if not tensor.constant:
        raise ModelError(f"{tensor.name!r} must be a constant, but it depends on the inputs")
    node = tensor.producer
    if node is None or len(node.outputs) > 1 or not all(map(_is_at_hand, node.inputs)):
        return values_of([tensor])[0]
    # Most derived weights are one step from stored ones, and planning a run would take longer.
    limits.check_bytes(tensor.nbytes + sum(x.nbytes for x in node.inputs if x.array is None), _RUN)
    [array] = kernel_of(node, node.op)(_inputs_of(node, value_of))
    if array.nbytes <= LARGEST_KEPT_CONSTANT:
        tensor.array = array
    return array


def _is_at_hand(tensor: Tensor) -> bool:
    return tensor.array is not None or tensor.stored is not None


def _inputs_of(node: Node, read: Callable[[Tensor], Array]) -> list[Any]:
    return [
        x.stored if position == node.op.reads_in_parts and x.stored is not None else read(x)
        for position, x in enumerate(node.inputs)
    ]


def values_of(tensors: list[Tensor]) -> list[Array]:
    """Compute tensors that depend on no input, all in one run."""
    nodes = ancestors(tensors, stop=lambda other: other.array is not None)
    values = _run(nodes, tensors, {}, None)
    return [values[tensor] for tensor in tensors]


def sample_of(tensors: Sequence[Tensor], seed: int = 0) -> list[Array]:
    """Return the tensors' values for one seeded input."""
    nodes = ancestors(tensors)
    limits.check_bytes(peak_of(nodes, tensors), _RUN)
    reads = (tensor for node in nodes for tensor in node.reads)
    inputs = {t for t in (*tensors, *reads) if t.producer is None and not t.constant}
    values = run(tensors, {tensor: random_inputs.draw(tensor, seed) for tensor in inputs})
    return [values[tensor] for tensor in tensors]


def _run(
    nodes: list[Node],
    wanted: list[Tensor],
    feeds: Mapping[Tensor, Array],
    supervisor: Supervisor | None,
) -> dict[Tensor, Array]:
    limits.check_bytes(peak_of(nodes, wanted), _RUN)
    readers = Counter(wanted)
    readers.update(tensor for node in nodes for tensor in node.reads)
    values: dict[Tensor, Array] = {}
    actual_sizes: dict[int, int] = {}

    def keep(tensor: Tensor, array: Array) -> None:
        for size, actual in zip(tensor.shape, array.shape):
            if isinstance(size, sizes.SymbolicDim):
                actual_sizes[id(size)] = actual
        if tensor.constant and array.nbytes <= LARGEST_KEPT_CONSTANT:
            tensor.array = array
        elif readers[tensor]:
            values[tensor] = array

    def read(tensor: Tensor) -> Array:
        return values[tensor] if tensor in values else value_of(tensor)

    for tensor, array in feeds.items():
        keep(tensor, array)
    for node in nodes:
        for leaf in node.op.symbolic_dims():
            if leaf.rule == "element":
                actual_sizes[id(leaf)] = int(read(leaf.terms[0]).flat[leaf.terms[1]])
        kernel = kernel_of(node, _at_sizes(node.op, actual_sizes))
        inputs = _inputs_of(node, read)
        results = supervisor(node, kernel, inputs) if supervisor else kernel(inputs)
        for tensor, array in zip(node.outputs, results):
            if tensor not in feeds:
                keep(tensor, array)
        for tensor in node.reads:
            readers[tensor] -= 1
            if not readers[tensor]:
                values.pop(tensor, None)
    return {tensor: read(tensor) for tensor in wanted}


def _at_sizes(op: Operator, actual_sizes: Mapping[int, int]) -> Operator:
    if not op.symbolic_dims():
        return op
    return replace(op, **{k: sizes.resolve(v, actual_sizes) for k, v in op.arguments().items()})


def kernel_of(node: Node, op: Operator) -> Kernel:
    """Return a function that runs `op` in place of the node's own operator."""

    def kernel(inputs: Sequence[Array]) -> list[Array]:
        if not (op.moves_values or op.exact_types):
            # NumPy sums float16 badly and slowly.
            inputs = [np.asarray(x, FLOAT) if x.dtype == np.float16 else x for x in inputs]
        try:
            with np.errstate(all="ignore"):
                results: Any = op.run(*inputs)
                results = results if isinstance(results, list | tuple) else [results]
                return [_conform(t, array) for t, array in zip(node.outputs, results, strict=True)]
        except Exception as error:
            if isinstance(error, ValueError | IndexError) and _has_unchecked_sizes(node):
                shapes = ", ".join(sizes.show(x.shape) for x in inputs)
                error = ModelError(f"it does not fit inputs of {shapes} ({error})")
            raise refusal("the reference run failed", problems_of(error, node.origin)) from error

    return kernel


def _has_unchecked_sizes(node: Node) -> bool:
    """Whether a size depends on values, so that the shape rule could not check it."""
    pending = [*(size for x in node.inputs for size in x.shape), *node.op.symbolic_dims()]
    return any(map(sizes.depends_on_values, pending))


def _conform(tensor: Tensor, result: Array) -> Array:
    array = np.asarray(result, tensor.dtype)
    if array.ndim != tensor.rank or any(
        size != actual and not sizes.is_dynamic(size)
        for size, actual in zip(tensor.shape, array.shape)
    ):
        raise ModelError(
            f"its result has the shape {sizes.show(array.shape)}, "
            f"where {sizes.show(tensor.shape)} was expected"
        )
    return array
