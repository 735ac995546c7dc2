"""Convert a model to ONNX, and verify the result."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import dragon_onnx
from dragon_onnx.cli import flags
from dragon_onnx.cli.reporting import Report, listed, shape_text
from dragon_onnx.core import memory_tuning
from dragon_onnx.core.errors import counted, quoted
from dragon_onnx.core.limits import show_bytes
from dragon_onnx.pipeline.options import all_flags, as_flags

if TYPE_CHECKING:
    from dragon_onnx import Against, Comparison, Conversion, TargetResult, Verification
    from dragon_onnx.precision.result import Reduction

EXAMPLES = """\
  dragon-onnx convert deploy.prototxt weights.caffemodel -o model.onnx
  dragon-onnx convert deploy.prototxt snapshots/ -o model.onnx --dynamic data=0:batch,2,3
  dragon-onnx convert graph.metatxt weights.bin -o model.onnx --input x=1,3,224,224
  dragon-onnx convert deploy.prototxt weights.caffemodel -o model.onnx --against old/bin/python
  dragon-onnx convert model.keras -o model.onnx --channels-first
  dragon-onnx convert model.h5 -o small.onnx --precision int8 --sample image=pictures/
  dragon-onnx convert deploy.prototxt weights.caffemodel -o model.onnx --target ncnn
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_model_files(parser)
    flags.add_destination(parser)
    flags.add_report(parser)
    flags.add_flags(parser, all_flags())


def run(arguments: argparse.Namespace, report: Report) -> None:
    options = flags.options_from(arguments)
    memory_tuning.import_and_freeze("dragon_onnx.conversion")
    if arguments.report is None:
        result = dragon_onnx.convert(
            arguments.model, arguments.weights, arguments.destination, **options
        )
    else:
        from dragon_onnx.tools.report.single import convert_and_report

        paths = *flags.model_files(arguments), Path(arguments.destination)
        result = convert_and_report(*paths, options, arguments.report)
    report.result(result.as_dict(), _summary(result, arguments))


def _summary(result: Conversion, arguments: argparse.Namespace) -> Iterator[str]:
    data = f" and {result.external_data.name}" if result.external_data else ""
    figures = f"{show_bytes(result.size)}, opset {result.opset_version}"
    yield f"wrote {result.output}{data}: {figures}, {counted(result.nodes, 'node')}"
    named = {Path(word) for word in _words(list(vars(arguments).values()))}
    folders = {Path(path) for _, path in arguments.samples or ()}
    for path in result.files:
        if path not in named and path != result.weights and folders.isdisjoint(path.parents):
            yield f"  read     {path}"
    if result.weights is not None and result.weights not in named:
        yield f"  weights  {result.weights}"
    if result.reading:
        yield f"  read as  {', '.join(result.reading.values())}"
    width = max(map(len, (*result.inputs, *result.outputs)))
    for role, tensors in (("input", result.inputs), ("output", result.outputs)):
        for name, tensor in tensors.items():
            yield f"  {role:<8} {name:<{width}}  {tensor.dtype} {shape_text(tensor.shape)}"
    yield from (f"  {line}" for line in input_lines(result))
    if result.states:
        pairs = ", ".join(f"{output} as {name}" for name, output in result.states.items())
        yield f"  state    feed zeros at first, and then the last call's {pairs}"
        yield "           (if every call starts afresh, --stateless leaves these out)"
    elif arguments.stateless:
        yield "  state    none: every call starts afresh (--stateless)"
    if result.folded:
        yield f"  folded   {quoted(result.folded)}"
    yield from _verdict(result.verification)
    if result.verification and result.verification.against:
        yield from (f"  {line}" for line in against_lines(result.verification.against))
    if result.precision is not None:
        yield from _precision_lines(result.precision, result.size)
    if result.target is not None:
        yield from _target_lines(result.target)
    if arguments.report:
        yield f"  report   {arguments.report}"


