"""The options that a Darknet model takes."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

from dragon_onnx.core import arguments
from dragon_onnx.core.errors import UsageError
from dragon_onnx.core.options import Group, single, switch
from dragon_onnx.frontends.darknet.forks import Fork, fork_named
from dragon_onnx.lowering.options import ReadOptions, detections_option, fork_option

FORMAT = "darknet"


def _fork(name: Any, what: str) -> Fork:
    return name if isinstance(name, Fork) else fork_named(arguments.text(name, what))


def _share(value: Any, what: str) -> float:
    if not (isinstance(value, Real) and 0 <= float(value) <= 1):
        raise UsageError(f"{what} must be a number from 0 to 1, not {value!r}")
    return float(value)


@dataclass(frozen=True, eq=False)
class DarknetOptions(ReadOptions):
    fork: Fork | None = fork_option(_fork)
    detections: str | None = detections_option(None)
    score_threshold: float | None = single(
        Group.PART,
        "--score-threshold",
        "X",
        "The score that a [Darknet detection](detectors.md) must be above: 0.25, or 0.5 "
        "for pjreddie's",
        float,
        _share,
    )
    overlap_threshold: float | None = single(
        Group.PART,
        "--overlap-threshold",
        "X",
        "The overlap above which the weaker of two Darknet detections goes: 0.45",
        float,
        _share,
    )
    plain_overlap: bool = switch(
        Group.PART,
        "--plain-overlap",
        "Measure that overlap as intersection over union, whatever the cfg's `nms_kind`",
    )
    names: Path | None = single(
        Group.EXPORT,
        "--names",
        "FILE",
        "A Darknet [`.names` file](darknet.md#class-names), whose labels go into the metadata",
        check=arguments.file_path,
    )


OPTIONS = DarknetOptions
