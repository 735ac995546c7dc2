"""Copy live classes and functions, so that they see the stubs in place of the real Keras."""

from __future__ import annotations

import builtins
import re
from types import CellType, FunctionType, ModuleType
from typing import Any

from dragon_onnx.frontends.keras.custom.stubs import Stubs
from dragon_onnx.frontends.keras.table import STOCK_PACKAGES

_PRIVATE_PACKAGES = re.compile(r"\.(_?api|_?v2|src|_tf_keras(\.keras)?)(?=\.|$)")


def _is_stock(module: Any) -> bool:
    return isinstance(module, str) and module.partition(".")[0] in STOCK_PACKAGES


class Rebinder:
    """Makes the copies. The originals are left as they are."""

    def __init__(self, stubs: Stubs) -> None:
        self._modules = stubs.modules()
        self._copies: dict[int, tuple[Any, Any]] = {}  # each with its original, to keep its id
        self._globals: dict[int, dict[str, Any]] = {}

    def __call__(self, value: Any) -> Any:
        if id(value) in self._copies:
            return self._copies[id(value)][1]
        if isinstance(value, ModuleType):
            return self._part(value.__name__) if _is_stock(value.__name__) else value
        if isinstance(value, classmethod | staticmethod):
            return type(value)(self(value.__func__))
        if isinstance(value, property):
            return property(self(value.fget), self(value.fset))
        if not isinstance(value, type | FunctionType):
            return value
        if _is_stock(value.__module__):
            return self._part(_public_name(value))
        return self._class(value) if isinstance(value, type) else self._function(value)

    def _part(self, name: str) -> Any:
        top, *rest = _PRIVATE_PACKAGES.sub("", name).split(".")
        found = self._modules[top]
        for word in rest:
            found = getattr(found, word)
        return found

    def _class(self, kind: type) -> type:
        if not any(_is_stock(base.__module__) for base in kind.__mro__):
            return kind
        bases = [self(base) for base in kind.__bases__]
        bases = [base if isinstance(base, type) else base.__mro_entries__(())[0] for base in bases]
        twin = type(kind.__name__, tuple(bases), {})
        self._copies[id(kind)] = kind, twin
        for name, value in vars(kind).items():
            if name not in ("__dict__", "__weakref__", "__doc__"):
                setattr(twin, name, self(value))
        return twin

    def _function(self, function: FunctionType) -> FunctionType:
        """Copy a function with only the globals that it names, and so can reach."""
        namespace = self._globals.setdefault(
            id(function.__globals__),
            {"__builtins__": vars(builtins) | {"__import__": self._import}},
        )
        cells = tuple(CellType() for _ in function.__closure__ or ())
        twin = FunctionType(function.__code__, namespace, function.__name__, None, cells)
        self._copies[id(function)] = function, twin
        twin.__defaults__ = tuple(map(self, function.__defaults__ or ()))
        twin.__kwdefaults__ = {key: self(x) for key, x in (function.__kwdefaults__ or {}).items()}
        for cell, original in zip(cells, function.__closure__ or ()):
            if original != CellType():
                cell.cell_contents = self(original.cell_contents)
        codes = [function.__code__]
        for code in codes:
            codes += [inner for inner in code.co_consts if isinstance(inner, type(code))]
            for name in function.__globals__.keys() & code.co_names:
                value = function.__globals__[name]
                is_foreign = isinstance(value, FunctionType) and not _is_near(value, function)
                namespace[name] = value if is_foreign else self(value)
        return twin

    def _import(self, name: str, *rest: Any) -> Any:
        if not _is_stock(name):
            return builtins.__import__(name, *rest)
        has_list = len(rest) > 2 and rest[2]
        return self._part(name if has_list else name.partition(".")[0])


def _is_near(function: FunctionType, caller: FunctionType) -> bool:
    """Whether a function is Keras's or the user's, rather than of some library."""
    modules = [x.__name__ for x in function.__globals__.values() if isinstance(x, ModuleType)]
    is_beside = function.__globals__ is caller.__globals__
    return is_beside or any(map(_is_stock, (function.__module__, *modules)))


def _public_name(value: Any) -> str:
    own = vars(value)
    paths = own.get("_api_export_path") or own.get("_keras_api_names") or ()
    paths = paths or [f"tensorflow.{name}" for name in own.get("_tf_api_names", ())]
    paths = [paths] if isinstance(paths, str) else paths
    return paths[0] if paths else f"{value.__module__}.{value.__name__}"
