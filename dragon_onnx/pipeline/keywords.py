"""The types of `**options` in the public calls. A test holds them to `convert`'s signature."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

import numpy.typing as npt

from dragon_onnx.core.arguments import PathLike
from dragon_onnx.frontends.registry import FrontendKeywords
from dragon_onnx.pipeline.request import DynamicAxes, Values


class _ReadKeywords(FrontendKeywords, total=False):
    sample_order: str | None
    format: str | None
    ignore_fields: Sequence[str] | None
    plugins: Sequence[Any] | None
    mean: Values | None
    scale: float | None
    swap_rb: bool
    channels_first: bool
    channels_last: bool
    iteration: int | None
    max_memory: int | None


class _ExportKeywords(TypedDict, total=False):
    opset_version: int | None
    target: str | None
    target_python: PathLike | None
    precision: str
    min_agreement: float | None
    verify: bool
    runtimes: Sequence[str] | None
    against: PathLike | None
    against_timeout: float | None
    expect: PathLike | None
    optimize: bool
    external_data: bool
    metadata: Mapping[str, object] | None
    save_sample: PathLike | None


class ModelKeywords(_ReadKeywords, total=False):
    """The keywords that describe the model."""

    inputs: Mapping[str, Sequence[int | str | None] | None] | None
    outputs: Sequence[str] | None
    dynamic_axes: DynamicAxes | None
    dtypes: Mapping[str, npt.DTypeLike] | None
    constants: Mapping[str, Values] | None
    samples: Mapping[str, Values] | None


class FolderKeywords(_ReadKeywords, _ExportKeywords, total=False):
    """The keywords that name no tensor, and so can apply to a whole folder."""


class ConvertKeywords(ModelKeywords, _ExportKeywords, total=False):
    """All the keywords of `convert`."""

    metric: str | Sequence[str] | Mapping[str, str] | None
