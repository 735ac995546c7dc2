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
from dragon_onnx.lowering.source import Request, Source
from dragon_onnx.verify.trial import Trial, make_trials, watched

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
        logger.info("running the source model")
        smaller = lower_at_smaller_size(self.source, self.request, self.lowered)
        graphs = [x.graph for x in (self.lowered, self.larger, smaller) if x]
        return make_trials(graphs, partial(watched, exported=self.assembly.computed))

    def sample(self) -> tuple[dict[str, Array], dict[str, Array]]:
        """Return the inputs and outputs of the first native run."""
        trial, graph = self.trials[0], self.lowered.graph
        inputs = {name: trial.feeds[tensor] for name, tensor in graph.inputs.items()}
        return inputs, {name: trial.expected[tensor] for name, tensor in graph.outputs.items()}
