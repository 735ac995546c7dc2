"""Run an export on the test cases, and distinguish real faults from rounding."""

from __future__ import annotations

import logging
from collections.abc import Collection, Mapping, Sequence
from contextlib import closing
from typing import NamedTuple

from dragon_onnx.core import limits
from dragon_onnx.core.errors import VerificationError, located
from dragon_onnx.core.graph import Array, Tensor
from dragon_onnx.core.sizes import show
from dragon_onnx.core.tolerance import tolerance_for
from dragon_onnx.lowering.flops import is_heavy
from dragon_onnx.verify.compare import Difference, judge, least_scale_of, replay
from dragon_onnx.verify.per_operator import FAULT_HINT
from dragon_onnx.verify.session import Session
from dragon_onnx.verify.test_case import TestCase, after_discrete_operators, random_tensors

logger = logging.getLogger(__name__)

ALL_NOISE = 0.1  # a tolerance so wide that no digit is compared
_ROUNDING_HINT = (
    "On these inputs the model amplifies rounding errors, so the export cannot be judged. "
    "Give inputs like those that it was trained on, with --sample."
)


class _Outcome(NamedTuple):
    errors: dict[Tensor, float]
    amplifies_rounding: bool = False
    failure: VerificationError | None = None  # to raise unless inputs of another scale agree


class WholeModel:
    def __init__(self, session: Session) -> None:
        self.session, self.runtime = session, session.runtime

    def errors(self, test_cases: Sequence[TestCase]) -> list[dict[Tensor, float]]:
        logger.info("verifying in %s", self.runtime.name)
        probed = dict.fromkeys(
            tensor.name for test_case in test_cases for tensor in test_case.expected
        )
        names = self.session.tensors.inner if test_cases[0].says_little() else probed
        results = self._run(test_cases, names)
        errors = [self._errors(case, actual, names) for case, actual in zip(test_cases, results)]
        if self.session.tensors.probes(names) and _needs_run_without_probes(test_cases[0]):
            self._run_without_probes(test_cases[0], results[0])
        return errors

    def _run_without_probes(self, test_case: TestCase, probed: dict[Tensor, Array]) -> None:
        """Run the file as a user does. A runtime's optimiser moves nothing past a probe."""
        [actual] = self._run([test_case], ())
        undecided = after_discrete_operators(test_case.graph) | random_tensors(test_case.graph)
        smooth = {x: y for x, y in actual.items() if x in probed and x not in undecided}
        if not all(judge(probed[x], y, least_scale_of(x)).agrees for x, y in smooth.items()):
            self._judge(test_case, smooth)

    def _errors(
        self, test_case: TestCase, actual: dict[Tensor, Array], probed: Collection[str]
    ) -> dict[Tensor, float]:
        """Return the errors. If random inputs make the model chaotic, retry at other scales."""
        outcome = self._judge(test_case, actual)
        for other in test_case.rescaled() if outcome.amplifies_rounding else ():
            again = self._judge(other, self._run([other], probed)[0])
            if not again.amplifies_rounding:
                return again.errors
        if outcome.failure is not None:
            raise outcome.failure
        return outcome.errors

    def _run(
        self, test_cases: Sequence[TestCase], probed: Collection[str]
    ) -> list[dict[Tensor, Array]]:
        results = (
            y for test_case in test_cases for node in test_case.graph.nodes for y in node.outputs
        )
        limits.check_bytes(
            sum(y.nbytes for y in results if y.name in probed), "comparing inner tensors"
        )
        with closing(self.session):
            runs = (self.session.run(test_case, probed) for test_case in test_cases)
            # One tensor of the file may hold several of the model's, not all of them wanted.
            return [
                {x: y.value for x, y in run.items() if x.name in probed or x in test_case.expected}
                for test_case, run in zip(test_cases, runs)
            ]

    def _judge(self, test_case: TestCase, actual: dict[Tensor, Array]) -> _Outcome:
        """Raise VerificationError for a difference that rounding cannot have made."""
        if actual.keys() <= test_case.expected.keys():
            plain = {
                x: judge(test_case.expected[x], y, least_scale_of(x)) for x, y in actual.items()
            }
            if all(difference.agrees for difference in plain.values()):
                return _Outcome({x: difference.error for x, difference in plain.items()})
        differences = _differences(test_case, actual)
        errors = {x: difference.error for x, difference in differences.items()}
        if all(error <= tolerance_for(x.dtype) for x, error in errors.items()):
            return _Outcome(errors)
        # Noise may explain it, but only if each operator is right when it is checked by itself.
        [each] = self._run([test_case], self.session.tensors.inner)
        failure = None
        for x, found in _differences(test_case, each).items():
            if not found.agrees:
                if not found.ill_conditioned:
                    raise self._failure(test_case, x, found, FAULT_HINT)
                failure = failure or self._failure(test_case, x, found, _ROUNDING_HINT)
        for x, found in differences.items():
            if not found.agrees:
                # With every tensor as an output, the runtime's optimiser could merge nothing.
                is_as_unmerged = judge(each[x], actual[x]).agrees
                if found.allowed >= ALL_NOISE and is_as_unmerged:
                    continue  # every layer is right, and the model's own result is only noise
                if not (found.ill_conditioned or is_as_unmerged):
                    hint = f"Each operator agrees by itself: {self.runtime.name}'s optimiser fails."
                    raise self._failure(test_case, x, found, hint)
                failure = failure or self._failure(test_case, x, found, _ROUNDING_HINT)
        is_chaotic = any(found.ill_conditioned for found in differences.values())
        return _Outcome(errors, is_chaotic or failure is not None, failure)

    def _failure(
        self, test_case: TestCase, tensor: Tensor, difference: Difference, hint: str
    ) -> VerificationError:
        origin = tensor.producer.origin if tensor.producer else None
        inputs = ", ".join(f"{x.name} {show(y.shape)}" for x, y in test_case.feeds.items())
        error = VerificationError(
            f"verification failed: the first to differ is {origin or 'an output'}. In "
            f"{self.runtime.name}, its result {tensor.name!r} differs {difference.how()}, "
            f"for the inputs {inputs}",
            hint,
        )
        return located(error, origin=origin)


def _needs_run_without_probes(test_case: TestCase) -> bool:
    """Whether probes lie within the model, not only before its last softmax, and a run is cheap."""
    graph = test_case.graph
    has_inner_probes = any(node.op.discrete or node.op.random for node in graph.nodes)
    return (has_inner_probes or test_case.says_little()) and not is_heavy(graph)


def _differences(test_case: TestCase, actual: Mapping[Tensor, Array]) -> dict[Tensor, Difference]:
    return replay(list(test_case.graph.outputs.values()), test_case.feeds, actual)
