"""A model between translation and writing."""

from __future__ import annotations

import logging
from dataclasses import dataclass, field
from functools import cached_property, partial

from dragon_onnx.core.errors import plain
from dragon_onnx.core.graph import Array, Graph
from dragon_onnx.export.assemble import Assembly
from dragon_onnx.lowering.lower import Lowered
from dragon_onnx.lowering.other_sizes import lower_at_smaller_size
from dragon_onnx.lowering.sample_sets import count_of, spread
from dragon_onnx.lowering.source import Request, Source
from dragon_onnx.pipeline.samples import on_samples, trial_on
from dragon_onnx.verify.trial import Trial, make_trials, watched

MOST_SAMPLES_VERIFIED = 8  # their results are all held at once; `verify` takes every sample

logger = logging.getLogger(__name__)


@dataclass
class Export:
    source: Source
    request: Request
    lowered: Lowered
    larger: Lowered | None  # the same at a larger size, if an axis is free
    optimized: Graph
    assembly: Assembly
    warnings: list[str] = field(default_factory=list)

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            logger.warning("%s", plain(message))
            self.warnings.append(message)

    @cached_property
    def trials(self) -> list[Trial]:
        """The native runs that the export is verified against."""
        logger.info("making the reference run")
        smaller = lower_at_smaller_size(self.source, self.request, self.lowered)
        graphs = [x.graph for x in (self.lowered, self.larger, smaller) if x]
        wanted = partial(watched, exported=self.assembly.computed)
        trials = make_trials(graphs, wanted)
        places = spread(range(count_of(self.request.sample_sets)), MOST_SAMPLES_VERIFIED)
        for lowered, feeds in on_samples(self.source, self.request, self.lowered, places[1:]):
            trials.append(trial_on(lowered.graph, feeds, wanted(lowered.graph), trials[0]))
        return trials

    def sample(self) -> tuple[dict[str, Array], dict[str, Array]]:
        """Return the inputs and outputs of the first native run."""
        trial, graph = self.trials[0], self.lowered.graph
        inputs = {name: trial.feeds[tensor] for name, tensor in graph.inputs.items()}
        return inputs, {name: trial.expected[tensor] for name, tensor in graph.outputs.items()}
