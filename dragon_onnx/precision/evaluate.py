"""Split the samples, and run the float32 model and a candidate on them side by side."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx

from dragon_onnx.export import writer
from dragon_onnx.export.assemble import Assembly
from dragon_onnx.precision.calibration import Statistics
from dragon_onnx.precision.latency import milliseconds
from dragon_onnx.precision.metrics import Metric, Results
from dragon_onnx.precision.result import Figure, Latency
from dragon_onnx.samples.sets import Batch
from dragon_onnx.verify.probe import ProbedModel
from dragon_onnx.verify.runtimes import DEFAULT_RUNTIME, Runtime

FASTER = 0.95  # of the time; a smaller gain could be noise


@dataclass(frozen=True)
class Evaluator:
    original: Path  # the float32 file, in a folder that is ours to write in
    outputs: Sequence[str]

    @contextmanager
    def _opened(
        self, path: Path, probes: Iterable[str], runtime: Runtime = DEFAULT_RUNTIME
    ) -> Iterator[Callable[[Batch], Results]]:
        inner = [onnx.ValueInfoProto(name=name) for name in probes if name not in self.outputs]
        with runtime.opened(ProbedModel(path, inner)) as run:

            def results(batch: Batch) -> Results:
                size = max((len(x) for x in batch.feeds.values() if x.ndim), default=None)
                return Results({**batch.feeds, **run(batch.feeds)}, size, batch.rows)

            yield results

    def _staged(self, candidate: Assembly) -> AbstractContextManager[Path]:
        target = self.original.with_name("candidate.onnx")
        return writer.staged(candidate, target, writer.needs_external_data(candidate))

    def gather(self, statistics: Mapping[str, Statistics], batches: Iterable[Batch]) -> None:
        """Add the float32 model's tensors of those names to their statistics."""
        with self._opened(self.original, statistics) as run, np.errstate(all="ignore"):
            for results in map(run, batches):
                for name, own in statistics.items():
                    own.add(results.tensors[name])

    def latency(self, candidate: Assembly, batch: Batch) -> Latency:
        with self._staged(candidate) as path:
            before, after = milliseconds([self.original, path], batch.feeds)
        return Latency(before, after, is_faster=after < FASTER * before)

    def compare(
        self,
        candidate: Assembly,
        batches: Iterable[Batch],
        choose: Callable[[Results], list[Metric]],
        probes: Sequence[str],
        runtime: Runtime = DEFAULT_RUNTIME,
    ) -> list[Metric]:
        """Return the measures that were chosen for the first batch, with every batch added."""
        measures = None
        with (
            self._staged(candidate) as path,
            self._opened(self.original, probes) as original,
            self._opened(path, probes, runtime) as reduced,
            np.errstate(all="ignore"),
        ):
            for batch in batches:
                expected, actual = original(batch), reduced(batch)
                measures = choose(expected) if measures is None else measures
                for measure in measures:
                    measure.add(expected, actual)
        return measures or []


def figures_of(measures: Iterable[Metric], runtime: Runtime = DEFAULT_RUNTIME) -> list[Figure]:
    return [replace(x, runtime=runtime.name) for measure in measures for x in measure.figures()]


Reader = Callable[[Sequence[int]], Iterable[Batch]]  # of the samples at those places


@dataclass(frozen=True)
class Samples:
    """Inputs to run the model on. Random ones have no class and no boxes."""

    places: range
    read: Reader
    is_random: bool

    def batches(self) -> Iterable[Batch]:
        return self.read(self.places)

    @property
    def count(self) -> int:
        """The number of the user's own samples."""
        return 0 if self.is_random else len(self.places)


@dataclass(frozen=True)
class CalibrationData:
    whole: Samples
    tuning: Samples  # for calibration, and for the search for layers to keep in float32
    test: Samples  # for the figures and the verdict, and nothing else


def split_samples(whole: Samples, shuffled: Callable[[Batch], Batch]) -> CalibrationData:
    """Split into search and test samples. With fewer than two, the search gets shuffled values."""
    if whole.count < 2:
        noise = Samples(whole.places, lambda places: map(shuffled, whole.read(places)), True)
        return CalibrationData(whole, noise, whole)
    # Alternate samples, since a folder's names often sort by class or by time.
    tuning, test = (replace(whole, places=whole.places[first::2]) for first in (0, 1))
    return CalibrationData(whole, tuning, test)
