"""The flags that several subcommands share, and their translation into library options."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from typing import Any

from dragon_onnx.core import flag_values
from dragon_onnx.core.errors import UsageError

FORMATS = ("caffe", "dragon-caffe", "dragon2019", "dragon", "keras")


def _repeatable(form: str, parse: Callable[[str], Any], optional: bool = False) -> dict[str, Any]:
    return {"action": "append", "metavar": form, "type": flag_values.pair(form, parse, optional)}


def _listed(metavar: str) -> dict[str, Any]:
    return {"action": "append", "metavar": metavar}


# Each flag's `dest` is the library's keyword.
MODEL_FLAGS: dict[str, dict[str, Any]] = {
    "--input": {
        "dest": "inputs",
        **_repeatable("NAME=1,3,224,224", flag_values.shape, True),
        "help": "an input and its shape; an inner tensor cuts the model there",
    },
    "--output": {
        "dest": "outputs",
        **_listed("NAME"),
        "help": "an output, inner tensors too (default: the model's own)",
    },
    "--dynamic": {
        "dest": "dynamic_axes",
        **_repeatable("NAME=0:batch,2,3", flag_values.free_axes),
        "help": "the axes of an input that may change, each with an optional label",
    },
    "--dtype": {
        "dest": "dtypes",
        **_repeatable("NAME=int64", str),
        "help": "an input's type (default: float32)",
    },
    "--constant": {
        "dest": "constants",
        **_repeatable("NAME=FILE.npy|1,2,3", flag_values.numbers_or_file),
        "help": "fix a tensor's values",
    },
    "--sample": {
        "dest": "samples",
        **_repeatable("NAME=FILE.npy", str),
        "help": "run on this input instead of a random one",
    },
    "--format": {
        "dest": "format",
        "choices": FORMATS,
        "help": "the model's format, where its content cannot tell; 'dragon' is 0.3.0",
    },
    "--ignore-field": {
        "dest": "ignore_fields",
        **_listed("NAME"),
        "help": "vouch that an unknown field or argument does not change the result",
    },
    "--stage": {
        "dest": "stages",
        **_listed("NAME"),
        "help": "a Caffe stage, for include and exclude rules",
    },
    "--level": {
        "dest": "level",
        "type": int,
        "metavar": "N",
        "help": "the Caffe level (default: 0)",
    },
    "--stateless": {
        "dest": "stateless",
        "action": "store_const",
        "const": True,
        "help": "vouch that every call starts afresh, so a layer's state is no input or output",
    },
    "--python-path": {
        "dest": "python_path",
        **_listed("DIR"),
        "help": "allow Python layers, imported from this folder",
    },
    "--plugin": {
        "dest": "plugins",
        **_listed("FILE.py"),
        "help": "load custom layers from this file",
    },
    "--mean": {
        "dest": "mean",
        "type": flag_values.numbers_or_file,
        "metavar": "104,117,123|FILE",
        "help": "subtract a mean in the graph: values, or a .binaryproto or .npy image",
    },
    "--scale": {
        "dest": "scale",
        "type": flag_values.fraction,
        "metavar": "X",
        "help": "then multiply by X, such as 0.017 or 1/255",
    },
    "--swap-rb": {
        "dest": "swap_rb",
        "action": "store_const",
        "const": True,
        "help": "before both, exchange the first and third channels",
    },
    "--channels-first": {
        "dest": "channels_first",
        "action": "store_const",
        "const": True,
        "help": "make a Keras model's image inputs and outputs NCHW",
    },
    "--iter": {
        "dest": "iteration",
        "type": int,
        "metavar": "N",
        "help": "the snapshot to take from a folder or prefix (default: the latest)",
    },
    "--max-memory": {
        "dest": "max_memory",
        "type": flag_values.byte_count,
        "metavar": "SIZE",
        "help": "refuse a tensor or unpacked file larger than this (default: 16G)",
    },
}
EXPORT_FLAGS: dict[str, dict[str, Any]] = {
    "--opset": {
        "dest": "opset_version",
        "type": int,
        "metavar": "N",
        "help": "the ONNX opset, 9 or later (default: 17)",
    },
    "--no-verify": {
        "dest": "verify",
        "action": "store_const",
        "const": False,
        "help": "do not compare the result with the source model in onnxruntime",
    },
    "--no-optimize": {
        "dest": "optimize",
        "action": "store_const",
        "const": False,
        "help": "keep a node for every layer",
    },
    "--external-data": {
        "dest": "external_data",
        "action": "store_const",
        "const": True,
        "help": "put the weights in OUT.onnx.data (automatic above 2 GiB)",
    },
    "--metadata": {
        "dest": "metadata",
        "action": "append",
        "type": flag_values.key_and_value,
        "metavar": "KEY=VALUE",
        "help": "store this in the model's metadata_props",
    },
}
SAMPLE_FLAG: dict[str, dict[str, Any]] = {
    "--save-sample": {
        "dest": "save_sample",
        "metavar": "DIR",
        "help": "write an input and its expected outputs to DIR/test_data_set_0",
    },
}
_BY_NAME = ("inputs", "dynamic_axes", "dtypes", "constants", "samples", "metadata")


def add_model_files(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model", metavar="MODEL", help="a prototxt, caffemodel, solver, GraphDef or Keras file"
    )
    parser.add_argument(
        "weights",
        metavar="WEIGHTS",
        nargs="?",
        help="the weights, or a folder or prefix of snapshots",
    )


def add_onnx_files(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="IN.onnx", help="the model to start from")
    add_target(parser)


def add_target(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        dest="target",
        type=flag_values.file_name,
        metavar="OUT.onnx",
        required=True,
        help="the file to write",
    )


def only(*names: str) -> dict[str, dict[str, Any]]:
    return {name: (MODEL_FLAGS | EXPORT_FLAGS)[name] for name in names}


def add_flags(
    parser: argparse.ArgumentParser, title: str, flags: dict[str, dict[str, Any]]
) -> None:
    group = parser.add_argument_group(title)
    for flag, settings in flags.items():
        group.add_argument(flag, **settings)


def options_from(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the library's keywords for the shared flags that were given."""
    options = {}
    for flag, settings in (MODEL_FLAGS | EXPORT_FLAGS | SAMPLE_FLAG).items():
        keyword = settings["dest"]
        if (value := getattr(arguments, keyword, None)) is None:
            continue
        options[keyword] = dict(value) if keyword in _BY_NAME else value
        for name, item in value if keyword in _BY_NAME else ():
            if keyword == "dynamic_axes":
                options[keyword][name] = {**item, **options[keyword][name]}
            elif options[keyword][name] != item:
                raise UsageError(f"{flag} is given twice for {name!r}, with different values")
    return options
