"""Verify a file that we wrote against the graphs that it came from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from dragon_onnx.core.errors import VerificationError
from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.problems import Code
from dragon_onnx.verify.against import Against
from dragon_onnx.verify.per_operator import Translate, Work, verify_operators
from dragon_onnx.verify.runtimes import DEFAULT_RUNTIME
from dragon_onnx.verify.session import Session
from dragon_onnx.verify.test_case import TestCase, random_outputs
from dragon_onnx.verify.whole_model import WholeModel


@dataclass(frozen=True)
class Verification:
    """How well the export agreed with our reference run of the model.

    An error is the largest difference between two tensors, as a fraction of the reference's largest
    value.

    Attributes:
        max_error: The largest error that was found.
        output_errors: The error of each output, by name.
        inner_tensors: How many tensors were compared besides the outputs.
        input_shapes: The inputs' shapes, for each size that was run.
        not_compared: The outputs that depend on random operators.
        operators: How many operators were also tested individually.
        runtimes: The runtimes in which all this was checked.
        against: The comparison with real numbers, if there was one.
    """

    max_error: float
    output_errors: dict[str, float]
    inner_tensors: int
    input_shapes: list[dict[str, tuple[int, ...]]]
    not_compared: list[str] = field(default_factory=list)
    operators: int = 0
    runtimes: list[str] = field(default_factory=list)
    against: Against | None = None


def verify_export(
    sessions: Sequence[Session],
    operators: Work,
    translate: Translate,
    test_cases: Sequence[TestCase],
) -> Verification:
    """Raise VerificationError unless the file agrees on every test case, and each operator."""
    outputs: dict[str, float] = {}
    inner: dict[str, float] = {}
    skipped = random_outputs(test_cases[0].graph)
    results = (
        x
        for one in sessions
        for x in zip(test_cases, _errors(one, operators, translate, test_cases))
    )
    for test_case, errors in results:
        for name, tensor in test_case.graph.outputs.items():
            if name not in skipped:
                outputs[name] = max(outputs.get(name, 0), errors.get(tensor, 0))
        for tensor in errors.keys() - set(test_case.graph.outputs.values()):
            inner[tensor.name] = max(inner.get(tensor.name, 0), errors[tensor])
    runtimes = [session.runtime for session in sessions]
    verify_operators(operators, translate, runtimes)
    shapes = {t.graph: {x.name: value.shape for x, value in t.feeds.items()} for t in test_cases}
    largest = max([0.0, *outputs.values(), *inner.values()])
    return Verification(
        largest,
        outputs,
        len(inner),
        list(shapes.values()),
        skipped,
        len(operators),
        [x.name for x in runtimes],
    )


def _errors(
    session: Session, operators: Work, translate: Translate, test_cases: Sequence[TestCase]
) -> list[dict[Tensor, float]]:
    try:
        return WholeModel(session).errors(test_cases)
    except VerificationError as error:
        # onnxruntime's own errors name the layer; the others' often do not.
        if (
            error.problems[0].code == Code.RUNTIME_FAILED.value
            and session.runtime is not DEFAULT_RUNTIME
        ):
            verify_operators(operators, translate, [session.runtime])
        raise
