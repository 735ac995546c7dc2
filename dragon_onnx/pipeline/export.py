"""The way from a source to a verified model, which every exporting call takes."""

from __future__ import annotations

import logging
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from dragon_onnx.core.errors import plain
from dragon_onnx.core.graph import Array, Graph
from dragon_onnx.export import writer
from dragon_onnx.export.assemble import Assembly, assemble
from dragon_onnx.export.check import check
from dragon_onnx.export.optimize import optimize as optimized
from dragon_onnx.export.translate import check_opset, translate
from dragon_onnx.lowering.lower import Lowered, lower
from dragon_onnx.lowering.other_sizes import lower_at_larger_size, lower_at_smaller_size
from dragon_onnx.lowering.source import Request, Source
from dragon_onnx.verify.exported import Verification, verify_export
from dragon_onnx.verify.runtimes import DEFAULT_RUNTIME
from dragon_onnx.verify.trial import Trial, make_trials, watched

logger = logging.getLogger(__name__)


@dataclass
class Export:
    """A model that is ready to be written."""

    source: Source
    lowered: Lowered
    other_sizes: Callable[[], list[Graph]]
    exported: Graph  # after optimisation
    assembly: Assembly
    trials: list[Trial] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def warn(self, message: str) -> None:
        logger.warning("%s", plain(message))
        self.warnings.append(message)

    def sample(self) -> tuple[dict[str, Array], dict[str, Array]]:
        """Return the inputs and outputs of the native run at the first size."""
        trial, graph = self.run_natively()[0], self.lowered.graph
        inputs = {name: trial.feeds[tensor] for name, tensor in graph.inputs.items()}
        return inputs, {name: trial.expected[tensor] for name, tensor in graph.outputs.items()}

    def run_natively(self) -> list[Trial]:
        if not self.trials:
            logger.info("running the source model")
            graphs = [self.lowered.graph, *self.other_sizes()]
            self.trials = make_trials(graphs, partial(watched, exported=self.assembly.computed))
        return self.trials

    def write(self, target: Path, *, verify: bool, external: bool = False) -> Verification | None:
        """Replace the target, unless writing or verification fails."""
        if verify:
            DEFAULT_RUNTIME.check_opset(self.assembly.model.opset_import[0].version)
            check(self.assembly)
            self.run_natively()
        logger.info("writing")
        with writer.staged(self.assembly, target, external) as staged:
            if not verify:
                return None
            logger.info("verifying in onnxruntime")
            return verify_export(staged, self.assembly, self.exported, self.trials)

    def verify(self) -> Verification | None:
        """Verify a model that stays in memory."""
        with tempfile.TemporaryDirectory(prefix="dragon-onnx-") as folder:
            external = writer.needs_external_data(self.assembly)
            return self.write(Path(folder, "model.onnx"), verify=True, external=external)


def prepare(
    source: Source,
    request: Request,
    opset: int,
    *,
    optimize: bool = True,
    renamed_inputs: Mapping[str, str] | None = None,
) -> Export:
    check_opset(opset)
    logger.info("checking the layers")
    lowered = lower(source, request).checked()
    larger = lower_at_larger_size(source, request, lowered)

    def other_sizes() -> list[Graph]:
        return [x.graph for x in (larger, lower_at_smaller_size(source, request, lowered)) if x]

    logger.info("translating")
    graph = optimized(lowered.graph) if optimize else lowered.graph
    translation = translate(graph, opset, source.title)
    assembly = assemble(translation, renamed_inputs, request.free_axes)
    export = Export(source, lowered, other_sizes, graph, assembly)
    for warning in dict.fromkeys(lowered.log.warnings):
        export.warn(warning)
    return export
