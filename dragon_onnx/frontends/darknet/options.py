"""The options that a Darknet model takes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from dragon_onnx.core import arguments
from dragon_onnx.frontends.darknet.forks import Fork, fork_named
from dragon_onnx.lowering.options import ReadOptions, fork_option


def _fork(name: Any, what: str) -> Fork:
    return name if isinstance(name, Fork) else fork_named(arguments.text(name, what))


@dataclass(frozen=True, eq=False)
class DarknetOptions(ReadOptions):
    fork: Fork | None = fork_option(_fork)


OPTIONS = DarknetOptions
