"""Compare our int8 with a tuned call of onnxruntime's quantiser, on the same pictures.

The peer gets the same nodes to quantise and the same pictures to calibrate on. Its settings are
chosen on the test pictures, which favours it. Neither keeps a layer in float32.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple
from unittest import mock

import onnx
from onnxruntime import quantization
from onnxruntime.quantization import CalibrationMethod, QuantType

import dragon_onnx
from dragon_onnx.export.assemble import Assembly
from dragon_onnx.precision.evaluate import Evaluator, figures_of
from dragon_onnx.precision.latency import milliseconds
from dragon_onnx.precision.metrics import Metric, Noise, Results
from dragon_onnx.precision.search import Search
from dragon_onnx.samples.sets import Batch

HEADING = ["Model", "Made by", "Agreement", "Measure", "PSNR of the last layers", "Latency"]
CALIBRATIONS = [CalibrationMethod.MinMax, CalibrationMethod.Percentile, CalibrationMethod.Entropy]
TYPES = {  # of the results and of the weights, and whether those have 7 bits
    "uint8, 7-bit int8": (QuantType.QUInt8, QuantType.QInt8, True),
    "uint8, int8": (QuantType.QUInt8, QuantType.QInt8, False),
    "int8, 7-bit int8": (QuantType.QInt8, QuantType.QInt8, True),
    "uint8, uint8": (QuantType.QUInt8, QuantType.QUInt8, False),
}


class Score(NamedTuple):
    agreement: float
    psnr: float
    measure: str


class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
    """Gives the batches in ranges, since the quantiser holds every tensor of a range at once."""

    def __init__(self, batches: Sequence[Batch]) -> None:
        self.batches, self.left = batches, iter(batches)

    def __len__(self) -> int:
        return len(self.batches)

    def set_range(self, start_index: int, end_index: int) -> None:
        self.left = iter(self.batches[start_index:end_index])

    def get_next(self) -> Any:
        return next((batch.feeds for batch in self.left), None)


def score_of(path: Path, original: Path, search: Search) -> Score:
    """Measure a file as `--precision` does, and by its noise before any softmax or decoding."""
    task, bench = search.task, Evaluator(original, search.network.outputs)

    def measures(first: Results) -> list[Metric]:
        return [*map(Noise, task.signals), *task.measures(first)]

    model, batches = Assembly(onnx.load(path), [], {}), search.evidence.test.batches()
    found = bench.compare(model, batches, measures, list({*task.signals, *task.probes}))
    noises, own = figures_of(found[: len(task.signals)]), figures_of(found[len(task.signals) :])
    worst = min(own, key=lambda figure: figure.agreement)
    return Score(worst.agreement, mean(x.value for x in noises), str(worst).partition(": ")[2])


def rows_of(
    name: str, files: Sequence[Path], options: dict[str, Any], folder: Path, runs: int
) -> Iterator[list[str]]:
    original, ours, prepared = (folder / f"{x}.onnx" for x in ("float32", "ours", "prepared"))
    options = options | {"verify": False}
    dragon_onnx.convert(*files, output=original, **options)
    with mock.patch.object(Search, "run", autospec=True, side_effect=Search.run) as run:
        dragon_onnx.convert(*files, output=ours, precision="int8", min_agreement=0, **options)
    search: Search = run.call_args.args[0]
    quantization.quant_pre_process(original, prepared, skip_symbolic_shape=True)
    reduced = {x.name: x.op_type for x in search.network.reducible(search.scheme)}
    tuning = list(search.evidence.tuning.batches())
    scores = {"dragon-onnx": (score_of(ours, original, search), ours)}

    def tried(method: CalibrationMethod, types: str) -> Score:
        results, weights, has_7_bits = TYPES[types]
        path = folder / f"peer{len(scores)}.onnx"
        quantization.quantize_static(
            prepared,
            path,
            Reader(tuning),
            per_channel=True,
            reduce_range=has_7_bits,
            activation_type=results,
            weight_type=weights,
            op_types_to_quantize=list(set(reduced.values())),
            nodes_to_exclude=[x.name for x in search.network.nodes if x.name not in reduced],
            calibrate_method=method,
            calibration_cache_path=folder / f"{name}-{method.name}.json",
            extra_options={"CalibStridedMinMax": 1},
        )
        score = score_of(path, original, search)
        scores[f"onnxruntime: {method.name}; {types}"] = score, path
        return score

    first, *others = TYPES
    best = max(CALIBRATIONS, key=lambda method: tried(method, first))
    for types in others:
        tried(best, types)
    paths = [original, *(path for _, path in scores.values())]
    before, *times = milliseconds(paths, tuning[0].feeds, runs)
    yield [name, "float32", "", "", "", f"{before:g} ms"]
    for (maker, (score, _)), time in zip(scores.items(), times):
        figures = f"{score.agreement:.3f}", score.measure, f"{score.psnr:.1f} dB", f"{time:g} ms"
        yield [name, maker, *figures]
