"""A model between translation and writing."""

from __future__ import annotations

import logging
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from dragon_onnx.core.errors import ModelError, plain
from dragon_onnx.core.graph import Array, Graph, Tensor
from dragon_onnx.export.assemble import Assembly
from dragon_onnx.export.targets.base import Target
from dragon_onnx.export.tensor_map import TensorMap
from dragon_onnx.lowering.flops import is_heavy
from dragon_onnx.lowering.lower import Lowered
from dragon_onnx.lowering.shape_sweep import lower_at_smaller_size
from dragon_onnx.lowering.source import Request, Source
from dragon_onnx.pipeline.feeds import on_samples, reference_run_on
from dragon_onnx.samples.sets import count_of, spread
from dragon_onnx.verify.against import Agreement
from dragon_onnx.verify.test_case import TestCase, make_test_cases, named_tensors, watched

MOST_SAMPLES_VERIFIED = 8  # their results are all held at once; `verify` takes every sample

logger = logging.getLogger(__name__)


@dataclass
class Subject:
    """A lowered model that is to be checked."""

    source: Source
    request: Request
    lowered: Lowered
    larger: Lowered | None  # the same at a larger size, if an axis is dynamic
    warnings: list[str] = field(default_factory=list, kw_only=True)
    is_silent: bool = field(default=False, kw_only=True)  # it logs no warnings
    sizes: dict[Graph, Lowered] = field(default_factory=dict, kw_only=True)  # of the test cases

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            if not self.is_silent:
                logger.warning("%s", plain(message))
            self.warnings.append(message)

    @cached_property
    def test_cases(self) -> list[TestCase]:
        return self._run(lambda graph: list(graph.outputs.values()))

    def _run(self, wanted: Callable[[Graph], list[Tensor]], once: bool = False) -> list[TestCase]:
        model = self.source, self.request, self.lowered, self.larger
        return list(reference_runs(*model, wanted, MOST_SAMPLES_VERIFIED, self.sizes, once))


@dataclass
class Export(Subject):
    optimized: Graph
    assembly: Assembly
    tensors: TensorMap
    targets: Sequence[Target] = ()  # whose forms it has
    keeps_layers: bool = False  # the test cases also hold each layer's result, if memory allows
    is_only_verified: bool = False  # nothing but its verification reads the test cases
    agreements: list[Agreement] = field(default_factory=list)  # with real numbers

    @cached_property
    def test_cases(self) -> list[TestCase]:
        """The reference runs that the export is verified against."""
        logger.info("making the reference run")
        if self.keeps_layers:
            with suppress(ModelError):
                return self._test_cases(set(self.lowered.result_names) & self.tensors.inner.keys())
        return self._test_cases(())

    def _test_cases(self, kept: Container[str]) -> list[TestCase]:
        def wanted(graph: Graph) -> list[Tensor]:
            return list(dict.fromkeys([*self.watched(graph), *named_tensors(graph, kept)]))

        # Verification gives each operator large values too, so a costly model can do without.
        return self._run(wanted, once=self.is_only_verified and is_heavy(self.lowered.graph))

    def watched(self, graph: Graph) -> list[Tensor]:
        """Return the tensors that verification compares."""
        return watched(graph, self.tensors.inner)

    def sample(self) -> tuple[dict[str, Array], dict[str, Array]]:
        """Return the inputs and outputs of the first reference run."""
        test_case, graph = self.test_cases[0], self.lowered.graph
        inputs = {name: test_case.feeds[tensor] for name, tensor in graph.inputs.items()}
        return inputs, {name: test_case.expected[tensor] for name, tensor in graph.outputs.items()}


def reference_runs(
    source: Source,
    request: Request,
    lowered: Lowered,
    larger: Lowered | None,
    wanted: Callable[[Graph], list[Tensor]],
    most_samples: int | None = None,
    sizes: dict[Graph, Lowered] | None = None,
    once: bool = False,
) -> Iterator[TestCase]:
    """Run the model at each of its sizes, and then on one further sample at a time.

    `sizes` is given the lowering that each test case's graph comes from. For `once`, see
    `make_test_cases`.
    """
    sizes = {} if sizes is None else sizes
    smaller = lower_at_smaller_size(source, request, lowered)
    test_cases = make_test_cases([x.graph for x in (lowered, larger, smaller) if x], wanted, once)
    sizes.update((x.graph, x) for x in (lowered, larger, smaller) if x)
    yield from test_cases
    places: Sequence[int] = range(count_of(request.sample_sets))
    places = places if most_samples is None else spread(places, most_samples)
    for other, feeds in on_samples(source, request, lowered, places[1:]):
        sizes[other.graph] = other
        yield reference_run_on(other.graph, feeds, wanted(other.graph), test_cases[0])
