"""The export calls of Dragon's own `dragon.vm.onnx`, for both generations."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, BinaryIO, TypedDict, cast

import numpy as np
import numpy.typing as npt
import onnx
from typing_extensions import Unpack

from dragon_onnx.core import arguments
from dragon_onnx.core.arguments import PathLike
from dragon_onnx.formats import files
from dragon_onnx.formats.onnx_file import ONNX_FILE
from dragon_onnx.interop.dragon.graph_def_tools import load_graph_def
from dragon_onnx.interop.dragon.graph_export import GraphExport, ValueInfo
from dragon_onnx.ops.schema import element_type
from dragon_onnx.pipeline.options import DEFAULT_OPSET
from dragon_onnx.pipeline.request import DynamicAxes, dtype_of
from dragon_onnx.pipeline.result import Conversion

Constants = Mapping[str, npt.ArrayLike]
InitFunc = Callable[[], object]


class GraphKeywords(TypedDict, total=False):
    input_names: Sequence[str] | None
    output_names: Sequence[str] | None
    input_shapes: Mapping[str, Sequence[Any]] | Sequence[Sequence[Any]] | None
    dynamic_axes: DynamicAxes | None
    opset_version: int | None
    workspace: Any
    python_path: PathLike | Sequence[PathLike] | None
    plugins: Sequence[Any] | None
    ignore_fields: Sequence[str] | None
    optimize: bool
    verify: bool | None


class GraphFileKeywords(GraphKeywords, total=False):
    enable_onnx_checker: bool


def make_value_info(shape: Sequence[Any], dtype: npt.DTypeLike = "float32") -> tuple[int, Any]:
    """Describe an input's type and shape, for the exporting functions' `value_info`."""
    return element_type(np.dtype(dtype_of("value_info", dtype))), shape


class DragonFrontend:
    """The 2019 exporter's class. Set `target_opset_version` in a subclass for another opset."""

    target_opset_version = DEFAULT_OPSET

    @classmethod
    def graph_def_to_onnx_graph(
        cls,
        graph_def: Any,
        init_func: InitFunc | None = None,
        constants: Constants | None = None,
        value_info: ValueInfo | None = None,
        graph_name: str | None = None,
        verbose: bool = True,
        enforce_no_running: bool = False,
        *,
        input_names: Sequence[str] | None = None,
        output_names: Sequence[str] | None = None,
        input_shapes: Mapping[str, Sequence[Any]] | Sequence[Sequence[Any]] | None = None,
        dynamic_axes: DynamicAxes | None = None,
        opset_version: int | None = None,
        workspace: Any = None,
        enable_onnx_checker: bool = True,
        python_path: PathLike | Sequence[PathLike] | None = None,
        plugins: Sequence[Any] | None = None,
        ignore_fields: Sequence[str] | None = None,
        optimize: bool = True,
        verify: bool | None = None,
    ) -> onnx.GraphProto:
        """Export a GraphDef, ours or a real Dragon's of either generation, to a GraphProto.

        A GraphProto does not record its opset. It is `DragonFrontend.target_opset_version`, 17,
        unless `opset_version` is given; the 2019 exporter's was 9. No argument is changed.

        Args:
            graph_def: The graph.
            init_func: Called without arguments to feed or restore the weights, with a new
                workspace of ours as the default.
            constants: Arrays by name, which become initializers.
            value_info: `make_value_info(shape, dtype)` for each input, by name.
            graph_name: By default, the GraphDef's.
            verbose: Prints the ONNX graph.
            enforce_no_running: Takes the weights from our default workspace, and does not verify.
            input_names: New names for the inputs, by position.
            output_names: New names for the outputs, by position.
            input_shapes: Replace those of `value_info`, by name or position. None or a string is
                a dynamic axis.
            dynamic_axes: `{name: [axes]}` or `{name: {axis: label}}`, by the old or new names.
            opset_version: 9 or later.
            workspace: Holds the weights. It may be ours, or a real Dragon's.
            enable_onnx_checker: Whether ONNX's checker runs even without verification.
            python_path: Allows Python operators, from these folders only.
            plugins: Custom operators, as for `convert`.
            ignore_fields: Unknown arguments that the caller knows to change nothing.
            optimize: Whether to fold and merge operators.
            verify: Whether to compare onnxruntime's results with the reference run.

        Raises:
            UsageError: An argument is wrong. It is a ValueError.
            ModelError: The graph is refused, or an input lacks value info. It is a RuntimeError.
            VerificationError: The export does not give the reference run's numbers.
        """
        given = {key: value for key, value in locals().items() if key != "cls"}
        return cls.graph_def_to_onnx_model(**given).graph

    @classmethod
    def graph_def_to_onnx_model(
        cls,
        graph_def: Any,
        init_func: InitFunc | None = None,
        constants: Constants | None = None,
        value_info: ValueInfo | None = None,
        graph_name: str | None = None,
        verbose: bool = True,
        enforce_no_running: bool = False,
        *,
        enable_onnx_checker: bool = True,
        **options: Unpack[GraphKeywords],
    ) -> onnx.ModelProto:
        """Like `graph_def_to_onnx_graph`, whose options it takes, but return a whole model."""
        given = graph_def, init_func, constants, value_info, graph_name, verbose, enforce_no_running
        model = cls._export(given, None, enable_onnx_checker=enable_onnx_checker, **options).model
        assert model is not None
        return model

    @classmethod
    def _export(cls, given: tuple[Any, ...], output: PathLike | None, **options: Any) -> Conversion:
        inspect.signature(DragonFrontend.graph_def_to_onnx_graph).bind(*given, **options)
        own = {x.name: options.pop(x.name) for x in fields(GraphExport) if x.name in options}
        if options.get("opset_version") is None:
            options["opset_version"] = cls.target_opset_version
        return GraphExport(*given, **own).export(output, options)


graph_def_to_onnx_graph = DragonFrontend.graph_def_to_onnx_graph
graph_def_to_onnx_model = DragonFrontend.graph_def_to_onnx_model


def export_from_graph_def(
    graph_def: Any,
    f: PathLike | BinaryIO,
    init_func: InitFunc | None = None,
    constants: Constants | None = None,
    value_info: ValueInfo | None = None,
    graph_name: str | None = None,
    verbose: bool = True,
    enforce_no_running: bool = False,
    **options: Unpack[GraphFileKeywords],
) -> None:
    """Export a GraphDef to `f`, a path or a binary file.

    The other arguments are those of `graph_def_to_onnx_graph`.
    """
    given = graph_def, init_func, constants, value_info, graph_name, verbose, enforce_no_running
    is_path = isinstance(f, str | os.PathLike)
    result = DragonFrontend._export(given, cast(PathLike, f) if is_path else None, **options)
    if result.model is not None:
        cast(BinaryIO, f).write(result.model.SerializeToString())


def export_from_graph_text(
    text_file: PathLike,
    f: PathLike | BinaryIO,
    init_func: InitFunc | None = None,
    constants: Constants | None = None,
    value_info: ValueInfo | None = None,
    graph_name: str | None = None,
    verbose: bool = True,
    **options: Unpack[GraphFileKeywords],
) -> None:
    """Like `export_from_graph_def`, for a graph in a file."""
    if isinstance(f, str | os.PathLike):
        files.check_target(arguments.file_path(f, "f"), [Path(text_file)], ONNX_FILE)
    graph_def = load_graph_def(text_file)
    export_from_graph_def(
        graph_def, f, init_func, constants, value_info, graph_name, verbose, **options
    )
