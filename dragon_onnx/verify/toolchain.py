"""Run a target's own converter on a file, in another process, and compare its numbers."""

from __future__ import annotations

import inspect
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import inf
from pathlib import Path
from typing import Any

import numpy as np

from dragon_onnx.core.errors import UsageError, VerificationError, located
from dragon_onnx.core.graph import Array
from dragon_onnx.core.problems import Code
from dragon_onnx.export.targets.base import RunData, Target, Toolchain
from dragon_onnx.export.tensor_map import TensorMap
from dragon_onnx.recorder import process
from dragon_onnx.verify import toolchain_script
from dragon_onnx.verify.rounding import Judgement, RoundingJudge, Verdict
from dragon_onnx.verify.test_case import TestCase, random_outputs

MOST_SECONDS = 3600
_UNTELLING = (Verdict.NEAR_TIE, Verdict.IMPRECISE)


@dataclass(frozen=True)
class Port:
    """An input or output of the file that a toolchain made.

    Attributes:
        name: Its name there.
        shape: Its shape there.
        dtype: Its type there.
        layout: The order of its axes, in words, if that is not the ONNX file's.
    """

    name: str
    shape: tuple[int, ...]
    dtype: str
    layout: str = ""


@dataclass(frozen=True)
class TargetResult:
    """The program that the export was made for, and how it ran there.

    Attributes:
        name: The value of `target`.
        checked_in: The program and version that ran the export; None if it was not run.
        not_run: Why it was not run, if it was not.
        max_error: The largest error there, as a fraction of an output's largest value.
        precision: The type that the program computed in.
        files: The toolchain's own files, which are kept beside the export.
        inputs: The inputs of the toolchain's file, by their names in the ONNX file.
        outputs: Its outputs, likewise.
        runs: On how many sets of inputs the toolchain's file was run.
        runs_set_aside: How many of those told nothing, as rounding alone changes their results.
    """

    name: str
    checked_in: str | None = None
    not_run: str | None = None
    max_error: float | None = None
    precision: str | None = None
    files: list[str] = field(default_factory=list)
    inputs: dict[str, Port] = field(default_factory=dict)
    outputs: dict[str, Port] = field(default_factory=dict)
    runs: int = 0
    runs_set_aside: int = 0


def verify_in_toolchain(
    target: Target, python: str, folder: Path, tensors: TensorMap, test_cases: Sequence[TestCase]
) -> TargetResult:
    """Convert the folder's model.onnx there, and raise VerificationError unless the result agrees.

    A run is set aside if rounding alone spoils it on random inputs, or flips a near-tie. Each
    output must agree in some other run, for which the random inputs are rescaled if need be.

    Raises ImportError if that interpreter lacks the toolchain.
    """
    toolchain = target.toolchain
    assert toolchain is not None
    skipped = random_outputs(test_cases[0].graph)
    outputs = {name: own for name, own in tensors.outputs.items() if own not in skipped}
    judged: dict[str, list[Judgement]] = {name: [] for name in outputs}

    def judge(some: Sequence[TestCase]) -> dict[str, Any]:
        facts, results = run_toolchain(target, python, folder, [_data_of(x, tensors) for x in some])
        for test_case, actual in zip(some, results, strict=True):
            rounding = RoundingJudge(test_case, np.dtype(toolchain.precision), toolchain.tolerance)
            is_real = all(x.sample is not None for x in test_case.feeds)
            for name, own in outputs.items():
                found = rounding.judge(test_case.graph.outputs[own], actual[name])
                if found.verdict is Verdict.WRONG:
                    raise _wrong(facts["title"], toolchain, name, found)
                if found.verdict is Verdict.IMPRECISE and is_real:
                    raise _imprecise(facts["title"], toolchain, name, found)
                judged[name].append(found)
        return facts

    def count(name: str, *verdicts: Verdict) -> int:
        return sum(x.verdict in verdicts for x in judged[name])

    facts = judge(test_cases)
    is_settled = all(count(name, Verdict.AGREES) for name in outputs)
    if not is_settled and (others := list(test_cases[0].rescaled())):
        judge(others)
    for name, found in judged.items():
        if count(name, *_UNTELLING) and not count(name, Verdict.AGREES):
            raise _not_judged(facts["title"], toolchain, name, found)
    agreeing = (x for found in judged.values() for x in found if x.verdict not in _UNTELLING)
    runs = list(zip(*judged.values()))
    return TargetResult(
        target.name,
        facts["title"],
        max_error=max((x.error for x in agreeing), default=0.0),
        precision=toolchain.precision,
        inputs=_ports(tensors.inputs, facts["inputs"]),
        outputs=_ports(tensors.outputs, facts["outputs"]),
        runs=len(runs),
        runs_set_aside=sum(any(x.verdict in _UNTELLING for x in run) for run in runs),
    )