def _precision_lines(reduction: Reduction, size: int) -> Iterator[str]:
    made = f"{size / reduction.float32_size:.2f} of the size of the verified float32 model"
    tested = counted(reduction.test_samples, "sample")
    if reduction.calibration_samples:
        made += f", calibrated on {counted(reduction.calibration_samples, 'sample')}"
        tested = counted(reduction.test_samples, "other sample")
    elif reduction.search_samples:
        made += f", tuned on {counted(reduction.search_samples, 'sample')}"
        tested = counted(reduction.test_samples, "other sample")
    elif not reduction.test_samples:
        tested = "random inputs; --sample gives the task's own figures"
    yield f"  {reduction.type:<8} {made}"
    least = f"at least {reduction.min_agreement:g} is needed"
    yield f"  agrees   {reduction.agreement:.3f} with float32 ({least}), on {tested}"
    low, high = reduction.interval
    yield f"           95% interval: {low:.3f} to {high:.3f}"
    several = len({figure.runtime for figure in reduction.figures}) > 1
    for figure in reduction.figures:
        where = f", in {figure.runtime}" if several else ""
        yield f"           {figure}{where}"
    kept = reduction.kept_in_float32
    for reason in dict.fromkeys(kept.values()):
        layers = ", ".join(repr(layer) for layer in kept if kept[layer] == reason)
        yield f"  kept     in float32, to avoid {reason}: {layers}"
    if latency := reduction.latency:
        times = (
            f"{latency.float32_ms:g} ms in float32, {latency.reduced_ms:g} ms in {reduction.type}"
        )
        yield f"  latency  {times} (onnxruntime, on one thread of this machine)"
        if not latency.is_faster:
            yield f"           {reduction.type} is no faster on this CPU; time it on your device"


def _target_lines(target: TargetResult) -> Iterator[str]:
    if target.not_run:
        yield f"  target   {target.name} was NOT run: {target.not_run}"
    elif target.max_error is None:
        yield f"  target   {target.name}: verified in {target.checked_in} too"
    else:
        where, error = f"{target.checked_in} ({target.precision})", f"{target.max_error:.1e}"
        yield f"  target   {target.name}: verified in {where}: max relative error {error}"
    if target.runs_set_aside:
        runs = f"{target.runs_set_aside} of {target.runs} runs"
        yield f"           {runs} set aside: {target.precision} overflows or decides a result there"
        yield "           check the inputs that you will use with --sample"
    if target.files:
        yield f"           wrote {listed(target.files)}"
    for role, ports in (("input", target.inputs), ("output", target.outputs)):
        for name, port in ports.items():
            facts = filter(None, [f"{port.dtype} {shape_text(port.shape)}", port.layout])
            yield f"           {role} {name} is {port.name}: {', '.join(facts)}"


def input_lines(result: Conversion | Comparison) -> Iterator[str]:
    """Yield the lines that describe each input's preprocessing and samples."""
    if result.built_in:
        steps = (key if x == "true" else f"{key} {x}" for key, x in result.built_in.items())
        yield f"built in {'; '.join(steps)}"
    yield from (f"samples  {name}: {info}" for name, info in result.samples.items())


def against_lines(against: Against) -> Iterator[str]:
    source = ", recorded in ".join(filter(None, [against.framework, against.file]))
    yield f"against  {source}: max relative error {against.max_error:.1e}"
    counts = {"output": len(against.outputs), "inner tensor": against.inner_tensors}
    details = " and ".join(counted(n, kind) for kind, n in counts.items() if n)
    details += f", in {counted(len(against.input_shapes), 'run')}"
    if against.not_compared:
        details += f"; not compared: {quoted(against.not_compared)}"
    yield f"         {details}"
    if against.answers:
        yield f"chose    {as_flags(against.answers)}, the reading that gives those numbers"


def _words(value: object) -> list[str]:
    if isinstance(value, list | tuple):
        return [word for item in value for word in _words(item)]
    return [value] if isinstance(value, str) else []


def _verdict(verification: Verification | None) -> Iterator[str]:
    if verification is None:
        yield "  verified no (--no-verify)"
        return
    counts = {"output": len(verification.output_errors), "inner tensor": verification.inner_tensors}
    details = [" and ".join(counted(n, kind) for kind, n in counts.items() if n)]
    if details[0]:
        error = f"max relative error {verification.max_error:.1e}"
        yield f"  verified against our reference run of the model: {error}"
    else:
        yield "  verified nothing"
    if len(verification.input_shapes) > 1:
        details[0] += f", at {len(verification.input_shapes)} input shapes"
    if len(verification.runtimes) > 1:
        details[0] += f", in {listed(verification.runtimes)}"
    if verification.operators:
        details.append(f"{counted(verification.operators, 'operator')} also tested individually")
    if verification.not_compared:
        details.append(f"random outputs are not compared: {quoted(verification.not_compared)}")
    yield f"           {'; '.join(filter(None, details))}"
