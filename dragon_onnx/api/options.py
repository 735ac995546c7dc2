"""The options that say which model is meant. Every call that reads a model takes them."""

from __future__ import annotations

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from dragon_onnx.api import arguments
from dragon_onnx.api.arguments import DynamicAxes, Values
from dragon_onnx.files import PathLike
from dragon_onnx.frontends.loading import load
from dragon_onnx.frontends.source import ReadOptions, Request, Source

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ModelOptions:
    """See `convert` for what each one means."""

    format: str | None = None
    inputs: Mapping[str, Sequence[int | str | None] | None] | None = None
    dtypes: Mapping[str, npt.DTypeLike] | None = None
    dynamic_axes: DynamicAxes | None = None
    outputs: Sequence[str] | None = None
    constants: Mapping[str, Values] | None = None
    samples: Mapping[str, Values] | None = None
    ignore_fields: Sequence[str] | None = None
    stages: Sequence[str] | None = None
    level: int | None = None
    python_path: PathLike | Sequence[PathLike] | None = None

    def read_options(self) -> ReadOptions:
        return ReadOptions(
            self.format,
            frozenset(arguments.several(self.ignore_fields)),
            arguments.several(self.stages),
            self.level,
            None if self.python_path is None else arguments.paths(self.python_path),
        )

    def request(self) -> Request:
        def each(what: str) -> Any:
            return arguments.mapping(getattr(self, what), what).items()

        return Request(
            {
                name: None if shape is None else arguments.shape_of(name, shape)
                for name, shape in each("inputs")
            },
            {name: arguments.dtype_of(name, dtype) for name, dtype in each("dtypes")},
            arguments.free_axes(self.dynamic_axes),
            list(dict.fromkeys(arguments.several(self.outputs))),
            {name: arguments.values_of(name, values) for name, values in each("constants")},
            {
                name: np.asarray(arguments.values_of(name, values))
                for name, values in each("samples")
            },
        )

    def open(self, model: Any, weights: Any) -> tuple[Source, Request]:
        request = self.request()
        logger.info("reading")
        model, weights = (
            Path(x) if isinstance(x, str | os.PathLike) else x for x in (model, weights)
        )
        return load(model, weights, self.read_options()), request
