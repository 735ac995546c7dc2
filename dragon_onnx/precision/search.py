"""Reduce as much of a model as agreement allows."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil, floor
from pathlib import Path

import numpy as np
from onnx import NodeProto

from dragon_onnx.core import progress
from dragon_onnx.core.errors import ModelError, VerificationError, quoted
from dragon_onnx.core.graph import Graph
from dragon_onnx.core.problems import Code
from dragon_onnx.export.assemble import Assembly
from dragon_onnx.export.check import check
from dragon_onnx.lowering.sample_sets import Batch, spread
from dragon_onnx.precision import float16, int8
from dragon_onnx.precision.bench import Bench, figures_of
from dragon_onnx.precision.measures import Measure, Noise, Results
from dragon_onnx.precision.network import Network
from dragon_onnx.precision.result import Figure, Reduction
from dragon_onnx.precision.task import Task
from dragon_onnx.verify.runtimes import DEFAULT_RUNTIME, Runtime

OVERFLOWS, HURTS = "overflow", "loss of agreement"
MOST_SAMPLES_FOR_RANKING = 6

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evidence:
    """The inputs that a reduction is made and judged on."""

    count: int
    batches: Callable[[Sequence[int]], Iterable[Batch]]  # of the samples at those places
    is_random: bool


class Search:
    def __init__(
        self, precision: str, assembly: Assembly, graph: Graph, file: Path, evidence: Evidence
    ) -> None:
        """`file` holds the assembly, which was translated from `graph`."""
        self.precision, self.evidence, self.is_int8 = precision, evidence, precision == "int8"
        self.scheme = int8.SCHEME if self.is_int8 else float16.SCHEME
        self.network = network = Network(assembly, graph)
        self.task = Task(graph, assembly, network.weighted_layers(network.nodes))
        self.bench = Bench(file, network.outputs)
        self.warnings: list[str] = []
        every = range(evidence.count)
        # Alternate samples, since a folder's names often sort by class or by time.
        self.tuning, self.test = (every[::2], every[1::2]) if self.is_int8 else (every, every)

    def run(
        self, least: float, runtimes: Sequence[Runtime], float32_size: int
    ) -> tuple[Assembly, Reduction]:
        """Return the first candidate that agrees well enough, or raise VerificationError."""
        best: tuple[list[Figure], dict[str, str]] | None = None
        for kept in self._choices():
            logger.info("measuring the %s model", self.precision)
            nodes = self.network.reducible(self.scheme, kept)
            figures = self._figures(self._as_on_a_device(nodes))
            if _lowest(figures) >= least:
                break
            if best is None or _lowest(figures) > _lowest(best[0]):
                best = figures, kept
        else:
            assert best is not None
            raise self._too_low(*best, least)
        reduced = (
            self._as_on_a_device(nodes) if self.is_int8 else float16.in_float16(self.network, nodes)
        )
        check(reduced)
        for runtime in runtimes:
            if runtime is DEFAULT_RUNTIME and self.is_int8:
                continue  # that very model was measured
            logger.info("measuring the %s model in %s", self.precision, runtime.name)
            more = self._figures(reduced, runtime)
            if _lowest(more) < least:
                raise self._too_low(more, kept, least)
            figures = (
                min(figures, more, key=_lowest) if runtime is DEFAULT_RUNTIME else figures + more
            )
        counts = len(self.tuning) * self.is_int8, len(self.test) * (not self.evidence.is_random)
        return reduced, Reduction(
            self.precision, _lowest(figures), least, figures, *counts, kept, float32_size
        )

    def _choices(self) -> Iterator[dict[str, str]]:
        """Yield more and more layers to keep in float32, up to half of those with weights."""
        network = self.network
        if self.task.is_random:
            raise ModelError(
                f"every output is random, so the {self.precision} model cannot be compared",
                "Cut the model before its random layer with --output, or leave out --precision.",
            )
        if not network.reducible(self.scheme):
            raise ModelError(
                f"the model has no float32 weights that {self.precision} could hold",
                "Leave out --precision." + " For recurrent layers, use float16." * self.is_int8,
                Code.UNSUPPORTED_LAYER,
            )
        kept = dict.fromkeys(self._overflowing(), OVERFLOWS)
        if not (layers := network.weighted_layers(network.reducible(self.scheme, kept))):
            raise VerificationError(
                f"every layer with weights overflows in {self.precision}: {quoted(kept)}",
                "Give real inputs with --sample, and check --mean and --scale.",
                Code.LOW_AGREEMENT,
            )
        yield kept
        most, count = min(ceil(len(layers) / 2), len(layers) - 1), 0
        ranked = self._ranked(layers) if most else []
        while count < most:
            count = min(max(count + 1, floor(count * 1.5)), most)
            yield kept | dict.fromkeys(ranked[:count], HURTS)

    @cached_property
    def _ranges(self) -> int8.Ranges:
        logger.info("calibrating" if self.is_int8 else "looking for overflow")
        network, nodes = self.network, self.network.reducible(self.scheme)
        tensors = dict.fromkeys(name for node in nodes for name in self._tensors(node))
        computed = [name for name in tensors if name not in network.weights]
        return self.bench.ranges(computed, self.evidence.batches(self.tuning))

    def _tensors(self, node: NodeProto) -> list[str]:
        return [*self.network.operands(node), *self.network.floats(node.output)]

    def _overflowing(self) -> Iterator[str]:
        def overflows(name: str) -> bool:
            weight = self.network.weights.get(name)
            values = weight.load() if weight else np.array(self._ranges[name])
            return not np.abs(values).max(initial=0) <= largest

        largest = int8.LARGEST if self.is_int8 else float16.LARGEST
        for node in self.network.reducible(self.scheme):
            if any(map(overflows, self._tensors(node))):
                yield self.network.layer_of(node)

    def _ranked(self, layers: list[str]) -> list[str]:
        """Reduce one layer at a time, and put first those that then disturb the results most."""
        logger.info("finding the layers that lose most in %s", self.precision)
        with progress.listening(None):
            batches = list(self.evidence.batches(spread(self.tuning, MOST_SAMPLES_FOR_RANKING)))
        weighted, noise = set(self.network.weighted_layers(self.network.nodes)), {}
        overflowing = set(self._overflowing())
        for layer in progress.tracked(layers, "layers"):
            nodes = self.network.reducible(self.scheme, weighted - {layer} | overflowing)
            with progress.listening(None):
                measures = self.bench.compare(
                    self._as_on_a_device(nodes), batches, self._noises, self.task.signals
                )
            noise[layer] = sum(10 ** (-x.value / 10) for x in figures_of(measures))
        return sorted(layers, key=lambda layer: -noise[layer])

    def _as_on_a_device(self, nodes: Sequence[NodeProto]) -> Assembly:
        if self.is_int8:
            return int8.in_int8(self.network, nodes, self._ranges)
        return float16.as_on_a_device(self.network, nodes)

    def _noises(self, _: Results) -> list[Measure]:
        return [Noise(name) for name in self.task.signals]

    def _figures(self, candidate: Assembly, runtime: Runtime = DEFAULT_RUNTIME) -> list[Figure]:
        """Random inputs have no class and no boxes, so those are not what is compared."""
        task, batches = self.task, self.evidence.batches(self.test)
        if self.evidence.is_random:
            measures = self.bench.compare(candidate, batches, self._noises, task.signals, runtime)
        else:
            measures = self.bench.compare(candidate, batches, task.measures, task.probes, runtime)
        self.warnings += filter(None, (measure.doubt() for measure in measures))
        if not (figures := figures_of(measures, runtime)):
            raise VerificationError(
                "nothing can be compared: for the test samples, the float32 model's outputs are "
                "empty, NaN or random",
                "Give samples that show what the model looks for, and check --mean and --scale.",
            )
        return figures

    def _too_low(
        self, figures: list[Figure], kept: dict[str, str], least: float
    ) -> VerificationError:
        worst = min(figures, key=lambda figure: figure.agreement)
        reached = floor(worst.agreement * 1000) / 1000
        advice = "Try float16 or more samples" if self.is_int8 else "Give real inputs with --sample"
        return VerificationError(
            f"in {worst.runtime}, the {self.precision} model's agreement with float32 is at best "
            f"{reached:g} ({worst}), below {least:g}"
            + (f", even with {quoted(kept)} in float32" if kept else ""),
            f"{advice}, and check --mean and --scale. Or accept it: --min-agreement {reached:g}",
            Code.LOW_AGREEMENT,
        )


def _lowest(figures: Sequence[Figure]) -> float:
    return min(figure.agreement for figure in figures)
