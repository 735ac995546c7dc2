"""Live Keras models. Keras is never imported here: the model brings it."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.graph import Array
from dragon_onnx.core.sizes import IMAGE_RANK
from dragon_onnx.lowering.options import ReadOptions
from dragon_onnx.pipeline.export import Export
from dragon_onnx.pipeline.options import ExportOptions, ModelOptions
from dragon_onnx.pipeline.reading import opened
from dragon_onnx.pipeline.run import prepare
from dragon_onnx.verify.framework import require_framework_agrees

logger = logging.getLogger(__name__)


def is_keras_model(model: Any) -> bool:
    return any(
        kind.__name__ == "Model" and "keras" in kind.__module__ for kind in type(model).__mro__
    )


def save_model(model: Any, folder: Path) -> Path:
    """Save a live model to a file, so that one reader serves every version and backend."""
    if not getattr(model, "built", True):
        raise ModelError(
            f"the Keras model {model.name!r} is not built", "Give it an Input, or call it once."
        )
    errors = []
    # Keras 2 can write some models, such as one with `x[..., 0]`, only in its older format.
    for path in (folder / "model.keras", folder / "model.h5"):
        try:
            model.save(str(path))
        except (ValueError, TypeError, NotImplementedError) as error:
            errors.append(error)
        else:
            return path
    raise ModelError(f"Keras cannot save the model {model.name!r}: {errors[0]}") from errors[0]


def require_keras_agrees(model: Any, options: ModelOptions, export: Export) -> None:
    """Check the whole model against Keras, which also covers a cut or preprocessed export."""
    source = export.source
    inputs = [x for x in export.lowered.graph.inputs if x not in export.lowered.states]
    if inputs == list(source.inputs) and not (
        options.outputs or options.constants or options.preprocesses
    ):
        _compare(model, options, export)
        return
    shapes = {name: shape for name, shape in options.inputs.items() if name in source.inputs}
    whole = ModelOptions(**ReadOptions.among(vars(options)).keywords(), **options.specific)
    whole = replace(whole, inputs=shapes, channels_first=options.channels_first)
    try:
        with opened(source.model_file, source.weights_file, whole) as (source, request):
            _compare(model, whole, prepare(source, request, ExportOptions()))
    except ModelError:
        export.warn("the whole model does not convert, so Keras's prediction was not compared")


def _compare(model: Any, options: ModelOptions, export: Export) -> None:
    """Compare the reference run, which the export is verified against, with Keras's prediction."""
    graph = export.lowered.graph
    ordinary, states = export.source.inputs, export.lowered.states
    test_case = export.test_cases[0]
    logger.info("running Keras")

    def turned(x: Array, start: int, end: int) -> Array:
        return np.moveaxis(x, start, end) if options.channels_first and x.ndim == IMAGE_RANK else x

    fed = {x: values * 0 if x.name in states else values for x, values in test_case.feeds.items()}
    feeds = [turned(fed[graph.inputs[name]], 1, -1) for name in ordinary]
    structure = getattr(model, "_inputs_struct", getattr(model, "_nested_inputs", None))
    given = dict(zip(sorted(structure), feeds)) if isinstance(structure, dict) else feeds
    with _from_zero_states(model):
        predicted = _flat(
            model.predict_on_batch(feeds[0] if given is feeds and len(feeds) == 1 else given)
        )
    theirs = [turned(np.asarray(y), -1, 1) for y in predicted]
    hint = "A layer may have been subclassed, or Keras may compute in a lower precision."
    require_framework_agrees(graph, fed, theirs, "Keras's own prediction", hint)


@contextmanager
def _from_zero_states(model: Any) -> Iterator[None]:
    """Reset stateful layers for the block, and restore their states afterwards."""
    layers = (x for x in model._flatten_layers() if getattr(x, "stateful", False))
    states = [x for layer in layers for x in _flat(getattr(layer, "states", None)) if x is not None]
    saved = [np.array(state.numpy()) for state in states]
    try:
        for state, values in zip(states, saved):
            state.assign(np.zeros_like(values))
        yield
    finally:
        for state, values in zip(states, saved):
            state.assign(values)


def _flat(value: Any) -> list[Any]:
    if isinstance(value, dict):
        value = [value[key] for key in sorted(value)]
    return (
        [x for item in value for x in _flat(item)] if isinstance(value, list | tuple) else [value]
    )
