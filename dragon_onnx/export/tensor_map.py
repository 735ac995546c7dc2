"""Which tensor of an ONNX file holds each tensor of the model, and in which layout."""

from __future__ import annotations

import json
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import onnx

from dragon_onnx.core.graph import Array, Graph, Tensor

METADATA_KEY = "tensors"


class Location(NamedTuple):
    """A value is the tensor of this name, transposed by `order` if there is one."""

    name: str
    order: tuple[int, ...] = ()


# For a tensor's name, the other places that hold its value. The optimiser notes them.
Aliases = dict[str, list[Location]]


class MappedValue(NamedTuple):
    """A tensor's value in the model's own layout, and its name in the file."""

    name: str
    value: Array


@dataclass(frozen=True)
class TensorMap:
    inputs: Mapping[str, str]  # the model's names, by the file's
    outputs: Mapping[str, str]  # likewise
    inner: Mapping[str, Location]  # by the name of the model's tensor

    def probes(self, tensors: Iterable[str]) -> list[str]:
        """Return the file's tensors that must become outputs in order to read the given ones."""
        names = (self.inner[name].name for name in tensors if name in self.inner)
        return [name for name in dict.fromkeys(names) if name not in self.outputs]

    def find(
        self, graph: Graph, values: Mapping[str, Array], expected: Mapping[Tensor, Array]
    ) -> dict[Tensor, MappedValue]:
        """Map a run's results to the graph's tensors. A subclass may match by `expected`."""
        found = {}
        for tensor in (y for node in graph.nodes for y in node.outputs):
            name, order = self.inner.get(tensor.name, ("", ()))
            if name in values:
                found[tensor] = MappedValue(name, transposed(values[name], order))
        ends = self.outputs.items()
        return found | {graph.outputs[own]: MappedValue(name, values[name]) for name, own in ends}

    def restricted(self, tensors: Container[str], names: Container[str]) -> TensorMap:
        """Return the map restricted to the given names in the file."""
        inner = {own: x for own, x in self.inner.items() if own in tensors and x.name in names}
        return replace(self, inner=inner)


def transposed(value: Array, order: Sequence[int]) -> Array:
    """Transpose a value. One of another rank is left as it is, and fails the comparison."""
    return value.transpose(order) if order and len(order) == value.ndim else value


def map_of(
    graph: Graph,
    aliases: Aliases,
    written: onnx.GraphProto,
    computed: Mapping[str, onnx.ValueInfoProto],
) -> TensorMap:
    """Build the tensor map from the unoptimised `graph` and the optimiser's `aliases`."""
    known = {own: Location(info.name) for own, info in computed.items()}
    pending = [own for own in aliases if own not in known]
    # An alias mostly leads to an older tensor, so one pass settles nearly all.
    while sum(_settle(own, aliases[own], known) for own in pending):
        pending = [own for own in pending if own not in known]
    names = (y.name for node in graph.nodes for y in node.outputs)
    return TensorMap(
        {info.name: own for info, own in zip(written.input, graph.inputs)},
        {info.name: own for info, own in zip(written.output, graph.outputs)},
        {own: known[own] for own in names if own in known},
    )


def _settle(own: str, aliases: Iterable[Location], known: dict[str, Location]) -> bool:
    for other, then in aliases:
        if other in known:
            name, first = known[other]
            order = tuple(first[axis] for axis in then) if first and then else first or then
            known[own] = Location(name, () if order == tuple(sorted(order)) else order)
            return True
    return False


def to_metadata(tensors: TensorMap, results: Iterable[str]) -> str | None:
    """List the layers' results that the file holds under another name, and only once."""
    places = {own: tensors.inner[own] for own in results if own in tensors.inner}
    taken, moved = {own for own, x in places.items() if x == Location(own)}, {}
    for own, place in places.items():
        if place.name not in taken:
            taken.add(place.name)
            moved[own] = place
    return json.dumps(moved, separators=(",", ":")) if moved else None


def from_metadata(text: str | None) -> dict[str, Location]:
    """Read the map from a file's metadata. A damaged record leaves tensors uncompared."""
    try:
        places = {
            own: Location(x, tuple(order)) for own, (x, order) in json.loads(text or "{}").items()
        }
        return {
            own: x
            for own, x in places.items()
            if isinstance(x.name, str)
            and all(type(axis) is int for axis in x.order)
            and sorted(x.order) == list(range(len(x.order)))
        }
    except (ValueError, TypeError, AttributeError, RecursionError):
        return {}
