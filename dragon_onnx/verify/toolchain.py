"""Run a target's own converter on a file, in another process, and compare its numbers."""

from __future__ import annotations

import inspect
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from dragon_onnx.core.errors import UsageError, VerificationError
from dragon_onnx.core.graph import Array
from dragon_onnx.core.problems import Code
from dragon_onnx.core.tolerance import error_of
from dragon_onnx.export.targets.base import RunData, Target, Toolchain
from dragon_onnx.export.tensor_map import TensorMap
from dragon_onnx.recorder import process
from dragon_onnx.verify import toolchain_script
from dragon_onnx.verify.compare import least_scale_of
from dragon_onnx.verify.test_case import TestCase, random_outputs

MOST_SECONDS = 3600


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
    """

    name: str
    checked_in: str | None = None
    not_run: str | None = None
    max_error: float | None = None
    precision: str | None = None
    files: list[str] = field(default_factory=list)
    inputs: dict[str, Port] = field(default_factory=dict)
    outputs: dict[str, Port] = field(default_factory=dict)


def verify_in_toolchain(
    target: Target, python: str, folder: Path, tensors: TensorMap, test_cases: Sequence[TestCase]
) -> TargetResult:
    """Convert the folder's model.onnx there, and raise VerificationError unless the result agrees.

    Raises ImportError if that interpreter lacks the toolchain.
    """
    toolchain = target.toolchain
    assert toolchain is not None
    runs = [_data_of(test_case, tensors) for test_case in test_cases]
    facts, results = _run(target, toolchain, python, folder, runs)
    largest, skipped = 0.0, random_outputs(test_cases[0].graph)
    for test_case, (_, expected), actual in zip(test_cases, runs, results):
        for (name, own), value in zip(tensors.outputs.items(), actual):
            if own in skipped:
                continue
            error = error_of(expected[name], value, least_scale_of(test_case.graph.outputs[own]))
            if error > toolchain.tolerance:
                raise VerificationError(
                    f"verification failed: in {facts['title']}, the output {name!r} differs by "
                    f"{error:.2g} of its largest value (allowed: {toolchain.tolerance:.2g}). "
                    "The ONNX file itself is right",
                    "Find the first layer that differs with --output, and cut the model before it.",
                )
            largest = max(largest, error)
    return TargetResult(
        target.name,
        facts["title"],
        max_error=largest,
        precision=toolchain.precision,
        inputs=_ports(tensors.inputs, facts["inputs"]),
        outputs=_ports(tensors.outputs, facts["outputs"]),
    )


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


def _run(
    target: Target, toolchain: Toolchain, python: str, folder: Path, runs: Sequence[RunData]
) -> tuple[dict[str, Any], list[list[Array]]]:
    script, answer = folder / "dragon_onnx_toolchain.py", folder / "answer.json"
    parts = inspect.getsource(toolchain_script), inspect.getsource(toolchain.run)
    script.write_text("\n".join([*parts, f"main({toolchain.run.__name__})\n"]), "utf-8")
    job = {"inputs": list(runs[0][0]), "outputs": list(runs[0][1]), "runs": len(runs)}
    (folder / "job.json").write_text(json.dumps(job), "ascii")
    for number, (feeds, expected) in enumerate(runs):
        np.savez(folder / f"run{number}.npz", *feeds.values(), *expected.values())
    answer.unlink(missing_ok=True)
    try:
        status, words = process.run([python, str(script)], folder, MOST_SECONDS)
    except OSError as error:
        raise UsageError(f"cannot start {python}: {error.strerror}") from error
    if not answer.exists():
        what = "did not finish in an hour" if status is None else "failed on the file"
        raise VerificationError(
            f"{target.title} {what}, which is right in onnxruntime. Its last words: {words}",
            "Find the layer with --output, and cut the model before it. "
            "--no-verify writes the ONNX file without running the toolchain.",
            Code.RUNTIME_FAILED,
        )
    facts = json.loads(answer.read_bytes())
    if "missing" in facts:
        raise ImportError(facts["missing"])
    return facts, [_arrays(folder / f"results{number}.npz") for number in range(len(runs))]


def _arrays(path: Path) -> list[Array]:
    with np.load(path) as arrays:
        return list(arrays.values())
