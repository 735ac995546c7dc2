"""Infer a model's task from its last operators and its results, and choose its metrics."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from math import log, prod

import numpy as np

from dragon_onnx.core.errors import UsageError, did_you_mean
from dragon_onnx.core.graph import Array, Graph, Node, Tensor, ancestors
from dragon_onnx.export.assemble import Assembly
from dragon_onnx.ops.activation import Softmax
from dragon_onnx.ops.detection.by_class import BoxRows
from dragon_onnx.ops.detection.proposals import SelectProposals
from dragon_onnx.ops.detection.results import PadRows, Selection, SortRows
from dragon_onnx.ops.elementwise import Apply
from dragon_onnx.precision import boxes, metrics
from dragon_onnx.precision.boxes import MatchedBoxes, MatchedPriors
from dragon_onnx.precision.metrics import Labels, Metric, Noise, Results
from dragon_onnx.precision.result import LABELS, PIXEL_LABELS, TOP_1
from dragon_onnx.verify.test_case import random_outputs

_ROWS = (Selection, SortRows, PadRows)


class Task:
    def __init__(
        self,
        graph: Graph,
        assembly: Assembly,
        weighted: Collection[str],
        metrics: Mapping[str, str],
        channels_last: bool,
    ) -> None:
        """`weighted` names the layers that have weights, and `channels_last` is of the outputs.

        `metrics` are the user's choices, by output. The one under "" is for all others but boxes.
        """
        if unknown := sorted(metrics.keys() - {"", *graph.outputs}):
            raise UsageError(
                f"--metric names {unknown[0]!r}, which is no output",
                did_you_mean(unknown[0], graph.outputs),
            )
        self._metrics, self._channels_last = metrics, channels_last
        self._graph, self._computed, self._weighted = graph, assembly.computed, weighted
        random = random_outputs(graph)
        self.is_random = len(random) == len(graph.outputs)
        self._outputs = {
            k: x for k, x in graph.outputs.items() if k not in random and not x.constant
        }
        proposals = [x.outputs[0] for x in graph.nodes if isinstance(x.op, SelectProposals)]
        self._regions = proposals[0] if proposals else None
        # The results that vary smoothly with earlier layers, which are ranked by them.
        self.signals = list(dict.fromkeys(self._signals()))
        self.probes = [self._name(self._regions)] if self._regions else []

    def measures(self, first: Results) -> list[Metric]:
        """Choose the metrics, given the float32 model's results for one batch."""
        left = {name: first[name] for name in self._outputs}
        named = {name: left.pop(name) for name in self._outputs if name in self._metrics}
        found: list[Metric] = []
        for name in list(left):
            if (node := _maker(self._outputs[name])) and isinstance(node.op, _ROWS):
                found.append(MatchedBoxes(name, boxes.from_rows(name)))
                del left[name]
        found += self._box_rows(left) + self._two_stages(left)
        found += _candidates(left, [k for k in left if self._is_squashed(self._outputs[k])])
        for name, x in (named | left).items():
            if x.size:
                metric = self._metrics.get(name) or self._metrics.get("")
                found += [self._asked(name, x, metric)] if metric else self._suited(name, x)
        return found

    def class_metric(self, name: str) -> str | None:
        """Return the `--metric` that would suit an output, if it holds class scores."""
        tensor = self._outputs.get(name)
        if tensor is None or tensor.rank < 2 or self._metrics.keys() & {name, ""}:
            return None
        has_one_class = tensor.shape[self._channel_axis(tensor.shape)] == 1
        return LABELS if has_one_class or _is_sigmoid(_maker(tensor)) else TOP_1

    def _name(self, tensor: Tensor) -> str:
        own = (name for name, x in self._graph.outputs.items() if x is tensor)
        return next(own, None) or self._computed[tensor.name].name

    def _follows_regions(self, tensor: Tensor) -> bool:
        return self._regions is not None and self._regions.producer in ancestors([tensor])

    def _has_weights(self, x: Tensor) -> bool:
        origin = x.producer.origin if x.producer else None
        return origin is not None and origin.name in self._weighted

    def _is_squashed(self, tensor: Tensor) -> bool:
        """Whether a softmax or a sigmoid lies between it and the last weights."""
        last = ancestors([tensor], lambda x: self._has_weights(x) and not _squashes(_maker(x)))
        return any(map(_squashes, last))

    def _signals(self) -> Iterator[str]:
        for output in self._outputs.values():
            choices = [node for node in ancestors([output], self._has_weights) if node.op.discrete]
            if self._regions and self._regions.producer and self._follows_regions(output):
                choices = [self._regions.producer]
            for x in choices[0].inputs if choices else [output]:
                while x.producer and (x.producer.op.saturates or x.producer.op.keeps_order):
                    x = x.producer.inputs[0]
                if x.dtype.kind == "f" and x.name in self._computed:
                    yield self._name(x)

    def _box_rows(self, left: dict[str, Array]) -> list[Metric]:
        """Take out a detector's heads. Those with as many classes are measured together."""
        heads: dict[int, list[str]] = {}
        for name in list(left):
            if (node := _maker(self._outputs[name])) and isinstance(node.op, BoxRows):
                heads.setdefault(left.pop(name).shape[-1], []).append(name)
        return [MatchedBoxes(names[0], boxes.from_box_rows(names)) for names in heads.values()]

    def _two_stages(self, left: dict[str, Array]) -> list[Metric]:
        """Take out the per-region outputs of a two-stage detector, whose rows may be reordered."""
        names = [name for name in left if self._follows_regions(self._outputs[name])]
        if self._regions is None or not names:
            return []
        own, regions = {name: left.pop(name) for name in names}, self._name(self._regions)
        scores = next((name for name, x in own.items() if _class_axis(x) == 1), None)
        if scores is None:
            return [MatchedBoxes(regions, boxes.from_proposals(regions))]
        offsets = next((name for name, x in own.items() if x.size == 4 * own[scores].size), None)
        return [MatchedBoxes(scores, boxes.from_regions(regions, scores, offsets))]

    def _suited(self, name: str, x: Array) -> list[Metric]:
        """Choose an output's metric. Only its last operator, not its size, can indicate classes."""
        node = _maker(self._outputs[name])
        if _are_labels(x, node):
            is_map = sum(size > 1 for size in x.shape[1:]) > 1
            return [Labels(name, PIXEL_LABELS if is_map else TOP_1, np.equal)]
        if node and isinstance(node.op, Softmax):
            axis = _class_axis(np.exp(x) if node.op.log else x)
            return [Noise(name) if axis is None else _best_class(name, x, axis)]
        # A sigmoid may also end a regression, an image or a mask that is nearly all background.
        # Comparing sides of 0.5 would miss their errors.
        is_mask = x.ndim > 3 and 1 in (x.shape[1], x.shape[-1])
        if _is_sigmoid(node) and (is_mask or _is_vector(x.shape)):
            return [_sides(name, x, 0.5), Noise(name)]
        return [Noise(name)]

    def _asked(self, name: str, x: Array, metric: str) -> Metric:
        if metric not in (TOP_1, LABELS):
            return Noise(name)
        node = _maker(self._outputs[name])
        if _are_labels(x, node):
            return self._suited(name, x)[0]
        if metric == LABELS:
            if node and isinstance(node.op, Softmax) and node.op.log:
                return _sides(name, x, log(0.5))
            return metrics.YesOrNo(_sides(name, x, 0.5), _sides(name, x, 0))
        axis = _class_axis(x) or self._channel_axis(x.shape)
        if x.ndim < 2 or x.shape[axis] < 2:
            raise UsageError(
                f"top-1 needs several classes, but the output {name!r} is {list(x.shape)}",
                f"For it, give --metric {name}=labels or --metric {name}=psnr",
            )
        return _best_class(name, x, axis)

    def _channel_axis(self, shape: Sequence[int]) -> int:
        return len(shape) - 1 if self._channels_last and not _is_vector(shape) else 1


