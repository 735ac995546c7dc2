"""Read an export's preprocessing and layout from its metadata, so that no flag repeats them."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import Any

from dragon_onnx.core.errors import UsageError
from dragon_onnx.core.options import Group
from dragon_onnx.core.sizes import IMAGE_RANK
from dragon_onnx.frontends.loading import formats, options_for
from dragon_onnx.lowering.source import Source
from dragon_onnx.pipeline.options import ModelOptions
from dragon_onnx.tools.onnx_files.reader import OnnxFile, declared_type

_PREPROCESSING = ("mean", "scale", "swap_rb")
_LAYOUTS = ("channels_first", "channels_last")


def for_reading(file: OnnxFile, options: ModelOptions) -> ModelOptions:
    """Return the options that read the model with its own inputs, and the file's form of result."""
    changes: dict[str, Any] = dict.fromkeys((*_PREPROCESSING, *_LAYOUTS, "dtypes", "samples"))
    frontend = formats().get(file.recorded("format") or "")
    for key, flag in (frontend.options.flags() if frontend else {}).items():
        text = file.recorded(key)
        if flag.group is Group.PART and text is not None and key not in options.specific:
            with suppress(ValueError):
                changes |= options_for(frontend, {key: flag.parse(text) if flag.form else True})
    return replace(options, **changes)


def as_built(file: OnnxFile, source: Source, options: ModelOptions) -> ModelOptions:
    """Add the preprocessing and the layout of the file, where the caller gave none."""
    if not (options.channels_first or options.channels_last) and _has_other_layout(file, source):
        first = source.channels_last
        options = replace(options, channels_first=first, channels_last=not first)
    if options.mean is not None or options.scale is not None or options.swap_rb:
        return options
    return replace(options, **_recorded_preprocessing(file))


def _recorded_preprocessing(file: OnnxFile) -> dict[str, Any]:
    flags, found = ModelOptions.flags(), dict[str, Any]()
    for key in _PREPROCESSING:
        if (text := file.recorded(key)) is None:
            continue
        try:
            found[key] = flags[key].parse(text) if flags[key].form else True
        except (ValueError, ZeroDivisionError):
            found[key] = text
        if isinstance(found[key], str):  # a file's metadata must not name another file to read
            raise UsageError(
                f"{file.path} was exported with a {key} that it does not record in full: {text!r}",
                f"Give {flags[key].name} and the other preprocessing flags as they were then.",
            )
    return found


def _has_other_layout(file: OnnxFile, source: Source) -> bool:
    """Whether the file's images have the opposite layout to the model's."""
    if file.recorded("channels_first" if source.channels_last else "channels_last"):
        return True
    own, other = (3, 1) if source.channels_last else (1, 3)
    channels = {
        x.shape[own] for x in source.inputs.values() if x.shape and len(x.shape) == IMAGE_RANK
    } - {None}
    shapes = (declared_type(info)[0] or () for info in file.inputs)
    images = [shape for shape in shapes if len(shape) == IMAGE_RANK]
    return bool(images) and all(x[other] in channels and x[own] not in channels for x in images)
