"""Tensors, nodes and graphs: what every frontend makes and every later stage reads."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import numpy.typing as npt

from dragon_onnx.core.problems import Origin
from dragon_onnx.core.sizes import Shape
from dragon_onnx.core.stored import StoredArray

if TYPE_CHECKING:
    from dragon_onnx.core.operator import Operator

Array = npt.NDArray[Any]
DType = np.dtype[Any]
Sampler = Callable[[np.random.Generator, Shape], Array]

BOOL: DType = np.dtype(bool)
FLOAT: DType = np.dtype("float32")
INT64: DType = np.dtype("int64")
TYPES = {
    name: np.dtype(name)
    for name in (
        "bool",
        "int8",
        "uint8",
        "int16",
        "int32",
        "int64",
        "float16",
        "float32",
        "float64",
    )
}


class Spec(NamedTuple):
    """The shape and type of one result, as a shape rule infers them."""

    shape: Shape
    dtype: DType


@dataclass(eq=False, repr=False, slots=True)
class Tensor:
    """A value that is written once: an input, a stored array, or a result of its `producer`."""

    shape: Shape
    dtype: DType
    name: str = ""
    producer: Node | None = None
    constant: bool = False  # the same for every input
    array: Array | None = None  # a constant's values, if they are stored or were worth keeping
    stored: StoredArray | None = None  # instead, for a large constant that stays in its file
    sizes: Array | None = None  # for a few integers computed from shapes: the same, as sizes
    sample: Array | None = None  # for an input: the user's own values
    sampler: Sampler | None = None  # for an input: how to draw values that suit their use
    known_range: tuple[float, float] | None = None  # for an input: of the values that it will get
    missing: bool = False  # it is a placeholder for a weight that the files lack

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def nbytes(self) -> int:
        return prod(map(int, self.shape)) * self.dtype.itemsize

    @property
    def spec(self) -> Spec:
        return Spec(self.shape, self.dtype)

    def __repr__(self) -> str:
        return f"<Tensor {self.name!r} {self.dtype} {list(self.shape)}>"


@dataclass(eq=False, repr=False, slots=True)
class Node:
    """One use of an operator."""

    op: Operator
    inputs: list[Tensor]
    outputs: list[Tensor] = field(default_factory=list)
    measured: list[Tensor] = field(default_factory=list)  # read for dynamic sizes in op's arguments
    origin: Origin | None = None
    order: int = field(default_factory=itertools.count().__next__)

    @property
    def reads(self) -> list[Tensor]:
        return self.inputs + self.measured


class Graph:
    """Named inputs and outputs, and the nodes that lead to the outputs, in running order."""

    def __init__(self, name: str, inputs: dict[str, Tensor], outputs: dict[str, Tensor]) -> None:
        self.name, self.inputs, self.outputs = name, inputs, outputs
        self.nodes = ancestors(outputs.values())


def constant(
    values: npt.ArrayLike | StoredArray, dtype: npt.DTypeLike | None = None, name: str = ""
) -> Tensor:
    """Wrap stored values, without copying an array that already has the type."""
    if isinstance(values, StoredArray) and dtype is None:
        return Tensor(values.shape, values.dtype, name, constant=True, stored=values)
    array = np.asarray(values, dtype)
    return Tensor(array.shape, array.dtype, name, constant=True, array=array)


def ancestors(
    tensors: Iterable[Tensor], stop: Callable[[Tensor], bool] | None = None
) -> list[Node]:
    """Return the nodes that the tensors depend on, oldest first, not looking behind `stop`."""
    found: set[Node] = set()
    pending = list(tensors)
    while pending:
        tensor = pending.pop()
        node = tensor.producer
        if node is not None and node not in found and not (stop and stop(tensor)):
            found.add(node)
            pending += node.reads
    return sorted(found, key=lambda node: node.order)


def peak_of(nodes: Sequence[Node], wanted: Collection[Tensor]) -> int:
    """Return the peak bytes of live tensors, if each is freed after its last use."""
    readers = Counter(wanted)
    readers.update(tensor for node in nodes for tensor in node.reads)
    computed = {tensor for node in nodes for tensor in node.outputs}
    peak = alive = sum(x.nbytes for x in readers if not (x.constant or x in computed))
    for node in nodes:
        alive += sum(y.nbytes for y in node.outputs)
        fetched = (x for x in set(node.inputs) if x.constant and x not in computed)
        peak = max(peak, alive + sum(x.nbytes for x in fetched if x.array is None))
        readers.subtract(node.reads)
        done = {*node.reads, *node.outputs} & computed
        alive -= sum(x.nbytes for x in done if not readers[x])
    return peak


class Names:
    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)
        self._repeats: dict[str, int] = {}

    def fresh(self, wish: str) -> str:
        """Return the name if it is unused, otherwise the name with a number added."""
        name = wish
        while name in self._taken or not name:
            self._repeats[wish] = self._repeats.get(wish, 1) + 1
            name = f"{wish}_{self._repeats[wish]}"
        self._taken.add(name)
        return name
