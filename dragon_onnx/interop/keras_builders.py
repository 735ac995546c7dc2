"""A model given as `net.py:build`: real Keras builds it, loads its weights, and saves both."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from dragon_onnx.core import arguments
from dragon_onnx.core.errors import Error, ModelError
from dragon_onnx.core.problems import Code
from dragon_onnx.formats.regions import whole_file
from dragon_onnx.formats.snapshots import choose_snapshot
from dragon_onnx.frontends.keras.outline import BUILDER, KERAS
from dragon_onnx.lowering.lower import lower
from dragon_onnx.lowering.source import Request, Source
from dragon_onnx.pipeline import reading
from dragon_onnx.pipeline.answers import Opener
from dragon_onnx.pipeline.options import ModelOptions
from dragon_onnx.pipeline.witnesses import Interpreter

_NEEDING_CODE = (Code.UNSUPPORTED_LAYER, Code.CODE_NOT_ALLOWED)


def is_builder(model: Any) -> bool:
    return isinstance(model, str | os.PathLike) and bool(BUILDER.fullmatch(os.fspath(model)))


def built(builder: Path, weights: Any, interpreter: Interpreter) -> Opener:
    code = Path(str(builder).rpartition(":")[0])
    whole_file(code)  # it says what is wrong with the path
    if weights is None:
        raise ModelError(
            f"{builder} is given no weights, so Keras would draw random ones",
            "Give the file of weights after it.",
            Code.NO_WEIGHTS,
        )
    stored = choose_snapshot(arguments.path(weights, "the weights"), None)
    folder = interpreter.folder

    def saved() -> list[Path]:
        return list(folder.glob("built.*"))

    words = [f"--format={KERAS}", str(builder.absolute()), str(stored.absolute())]
    interpreter.perform(words, {"save": str(folder / "built")}, (folder / "built-done").exists)

    @contextmanager
    def opened(options: ModelOptions) -> Iterator[tuple[Source, Request]]:
        if _needs_code(saved()[0], options):
            given = options.specific.get("custom_objects", ())
            options = replace(options, custom_objects=[*given, code])  # type: ignore[call-arg]
        with reading.opened(saved()[0], None, options) as (source, request):
            files = [code, stored, *(x for x in source.files if x.parent != folder)]
            own = replace(source, title=str(builder), model_file=builder, weights_file=stored)
            # The builder's own code has the custom objects, and must not run twice.
            words = [x for x in own.runner_arguments if x != f"--custom-objects={code}"]
            yield replace(own, files=files, runner_arguments=words), request

    return opened


def _needs_code(path: Path, options: ModelOptions) -> bool:
    """The builder's file may import what we lack, so we run it only if the model needs it."""
    try:
        with reading.opened(path, None, options) as (source, request):
            lower(source, request).checked()
    except Error as error:
        return any(
            x.code in _NEEDING_CODE or "--custom-objects" in x.next_step for x in error.problems
        )
    return False
