"""Corrupt every translator, and count what the default verification catches.

A mutant counts if it runs, and its outputs differ from the sound export's on the case's recorded
inputs, as they are, negated or scaled. That test shares nothing with verification.
"""

from __future__ import annotations

import argparse
import contextlib
import logging
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import onnx

import dragon_onnx
from benchmarks.mutants import MUTATIONS, corrupted, name_of
from dragon_onnx.cli import build_parser, flags
from dragon_onnx.core.operator import Operator
from dragon_onnx.export import translate
from tests.conformance import recorded
from tests.support.operators import run_onnx

CASES = Path(__file__).parents[1] / "tests" / "conformance"
FACTORS = (1, -1, 0.01, 10, -10, 300, -300)
VISIBLE = 1e-3  # as a share of the largest value


class Case:
    def __init__(self, folder: Path, scratch: Path) -> None:
        self.name, self.files = (
            f"{folder.parent.name}/{folder.name}",
            recorded.model_files(folder, scratch),
        )
        words = [
            x.replace("{case}", str(folder)) for x in recorded.read_spec(folder).get("args", [])
        ]
        self.options = flags.options_from(
            build_parser().parse_args(["convert", "m", "-o", "o", *words])
        )
        self.inputs = [inputs for inputs, _ in recorded.read_runs(folder)]
        self.operators: dict[str, Operator] = {}
        right = translate.get_nodes_def

        def noting(node: Any, builder: Any) -> Any:
            if (nodes := right(node, builder)) not in ([], [None]) and not node.op.random:
                self.operators[name_of(node.op)] = node.op
            return nodes

        with patch.object(translate, "get_nodes_def", noting):
            self.sound = self.convert(verify=False)

    def convert(self, *, verify: bool) -> onnx.ModelProto:
        model = dragon_onnx.convert(*self.files, verify=verify, **self.options).model
        assert model is not None
        return model

    def shows_as_wrong(self, mutant: onnx.ModelProto) -> bool:
        for feeds in self._feeds():
            try:
                pairs = zip(*(run_onnx(x, **feeds) for x in (self.sound, mutant)))
            except Exception:
                continue  # such an input suits neither, or the mutant fails loudly
            if any(_differ(*pair) for pair in pairs):
                return True
        return False

    def _feeds(self) -> Iterator[dict[str, Any]]:
        for factor in FACTORS:
            for inputs in self.inputs:
                arrays = {info.name: inputs[info.name] for info in self.sound.graph.input}
                yield {
                    name: np.asarray(x * factor, x.dtype) if x.dtype.kind == "f" else x
                    for name, x in arrays.items()
                }


def _differ(right: Any, other: Any) -> bool:
    if right.shape != other.shape:
        return True
    share = VISIBLE * (30 if right.dtype == np.float16 else 1)
    known = np.abs(right.astype(float)) < 1e30
    right, other = right[known].astype(float), other[known].astype(float)
    visible = share * np.abs(right).max(initial=1e-3)
    return not (np.abs(right - other) <= visible).all()


def outcome(case: Case, op: Operator, mutation: str) -> str:
    with corrupted(op, MUTATIONS[mutation]) as applied:
        try:
            mutant = case.convert(verify=False)
        except dragon_onnx.Error:
            return "invalid"
        if not any(applied) or not case.shows_as_wrong(mutant):
            return "harmless or invalid"
        try:
            case.convert(verify=True)
        except dragon_onnx.VerificationError:
            return "caught"
    return "missed"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.mutation", description=__doc__)
    parser.add_argument("--cases", type=int, default=4, help="for each translator (default: 4)")
    parser.add_argument(
        "--only", action="append", metavar="TRANSLATOR", help='such as Relu, or "Apply Exp"'
    )
    parser.add_argument("--folder", type=Path, default=CASES, help="where the cases are")
    parser.add_argument(
        "--as-if-costly", action="store_true", help="give the whole model no run on large values"
    )
    arguments = parser.parse_args()
    logging.disable()
    np.seterr(all="ignore")
    counts: Counter[str] = Counter()
    users: dict[str, list[Case]] = {}
    with contextlib.ExitStack() as stack:
        if arguments.as_if_costly:
            stack.enter_context(patch("dragon_onnx.pipeline.export.is_heavy", lambda graph: True))
        for spec in sorted(arguments.folder.rglob("case.json")):
            if not {"refuse", "or_refuse"} & recorded.read_spec(spec.parent).keys():
                case = Case(spec.parent, Path(stack.enter_context(tempfile.TemporaryDirectory())))
                for name in case.operators:
                    users.setdefault(name, []).append(case)
        names = arguments.only or sorted(users)
        for name in names:
            spread = np.linspace(0, len(users[name]) - 1, arguments.cases).round().astype(int)
            for case in (users[name][position] for position in np.unique(spread)):
                for mutation in MUTATIONS:
                    counts[found := outcome(case, case.operators[name], mutation)] += 1
                    if found == "missed":
                        print(f"missed: {name}, {mutation}, in {case.name}", flush=True)
    wrong = counts["caught"] + counts["missed"]
    print(
        f"{len(names)} translators, {counts.total()} mutants, {wrong} that run and are wrong: "
        f"{counts['caught']} caught ({counts['caught'] / max(wrong, 1):.1%})"
    )


if __name__ == "__main__":
    main()