def _are_labels(x: Array, maker: Node | None) -> bool:
    """Whether the values are class labels. Some frameworks' ArgMax gives them as floats."""
    return x.dtype.kind != "f" or bool(maker and maker.op.discrete and (x == np.round(x)).all())


def _is_vector(shape: Sequence[int]) -> bool:
    return len(shape) > 1 and prod(map(int, shape[2:])) == 1


def _best_class(name: str, x: Array, axis: int) -> Metric:
    if _is_vector(x.shape):
        return metrics.BestClass(name)
    kind = PIXEL_LABELS if x.ndim > 3 else TOP_1
    return Labels(name, kind, partial(metrics.same_best, axis=axis))


def _sides(name: str, x: Array, line: float) -> Labels:
    if _is_vector(x.shape):
        kind = LABELS if x.shape[1] > 1 else TOP_1
        return Labels(name, kind, partial(metrics.same_sides, line=line))
    kind = PIXEL_LABELS if x.ndim > 3 else LABELS
    return Labels(name, kind, partial(metrics.same_side, line=line))


def _is_sigmoid(node: Node | None) -> bool:
    return node is not None and isinstance(node.op, Apply) and node.op.name == "Sigmoid"


def _squashes(node: Node | None) -> bool:
    return _is_sigmoid(node) or (node is not None and isinstance(node.op, Softmax))


def _maker(tensor: Tensor) -> Node | None:
    """Return the node that computes the values, looking through rearrangements."""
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


def _candidates(left: dict[str, Array], squashed: Sequence[str]) -> Iterator[Metric]:
    """Take out each pair of boxes, or of offsets from priors, and their scores."""

    def are_corners(x: Array) -> bool:
        return bool((x[..., 2:] >= x[..., :2]).mean() > 0.99)

    def are_scores(x: Array, of: Array) -> bool:
        fits = x.ndim == 3 and x.shape[: of.ndim - 1] == of.shape[:-1]
        return fits and x is not of and 0 <= x.min() <= x.max() <= 1

    fours = {name: x for name, x in left.items() if x.size and x.ndim > 2 and x.shape[-1] == 4}
    for name in sorted(fours, key=lambda name: not are_corners(fours[name])):
        x = fours[name]
        fitting = (k for k in squashed if k in left and name in left and are_scores(left[k], x))
        scores = next(fitting, None)
        if scores is not None and (are_corners(x) or x.ndim == 3):
            del left[name], left[scores]
            decoded = MatchedBoxes(name, boxes.from_candidates(name, scores))
            yield decoded if are_corners(x) else MatchedPriors(name, scores)