def _differs(title: str, toolchain: Toolchain, name: str, found: Judgement) -> str:
    how = f"by {found.error:.2g} of its largest value (allowed: {toolchain.tolerance:.2g})"
    if found.error == inf:
        how = "in shape, or holds NaN or infinity"
    return f"verification failed: in {title}, the output {name!r} differs {how}"


def _wrong(title: str, toolchain: Toolchain, name: str, found: Judgement) -> VerificationError:
    return VerificationError(
        f"{_differs(title, toolchain, name, found)}. Rounding to {toolchain.precision} does not "
        "explain that, and the ONNX file itself is right",
        "Find the first layer that differs with --output, and cut the model before it.",
    )


def _imprecise(title: str, toolchain: Toolchain, name: str, found: Judgement) -> VerificationError:
    origin, precision = found.overflow.origin if found.overflow else None, toolchain.precision
    cause = f"the model needs more digits than {precision} has"
    way_round = "find the first layer that differs with --output, cut the model before it"
    if origin:
        largest = float(np.finfo(precision).max)
        cause = f"values in {origin} exceed {precision}'s largest, {largest:.5g}"
        way_round = "cut the model before that layer with --output"
    error = VerificationError(
        f"{_differs(title, toolchain, name, found)}. On your samples, {cause}",
        "Check that the samples are scaled as in training: --mean and --scale build that in. "
        f"If they are, {way_round}, and do the rest in your own code.",
    )
    return located(error, origin=origin)


def _not_judged(
    title: str, toolchain: Toolchain, name: str, judged: Sequence[Judgement]
) -> VerificationError:
    origin = next((x.overflow.origin for x in judged if x.overflow), None)
    cause = f"values in {origin} overflow" if origin else "rounding decides the result"
    error = VerificationError(
        f"the output {name!r} cannot be judged in {title}: on the inputs that were tried, {cause} "
        f"in {toolchain.precision}",
        "Give several inputs like those that the model was trained on, with --sample. "
        "--no-verify writes the ONNX file without running the toolchain.",
    )
    return located(error, origin=origin)


def _data_of(test_case: TestCase, tensors: TensorMap) -> RunData:
    graph = test_case.graph
    return (
        {name: test_case.feeds[graph.inputs[own]] for name, own in tensors.inputs.items()},
        {name: test_case.expected[graph.outputs[own]] for name, own in tensors.outputs.items()},
    )


def _ports(names: Mapping[str, str], facts: Sequence[Mapping[str, Any]]) -> dict[str, Port]:
    return {
        name: Port(x["name"], tuple(x["shape"]), x["dtype"], x["layout"])
        for name, x in zip(names, facts, strict=True)
    }


def run_toolchain(
    target: Target, python: str, folder: Path, runs: Sequence[RunData]
) -> tuple[dict[str, Any], list[dict[str, Array]]]:
    """Return the facts that the toolchain reports, and each run's results by name."""
    toolchain, outputs = target.toolchain, list(runs[0][1])
    assert toolchain is not None
    script, answer = folder / "dragon_onnx_toolchain.py", folder / "answer.json"
    parts = inspect.getsource(toolchain_script), inspect.getsource(toolchain.run)
    script.write_text("\n".join([*parts, f"main({toolchain.run.__name__})\n"]), "utf-8")
    job = {"inputs": list(runs[0][0]), "outputs": outputs, "runs": len(runs)}
    (folder / "job.json").write_text(json.dumps(job), "ascii")
    for number, (feeds, expected) in enumerate(runs):
        np.savez(folder / f"run{number}.npz", *feeds.values(), *expected.values())
    answer.unlink(missing_ok=True)
    try:
        status, words = process.run([python, str(script)], folder, MOST_SECONDS)
    except OSError as error:
        raise UsageError(f"cannot start {python}: {error.strerror}") from error
    if not answer.exists():
        what = "did not finish in an hour on" if status is None else "failed on"
        raise _failure(target, f"{what} the file", words)
    facts = json.loads(answer.read_bytes())
    if "missing" in facts:
        raise ImportError(facts["missing"])
    results = [_arrays(folder / f"results{number}.npz") for number in range(facts["runs"])]
    if [len(result) for result in results] != [len(outputs)] * len(runs):
        raise _failure(target, "did not give every output of the file", words)
    if not all((folder / f"model{suffix}").is_file() for suffix in toolchain.suffixes):
        raise _failure(target, "wrote nothing for the file", words)
    return facts, [dict(zip(outputs, result)) for result in results]


def _failure(target: Target, what: str, words: str) -> VerificationError:
    return VerificationError(
        f"{target.title} {what}, which is right in onnxruntime. Its last words: {words or 'none'}",
        "Find the layer with --output, and cut the model before it. "
        "--no-verify writes the ONNX file without running the toolchain.",
        Code.RUNTIME_FAILED,
    )


def _arrays(path: Path) -> list[Array]:
    with np.load(path) as arrays:
        return list(arrays.values())
