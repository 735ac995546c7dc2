"""The options that a Caffe model takes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from dragon_onnx.core import arguments
from dragon_onnx.core.options import Group, listed, single
from dragon_onnx.lowering.options import (
    DetectorOptions,
    PythonLayerOptions,
    fork_option,
)

if TYPE_CHECKING:
    from dragon_onnx.frontends.caffe.fork import Fork


def _fork(name: Any, what: str) -> Fork:
    from dragon_onnx.frontends.caffe.fork import Fork
    from dragon_onnx.frontends.caffe.forks import fork_named

    return name if isinstance(name, Fork) else fork_named(arguments.text(name, what))


@dataclass(frozen=True, eq=False)
class CaffeOptions(PythonLayerOptions, DetectorOptions):
    fork: Fork | None = fork_option(_fork)
    batch_norm: str | None = single(
        Group.READING,
        "--batch-norm",
        "stored|batch",
        "The statistics for a [Caffe BatchNorm in training "
        "mode](caffe.md#batchnorm-in-training-mode): `stored`, or each `batch`'s own",
        check=arguments.one_of("stored", "batch"),
    )
    stages: Sequence[str] = listed(
        Group.PART,
        "--stage",
        "NAME",
        "A stage that [Caffe's](caffe.md) include and exclude rules are tested against",
    )
    level: int | None = single(
        Group.PART,
        "--level",
        "N",
        "The level for those rules; 0 by default",
        int,
        arguments.whole_number,
    )


OPTIONS = CaffeOptions
