"""Match the tensors of any ONNX file with a source model's, by name."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from dragon_onnx.core.errors import VerificationError
from dragon_onnx.core.graph import Array, Graph, Tensor
from dragon_onnx.core.tolerance import error_of
from dragon_onnx.export import tensor_map
from dragon_onnx.export.tensor_map import MappedValue, TensorMap
from dragon_onnx.lowering.lower import Lowered
from dragon_onnx.tools.onnx_files.reader import OnnxFile
from dragon_onnx.verify.test_case import random_tensors

# What other converters append to a blob's or a layer's name.
_SUFFIXES = ("", "_input", "_Y", "_output", ":0")


def match(name: str, known: Container[str]) -> str | None:
    stems = (name.removesuffix(suffix) for suffix in _SUFFIXES)
    return next((stem for stem in stems if stem in known), None)


@dataclass(frozen=True)
class NameMatching(TensorMap):
    """A tensor map by names. `inner` is what our export recorded; other names are candidates."""

    candidates: Mapping[str, list[str]]  # for a tensor of the file, the model's that it may be

    @property
    def compared(self) -> set[str]:
        return {*self.inner, *(own for names in self.candidates.values() for own in names)}

    def probes(self, tensors: Iterable[str]) -> list[str]:
        names = dict.fromkeys([*super().probes(tensors), *self.candidates])
        return [name for name in names if name not in self.outputs]

    def find(
        self, graph: Graph, values: Mapping[str, Array], expected: Mapping[Tensor, Array]
    ) -> dict[Tensor, MappedValue]:
        numbers = {k: x for k, x in values.items() if _holds_numbers(x)}
        if others := [name for name in self.outputs if name not in numbers]:
            raise VerificationError(f"the output {others[0]!r} is not a tensor of numbers")
        found, random = dict[Tensor, MappedValue](), random_tensors(graph)
        by_name = {x.name: x for x in expected}
        for name in (name for name in self.candidates if name in numbers):
            tensors = [by_name[own] for own in self.candidates[name] if own in by_name]
            # In place, the name may stand for the random value.
            if tensors and random.isdisjoint(tensors):
                shaped = {x: _like(expected[x], numbers[name]) for x in tensors}
                # Converters disagree on which value of an in-place blob keeps its name.
                best = min(reversed(shaped), key=lambda x: error_of(expected[x], shaped[x]))
                # An inner tensor of another size only happens to have the name.
                if shaped[best].size == expected[best].size:
                    found.setdefault(best, MappedValue(name, shaped[best]))
        return found | super().find(graph, numbers, expected)


def _holds_numbers(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "biuf"


def _like(expected: Array, actual: Array) -> Array:
    """Reshape a value to the expected shape, if they differ only in axes of length 1."""
    same_axes = [n for n in expected.shape if n != 1] == [n for n in actual.shape if n != 1]
    return actual.reshape(expected.shape) if same_axes else actual


def matching_of(
    file: OnnxFile, lowered: Lowered, inputs: Mapping[str, str], outputs: Mapping[str, str]
) -> NameMatching:
    """Build the matching. `inputs` and `outputs` map the file's names to the model's."""
    names = dict.fromkeys(name for node in file.model.graph.node for name in node.output)
    recorded = tensor_map.from_metadata(file.recorded(tensor_map.METADATA_KEY))
    recorded = {own: x for own, x in recorded.items() if x.name in names}
    known = _known_names(lowered)
    stems = {name: stem for name in names if (stem := match(name, known))}
    merged = _merged_away(lowered, {*stems.values(), *recorded})
    settled = {*outputs, *(x.name for x in recorded.values())}
    candidates = {
        name: [x.name for x in _with_merged(known[stem], merged)]
        for name, stem in stems.items()
        if name not in settled
    }
    # An output that overwrites an input goes by another name.
    ends = {
        name: own if own in lowered.graph.outputs else lowered.tensors[own].name
        for name, own in outputs.items()
    }
    return NameMatching(inputs, ends, recorded, candidates)


def _known_names(lowered: Lowered) -> dict[str, list[Tensor]]:
    """Map the names of blobs, of layers and of our own tensors to what each may stand for."""
    candidates: dict[str, list[Tensor]] = {}
    for step in lowered.steps:
        for name, tensor in zip(step.writes, step.results or ()):
            for key in {name, tensor.name, step.origin.name}:
                candidates.setdefault(key, []).append(tensor)
    return candidates


def _merged_away(lowered: Lowered, named: set[str]) -> dict[Tensor, Tensor]:
    """Map a layer's input to its result, if the file names neither the layer nor the result."""
    merged = {}
    blobs = named - {step.origin.name for step in lowered.steps}  # in place, a name is both
    for step in lowered.steps:
        made = {x for node in step.nodes for x in node.outputs}
        read = {x for node in step.nodes for x in node.inputs if not x.constant} - made
        if len(read) == len(step.results or ()) == 1:
            [x], [y] = read, step.results or []
            if (
                y in made
                and not any(node.op.random for node in step.nodes)
                and x.size == y.size
                and not (step.origin.name in named or y.name in blobs)
            ):
                merged[x] = y
    return merged


def _with_merged(tensors: list[Tensor], merged: dict[Tensor, Tensor]) -> list[Tensor]:
    """Add fused layers: one node for BatchNorm and Scale may have the first layer's name."""
    x, later = tensors[-1], []
    while x in merged:
        x = merged[x]
        later.append(x)
    return later[::-1] + tensors  # the last wins a tie
