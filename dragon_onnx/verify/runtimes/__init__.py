"""The runtimes that a file can be verified in. Nothing outside this package knows one."""

from __future__ import annotations

from collections.abc import Iterable

from dragon_onnx.core.errors import UsageError
from dragon_onnx.verify.runtimes.base import Run, Runtime
from dragon_onnx.verify.runtimes.onnx_runtime import OnnxRuntime
from dragon_onnx.verify.runtimes.open_vino import OpenVino
from dragon_onnx.verify.runtimes.opencv import OpenCv

__all__ = ["DEFAULT_RUNTIME", "RUNTIMES", "Run", "Runtime", "runtimes_named"]

RUNTIMES: dict[str, Runtime] = {
    runtime.name: runtime for runtime in [OnnxRuntime(), OpenCv(), OpenVino()]
}
DEFAULT_RUNTIME = RUNTIMES["onnxruntime"]


def runtimes_named(names: Iterable[str]) -> list[Runtime]:
    """Return the default runtime, followed by the named ones. Raise if one is not installed."""
    chosen = list(dict.fromkeys([DEFAULT_RUNTIME.name, *map(str.lower, names)]))
    for name in chosen:
        if name not in RUNTIMES:
            raise UsageError(f"a runtime must be one of {', '.join(RUNTIMES)}, not {name!r}")
    for name in chosen:
        RUNTIMES[name].check_installed()
    return [RUNTIMES[name] for name in chosen]
