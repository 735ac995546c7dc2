"""Open whatever a public call was given: files, or the objects of a live framework."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from dragon_onnx.interop import keras
from dragon_onnx.interop.workspaces import WorkspaceWeights, is_workspace
from dragon_onnx.lowering.source import Request, Source
from dragon_onnx.pipeline import reading
from dragon_onnx.pipeline.options import ModelOptions
from dragon_onnx.pipeline.run import CrossCheck


@contextmanager
def opened(model: Any, weights: Any, options: ModelOptions) -> Iterator[tuple[Source, Request]]:
    weights = WorkspaceWeights(weights) if is_workspace(weights) else weights
    with ExitStack() as stack:
        if not keras.is_keras_model(model):
            yield stack.enter_context(reading.opened(model, weights, options))
            return
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="dragon-onnx-"))
        saved = keras.save_model(model, Path(folder))
        source, request = stack.enter_context(reading.opened(saved, weights, options))
        yield replace(source, title=f"the Keras model {model.name!r}"), request


def cross_check_for(model: Any, options: ModelOptions) -> CrossCheck | None:
    """Return the comparison with the model's own framework, if it is a live one."""
    return (
        partial(keras.require_keras_agrees, model, options) if keras.is_keras_model(model) else None
    )
