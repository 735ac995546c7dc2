"""A small graph for each distinct operator of a model, whose inputs can be fed directly."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dragon_onnx.core import random_inputs, reference, sizes
from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.graph import Graph, Node, Tensor, constant
from dragon_onnx.core.operator import make_node
from dragon_onnx.core.sizes import SymbolicDim
from dragon_onnx.ops.elementwise import Elementwise

MOST_VARIANTS = 4  # of an operator with the same arguments, in shapes and small constants
MOST_VALUES = 1 << 14  # in an instance's inputs, if it can be made smaller
FEWEST_VALUES = 64  # in those of an element-wise one
_CAPS = (512, 128, 32, 8)
_LARGEST_COPIED_CONSTANT = 1 << 16  # bytes; a larger one is replaced by a smaller, random one
_LARGEST_TELLING_CONSTANT = 64  # bytes

Resize = Callable[[Tensor, int], int]  # gives the size for a tensor's axis


@dataclass(frozen=True)
class OperatorCase:
    node: Node

    @property
    def inputs(self) -> list[Tensor]:
        return [x for x in self.node.inputs if not x.constant]

    @property
    def values(self) -> int:
        return sum(int(x.size) for x in self.node.inputs)


def operator_cases_of(graph: Graph) -> Iterator[OperatorCase]:
    variants: dict[Any, set[Any]] = {}
    for node in graph.nodes:
        if node.op.random or node.op.is_reference or all(x.constant for x in node.inputs):
            continue
        kinds = [(x.dtype, x.constant, *map(sizes.is_dynamic, x.shape)) for x in node.inputs]
        seen = variants.setdefault((node.op, *kinds), set())
        if len(seen) < MOST_VARIANTS and (variant := _variant(node)) not in seen:
            seen.add(variant)
            yield from filter(None, [_smallest_enough(node)])


def _variant(node: Node) -> tuple[Any, ...]:
    return tuple(
        reference.value_of(x).tobytes()
        if x.constant and x.nbytes <= _LARGEST_TELLING_CONSTANT
        else x.shape
        for x in node.inputs
    )


def _smallest_enough(node: Node) -> OperatorCase | None:
    whole = sum(int(x.size) for x in node.inputs)
    resizes: list[Resize] = [] if node.op.is_opaque or whole <= MOST_VALUES else list(_resizes())
    by_size = sorted((_values_after(node, resize), n) for n, resize in enumerate(resizes))
    small = [n for values, n in by_size[::-1] if values <= MOST_VALUES]
    others = [n for values, n in by_size if MOST_VALUES < values < whole]
    for position in (*small, *others):
        with suppress(ModelError):  # its arguments or its constants need the other sizes
            instance = _instance(node, resizes[position])
            if all(y.size for y in instance.node.outputs) and _runs(instance.node):
                return instance
    with suppress(ModelError):  # sizes that were only guessed may not fit together
        return _instance(node, lambda x, axis: int(x.shape[axis]))
    return None


def _runs(node: Node) -> bool:
    """Whether the kernel runs. Shape rules leave some checks to the frontends."""
    try:
        inputs = [
            reference.value_of(x) if x.constant else random_inputs.draw(x) for x in node.inputs
        ]
        with np.errstate(all="ignore"):
            results = node.op.run(*inputs)
    except (ValueError, IndexError):
        return False
    listed = results if isinstance(results, list | tuple) else [results]
    return all(
        np.shape(result) == y.shape or sizes.is_dynamic(*y.shape)
        for y, result in zip(node.outputs, listed)
    )


def _resizes() -> Iterator[Resize]:
    """Propose smaller sizes. Equal sizes stay equal, and keep their remainders by usual strides."""
    for cap in _CAPS:

        def capped(x: Tensor, axis: int, cap: int = cap) -> int:
            return min(int(x.shape[axis]), cap + int(x.shape[axis]) % 4)

        yield capped
        yield lambda x, axis, capped=capped: (  # type: ignore[misc]
            int(x.shape[axis]) if x.constant or axis == 1 else capped(x, axis)
        )


def _values_after(node: Node, resize: Resize) -> int:
    return sum(int(np.prod([resize(x, axis) for axis in range(x.rank)])) for x in node.inputs)


def _instance(node: Node, resize: Resize) -> OperatorCase:
    """Build a one-operator graph. Dynamic sizes stay symbolic, as they are in the export."""
    twins: dict[int, int] = {}
    inputs = []
    lead = _leading_axes(node)
    for position, old in enumerate(node.inputs):
        shape = tuple(resize(old, axis) for axis in range(old.rank))
        if old.constant:
            inputs.append(constant(_part_of(old, shape)))
            continue
        x = Tensor((), old.dtype, f"{node.order}/input{position}", sampler=old.sampler)
        x.sample = old.sample if old.dtype.kind != "f" and not lead and shape == old.shape else None
        before = lead[: len(lead) - old.rank]
        x.shape = before + tuple(
            twins.setdefault(id(size), SymbolicDim(n, "axis", (x, len(before) + axis)))
            if sizes.is_dynamic(size)
            else n
            for axis, (size, n) in enumerate(zip(old.shape, shape))
        )
        inputs.append(x)
    op = node.op
    if op.symbolic_dims():
        op = replace(op, **{k: sizes.resolve(v, twins) for k, v in op.arguments().items()})
    if op.is_opaque:  # its shape rule is a run, on values that may not suit it
        specs = [
            (tuple(SymbolicDim(n) if sizes.is_dynamic(n) else n for n in y.shape), y.dtype)
            for y in node.outputs
        ]
        made = make_node(op, inputs, specs)
    else:
        made = op.apply(*inputs)[0].producer or node
    made.origin = node.origin
    for y, original in zip(made.outputs, node.outputs):
        y.name = original.name
    return OperatorCase(made)


def _leading_axes(node: Node) -> tuple[int, ...]:
    """Return leading axes to add to a small input, so that it covers the function's range."""
    y = node.outputs[0]
    if not isinstance(node.op, Elementwise) or y.size >= FEWEST_VALUES or y.rank > 6:
        return ()
    return (FEWEST_VALUES, *[1] * y.rank)


def _part_of(x: Tensor, shape: tuple[int, ...]) -> Any:
    if shape == x.shape or x.nbytes <= _LARGEST_COPIED_CONSTANT or x.dtype.kind != "f":
        return reference.value_of(x)[tuple(map(slice, shape))]
    rng = np.random.default_rng(0)
    if x.rank == 1:  # a vector may hold variances, or a sorted table
        return np.sort(rng.uniform(0.1, 1, shape)).astype(x.dtype)
    return rng.uniform(-1, 1, shape).astype(x.dtype)
