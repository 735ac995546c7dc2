"""The `numpy` and `random` modules that the user's code sees.

NumPy tells a proxy about most calls, but not that `np.zeros(4)` will later have a traced value
written into it. With `wraps`, every array that NumPy makes is therefore a proxy too.
"""

from __future__ import annotations

import random
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from dragon_onnx.core.graph import TYPES
from dragon_onnx.tracing import dispatch, methods, nested
from dragon_onnx.tracing.array import Traced, astype
from dragon_onnx.tracing.refusals import refuse

methods.install()  # every run of a user's code starts with a NumPy of this module's

# Layers of Caffe's time use these names, which NumPy has since dropped.
_OLD_NAMES = {
    "float": float,
    "int": int,
    "bool": bool,
    "object": object,
    "Inf": np.inf,
    "str": str,
    "float_": np.float64,
    "NaN": np.nan,
    "infty": np.inf,
    "product": np.prod,
    "round_": np.round,
}


class NumPy(ModuleType):
    def __init__(self, wraps: bool, module: ModuleType = np) -> None:
        super().__init__(module.__name__)
        self.wraps, self._module = wraps, module

    def __getattr__(self, name: str) -> Any:
        if self._module is np and name in _OLD_NAMES and name not in vars(np):
            return self.stand_in_for(_OLD_NAMES[name])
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
        if isinstance(value, np.ufunc):
            return Ufunc(value)
        if any(value is maker for maker in (np.c_, np.r_, np.mgrid, np.ogrid)):
            return Subscripted(value)
        if isinstance(value, type) or not callable(value):
            return value
        return partial(_call, value)


def _call(function: Any, *arguments: Any, **keywords: Any) -> Any:
    return dispatch.call(function, arguments, keywords)


class Ufunc:
    """A ufunc that also finds proxies inside lists, as in `np.maximum.reduce([a, b])`."""

    def __init__(self, ufunc: np.ufunc) -> None:
        self._ufunc = ufunc

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        count = self._ufunc.nin
        out = keywords.pop("out", arguments[count:] or None)
        if out is not None:
            keywords["out"] = out if type(out) is tuple else (out,)
        return dispatch.call_ufunc(self._ufunc, "__call__", arguments[:count], keywords)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._ufunc, name)
        if not callable(found):
            return found
        return lambda *given, **keywords: dispatch.call_ufunc(self._ufunc, name, given, keywords)


class Subscripted:
    """`np.c_` and the like, which are called with square brackets."""

    def __init__(self, maker: Any) -> None:
        self._maker = maker

    def __getitem__(self, key: Any) -> Any:
        return _call(self._maker.__getitem__, key)


class ScalarType:
    """`np.float32` and the like: a type to NumPy, and a cast when called on a proxy."""

    def __init__(self, kind: type) -> None:
        self._kind, self.dtype = kind, np.dtype(kind)

    def __call__(self, value: Any = 0) -> Any:
        if nested.is_concrete(value) and type(value) is not Traced:
            return self._kind(value)
        is_cast = type(value) is Traced and value.dtype == self.dtype
        cast = value if is_cast else dispatch.call(astype, (value, self.dtype), {})
        return cast[()] if isinstance(cast, np.ndarray) and not cast.ndim else cast

    def __eq__(self, other: object) -> bool:
        return self._kind is getattr(other, "_kind", other) or (
            isinstance(other, np.dtype) and other == self.dtype
        )

    def __hash__(self) -> int:
        return hash(self._kind)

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
