"""Export Caffe, Dragon and Keras models to verified ONNX, without those frameworks.

The public surface is the names in `__all__`, `dragon_onnx.workspace` and `dragon_onnx.plugins`.
They are imported on first use, so that the command starts quickly.
"""

from __future__ import annotations

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "errors": ("Error", "ModelError", "OutputError", "UsageError", "VerificationError"),
    "api.convert": ("convert",),
}
_MODULE_OF = {name: module for module, names in _HOMES.items() for name in names}
__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
