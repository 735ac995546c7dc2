"""The options of the public calls, which are also the command's flags."""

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
from dragon_onnx.core.options import Flag, Group, Options, by_name, listed, single, switch
from dragon_onnx.core.problems import Proposal
from dragon_onnx.export.targets import NAMES as TARGET_NAMES
from dragon_onnx.frontends.registry import FRONTENDS, AnyFrontendOptions
from dragon_onnx.samples.pictures import samples_in

DEFAULT_OPSET = 17
DEFAULT_TIMEOUT = 600
EVIDENCE = ("against", "against_timeout", "expect")
MIN_AGREEMENTS = {"float16": 0.99, "int8": 0.95}
METRICS = ("top-1", "labels", "psnr")
# These are about one model, so a folder cannot take them.
NAMING_TENSORS = ("inputs", "outputs", "dynamic_axes", "dtypes", "constants", "samples", "metric")


def _scale(scale: Any, what: str) -> Any:
    if not (isinstance(scale, Real) and isfinite(scale) and scale):
        raise UsageError(f"the scale must be a finite number other than 0, not {scale!r}")
    return scale


def _share(share: Any, what: str) -> float:
    if not (isinstance(share, Real) and 0 <= float(share) <= 1):
        raise UsageError(f"{what} must be a number from 0 to 1, not {share!r}")
    return float(share)


def _seconds(seconds: Any, what: str) -> float:
    if not (isinstance(seconds, Real) and 0 < float(seconds) <= 1e6):
        raise UsageError(f"{what} must be above 0, and at most a million seconds, not {seconds!r}")
    return float(seconds)


def _program(name: Any, what: str) -> str:
    arguments.path(name, what)
    return os.fspath(name)  # a Path would drop a leading ./


def _metrics(given: Any, what: str) -> list[str]:
    """Normalise metrics to the flag's form: each is `METRIC` or `OUTPUT=METRIC`."""
    if isinstance(given, Mapping):
        given = [f"{output}={x}" for output, x in arguments.by_name(given, what).items()]
    chosen: dict[str, str] = {}
    for text in arguments.names(given, what):
        output, _, name = text.rpartition("=")
        metric = arguments.one_of(*METRICS)(name.lower().replace("top1", "top-1"), what)
        if chosen.setdefault(output, metric) != metric:
            raise UsageError(f"--metric is given twice for {repr(output) if output else 'all'}")
    return [f"{output}={metric}" if output else metric for output, metric in chosen.items()]


def _target(name: Any, what: str) -> str:
    return arguments.one_of(*TARGET_NAMES)(arguments.text(name, what).lower(), what)


def _channel_order(order: Any, what: str) -> str:
    return arguments.one_of("RGB", "BGR")(arguments.text(order, what).upper(), what)


