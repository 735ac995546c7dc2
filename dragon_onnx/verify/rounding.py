"""Judge a toolchain's results by what its own precision does to the reference run."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from math import inf

import numpy as np

from dragon_onnx.core import reference
from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.graph import Array, DType, Node, Tensor
from dragon_onnx.core.tolerance import error_of, nan_share
from dragon_onnx.verify.compare import least_scale_of
from dragon_onnx.verify.test_case import TestCase, after_discrete_operators

NOISE_MARGIN = 4
MOST_FLIPPED = 0.05  # of an output's values, in a run that agrees
_RUNS, _RUNS_FOR_TIES = 4, 16  # one run in three flips a tie that the toolchain has flipped
_LEAST_STEP = 1e-6  # float32 toolchains approximate functions such as exp


class Verdict(Enum):
    AGREES = auto()
    TRIVIAL = auto()  # it agrees, but the output holds one value throughout
    NEAR_TIE = auto()  # rounding changes a ranking, a threshold or a selection
    IMPRECISE = auto()  # the precision itself loses the result
    WRONG = auto()


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    error: float  # relative to the largest expected value
    overflow: Node | None = None  # the first operator whose values exceed the precision's range


@dataclass
class _RoundedRun:
    results: dict[Tensor, Array] = field(default_factory=dict)  # none if it failed
    overflow: Node | None = None


class RoundingJudge:
    """Judges the outputs of one test case. Only a difference makes it repeat the reference run."""

    def __init__(self, test_case: TestCase, precision: DType, tolerance: float) -> None:
        self.test_case, self.precision, self.tolerance = test_case, precision, tolerance
        self._discrete = after_discrete_operators(test_case.graph)
        self._runs: list[_RoundedRun] = []

    def judge(self, output: Tensor, actual: Array) -> Judgement:
        expected, error = self.test_case.expected[output], self._error(output, actual)
        if error <= self.tolerance:
            is_flat = expected.size != 1 and (expected == expected.ravel()[:1]).all()
            is_trivial = (is_flat and not output.constant) or nan_share(expected) == 1
            return Judgement(Verdict.TRIVIAL if is_trivial else Verdict.AGREES, error)
        for run in self._rounded_runs(_RUNS):
            if output not in run.results:
                return Judgement(Verdict.IMPRECISE, error, run.overflow)
            noise = self._error(output, run.results[output])
            # Toolchains turn an overflow into NaN, infinity or the largest number, as they like.
            if run.overflow and noise > self.tolerance:
                return Judgement(Verdict.IMPRECISE, error, run.overflow)
            if output not in self._discrete and error <= self.tolerance + NOISE_MARGIN * noise:
                return Judgement(Verdict.IMPRECISE, error)
        if output in self._discrete:
            return self._judge_ties(output, actual, error)
        return Judgement(Verdict.WRONG, error)

    def _judge_ties(self, output: Tensor, actual: Array, error: float) -> Judgement:
        """Allow the values that rounding flips, or a few others if it flips about as many."""
        flipped, error_of_rest = self._differing(output, actual)
        unsure, verdict = np.zeros_like(flipped), Verdict.WRONG
        for run in self._rounded_runs(_RUNS_FOR_TIES):
            noise, _ = self._differing(output, run.results.get(output))
            unsure = unsure | noise
            is_as_many = flipped.mean() <= NOISE_MARGIN * noise.mean()
            most = 0.5 if unsure[flipped].all() else MOST_FLIPPED if is_as_many else 0
            if flipped.mean() <= most:
                return Judgement(Verdict.AGREES, error_of_rest)
            if is_as_many:
                verdict = Verdict.IMPRECISE if self._loses_digits(run) else Verdict.NEAR_TIE
        return Judgement(verdict, error)

    def _error(self, tensor: Tensor, actual: Array) -> float:
        return error_of(self.test_case.expected[tensor], actual, least_scale_of(tensor))

    def _differing(self, output: Tensor, actual: Array | None) -> tuple[Array, float]:
        """Return which values differ, and the largest error of the others."""
        expected = self.test_case.expected[output]
        if actual is None or expected.shape != actual.shape or not expected.size:
            is_same = actual is not None and expected.shape == actual.shape
            return np.full(max(expected.size, 1), not is_same), inf
        wide = expected.astype(np.float64)
        scale = np.abs(wide[np.isfinite(wide)]).max(initial=least_scale_of(output)) or 1
        with np.errstate(invalid="ignore"):
            errors = np.where((wide == actual) | np.isnan(wide), 0, np.abs(wide - actual) / scale)
        close = errors <= (self.tolerance if expected.dtype.kind == "f" else 0)
        return ~close.ravel(), float(errors[close].max(initial=0))

    def _loses_digits(self, run: _RoundedRun) -> bool:
        """Whether values are far off before any operator makes a decision from them."""
        smooth = (x for x in run.results if x not in self._discrete)
        return any(self._error(x, run.results[x]) > NOISE_MARGIN * self.tolerance for x in smooth)

    def _rounded_runs(self, count: int) -> Iterator[_RoundedRun]:
        for seed in range(count):
            if seed == len(self._runs):
                self._runs.append(self._rounded_run(np.random.default_rng(seed)))
            yield self._runs[seed]

    def _rounded_run(self, rng: np.random.Generator) -> _RoundedRun:
        """Repeat the reference run, with every operand and result rounded at random."""
        run, step = _RoundedRun(), max(float(np.finfo(self.precision).eps), _LEAST_STEP)

        def rounded(node: Node, x: Array, is_computed: bool) -> Array:
            if x.dtype.kind != "f":
                return x
            with np.errstate(all="ignore"):
                y = x = np.asarray(x)
                if is_computed:  # whole numbers may be indices, which stay exact
                    noise = step * (2 * rng.random(x.shape, np.float32) - 1)
                    y = np.where(x == np.rint(x), x, x * (1 + noise))
                y = y.astype(self.precision).astype(x.dtype)
                # The lowest float32 only marks an empty window or a masked score.
                if (np.isinf(y) & (np.abs(x) < np.finfo(x.dtype).max / 2)).any():
                    run.overflow = run.overflow or node
            return y

        def supervise(node: Node, kernel: reference.Kernel, inputs: list[Array]) -> list[Array]:
            is_computed = not (node.op.moves_values or node.op.discrete)
            results = kernel([rounded(node, x, is_computed) for x in inputs])
            return [rounded(node, y, is_computed) for y in results]

        try:
            run.results = reference.run(self.test_case.expected, self.test_case.feeds, supervise)
        except ModelError:  # such as an index that was rounded beyond its table
            run.results = {}
        return run
