"""The options of the public calls, which are also the command's flags. `convert` documents them."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from math import isfinite
from numbers import Real
from pathlib import Path
from typing import Any

from dragon_onnx.core import arguments, flag_values
from dragon_onnx.core.errors import UsageError
from dragon_onnx.core.flag_values import pair
from dragon_onnx.core.options import Options, by_name, listed, single, switch
from dragon_onnx.formats.pictures import samples_in
from dragon_onnx.lowering.options import ReadOptions

DEFAULT_OPSET = 17
MIN_AGREEMENTS = {"float16": 0.99, "int8": 0.95}
METRICS = ("top-1", "labels", "psnr")


def _scale(scale: Any, what: str) -> Any:
    if not (isinstance(scale, Real) and isfinite(scale) and scale):
        raise UsageError(f"the scale must be a finite number other than 0, not {scale!r}")
    return scale


def _share(share: Any, what: str) -> float:
    if not (isinstance(share, Real) and 0 <= float(share) <= 1):
        raise UsageError(f"{what} must be a number from 0 to 1, not {share!r}")
    return float(share)


def _metrics(given: Any, what: str) -> list[str]:
    """Return the flag's own form: each is `METRIC` or `OUTPUT=METRIC`."""
    if isinstance(given, Mapping):
        given = [f"{output}={x}" for output, x in arguments.by_name(given, what).items()]
    chosen: dict[str, str] = {}
    for text in arguments.names(given, what):
        output, _, name = text.rpartition("=")
        metric = arguments.one_of(*METRICS)(name.lower().replace("top1", "top-1"), what)
        if chosen.setdefault(output, metric) != metric:
            raise UsageError(f"--metric is given twice for {repr(output) if output else 'all'}")
    return [f"{output}={metric}" if output else metric for output, metric in chosen.items()]


def _channel_order(order: Any, what: str) -> str:
    return arguments.one_of("RGB", "BGR")(arguments.text(order, what).upper(), what)


@dataclass(frozen=True, eq=False)
class ModelOptions(ReadOptions):
    """Which model is meant. Every call that reads one takes these."""

    inputs: Mapping[str, Any] = by_name(
        "--input",
        "NAME=1,3,224,224",
        "an input and its shape; an inner tensor cuts the model there",
        pair(flag_values.shape, optional=True),
    )
    outputs: Sequence[str] = listed(
        "--output", "NAME", "an output, inner tensors too (default: the model's own)"
    )
    dynamic_axes: Mapping[str, Any] = by_name(
        "--dynamic",
        "NAME=0:batch,2,3",
        "the axes of an input that may change, each with an optional label",
        pair(flag_values.free_axes),
    )
    dtypes: Mapping[str, Any] = by_name(
        "--dtype", "NAME=uint8", "an input's type, cast in the graph where needed", pair(str)
    )
    constants: Mapping[str, Any] = by_name(
        "--constant",
        "NAME=FILE.npy|1,2,3",
        "fix a tensor's values",
        pair(flag_values.numbers_or_file),
    )
    samples: Mapping[str, Any] = by_name(
        "--sample",
        "NAME=PATH",
        "run on a picture, an .npy file or a folder of them, not on random values",
        pair(str),
    )
    sample_order: str | None = single(
        "--sample-order",
        "RGB|BGR",
        "the channel order to feed pictures in (default: so that the model sees its framework's)",
        check=_channel_order,
    )
    mean: Any = single(
        "--mean",
        "104,117,123|FILE",
        "subtract a mean in the graph: values, or a .binaryproto or .npy image",
        flag_values.numbers_or_file,
    )
    scale: float | None = single(
        "--scale", "X", "then multiply by X, such as 0.017 or 1/255", flag_values.fraction, _scale
    )
    swap_rb: bool = switch("--swap-rb", "before both, exchange the first and third channels")
    channels_first: bool = switch(
        "--channels-first", "make an NHWC model's image inputs and outputs NCHW"
    )
    channels_last: bool = switch("--channels-last", "make the image inputs NHWC")
    iteration: int | None = single(
        "--iter",
        "N",
        "the snapshot to take from a folder or prefix (default: the latest)",
        int,
        partial(arguments.whole_number, least=0),
    )
    max_memory: int | None = single(
        "--max-memory",
        "SIZE",
        "refuse a model if a run is estimated to need more at its peak (default: 16G)",
        flag_values.byte_count,
        partial(arguments.whole_number, least=1),
    )

    @property
    def preprocesses(self) -> bool:
        """Whether the export may need other inputs than the framework, --channels-first apart."""
        changes_values = self.mean is not None or self.scale is not None or self.swap_rb
        return changes_values or self.channels_last or bool(self.dtypes)

    def files(self) -> list[Path]:
        """Return the files that the options name, and the samples in a folder."""
        given = [
            self.mean,
            *self.plugins,
            *self.custom_objects,
            *self.constants.values(),
            *self.samples.values(),
        ]
        paths = [Path(value) for value in given if isinstance(value, str | os.PathLike)]
        return [x for path in paths for x in (samples_in(path) if path.is_dir() else [path])]


