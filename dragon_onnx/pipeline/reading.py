"""The first stage: from a caller's model, weights and options to a source and a request."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from dragon_onnx.core import arguments, limits
from dragon_onnx.core.collector import without_full_collections
from dragon_onnx.core.errors import UsageError, owning_faults
from dragon_onnx.formats.checkpoints import choose_snapshot
from dragon_onnx.frontends.loading import load
from dragon_onnx.lowering import images
from dragon_onnx.lowering.source import Request, Source
from dragon_onnx.pipeline.options import ModelOptions
from dragon_onnx.pipeline.request import request_of, values_of
from dragon_onnx.usercode.plugins import load_plugins

logger = logging.getLogger(__name__)


@contextmanager
def opened(model: Any, weights: Any, options: ModelOptions) -> Iterator[tuple[Source, Request]]:
    """Read the model. The memory limit holds inside the block."""
    with owning_faults(), limits.memory_limit(options.max_memory), without_full_collections():
        request = request_of(options)
        load_plugins(options)
        logger.info("reading")
        model = (
            arguments.path(model, "the model") if isinstance(model, str | os.PathLike) else model
        )
        source = load(model, _weights(weights, options.iteration), options)
        source = replace(source, files=source.files + options.files())
        yield _with_image_steps(source, request, options), request


def _weights(weights: Any, iteration: int | None) -> Path | Mapping[str, Any] | None:
    if isinstance(weights, str | os.PathLike):
        return choose_snapshot(arguments.path(weights, "the weights"), iteration)
    if iteration is not None:
        raise UsageError("--iter needs a folder or prefix of snapshots as the weights")
    if weights is not None and not isinstance(weights, Mapping):
        raise UsageError(
            f"the weights must be a path, a workspace or a dict, not {type(weights).__name__}"
        )
    arguments.names(weights, "the keys of the weights")
    return weights


def _with_image_steps(source: Source, request: Request, options: ModelOptions) -> Source:
    if options.channels_first:
        if not source.channels_last:
            raise UsageError("--channels-first is for Keras models; the others keep their layout")
        source = images.with_channels_first(source, request)
    if not options.preprocesses:
        return source
    mean = options.mean
    if mean is not None:
        is_file = isinstance(mean, str | os.PathLike)
        mean = images.read_mean(
            arguments.path(mean, "the mean") if is_file else values_of("mean", mean)
        )
    steps = images.Preprocessing(mean, options.scale, options.swap_rb, source.channels_last)
    return steps.added_to(source, request)
