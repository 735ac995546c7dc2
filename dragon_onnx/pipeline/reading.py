"""The first stage: from a caller's model, weights and options to a source and a request."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from pathlib import Path
from typing import Any

from dragon_onnx.core import arguments, limits
from dragon_onnx.core.errors import UsageError, as_internal_errors
from dragon_onnx.core.graph import Array
from dragon_onnx.core.memory_tuning import without_full_collections
from dragon_onnx.formats.snapshots import choose_snapshot
from dragon_onnx.frontends.loading import load
from dragon_onnx.lowering import images, layouts
from dragon_onnx.lowering.casts import with_casts
from dragon_onnx.lowering.source import Request, Source
from dragon_onnx.pipeline.feeds import with_images_fitted, with_samples
from dragon_onnx.pipeline.options import ModelOptions
from dragon_onnx.pipeline.request import request_of, values_of

logger = logging.getLogger(__name__)

_ignored: ContextVar[set[str] | None] = ContextVar("passed_over", default=None)


@contextmanager
def ignoring_inapplicable_options() -> Iterator[set[str]]:
    """Ignore options that do not apply to the model, inside the block.

    The set collects the keywords of those options.
    """
    keywords: set[str] = set()
    token = _ignored.set(keywords)
    try:
        yield keywords
    finally:
        _ignored.reset(token)


def _ignore(keyword: str, error: UsageError) -> None:
    if (keywords := _ignored.get()) is None:
        raise error
    keywords.add(keyword)


@contextmanager
def opened(model: Any, weights: Any, options: ModelOptions) -> Iterator[tuple[Source, Request]]:
    """Read the model. The memory limit holds inside the block."""
    with as_internal_errors(), limits.memory_limit(options.max_memory), without_full_collections():
        request = request_of(options)
        logger.info("reading")
        model = (
            arguments.path(model, "the model") if isinstance(model, str | os.PathLike) else model
        )
        source = load(model, _weights(weights, options.iteration), options)
        source = replace(source, files=source.files + options.files())
        if source.for_request and (request.shapes or request.dtypes):
            source = source.for_request(source, request)
        for keyword, reason in source.inapplicable_options.items():
            _ignore(keyword, UsageError(reason, "Leave it out."))
        yield ready_to_feed(*with_image_steps(source, request, options), options)


def _weights(weights: Any, iteration: int | None) -> Path | Mapping[str, Any] | None:
    if isinstance(weights, str | os.PathLike):
        if Path(weights).suffix.lower() == ".onnx":
            raise UsageError(
                f"{os.fspath(weights)} is given as the weights, but is named like an ONNX file",
                "To write it, put -o before it; in Python, pass it as output=.",
            )
        return choose_snapshot(arguments.path(weights, "the weights"), iteration)
    if iteration is not None:
        raise UsageError("--iter needs a folder or prefix of snapshots as the weights")
    if weights is not None and not isinstance(weights, Mapping):
        raise UsageError(
            f"the weights must be a path, a workspace or a dict, not {type(weights).__name__}"
        )
    arguments.names(weights, "the keys of the weights")
    return weights


def with_image_steps(
    source: Source, request: Request, options: ModelOptions
) -> tuple[Source, Request]:
    """Add the preprocessing, and the change of layout."""
    if options.channels_first and source.channels_last:
        source = layouts.with_channels_first(source, request)
    turns = options.channels_last and not source.channels_last
    turns = turns and not _ignores_channels_last(source, request)
    if turns:
        request = layouts.in_own_layout(source, request)
    request = with_images_fitted(source, request)
    if options.mean is not None or options.scale is not None or options.swap_rb:
        mean = None if options.mean is None else _mean(options.mean)
        steps = images.Preprocessing(mean, options.scale, options.swap_rb, source.channels_last)
        source = steps.added_to(source, request)
    return layouts.with_channels_last(source, request) if turns else (source, request)


def _ignores_channels_last(source: Source, request: Request) -> bool:
    """Whether --channels-last does not apply to the model and may be ignored."""
    if _ignored.get() is None:
        return False
    try:
        images.image_inputs(source, request, "--channels-last needs")
    except UsageError as error:
        _ignore("channels_last", error)
        return True
    return False


def ready_to_feed(
    source: Source, request: Request, options: ModelOptions
) -> tuple[Source, Request]:
    """Fit the samples to the inputs, whose shapes and types are now settled, and add the casts."""
    request = with_samples(source, request, options)
    return with_casts(source, request), request


def _mean(mean: Any) -> Array:
    is_file = isinstance(mean, str | os.PathLike)
    return images.read_mean(
        arguments.path(mean, "the mean") if is_file else values_of("mean", mean)
    )
