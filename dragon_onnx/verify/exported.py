"""Verify a file that we wrote against the graphs that it came from."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from dragon_onnx.core import limits
from dragon_onnx.core.closeness import tolerance_for
from dragon_onnx.core.errors import VerificationError, located
from dragon_onnx.core.graph import Array, Graph, Tensor
from dragon_onnx.core.problems import Code
from dragon_onnx.core.sizes import show
from dragon_onnx.export.assemble import Assembly
from dragon_onnx.verify.alone import FAULT_HINT, verify_alone
from dragon_onnx.verify.judge import Difference, judge, least_scale_of, replay
from dragon_onnx.verify.probe import Probed
from dragon_onnx.verify.runtimes import DEFAULT_RUNTIME, Run, Runtime
from dragon_onnx.verify.trial import Trial, random_outputs

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Verification:
    """What was compared. An error is a share of the native tensor's largest value."""

    max_error: float
    output_errors: dict[str, float]
    inner_tensors: int  # how many were compared besides the outputs
    input_shapes: list[dict[str, tuple[int, ...]]]  # one entry for each size that was run
    not_compared: list[str] = field(default_factory=list)  # outputs that are random
    operators: int = 0  # how many were also checked by themselves
    runtimes: list[str] = field(default_factory=list)  # in each of which all that was done


def verify_export(
    path: Path,
    assembly: Assembly,
    exported: Graph,
    trials: Sequence[Trial],
    runtimes: Sequence[Runtime],
) -> Verification:
    """Raise VerificationError unless the file, made of `exported`, agrees with every trial."""
    outputs: dict[str, float] = {}
    inner: dict[str, float] = {}
    skipped = random_outputs(trials[0].graph)
    results = (
        x
        for runtime in runtimes
        for x in zip(trials, _errors(_File(path, assembly, runtime), exported, trials))
    )
    for trial, errors in results:
        for name, tensor in trial.graph.outputs.items():
            if name not in skipped:
                outputs[name] = max(outputs.get(name, 0), errors.get(tensor, 0))
        for tensor in errors.keys() - set(trial.graph.outputs.values()):
            inner[tensor.name] = max(inner.get(tensor.name, 0), errors[tensor])
    operators = verify_alone(exported, assembly.model.opset_import[0].version, runtimes)
    shapes = {t.graph: {x.name: value.shape for x, value in t.feeds.items()} for t in trials}
    largest = max([0.0, *outputs.values(), *inner.values()])
    return Verification(
        largest,
        outputs,
        len(inner),
        list(shapes.values()),
        skipped,
        operators,
        [x.name for x in runtimes],
    )


@dataclass(frozen=True)
class _File:
    path: Path
    assembly: Assembly
    runtime: Runtime

    def errors(self, trials: Sequence[Trial]) -> list[dict[Tensor, float]]:
        logger.info("verifying in %s", self.runtime.name)
        probed = [tensor.name for trial in trials for tensor in trial.expected]
        results = self._run(trials, self.assembly.computed if trials[0].says_little() else probed)
        return list(map(self._judge, trials, results))

    def _run(self, trials: Sequence[Trial], probed: Iterable[str]) -> list[dict[Tensor, Array]]:
        computed = self.assembly.computed
        outputs = {output.name for output in self.assembly.model.graph.output}
        infos = (computed[name] for name in probed if name in computed)
        probes = {info.name: info for info in infos if info.name not in outputs}
        inner = (y for trial in trials for node in trial.graph.nodes for y in node.outputs)
        limits.check_bytes(
            sum(y.nbytes for y in inner if y.name in probes), "comparing inner tensors"
        )
        with self.runtime.opened(Probed(self.path, list(probes.values()))) as run:
            return [self._actual(run, trial) for trial in trials]

    def _actual(self, run: Run, trial: Trial) -> dict[Tensor, Array]:
        graph, exported = trial.graph, self.assembly.model.graph
        values = run(
            {i.name: trial.feeds[x] for i, x in zip(exported.input, graph.inputs.values())}
        )
        actual = {
            tensor: values[info.name]
            for node in graph.nodes
            for tensor in node.outputs
            if (info := self.assembly.computed.get(tensor.name)) and info.name in values
        }
        return actual | {x: values[o.name] for o, x in zip(exported.output, graph.outputs.values())}

    def _judge(self, trial: Trial, actual: dict[Tensor, Array]) -> dict[Tensor, float]:
        if actual.keys() <= trial.expected.keys():
            plain = {x: judge(trial.expected[x], y, least_scale_of(x)) for x, y in actual.items()}
            if all(difference.agrees for difference in plain.values()):
                return {x: difference.error for x, difference in plain.items()}
        differences = _differences(trial, actual)
        if any(found.error > tolerance_for(x.dtype) for x, found in differences.items()):
            # Noise may explain it, but only if each operator is right when it is checked by itself.
            [each] = self._run([trial], self.assembly.computed)
            self._require_agreement(trial, _differences(trial, each), FAULT_HINT)
            hint = (
                f"Each operator agrees by itself, so {self.runtime.name}'s optimiser is at fault."
            )
            self._require_agreement(trial, differences, hint)
        return {x: difference.error for x, difference in differences.items()}

    def _require_agreement(
        self, trial: Trial, differences: Mapping[Tensor, Difference], hint: str
    ) -> None:
        for tensor, difference in differences.items():
            if not difference.agrees:
                origin = tensor.producer.origin if tensor.producer else None
                inputs = ", ".join(f"{x.name} {show(y.shape)}" for x, y in trial.feeds.items())
                error = VerificationError(
                    f"verification failed: the first to differ is {origin or 'an output'}. In "
                    f"{self.runtime.name}, its result {tensor.name!r} differs {difference.how()}, "
                    f"for the inputs {inputs}",
                    hint,
                )
                raise located(error, origin=origin)


def _errors(file: _File, exported: Graph, trials: Sequence[Trial]) -> list[dict[Tensor, float]]:
    try:
        return file.errors(trials)
    except VerificationError as error:
        # onnxruntime's own errors name the layer; the others' often do not.
        if (
            error.problems[0].code == Code.RUNTIME_FAILED.value
            and file.runtime is not DEFAULT_RUNTIME
        ):
            verify_alone(exported, file.assembly.model.opset_import[0].version, [file.runtime])
        raise


def _differences(trial: Trial, actual: Mapping[Tensor, Array]) -> dict[Tensor, Difference]:
    return replay(list(trial.graph.outputs.values()), trial.feeds, actual)
