"""What the user's code gets for `numpy` and `random`.

NumPy tells a stand-in about most calls, but not that `np.zeros(4)` will later have a traced value
written into it. With `wraps`, every array that NumPy makes is therefore a stand-in too.
"""

from __future__ import annotations

import random
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from dragon_onnx.graph import TYPES
from dragon_onnx.tracing import dispatch
from dragon_onnx.tracing.array import Traced, astype
from dragon_onnx.tracing.refusals import refuse

# Layers of Caffe's time use these names, which NumPy has since dropped.
_OLD_NAMES = {
    "float": float,
    "int": int,
    "bool": bool,
    "object": object,
    "Inf": np.inf,
    "product": np.prod,
}


class NumPy(ModuleType):
    def __init__(self, wraps: bool, module: ModuleType = np) -> None:
        super().__init__(module.__name__)
        self.wraps, self._module = wraps, module

    def __getattr__(self, name: str) -> Any:
        if self._module is np and name in _OLD_NAMES and name not in vars(np):
            return _OLD_NAMES[name]
        return self.stand_in_for(getattr(self._module, name), name)

    def stand_in_for(self, value: Any, name: str = "") -> Any:
        if isinstance(value, ModuleType):
            if value in (random, np.random):
                return Unrandom(value)
            return NumPy(self.wraps, value) if value.__name__.split(".")[0] == "numpy" else value
        if not self.wraps:
            return value
        if name in TYPES and isinstance(value, type):
            return ScalarType(value)
        if isinstance(value, type | np.ufunc) or not callable(value):
            return value
        return partial(_call, value)


def _call(function: Any, *arguments: Any, **keywords: Any) -> Any:
    return dispatch.call(function, arguments, keywords)


class ScalarType:
    """`np.float32`: a type to NumPy, and a cast when it is called on a stand-in."""

    def __init__(self, kind: type) -> None:
        self._kind, self.dtype = kind, np.dtype(kind)

    def __call__(self, value: Any = 0) -> Any:
        if dispatch.is_concrete(value) and type(value) is not Traced:
            return self._kind(value)
        return dispatch.call(astype, (value, self.dtype), {})

    def __instancecheck__(self, value: Any) -> bool:
        return isinstance(value, self._kind)


class Unrandom(ModuleType):
    def __init__(self, module: ModuleType) -> None:
        super().__init__(module.__name__)
        self._module = module

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._module, name)
        if name == "seed":  # the process's own generator is not the layer's to reset
            return lambda *_, **__: None
        if name.startswith("_") or not callable(value):
            return value
        return lambda *_, **__: refuse(f"it draws random numbers with {self.__name__}.{name}")
