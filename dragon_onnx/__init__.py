"""Export Caffe, Darknet, Dragon and Keras models to verified ONNX, without those frameworks.

The public surface is the names in `__all__`, with the modules `opencv`, `plugins` and `workspace`.
They are imported on first use, so that the command starts quickly.
"""

from __future__ import annotations

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.3.0"

# Otherwise onnxruntime, once it is imported, stores an identifier and reports its use to Microsoft.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

if TYPE_CHECKING:
    from dragon_onnx import opencv, plugins, workspace
    from dragon_onnx.conversion import convert, keras_graph_to_onnx_graph
    from dragon_onnx.core.errors import (
        Error,
        InternalError,
        ModelError,
        OutputError,
        UsageError,
        VerificationError,
    )
    from dragon_onnx.core.problems import Problem
    from dragon_onnx.frontends.frontend import SupportedLayer
    from dragon_onnx.interop.dragon.graph_def_tools import (
        get_nodes_def,
        load_graph_def,
        native_run_graph,
        surgery_on_graph_def,
    )
    from dragon_onnx.interop.dragon.graph_defs import (
        DragonFrontend,
        export_from_graph_def,
        export_from_graph_text,
        graph_def_to_onnx_graph,
        graph_def_to_onnx_model,
        make_value_info,
    )
    from dragon_onnx.interop.dragon.modules import export_module, save_traced
    from dragon_onnx.pipeline.result import Conversion, TensorInfo
    from dragon_onnx.precision.result import Figure, Latency, Reduction
    from dragon_onnx.samples.sets import SampleInfo
    from dragon_onnx.tools.batch.results import FolderConversion, ModelResult
    from dragon_onnx.tools.batch.run import convert_all
    from dragon_onnx.tools.inspection import Inspection, LayerInfo, inspect_model, supported_layers
    from dragon_onnx.tools.net import Net
    from dragon_onnx.tools.onnx_calls import extract_onnx, upgrade_onnx, verify_onnx
    from dragon_onnx.tools.onnx_files.comparison import Comparison
    from dragon_onnx.tools.onnx_files.rewrite import Rewritten
    from dragon_onnx.training.hook import SnapshotHook
    from dragon_onnx.training.watcher import watch
    from dragon_onnx.verify.against import Against
    from dragon_onnx.verify.layer_errors import LayerError
    from dragon_onnx.verify.toolchain import Port, TargetResult
    from dragon_onnx.verify.verification import Verification

_HOMES = {
    "conversion": ["convert", "keras_graph_to_onnx_graph"],
    "interop.dragon.graph_def_tools": [
        "get_nodes_def",
        "load_graph_def",
        "native_run_graph",
        "surgery_on_graph_def",
    ],
    "interop.dragon.graph_defs": [
        "DragonFrontend",
        "export_from_graph_def",
        "export_from_graph_text",
        "graph_def_to_onnx_graph",
        "graph_def_to_onnx_model",
        "make_value_info",
    ],
    "tools.inspection": ["Inspection", "LayerInfo", "inspect_model", "supported_layers"],
    "interop.dragon.modules": ["export_module", "save_traced"],
    "tools.batch.results": ["FolderConversion", "ModelResult"],
    "tools.batch.run": ["convert_all"],
    "tools.net": ["Net"],
    "tools.onnx_calls": ["extract_onnx", "upgrade_onnx", "verify_onnx"],
    "samples.sets": ["SampleInfo"],
    "precision.result": ["Figure", "Latency", "Reduction"],
    "pipeline.result": ["Conversion", "TensorInfo"],
    "frontends.frontend": ["SupportedLayer"],
    "core.problems": ["Problem"],
    "core.errors": [
        "Error",
        "InternalError",
        "ModelError",
        "OutputError",
        "UsageError",
        "VerificationError",
    ],
    "tools.onnx_files.rewrite": ["Rewritten"],
    "training.hook": ["SnapshotHook"],
    "training.watcher": ["watch"],
    "verify.verification": ["Verification"],
    "tools.onnx_files.comparison": ["Comparison"],
    "verify.against": ["Against"],
    "verify.toolchain": ["Port", "TargetResult"],
    "verify.layer_errors": ["LayerError"],
}
_MODULES = ("opencv", "plugins", "workspace")

__all__ = [
    "Against",
    "Comparison",
    "Conversion",
    "DragonFrontend",
    "Error",
    "Figure",
    "FolderConversion",
    "Inspection",
    "InternalError",
    "Latency",
    "LayerError",
    "LayerInfo",
    "ModelError",
    "ModelResult",
    "Net",
    "OutputError",
    "Port",
    "Problem",
    "Reduction",
    "Rewritten",
    "SampleInfo",
    "SnapshotHook",
    "SupportedLayer",
    "TargetResult",
    "TensorInfo",
    "UsageError",
    "Verification",
    "VerificationError",
    "convert",
    "convert_all",
    "export_from_graph_def",
    "export_from_graph_text",
    "export_module",
    "extract_onnx",
    "get_nodes_def",
    "graph_def_to_onnx_graph",
    "graph_def_to_onnx_model",
    "inspect_model",
    "keras_graph_to_onnx_graph",
    "load_graph_def",
    "make_value_info",
    "native_run_graph",
    "opencv",
    "plugins",
    "save_traced",
    "supported_layers",
    "surgery_on_graph_def",
    "upgrade_onnx",
    "verify_onnx",
    "watch",
    "workspace",
]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"{__name__}.{name}")
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
