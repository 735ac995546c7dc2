"""Tell from a file whether its Lambdas' `tf` was `tensorflow.compat.v1`, as a few calls differ."""

from __future__ import annotations

import base64
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import takewhile
from typing import Any

from dragon_onnx.core.errors import ModelError
from dragon_onnx.formats.bytecode import FunctionBody, read_function
from dragon_onnx.frontends.keras.encoding import Config, decode, dicts_in, find
from dragon_onnx.frontends.keras.layer import KerasLayer

# Of the supported functions and keywords, those that TensorFlow 2 dropped or moved.
_OLD_NAMES = """
    ceil count_nonzero depth_to_space div div_no_nan erf expm1 floor_div floordiv floormod imag
    image.resize_area image.resize_bicubic image.resize_bilinear image.resize_images
    image.resize_image_with_crop_or_pad image.resize_nearest_neighbor image.transpose_image
    is_finite is_inf is_nan linalg.transpose log log1p log_sigmoid logical_xor matrix_band_part
    matrix_transpose mod random_normal random_uniform real reciprocal rint rsqrt space_to_depth
    squared_difference to_float to_int32 to_int64 truncated_normal
"""
_OLD_KEYWORDS = "align_corners dim dimension keep_dims keep_prob reduction_indices squeeze_dims"


def is_compat_v1(layer: KerasLayer) -> bool | None:
    """Return None if the file has signs of it, but no proof. Without any, `tf` is TensorFlow."""
    own_files = {body.file for body in _bodies(_code_in(layer.config))}
    bodies = _bodies(_code_in(layer.model.config))
    for body in bodies:
        runs_whole = all(step.target is None for step in body.instructions)
        if runs_whole and body.file in own_files and _has_old_name(body):
            return True
    # Code of no module was given its globals by a program, and not by the usual import.
    has_no_module = layer.config["config"].get("module", "") is None
    is_in_doubt = has_no_module or layer.model.has_v1_initializers or any(map(_looks_old, bodies))
    return None if is_in_doubt else False


def _code_in(config: Config) -> tuple[str, ...]:
    """Return the stored code of the Lambdas. Names and other strings may be among it."""
    stored = [x.get(key) for x in dicts_in(config) for key in ("function", "code")]
    texts = (find(decode(x), str)[:1] for x in stored)
    return tuple(sorted({text for first in texts for text in first}))


@lru_cache(maxsize=4)
def _bodies(texts: tuple[str, ...]) -> list[FunctionBody]:
    bodies = []
    for text in texts:
        with suppress(ModelError, ValueError):  # its own layer reports that
            bodies.append(read_function(base64.b64decode(text), is_intact=True))
    return bodies


def _paths(body: FunctionBody) -> Iterator[str]:
    """Yield what the code reads from the global `tf`, such as "image.resize"."""
    for position, step in enumerate(body.instructions):
        if (step.op, step.argument) == ("global_name", "tf"):
            rest = takewhile(lambda x: x.op == "attribute", body.instructions[position + 1 :])
            yield ".".join(x.argument for x in rest)


def _has_old_name(body: FunctionBody) -> bool:
    return not set(_OLD_NAMES.split()).isdisjoint(_paths(body))


def _looks_old(body: FunctionBody) -> bool:
    paths = list(_paths(body))
    constants: Any = body.constants
    has_old_keyword = not set(_OLD_KEYWORDS.split()).isdisjoint(find(constants, str))
    is_explained = not paths or any(path.startswith(("compat", "raw_ops")) for path in paths)
    return (
        _has_old_name(body)
        or (has_old_keyword and not is_explained)
        or any(map(_looks_old, body.inner))
    )
