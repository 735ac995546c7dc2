"""Verify a file that we wrote against the graphs that it came from."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from dragon_onnx.errors import VerificationError
from dragon_onnx.export.assemble import Assembly, assemble
from dragon_onnx.export.translate import translate
from dragon_onnx.graph import Array, Graph, Node, Tensor, ancestors
from dragon_onnx.samples import suggest
from dragon_onnx.sizes import show
from dragon_onnx.verify.compare import Difference, error_of, replay, tolerance_for
from dragon_onnx.verify.runtime import Session, open_with_probes
from dragon_onnx.verify.trial import Trial, make_trial, random_outputs


@dataclass(frozen=True)
class Verification:
    """What was compared. An error is a share of the native tensor's largest value."""

    max_error: float
    output_errors: dict[str, float]
    inner_tensors: int  # how many were compared besides the outputs
    input_shapes: list[dict[str, tuple[int, ...]]]  # one entry for each size that was run
    not_compared: list[str] = field(default_factory=list)  # outputs that are random


def verify_export(path: Path, assembly: Assembly, trials: Sequence[Trial]) -> Verification:
    """Raise VerificationError unless the file agrees with every trial."""
    everything = any(trial.says_little() for trial in trials)
    probed = [tensor.name for trial in trials for tensor in _compared(trial, everything)]
    results = _run(path, assembly, trials, probed)
    outputs: dict[str, float] = {}
    inner: dict[str, float] = {}
    skipped = random_outputs(trials[0].graph)
    for trial, actual in zip(trials, results):
        errors = _judge(path, assembly, trial, actual)
        for name, tensor in trial.graph.outputs.items():
            if name not in skipped:
                outputs[name] = max(outputs.get(name, 0), errors.get(tensor, 0))
        for tensor in errors.keys() - set(trial.graph.outputs.values()):
            inner[tensor.name] = max(inner.get(tensor.name, 0), errors[tensor])
    for node in trials[0].idle:
        _verify_alone(node, assembly.model.opset_import[0].version)
    shapes = [{x.name: value.shape for x, value in trial.feeds.items()} for trial in trials]
    largest = max([0.0, *outputs.values(), *inner.values()])
    return Verification(largest, outputs, len(inner), shapes, skipped)


def _compared(trial: Trial, everything: bool) -> list[Tensor]:
    return (
        [x for node in trial.graph.nodes for x in node.outputs]
        if everything
        else list(trial.expected)
    )


def _run(
    path: Path, assembly: Assembly, trials: Sequence[Trial], probed: list[str]
) -> list[dict[Tensor, Array]]:
    outputs = {output.name for output in assembly.model.graph.output}
    infos = (assembly.computed[name] for name in probed if name in assembly.computed)
    probes = {info.name: info for info in infos if info.name not in outputs}
    session = open_with_probes(path, list(probes.values()))
    return [_actual(session, assembly, trial) for trial in trials]


def _actual(session: Session, assembly: Assembly, trial: Trial) -> dict[Tensor, Array]:
    graph, exported = trial.graph, assembly.model.graph
    values = session.run(
        {i.name: trial.feeds[x] for i, x in zip(exported.input, graph.inputs.values())}
    )
    actual = {
        tensor: values[info.name]
        for node in graph.nodes
        for tensor in node.outputs
        if (info := assembly.computed.get(tensor.name)) and info.name in values
    }
    return actual | {x: values[o.name] for o, x in zip(exported.output, graph.outputs.values())}


def _plain_errors(trial: Trial, actual: Mapping[Tensor, Array]) -> dict[Tensor, float] | None:
    """Return the errors against the native run, if that run covers them all and they are small."""
    if not actual.keys() <= trial.expected.keys():
        return None
    errors = {
        tensor: error_of(trial.expected[tensor], value, tensor) for tensor, value in actual.items()
    }
    return errors if all(error <= tolerance_for(x.dtype) for x, error in errors.items()) else None


def _differences(trial: Trial, actual: Mapping[Tensor, Array]) -> list[Difference]:
    return replay(list(trial.graph.outputs.values()), trial.feeds, actual)


def _judge(
    path: Path, assembly: Assembly, trial: Trial, actual: dict[Tensor, Array]
) -> dict[Tensor, float]:
    if (errors := _plain_errors(trial, actual)) is not None:
        return errors
    differences = _differences(trial, actual)
    if any(difference.error > tolerance_for(difference.tensor.dtype) for difference in differences):
        # Noise may explain it, but only if each operator is right when it is checked by itself.
        [each] = _run(path, assembly, [trial], list(assembly.computed))
        _require_agreement(trial, _differences(trial, each), None)
        hint = "Each operator agrees by itself, so onnxruntime's graph optimiser is at fault."
        _require_agreement(trial, differences, hint)
    return {difference.tensor: difference.error for difference in differences}


def _require_agreement(trial: Trial, differences: list[Difference], hint: str | None) -> None:
    first = next((difference for difference in differences if not difference.agrees), None)
    if first is None:
        return
    origin = first.tensor.producer.origin if first.tensor.producer else None
    inputs = ", ".join(f"{x.name} {show(value.shape)}" for x, value in trial.feeds.items())
    raise VerificationError(
        f"verification failed: the first to differ is {origin or 'an output'}. "
        f"Its result {first.tensor.name!r} differs {first.how()}, for the inputs {inputs}",
        hint
        or "This is a fault in dragon-onnx or onnxruntime. Try --no-optimize or another --opset.",
    )


def _verify_alone(node: Node, opset: int) -> None:
    """Give work to an operator that had none in the whole model, on inputs drawn for it."""
    inputs = [
        x if x.constant else Tensor(tuple(map(int, x.shape)), x.dtype, f"{x.name}/{position}")
        for position, x in enumerate(node.inputs)
    ]
    if node.op.free_sizes() or not (samplers := node.op.samplers(*inputs)):
        return
    for position, sampler in samplers.items():
        suggest(inputs[position], sampler)
    results = node.op.apply(*inputs)
    for result, original in zip(results, node.outputs):
        result.name = original.name
    ancestors(results)[-1].origin = node.origin
    graph = Graph(
        "alone", {x.name: x for x in inputs if not x.constant}, {x.name: x for x in results}
    )
    assembly, trial = assemble(translate(graph, opset, str(node.origin))), make_trial(graph)
    actual = _actual(Session(assembly.whole().SerializeToString()), assembly, trial)
    _require_agreement(trial, _differences(trial, actual), None)
