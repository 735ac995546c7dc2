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
from dragon_onnx.lowering.lower import lower
from dragon_onnx.lowering.options import ReadOptions
from dragon_onnx.pipeline.export import Export, Subject
from dragon_onnx.pipeline.model_tensors import ModelTensors
from dragon_onnx.pipeline.options import ModelOptions
from dragon_onnx.pipeline.reading import opened
from dragon_onnx.recorder.script import flattened
from dragon_onnx.verify.against import Evidence, require_reference_agrees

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


def prediction_of(model: Any, options: ModelOptions, export: Export) -> Evidence | None:
    """Return Keras's prediction. A cut export is right if the whole model is, so check that."""
    source = export.source
    inputs = [x for x in export.lowered.graph.inputs if x not in export.lowered.states]
    if inputs == list(source.inputs) and not (options.outputs or options.constants):
        return _predicted(model, export)
    shapes = {name: shape for name, shape in options.inputs.items() if name in source.inputs}
    whole = ModelOptions(**ReadOptions.among(vars(options)).keywords(), **options.specific)
    whole = replace(whole, inputs=shapes, channels_first=options.channels_first)
    try:
        with opened(source.model_file, source.weights_file, whole) as (source, request):
            subject = Subject(source, request, lower(source, request).checked(), None)
            require_reference_agrees(_predicted(model, subject))
    except ModelError:
        export.warn("the whole model does not convert, so Keras's prediction was not compared")
    return None


def _predicted(model: Any, subject: Subject) -> Evidence:
    source, test_case = subject.source, subject.test_cases[0]
    own = ModelTensors(source, subject.request, subject.lowered)
    logger.info("running Keras")
    values = own.feeds_of(test_case)
    feeds = [values[name] for name in source.inputs]
    structure = getattr(model, "_inputs_struct", getattr(model, "_nested_inputs", None))
    given = dict(zip(sorted(structure), feeds)) if isinstance(structure, dict) else feeds
    with _from_zero_states(model):
        predicted = flattened(
            model.predict_on_batch(feeds[0] if given is feeds and len(feeds) == 1 else given)
        )
    values = dict(zip(source.outputs, map(np.asarray, predicted))) | values
    title = "Keras's own prediction"
    runs = [own.run_of(values, title, sent=test_case)]
    hint = "A layer may have been subclassed, or Keras may compute in a lower precision."
    return Evidence(title, hint, lambda: runs, "Keras, in this process")


@contextmanager
def _from_zero_states(model: Any) -> Iterator[None]:
    """Reset stateful layers for the block, and restore their states afterwards."""
    layers = (x for x in model._flatten_layers() if getattr(x, "stateful", False))
    states = [
        x for layer in layers for x in flattened(getattr(layer, "states", None)) if x is not None
    ]
    saved = [np.array(state.numpy()) for state in states]
    try:
        for state, values in zip(states, saved):
            state.assign(np.zeros_like(values))
        yield
    finally:
        for state, values in zip(states, saved):
            state.assign(values)
