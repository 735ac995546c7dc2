"""The runtimes that a file can be verified in. Nothing outside this package knows one."""

from __future__ import annotations

from dragon_onnx.verify.runtimes.base import Run, Runtime
from dragon_onnx.verify.runtimes.onnx_runtime import OnnxRuntime

__all__ = ["DEFAULT_RUNTIME", "RUNTIMES", "Run", "Runtime"]

RUNTIMES: dict[str, Runtime] = {runtime.name: runtime for runtime in [OnnxRuntime()]}
DEFAULT_RUNTIME = RUNTIMES["onnxruntime"]
