"""The options that say which model is meant. Every call that reads a model takes them."""

from __future__ import annotations

import logging
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from math import isfinite
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from dragon_onnx.core import limits
from dragon_onnx.core.collector import without_full_collections
from dragon_onnx.core.errors import UsageError, owning_faults
from dragon_onnx.formats.checkpoints import choose_snapshot
from dragon_onnx.formats.files import PathLike
from dragon_onnx.frontends.keras.source import KERAS
from dragon_onnx.frontends.loading import load
from dragon_onnx.interop.keras import is_keras_model, save_model
from dragon_onnx.interop.workspaces import WorkspaceWeights, is_workspace
from dragon_onnx.lowering import images
from dragon_onnx.lowering.source import ReadOptions, Request, Source
from dragon_onnx.pipeline import arguments
from dragon_onnx.pipeline.arguments import DynamicAxes, Values
from dragon_onnx.usercode.plugins import Plugins

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ModelOptions:
    """See `convert` for what each one means."""

    inputs: Mapping[str, Sequence[int | str | None] | None] | None = None
    outputs: Sequence[str] | None = None
    dynamic_axes: DynamicAxes | None = None
    dtypes: Mapping[str, npt.DTypeLike] | None = None
    constants: Mapping[str, Values] | None = None
    samples: Mapping[str, Values] | None = None
    format: str | None = None
    ignore_fields: Sequence[str] | None = None
    stages: Sequence[str] | None = None
    level: int | None = None
    stateless: bool = False
    python_path: PathLike | Sequence[PathLike] | None = None
    plugins: Sequence[Any] | None = None
    mean: Values | None = None
    scale: float | None = None
    swap_rb: bool = False
    channels_first: bool = False
    iteration: int | None = None
    max_memory: int | None = None

    def __post_init__(self) -> None:
        for what, least in (("level", None), ("iteration", 0), ("max_memory", 1)):
            if (number := getattr(self, what)) is not None:
                arguments.whole_number(number, what, least)
        scale = self.scale
        if scale is not None and not (isinstance(scale, Real) and isfinite(scale) and scale):
            raise UsageError(f"the scale must be a finite number other than 0, not {scale!r}")

    def read_options(self) -> ReadOptions:
        folders = None if self.python_path is None else arguments.paths(self.python_path)
        for folder in folders or ():
            if not folder.is_dir():
                raise UsageError(f"the Python path {folder} is not a folder")
        return ReadOptions(
            self.format,
            frozenset(arguments.names(self.ignore_fields, "ignore_fields")),
            tuple(arguments.names(self.stages, "stages")),
            self.level,
            self.stateless,
            folders,
            Plugins(arguments.several(self.plugins)).find,
        )

    def request(self) -> Request:
        def each(what: str) -> Any:
            return arguments.by_name(getattr(self, what), what).items()

        return Request(
            {
                name: None if shape is None else arguments.shape_of(name, shape)
                for name, shape in each("inputs")
            },
            {name: arguments.dtype_of(name, dtype) for name, dtype in each("dtypes")},
            arguments.free_axes(self.dynamic_axes),
            arguments.names(self.outputs, "outputs"),
            {name: arguments.values_of(name, values) for name, values in each("constants")},
            {
                name: np.asarray(arguments.values_of(name, values))
                for name, values in each("samples")
            },
        )

    @contextmanager
    def opened(self, model: Any, weights: Any) -> Iterator[tuple[Source, Request]]:
        """Read the model. The memory limit holds inside the block."""
        with ExitStack() as stack:
            stack.enter_context(owning_faults())
            stack.enter_context(limits.memory_limit(self.max_memory))
            stack.enter_context(without_full_collections())
            request = self.request()
            logger.info("reading")
            if is_keras_model(model):
                folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="dragon-onnx-"))
                source = load(
                    save_model(model, Path(folder)), self._weights(weights), self.read_options()
                )
                source = replace(source, title=f"the Keras model {model.name!r}")
            else:
                model = (
                    arguments.path(model, "the model")
                    if isinstance(model, str | os.PathLike)
                    else model
                )
                source = load(model, self._weights(weights), self.read_options())
            yield self._with_image_steps(source, request, self.other_files()), request

    def _weights(self, weights: Any) -> Path | Mapping[str, Any] | None:
        if isinstance(weights, str | os.PathLike):
            return choose_snapshot(arguments.path(weights, "the weights"), self.iteration)
        if self.iteration is not None:
            raise UsageError("--iter needs a folder or prefix of snapshots as the weights")
        if is_workspace(weights):
            return WorkspaceWeights(weights)
        if weights is not None and not isinstance(weights, Mapping):
            raise UsageError(
                f"the weights must be a path, a workspace or a dict, not {type(weights).__name__}"
            )
        arguments.names(weights, "the keys of the weights")
        return weights

    def other_files(self) -> list[Path]:
        given = [
            self.mean,
            *arguments.several(self.plugins),
            *(self.constants or {}).values(),
            *(self.samples or {}).values(),
        ]
        return [Path(value) for value in given if isinstance(value, str | os.PathLike)]

    def _with_image_steps(
        self, source: Source, request: Request, other_files: list[Path]
    ) -> Source:
        source = replace(source, files=source.files + other_files)
        if self.channels_first:
            if source.format != KERAS:
                raise UsageError(
                    "--channels-first is for Keras models; the others keep their layout"
                )
            source = images.with_channels_first(source, request)
        if self.mean is None and self.scale is None and not self.swap_rb:
            return source
        mean = self.mean
        if mean is not None:
            mean = images.read_mean(
                arguments.path(mean, "the mean")
                if isinstance(mean, str | os.PathLike)
                else arguments.values_of("mean", mean)
            )
        channels_last = source.format == KERAS and not self.channels_first
        return images.Preprocessing(mean, self.scale, self.swap_rb, channels_last).added_to(
            source, request
        )