@dataclass(frozen=True, eq=False)
class ExportOptions(Options):
    """What is made of the model."""

    opset_version: int = single(
        "--opset",
        "N",
        f"the ONNX opset, 9 or later (default: {DEFAULT_OPSET})",
        int,
        default=DEFAULT_OPSET,
    )
    precision: str = single(
        "--precision",
        "float16|int8",
        "make a smaller model from the verified float32 one; int8 needs --sample",
        check=arguments.one_of("float32", *MIN_AGREEMENTS),
        default="float32",
    )
    min_agreement: float | None = single(
        "--min-agreement",
        "X",
        "the agreement with float32, from 0 to 1, that it must reach (default: "
        f"{', '.join(f'{least} for {name}' for name, least in MIN_AGREEMENTS.items())})",
        flag_values.fraction,
        _share,
    )
    metric: Sequence[str] = listed(
        "--metric",
        f"[OUTPUT=]{'|'.join(METRICS)}",
        "how to measure that agreement (default: by classes after a softmax or ArgMax, by both "
        "after a sigmoid, and otherwise by PSNR)",
        _metrics,
    )
    verify: bool = switch(
        "--no-verify", "do not compare the result with our reference run", default=True
    )
    runtimes: Sequence[str] = listed(
        "--runtime", "NAME", "verify in this runtime as well as in onnxruntime: opencv or openvino"
    )
    optimize: bool = switch("--no-optimize", "keep a node for every layer", default=True)
    external_data: bool = switch(
        "--external-data", "put the weights in OUT.onnx.data (automatic above 2 GiB)"
    )
    metadata: Mapping[str, object] = by_name(
        "--metadata",
        "KEY=VALUE",
        "store this in the model's metadata_props",
        flag_values.key_and_value,
        arguments.mapping,
    )
    save_sample: Path | None = single(
        "--save-sample",
        "DIR",
        "write an input and its expected outputs to DIR/test_data_set_0",
        check=arguments.path,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.min_agreement is not None and not self.reduces:
            raise UsageError("--min-agreement needs --precision float16 or int8")
        if self.metric and not self.reduces:
            raise UsageError("--metric needs --precision float16 or int8")

    @property
    def metrics(self) -> dict[str, str]:
        """The metrics by output. The one for all others is under the empty name."""
        return dict(text.rpartition("=")[::2] for text in self.metric)

    @property
    def reduces(self) -> bool:
        return self.precision != "float32"


def split_options(keywords: Mapping[str, Any]) -> tuple[ModelOptions, ExportOptions]:
    """Share out the keywords of `convert`. An unknown one is a TypeError, as in any call."""
    exporting = ExportOptions.flags()
    rest = {key: value for key, value in keywords.items() if key not in exporting}
    return ModelOptions(**rest), ExportOptions.among(keywords)