@dataclass(frozen=True, eq=False, init=False)
class ModelOptions(AnyFrontendOptions):
    """The options that describe the source model. Every call that reads one takes these."""

    inputs: Mapping[str, Any] = by_name(
        Group.PART,
        "--input",
        "NAME=1,3,224,224",
        "An input's shape; `NAME=` is a scalar. An inner tensor [cuts the "
        "model](#cutting-a-model) there, and needs no shape.",
        pair(flag_values.shape, optional=True),
    )
    outputs: Sequence[str] = listed(
        Group.PART,
        "--output",
        "NAME",
        "An output, which may be an inner tensor. By default, the model's own.",
    )
    dynamic_axes: Mapping[str, Any] = by_name(
        Group.PART,
        "--dynamic",
        "NAME=0:batch,2,3",
        "The [axes whose size may change](#dynamic-axes), each with an optional label",
        pair(flag_values.labelled_axes),
    )
    dtypes: Mapping[str, Any] = by_name(
        Group.INPUT,
        "--dtype",
        "NAME=uint8",
        "An input's type, cast in the graph where needed. By default the model's own, or float32.",
        pair(str),
    )
    constants: Mapping[str, Any] = by_name(
        Group.PART,
        "--constant",
        "NAME=FILE.npy|1,2,3",
        "Fixes a tensor's values. What depends only on it is computed now, and stored.",
        pair(flag_values.numbers_or_file),
    )
    samples: Mapping[str, Any] = by_name(
        Group.INPUT,
        "--sample",
        "NAME=PATH",
        "Runs on a [picture, an `.npy` file or a folder of them](inputs.md), instead of random "
        "values",
        pair(str),
    )
    sample_order: str | None = single(
        Group.INPUT,
        "--sample-order",
        "RGB|BGR",
        "The channel order that pictures are fed in. By default the model itself sees its "
        "framework's.",
        check=_channel_order,
    )
    swap_rb: bool = switch(
        Group.INPUT,
        "--swap-rb",
        "Exchanges an image's first and third channels [in the graph](inputs.md)",
    )
    mean: Any = single(
        Group.INPUT,
        "--mean",
        "104,117,123|FILE",
        "Then subtracts a value for each channel, or a `.binaryproto` or `.npy` image",
        flag_values.numbers_or_file,
    )
    scale: float | None = single(
        Group.INPUT, "--scale", "X", "Then multiplies", flag_values.fraction, _scale
    )
    channels_first: bool = switch(
        Group.INPUT,
        "--channels-first",
        "Makes the image inputs and outputs of an NHWC model NCHW",
    )
    channels_last: bool = switch(Group.INPUT, "--channels-last", "Makes the image inputs NHWC")
    iteration: int | None = single(
        Group.PART,
        "--iter",
        "N",
        "The [snapshot](training.md) to take from a folder or prefix; by default, the latest",
        int,
        partial(arguments.whole_number, least=0),
    )
    max_memory: int | None = single(
        Group.READING,
        "--max-memory",
        "SIZE",
        "Refuses a model if a run is estimated to need more than this at its peak, or a file once"
        " it is unpacked. The [limit](troubleshooting.md#limits) is 16 GiB by default; in Python,"
        " give bytes.",
        flag_values.byte_count,
        partial(arguments.whole_number, least=1),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.channels_first and self.channels_last:
            raise UsageError("give --channels-first or --channels-last, not both")

    def named_files(self) -> list[Any]:
        """Return the plugins, and the files that a frontend's options name."""
        flags = FRONTENDS.flags()
        named = (x for key, x in self.specific.items() if "FILE" in (flags[key].form or ""))
        return [*self.plugins, *(item for x in named for item in arguments.several(x))]

    @property
    def preprocesses(self) -> bool:
        """Whether the inputs may differ from the framework's, ignoring --channels-first."""
        changes_values = self.mean is not None or self.scale is not None or self.swap_rb
        return changes_values or self.channels_last or bool(self.dtypes)

    def files(self) -> list[Path]:
        """Return the files that the options name, and the samples in a folder."""
        given = [
            self.mean,
            *self.named_files(),
            *self.constants.values(),
            *self.samples.values(),
        ]
        paths = [Path(value) for value in given if isinstance(value, str | os.PathLike)]
        return [x for path in paths for x in (samples_in(path) if path.is_dir() else [path])]


@dataclass(frozen=True, eq=False)
class ExportOptions(Options):
    """The options that describe the exported file and its verification."""

    opset_version: int = single(
        Group.EXPORT,
        "--opset",
        "N",
        f"The [version of ONNX's operators](#opsets), 9 or later; {DEFAULT_OPSET} by default",
        int,
        default=DEFAULT_OPSET,
    )
    target: str | None = single(
        Group.EXPORT,
        "--target",
        "|".join(TARGET_NAMES),
        "Makes the file [for that program](device.md), and checks it there if it is installed",
        check=_target,
    )
    target_python: str | None = single(
        Group.EXPORT,
        "--target-python",
        "PYTHON",
        "The interpreter that has the target's toolchain, if that is not this one",
        check=_program,
    )
    precision: str = single(
        Group.EXPORT,
        "--precision",
        "float16|int8",
        "Makes a [smaller model](precision.md) from the verified float32 one. `int8` needs "
        "`--sample`.",
        check=arguments.one_of("float32", *MIN_AGREEMENTS),
        default="float32",
    )
    min_agreement: float | None = single(
        Group.EXPORT,
        "--min-agreement",
        "X",
        "How well that must agree with float32, from 0 to 1: by default "
        f"{MIN_AGREEMENTS['float16']} for float16, and {MIN_AGREEMENTS['int8']} for int8",
        flag_values.fraction,
        _share,
    )
    metric: Sequence[str] = listed(
        Group.EXPORT,
        "--metric",
        f"[OUTPUT=]{'|'.join(METRICS)}",
        "[How that is measured](precision.md#choosing-the-measure), for all outputs or for one. "
        "By default an output's last operator tells.",
        _metrics,
    )
    verify: bool = switch(
        Group.EXPORT,
        "--no-verify",
        "Skips [verification](#verification). `--precision` still measures its agreement.",
        default=True,
    )
    runtimes: Sequence[str] = listed(
        Group.EXPORT,
        "--runtime",
        "NAME",
        "Verifies in [`opencv` or `openvino`](runtimes.md) as well as in onnxruntime, and writes "
        "the forms that suit it",
    )
    against: str | None = single(
        Group.CODE,
        "--against",
        "PYTHON",
        "Runs the model in [the real framework](against.md) under this interpreter, with its "
        "Lambdas and Python layers. The export must match.",
        check=_program,
    )
    against_timeout: float = single(
        Group.CODE,
        "--against-timeout",
        "SECONDS",
        f"How long that may take; {DEFAULT_TIMEOUT} by default",
        float,
        _seconds,
        DEFAULT_TIMEOUT,
    )
    expect: Path | None = single(
        Group.EXPORT,
        "--expect",
        "FILE.npz|DIR",
        "The export must match these [recorded numbers](against.md#recorded-numbers)",
        check=arguments.path,
    )
    optimize: bool = switch(
        Group.EXPORT, "--no-optimize", "Skips [optimisation](#optimisation)", default=True
    )
    external_data: bool = switch(
        Group.EXPORT,
        "--external-data",
        "Puts the weights in `OUT.onnx.data`, as happens anyway above 2 GiB. OUT must not be a "
        "link into another folder.",
    )
    metadata: Mapping[str, object] = by_name(
        Group.EXPORT,
        "--metadata",
        "KEY=VALUE",
        "Stores this [in the file](#metadata-and-a-test-sample)",
        flag_values.key_and_value,
        arguments.mapping,
    )
    save_sample: Path | None = single(
        Group.EXPORT,
        "--save-sample",
        "DIR",
        "Writes an input and its expected outputs to `DIR/test_data_set_0`",
        check=arguments.path,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.min_agreement is not None and not self.reduces:
            raise UsageError("--min-agreement needs --precision float16 or int8")
        if self.runtimes and not self.verify:
            raise UsageError("--runtime and --no-verify contradict each other", "Give one of them.")
        if self.against is not None and self.expect is not None:
            raise UsageError("give --against or --expect, not both")
        if self.target_python is not None and self.target is None:
            raise UsageError("--target-python needs --target")
        checks = {"--against": self.against, "--expect": self.expect}
        for flag, value in (checks | {"--target-python": self.target_python}).items():
            if value is not None and not self.verify:
                raise UsageError(
                    f"{flag} and --no-verify contradict each other", "Give one of them."
                )
        if self.against is None and self.against_timeout != DEFAULT_TIMEOUT:
            raise UsageError("--against-timeout needs --against")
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
    """Split the keywords of `convert` into option objects. An unknown one is a TypeError."""
    exporting = ExportOptions.flags()
    rest = {key: value for key, value in keywords.items() if key not in exporting}
    return ModelOptions(**rest), ExportOptions.among(keywords)


def all_flags() -> dict[str, Flag]:
    """Return the flags of `convert` by their keywords, in the order of the help."""
    flags = ModelOptions.flags() | ExportOptions.flags()
    return {key: x for group in Group for key, x in flags.items() if x.group is group}


def as_proposal(options: Mapping[str, Any]) -> Proposal:
    """Return the flags that give these keywords their values."""
    pairs: list[tuple[str, str | None]] = []
    for keyword, flag in (ModelOptions.flags() | ExportOptions.flags()).items():
        if (value := options.get(keyword)) is None:
            continue
        if flag.form is None:
            pairs += [(flag.name, None)] if bool(value) != flag.name.startswith("--no-") else []
            continue
        texts = [_value_text(x) for x in (arguments.several(value) if flag.collects else [value])]
        if isinstance(value, Mapping):
            texts = [key if x is None else f"{key}={_value_text(x)}" for key, x in value.items()]
        pairs += [(flag.name, text) for text in texts]
    return tuple(pairs)


def _value_text(value: Any) -> str:
    if isinstance(value, Mapping):  # dynamic axes
        return ",".join(f"{axis}:{label}" if label else str(axis) for axis, label in value.items())
    return ",".join(map(str, arguments.several(value)))


def as_flags(answer: Mapping[str, Any]) -> str:
    flags = ModelOptions.flags()
    return " ".join(flags[k].name + (f" {x}" if flags[k].form else "") for k, x in answer.items())
