"""Reduce as much of a model as agreement allows."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import ceil, floor
from pathlib import Path

import numpy as np
from onnx import NodeProto

from dragon_onnx.core import progress
from dragon_onnx.core.errors import ModelError, VerificationError, counted, quoted
from dragon_onnx.core.problems import Code
from dragon_onnx.export.assemble import Assembly
from dragon_onnx.export.writer import check
from dragon_onnx.precision import float16, int8
from dragon_onnx.precision.calibration import Statistics
from dragon_onnx.precision.evaluate import CalibrationData, Evaluator, Samples, figures_of
from dragon_onnx.precision.metrics import Metric, Noise, Results
from dragon_onnx.precision.network import Network
from dragon_onnx.precision.result import PSNR, Figure, Reduction
from dragon_onnx.precision.task import Task
from dragon_onnx.samples.sets import spread
from dragon_onnx.verify.runtimes import DEFAULT_RUNTIME, Runtime

OVERFLOWS, HURTS = "overflow", "loss of agreement"
MOST_SAMPLES_FOR_RANKING = 6

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Measurement:
    """A set of layers to keep in float32, and the resulting agreement on some samples."""

    kept: dict[str, str]
    samples: Samples
    figures: list[Figure]
    warnings: list[str]

    @property
    def agreement(self) -> float:
        return min((x.agreement for x in self.figures), default=1.0)

    @property
    def interval(self) -> list[float]:
        return [min((x.interval[end] for x in self.figures), default=1.0) for end in (0, 1)]

    def is_likely_to_reach(self, least: float) -> bool:
        """Whether it clears the goal by half its interval, a margin for the test samples."""
        has_margin = self.samples.count > 1
        return all(
            (x.agreement + x.interval[0]) / 2 >= least
            if has_margin and x.agreement < 1
            else x.agreement >= least
            for x in self.figures
        )


@dataclass(frozen=True)
class Verdict:
    test: Measurement
    search: Measurement | None = None  # of the same model

    @property
    def worst(self) -> Measurement:
        """Return the test, or the search if that was clearly worse than the test."""
        search = self.search
        if search and search.samples.count and search.interval[1] < self.test.agreement:
            return search
        return self.test

    @property
    def reached(self) -> float:
        return self.test.agreement if self.worst is self.test else self.worst.interval[1]


class Search:
    def __init__(
        self,
        precision: str,
        network: Network,
        task: Task,
        file: Path,
        evidence: CalibrationData,
        runtimes: Sequence[Runtime],
        symmetric: bool = False,
    ) -> None:
        """`file` holds the float32 network. `symmetric` is as for `int8.in_int8`."""
        self.symmetric = symmetric
        self.precision, self.evidence, self.is_int8 = precision, evidence, precision == "int8"
        self.scheme = int8.SCHEME if self.is_int8 else float16.SCHEME
        self.network, self.task, self.runtimes = network, task, runtimes
        self.bench = Evaluator(file, network.outputs)
        self.warnings: list[str] = []
        self._known_statistics: dict[Samples, dict[str, Statistics]] = {}
        self._tests: dict[tuple[Samples, tuple[str, ...]], Measurement] = {}
        self._tried: list[Measurement] = []
        self._untried = self._choices()

    def run(self, least: float, float32_size: int) -> tuple[Assembly, Reduction]:
        """Return the model that the search ends with, if it passes the test."""
        self._require_something_to_reduce()
        verdict = self._verdict(least)
        if verdict.reached < least:
            raise self._too_low(verdict, least)
        test, tuning = verdict.test, self.evidence.tuning
        self.warnings = test.warnings
        reduced = self._reduced(test.kept)
        logger.info("timing the %s model", self.precision)
        with progress.listening(None):
            [batch] = test.samples.read(test.samples.places[:1])
        return reduced, Reduction(
            self.precision,
            test.agreement,
            least,
            test.figures,
            calibration_samples=tuning.count if self.is_int8 else 0,
            test_samples=test.samples.count,
            kept_in_float32=test.kept,
            float32_size=float32_size,
            interval=test.interval,
            search_samples=tuning.count if verdict.search else 0,
            latency=self.bench.latency(reduced, batch),
        )

    def _verdict(self, least: float) -> Verdict:
        # float16 needs no calibration, so if it needs no search either, every sample can test it.
        whole = self.evidence.whole
        if not self.is_int8 and not list(self._overflowing(whole)):
            plain = self._tested({}, whole)
            if plain.agreement >= least:
                return Verdict(plain)
        chosen = next((x for x in self._attempts() if x.is_likely_to_reach(least)), None)
        chosen = chosen or max(self._tried, key=lambda x: x.agreement)
        return Verdict(self._tested(chosen.kept, self.evidence.test), chosen)

    def _attempts(self) -> Iterator[Measurement]:
        yield from self._tried
        for kept in self._untried:
            logger.info("measuring the %s model", self.precision)
            candidate = self._as_on_a_device(self.network.reducible(self.scheme, kept))
            self._tried.append(self._measured(candidate, kept, self.evidence.tuning))
            yield self._tried[-1]

    def _tested(self, kept: dict[str, str], samples: Samples) -> Measurement:
        key = samples, tuple(kept)
        if key not in self._tests:
            logger.info("testing the %s model", self.precision)
            reduced = self._reduced(kept)
            check(reduced)
            nodes = self.network.reducible(self.scheme, kept)
            rounded = reduced if self.is_int8 else self._as_on_a_device(nodes)
            test = self._measured(rounded, kept, samples)
            if not test.figures:
                raise VerificationError(
                    "nothing can be compared: for the test samples, the float32 model's outputs "
                    "are empty, NaN or random",
                    "Give samples of what the model looks for, and check --mean and --scale.",
                )
            for runtime in self.runtimes:
                if runtime is not DEFAULT_RUNTIME:
                    logger.info("testing the %s model in %s", self.precision, runtime.name)
                    more = self._measured(reduced, kept, samples, runtime)
                    test = replace(test, figures=test.figures + more.figures)
                elif not self.is_int8:
                    own = self._measured(reduced, kept, samples)
                    test = min(test, own, key=lambda x: x.agreement)
            self._tests[key] = test
        return self._tests[key]

    def _require_something_to_reduce(self) -> None:
        if self.task.is_random:
            raise ModelError(
                f"every output is random, so the {self.precision} model cannot be compared",
                "Cut the model before its random layer with --output, or leave out --precision.",
            )
        if not self.network.reducible(self.scheme):
            other = " For recurrent layers, use float16." if self.is_int8 else ""
            raise ModelError(
                f"the model has no float32 weights that {self.precision} could hold",
                f"Leave out --precision.{other}",
                Code.UNSUPPORTED_LAYER,
            )

    def _choices(self) -> Iterator[dict[str, str]]:
        """Yield more and more layers to keep in float32, up to half of those with weights."""
        network = self.network
        kept = dict.fromkeys(self._overflowing(self.evidence.tuning), OVERFLOWS)
        if not (layers := network.weighted_layers(network.reducible(self.scheme, kept))):
            raise VerificationError(
                f"every layer with weights overflows in {self.precision}: {quoted(kept)}",
                "Give real inputs with --sample, and check --mean and --scale.",
                Code.LOW_AGREEMENT,
            )
        yield kept
        most, count = min(ceil(len(layers) / 2), len(layers) - 1), 0
        ranked = self._ranked(layers) if most else []
        while count < most:
            count = min(max(count + 1, floor(count * 1.5)), most)
            yield kept | dict.fromkeys(ranked[:count], HURTS)

    def _statistics(self, samples: Samples) -> dict[str, Statistics]:
        if samples not in self._known_statistics:
            logger.info("calibrating" if self.is_int8 else "looking for overflow")
            network, nodes = self.network, self.network.reducible(self.scheme)
            weighed = {x.input[0] for x in nodes if self.is_int8 and int8.is_affine(x)}
            found = self._known_statistics[samples] = {
                name: Statistics(by_channel=name in weighed, histogram=self.is_int8)
                for node in nodes
                for name in self._tensors(node)
                if name not in network.weights
            }
            self.bench.gather(found, samples.batches())
        return self._known_statistics[samples]

    def _tensors(self, node: NodeProto) -> list[str]:
        return [*self.network.operands(node), *self.network.floats(node.output)]

    def _overflowing(self, samples: Samples) -> Iterator[str]:
        def overflows(name: str) -> bool:
            weight = self.network.weights.get(name)
            values = (
                weight.load() if weight else np.array(self._statistics(samples)[name].extremes())
            )
            return not np.abs(values).max(initial=0) <= largest

        largest = int8.LARGEST if self.is_int8 else float16.LARGEST
        for node in self.network.reducible(self.scheme):
            if any(map(overflows, self._tensors(node))):
                yield self.network.layer_of(node)

    def _ranked(self, layers: list[str]) -> list[str]:
        """Rank the layers by the error that reducing each one alone causes, largest first."""
        logger.info("finding the layers that lose most in %s", self.precision)
        tuning = self.evidence.tuning
        with progress.listening(None):
            batches = list(tuning.read(spread(tuning.places, MOST_SAMPLES_FOR_RANKING)))
        weighted, noise = set(self.network.weighted_layers(self.network.nodes)), {}
        overflowing = set(self._overflowing(tuning))
        for layer in progress.tracked(layers, "layers"):
            nodes = self.network.reducible(self.scheme, weighted - {layer} | overflowing)
            with progress.listening(None):
                measures = self.bench.compare(
                    self._as_on_a_device(nodes), batches, self._noises, self.task.signals
                )
            noise[layer] = sum(10 ** (-x.value / 10) for x in figures_of(measures))
        return sorted(layers, key=lambda layer: -noise[layer])

    def _reduced(self, kept: dict[str, str]) -> Assembly:
        nodes = self.network.reducible(self.scheme, kept)
        if self.is_int8:
            return self._as_on_a_device(nodes)
        return float16.in_float16(self.network, nodes)

    def _as_on_a_device(self, nodes: Sequence[NodeProto]) -> Assembly:
        if self.is_int8:
            statistics = self._statistics(self.evidence.tuning)
            return int8.in_int8(self.network, nodes, statistics, symmetric=self.symmetric)
        return float16.as_on_a_device(self.network, nodes)

    def _noises(self, _: Results) -> list[Metric]:
        return [Noise(name) for name in self.task.signals]

    def _measured(
        self,
        candidate: Assembly,
        kept: dict[str, str],
        samples: Samples,
        runtime: Runtime = DEFAULT_RUNTIME,
    ) -> Measurement:
        """Measure a candidate. Classes and boxes are not compared on random inputs."""
        task, batches = self.task, samples.batches()
        if samples.is_random:
            measures = self.bench.compare(candidate, batches, self._noises, task.signals, runtime)
        else:
            measures = self.bench.compare(candidate, batches, task.measures, task.probes, runtime)
        warnings = [warning for measure in measures if (warning := measure.warning())]
        return Measurement(kept, samples, figures_of(measures, runtime), warnings)

    def _too_low(self, verdict: Verdict, least: float) -> VerificationError:
        attempt = verdict.worst
        worst = min(attempt.figures, key=lambda figure: figure.agreement)
        count, (low, high) = attempt.samples.count, worst.interval
        kind = "test sample" if attempt is verdict.test else "tuning sample"
        where = counted(count, kind) if count else "random inputs"
        kept = f", even with {quoted(attempt.kept)} in float32" if attempt.kept else ""
        advice = "Give more samples" if count else "Give real inputs with --sample"
        advice = "Try float16 or more samples" if self.is_int8 else advice
        advice += ", and check --mean and --scale."
        if count and worst.measure == PSNR and (metric := self.task.class_metric(worst.output)):
            advice += (
                f" If {worst.output!r} holds class scores, --metric {worst.output}={metric}"
                " judges by the classes alone."
            )
        return VerificationError(
            f"in {worst.runtime}, the {self.precision} model's agreement with float32 is "
            f"{_rounded_down(worst.agreement):g} on {where} ({worst}; 95% interval {low:.3f} to "
            f"{high:.3f}), below {least:g}{kept}",
            f"{advice} Or accept it: --min-agreement {self._reachable(verdict):g}",
            Code.LOW_AGREEMENT,
        )

    def _reachable(self, verdict: Verdict) -> float:
        """Return a --min-agreement that would pass. It changes the search, so it is tried first."""
        while True:
            least = _rounded_down(min(verdict.reached, verdict.worst.agreement))
            if (verdict := self._verdict(least)).reached >= least:
                return least


def _rounded_down(agreement: float) -> float:
    return floor(agreement * 1000) / 1000
