"""OpenVINO on the CPU, without its usage reporting."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from importlib import import_module
from typing import Any, NamedTuple

from dragon_onnx.core.graph import Array
from dragon_onnx.verify.probe import ProbedModel
from dragon_onnx.verify.runtimes.base import Runtime, self_contained

_CONVERTER = "openvino.tools.ovc"
# By default it computes in 16 bits where the processor can.
_FULL_PRECISION = {"INFERENCE_PRECISION_HINT": "f32", "EXECUTION_MODE_HINT": "ACCURACY"}


class _Compiled(NamedTuple):
    model: Any
    outputs: list[str]


class OpenVino(Runtime):
    name = "openvino"
    module = package = "openvino"

    def load(self, model: ProbedModel) -> _Compiled:
        core = import_openvino().Core()
        content, outputs = self_contained(model)
        compiled = core.compile_model(core.read_model(content), "CPU", _FULL_PRECISION)
        return _Compiled(compiled, outputs)

    def run(self, loaded: _Compiled, feeds: Mapping[str, Array]) -> dict[str, Array]:
        used = {name for port in loaded.model.inputs for name in port.names}
        results = loaded.model({name: x for name, x in feeds.items() if name in used})
        return dict(zip(loaded.outputs, results.to_tuple(), strict=True))


def import_openvino() -> Any:
    """Import it without its model converter, whose import sends an event to Google Analytics.

    The package does without the converter if that cannot be imported. Nothing else in it reports.
    """
    if "openvino" in sys.modules:
        return import_module("openvino")
    sys.modules[_CONVERTER] = None  # type: ignore[assignment]
    try:
        package = import_module("openvino")
    finally:
        del sys.modules[_CONVERTER]
    vars(package).setdefault("__getattr__", _converter_on_demand)
    return package


def _converter_on_demand(name: str) -> Any:
    """Keep `openvino.convert_model` available to the caller, by importing it on first use."""
    if name != "convert_model":
        raise AttributeError(f"module 'openvino' has no attribute {name!r}")
    return import_module(_CONVERTER).convert_model
