"""The options that several frontends share. Each frontend's own class is built of these."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dragon_onnx.core import arguments
from dragon_onnx.core.errors import UsageError
from dragon_onnx.core.options import Check, Group, Options, listed, single, switch


def _folders(value: Any, what: str) -> tuple[Path, ...] | None:
    folders = None if value is None else arguments.paths(value)
    for folder in folders or ():
        if not folder.is_dir():
            raise UsageError(f"the Python path {folder} is not a folder")
    return folders


@dataclass(frozen=True, eq=False)
class ReadOptions(Options):
    """What every frontend takes."""

    format: str | None = single(
        Group.READING,
        "--format",
        "NAME",
        "The model's format, where its content cannot tell. `dragon-onnx ops` lists them.",
    )
    ignore_fields: frozenset[str] = listed(
        Group.READING,
        "--ignore-field",
        "NAME",
        "You vouch that this unknown field or argument does not change the result",
        lambda value, what: frozenset(arguments.names(value, what)),
    )
    plugins: Sequence[Any] = listed(
        Group.CODE,
        "--plugin",
        "FILE.py",
        "A [plugin](plugins.md), which adds a layer or replaces ours",
        lambda value, _: arguments.several(value),
    )


@dataclass(frozen=True, eq=False)
class CodeOptions(ReadOptions):
    """Options for a framework whose layers can keep a state, and can be written in Python."""

    stateless: bool = switch(
        Group.PART,
        "--stateless",
        "You vouch that every call starts afresh, so a layer's [state](#memory-between-calls) is "
        "no input or output",
    )
    python2: bool = switch(
        Group.CODE,
        "--python2",
        "Your layers' source is Python 2, where it is valid in both 2 and 3",
    )
    python3: bool = switch(Group.CODE, "--python3", "That source is Python 3")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.python2 and self.python3:
            raise UsageError("--python2 and --python3 contradict each other", "Give one of them.")


@dataclass(frozen=True, eq=False)
class PythonLayerOptions(CodeOptions):
    """Options for a framework that imports its Python layers by their modules' names."""

    # None forbids importing a model's code.
    python_path: Sequence[Path] | None = listed(
        Group.CODE,
        "--python-path",
        "DIR",
        "Allows a model's [Python layers](python-layers.md), imported from this folder",
        _folders,
    )


def detections_option(default: str | None) -> Any:
    """Declare `--detections`. With no default, a net keeps its own outputs unless it is given."""
    return single(
        Group.PART,
        "--detections",
        "rows|padded|raw",
        "A [detector's result](detectors.md): `rows` (the default, if the model selects "
        "boxes itself), `padded` to a fixed shape, or `raw` boxes and scores",
        check=arguments.one_of("rows", "padded", "raw"),
        default=default,
    )


@dataclass(frozen=True, eq=False)
class DetectorOptions(ReadOptions):
    """Options for a framework that has detection layers."""

    detections: str = detections_option("rows")


def fork_option(resolve: Check) -> Any:
    """Declare `--fork`. `resolve` turns a name into the frontend's own fork."""
    return single(
        Group.READING,
        "--fork",
        "OWNER/REPO",
        "The [fork of the framework](forks.md) that the model was made for. `dragon-onnx ops` "
        "lists them.",
        check=resolve,
    )
