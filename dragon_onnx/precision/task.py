"""Tell from a model's last operators and its results what it does, and so how to measure it."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from math import prod

import numpy as np

from dragon_onnx.core.graph import Array, Graph, Node, Tensor, ancestors
from dragon_onnx.export.assemble import Assembly
from dragon_onnx.ops.detection.proposals import SelectProposals
from dragon_onnx.ops.detection.results import PadRows, Selection
from dragon_onnx.precision import boxes, measures
from dragon_onnx.precision.boxes import MatchedBoxes, MatchedPriors
from dragon_onnx.precision.measures import Labels, Measure, Noise, Results
from dragon_onnx.precision.result import LABELS, PIXEL_LABELS, TOP_1
from dragon_onnx.verify.trial import random_outputs

EMBEDDING_SIZES = {2**n for n in range(6, 14)}


class Task:
    def __init__(self, graph: Graph, assembly: Assembly, weighted: Collection[str]) -> None:
        """`weighted` names the layers that have weights."""
        self._graph, self._computed, self._weighted = graph, assembly.computed, weighted
        random = random_outputs(graph)
        self.is_random = len(random) == len(graph.outputs)
        self._outputs = {
            k: x for k, x in graph.outputs.items() if k not in random and not x.constant
        }
        proposals = [x.outputs[0] for x in graph.nodes if isinstance(x.op, SelectProposals)]
        self._regions = proposals[0] if proposals else None
        # The results that change smoothly with the layers before them: they rank those.
        self.signals = list(dict.fromkeys(self._signals()))
        self.probes = [self._name(self._regions)] if self._regions else []

    def measures(self, first: Results) -> list[Measure]:
        """Choose by the float32 model's results for one batch."""
        found: list[Measure] = []
        left = {name: first[name] for name in self._outputs}
        for name, tensor in self._outputs.items():
            if (node := _maker(tensor)) and isinstance(node.op, Selection | PadRows):
                found.append(MatchedBoxes(name, boxes.from_rows(name)))
                del left[name]
        found += self._two_stages(left)
        found += _candidates(left)
        return found + [self._measure(name, x) for name, x in left.items() if x.size]

    def _name(self, tensor: Tensor) -> str:
        own = (name for name, x in self._graph.outputs.items() if x is tensor)
        return next(own, None) or self._computed[tensor.name].name

    def _follows_regions(self, tensor: Tensor) -> bool:
        return self._regions is not None and self._regions.producer in ancestors([tensor])

    def _signals(self) -> Iterator[str]:
        def has_weights(x: Tensor) -> bool:
            origin = x.producer.origin if x.producer else None
            return origin is not None and origin.name in self._weighted

        for output in self._outputs.values():
            choices = [node for node in ancestors([output], has_weights) if node.op.discrete]
            if self._regions and self._regions.producer and self._follows_regions(output):
                choices = [self._regions.producer]
            for x in choices[0].inputs if choices else [output]:
                while x.producer and (x.producer.op.saturates or x.producer.op.keeps_order):
                    x = x.producer.inputs[0]
                if x.dtype.kind == "f" and x.name in self._computed:
                    yield self._name(x)

    def _two_stages(self, left: dict[str, Array]) -> list[Measure]:
        """Take out the outputs that have a row for each region: the rows change places."""
        names = [name for name in left if self._follows_regions(self._outputs[name])]
        if self._regions is None or not names:
            return []
        own, regions = {name: left.pop(name) for name in names}, self._name(self._regions)
        scores = next((name for name, x in own.items() if _class_axis(x) == 1), None)
        if scores is None:
            return [MatchedBoxes(regions, boxes.from_proposals(regions))]
        offsets = next((name for name, x in own.items() if x.size == 4 * own[scores].size), None)
        return [MatchedBoxes(scores, boxes.from_regions(regions, scores, offsets))]

    def _measure(self, name: str, x: Array) -> Measure:
        node = _maker(self._outputs[name])
        is_vector = x.ndim > 1 and prod(x.shape[2:]) == 1
        is_map = x.ndim > 3 and not is_vector
        kind = PIXEL_LABELS if is_map else TOP_1
        if x.dtype.kind != "f" or (node and node.op.discrete):
            is_map = sum(size > 1 for size in x.shape[1:]) > 1
            return Labels(name, PIXEL_LABELS if is_map else TOP_1, measures.same_whole_number)
        if is_vector and _class_axis(x) == 1:
            return measures.BestClass(name)
        if (axis := _class_axis(x)) is not None:
            return Labels(name, kind, partial(measures.same_best, axis=axis))
        if node and node.op.saturates and x.min() >= 0:
            if is_vector and x.shape[1] > 1:
                return Labels(name, LABELS, measures.same_sides)
            if is_vector or (is_map and 1 in (x.shape[1], x.shape[-1])):
                return Labels(name, kind, measures.same_side)
        elif is_map and (axis := self._channel_axis(x)) is not None:
            return Labels(name, kind, partial(measures.same_best, axis=axis))
        elif is_vector and len(self._outputs) == 1 and x.shape[1] not in {1, *EMBEDDING_SIZES}:
            return measures.Scores(name)
        return Noise(name)

    def _channel_axis(self, x: Array) -> int | None:
        """Scores for each pixel have the image's size, but not an image's channels."""
        for image in self._graph.inputs.values():
            for axis in (1, image.rank - 1) if image.rank == x.ndim else ():
                own, other = (np.delete(shape, [0, axis]) for shape in (x.shape, image.shape))
                if (own == other).all() and x.shape[axis] not in (1, 3, image.shape[axis]):
                    return axis
        return None


def _maker(tensor: Tensor) -> Node | None:
    """Return the node that computes the values, which others may have moved since."""
    node = tensor.producer
    while node and node.inputs and (node.op.moves_values or node.op.keeps_order):
        if node.op.discrete:
            break
        node = node.inputs[0].producer
    return node


def _class_axis(x: Array) -> int | None:
    """Return the axis along which the values are probabilities that add up to 1."""
    axes: Sequence[int] = range(1, x.ndim) if x.size and x.min() >= 0 else ()
    return next((a for a in axes if x.shape[a] > 1 and np.allclose(x.sum(a), 1, atol=1e-3)), None)


def _candidates(left: dict[str, Array]) -> Iterator[Measure]:
    """Take out each pair of boxes, or of offsets from priors, and their scores."""

    def are_corners(x: Array) -> bool:
        return bool((x[..., 2:] >= x[..., :2]).mean() > 0.99)

    def are_scores(x: Array, of: Array) -> bool:
        fits = x.ndim == 3 and x.shape[: of.ndim - 1] == of.shape[:-1]
        return fits and x is not of and 0 <= x.min() <= x.max() <= 1

    fours = {name: x for name, x in left.items() if x.size and x.ndim > 2 and x.shape[-1] == 4}
    for name in sorted(fours, key=lambda name: not are_corners(fours[name])):
        x = fours[name]
        scores = next((k for k, y in left.items() if name in left and are_scores(y, x)), None)
        if scores is not None and (are_corners(x) or x.ndim == 3):
            del left[name], left[scores]
            decoded = MatchedBoxes(name, boxes.from_candidates(name, scores))
            yield decoded if are_corners(x) else MatchedPriors(name, scores)
