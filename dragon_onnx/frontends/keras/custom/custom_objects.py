"""Load the user's custom layers and functions, which the user has named and so allowed to run."""

from __future__ import annotations

import copy
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from dragon_onnx.core.errors import ModelError, UsageError
from dragon_onnx.frontends.keras.custom.later_changes import Assignment, assignments_in
from dragon_onnx.frontends.keras.custom.rebinding import Rebinder
from dragon_onnx.frontends.keras.custom.stock_layers import CLASSES, StockLayer
from dragon_onnx.frontends.keras.custom.stubs import Stubs, merge
from dragon_onnx.frontends.keras.custom.user_layers import UserLayer
from dragon_onnx.frontends.keras.functions.symbols import Part, Symbol, lowering
from dragon_onnx.frontends.keras.functions.table import noting_refusals
from dragon_onnx.frontends.keras.layer import KerasLayer
from dragon_onnx.frontends.keras.options import KerasOptions
from dragon_onnx.usercode.files import is_only_python2, run_file, running_with_lines
from dragon_onnx.usercode.python2 import Python
from dragon_onnx.usercode.versions import ambiguity

_SETTINGS = re.compile(
    rb"""set_(epsilon|floatx|image_data_format|image_dim_ordering)\((?!['"](float32|channels_last|tf)['"])"""
)
_DATA = (int, float, str, list, tuple, dict, np.ndarray, np.generic, type(None))


def _does_not_load(file: Any, error: ModelError) -> UsageError:
    problem = error._problems[0]
    return UsageError(
        f"the custom objects in {file} do not load: {problem.message}",
        problem.hint
        or "Put the layers, and the names that they use, before that line. If it is in a package "
        "that needs the real TensorFlow, copy the layers' classes into your file.",
        problem.code,
    )


class _Python(Python):
    def divide(self, a: Any, b: Any, in_place: bool = False) -> Any:
        if not (isinstance(a, Symbol) or isinstance(b, Symbol)):
            return super().divide(a, b, in_place)
        if not all(x.dtype.is_integer if isinstance(x, Symbol) else type(x) is int for x in (a, b)):
            return a / b
        if self.version == 3:
            self.warnings.add("divides integers with `/`")
        return a // b if self.version == 2 else a / b


class CustomObjects:
    """The objects that the files define, by name. A model's names can reach nothing else."""

    def __init__(self, options: KerasOptions) -> None:
        self._stubs = Stubs()
        self._rebind = Rebinder(self._stubs)
        self._names: dict[str, Any] = {}
        self._given: dict[str, Any] = {}
        self._lost: dict[str, UsageError] = {}
        self._pythons: list[Python] = []
        self.assignments: list[Assignment] = []
        for item in options.custom_objects:
            if isinstance(item, Mapping):
                self._given |= {name: self._rebind(value) for name, value in item.items()}
            else:
                self._names |= self._namespace(item, options)

    def _namespace(self, item: Any, options: KerasOptions) -> dict[str, Any]:
        if not isinstance(item, str | os.PathLike) or not Path(item).is_file():
            raise UsageError(
                f"there is no file {item}, which was given for the custom objects",
                "Name the .py file that defines the model's own layers.",
            )
        path = Path(item).resolve()
        if path.suffix == ".ipynb":
            raise UsageError(
                f"{item} is a notebook, and custom objects must be in a .py file",
                "Export it with `jupyter nbconvert --to script`.",
            )
        try:
            is_old = options.python2 or (not options.python3 and is_only_python2(path))
            self._pythons.append(_Python(2 if is_old else 3, is_certain=is_old or options.python3))
            ran = run_file(path, self._stubs.modules(), self._pythons[-1])
        except ModelError as error:
            raise _does_not_load(item, error) from error
        if ran.failure:
            if _SETTINGS.search(path.read_bytes()):  # such a line may have been left out
                raise _does_not_load(item, ran.failure) from ran.failure
            self._lost |= dict.fromkeys(ran.lost, _does_not_load(item, ran.failure))
        self.assignments += assignments_in(path)
        return ran.names

    def _require_kept(self, name: str | None) -> None:
        if name in self._lost and name not in self._names | self._given:
            raise self._lost[name]

    def _find(self, name: str) -> Any:
        """Find an object. Its name may have a package before it, as in "Custom>Attention"."""
        for key in (name, name.rpartition(">")[2]):
            for names in (self._given, self._stubs.registered):
                if key in names:
                    return names[key]
            self._require_kept(key)
            value = self._names.get(key)
            is_own = (
                isinstance(value, FunctionType) and value.__globals__.get("__spec__", 0) is None
            )
            is_class = isinstance(value, type) and not value.__module__.startswith("dragon_onnx.")
            if is_own or is_class:
                return value
        return None

    def layer_class(self, name: str) -> type[UserLayer] | None:
        found = self._find(name)
        if isinstance(found, type):  # an installed package may have derived it from the real Keras
            found = self._rebind(found)
        return found if isinstance(found, type) and issubclass(found, UserLayer) else None

    def function(self, name: str, layer: KerasLayer) -> Callable[..., Any] | None:
        found = self._find(name)
        if not isinstance(found, FunctionType | UserLayer | Part):
            return None

        def function(*arguments: Any, **keywords: Any) -> Any:
            with self.running(layer):
                return found(*arguments, **keywords)

        if isinstance(found, FunctionType):
            function.__wrapped__ = found  # type: ignore[attr-defined]
        return function

    def global_named(self, name: str, layer: KerasLayer) -> Any:
        """Return what a Lambda's code gets for a global, or NotImplemented."""
        self._require_kept(name)
        value = (self._names | self._given).get(name, NotImplemented)
        is_module = isinstance(value, ModuleType)
        if isinstance(value, Part) or (is_module and value.__name__ in ("numpy", "math")):
            return Part(value.__name__)
        if isinstance(value, type) and issubclass(value, StockLayer) and value in CLASSES.values():
            return Part(f"keras.layers.{value.kind}")
        if isinstance(value, partial) and value.func is merge:
            return Part(f"keras.layers.{value.args[0].lower()}")
        if isinstance(value, _DATA):
            return copy.copy(value)
        return self.function(name, layer) or NotImplemented

    @contextmanager
    def running(self, layer: KerasLayer) -> Iterator[None]:
        try:
            with lowering(layer), running_with_lines(), noting_refusals():
                yield
        except ModelError as error:
            if isinstance(error.__cause__, NameError):
                self._require_kept(error.__cause__.name)
            raise
        for python in self._pythons:
            warnings = python.warnings - {"goes through a dict"}
            if warnings and not python.is_certain and not layer.since(2, 4):
                raise ambiguity(" and ".join(sorted(warnings)))


_loaded: WeakKeyDictionary[KerasOptions, CustomObjects] = WeakKeyDictionary()


def custom_objects(layer: KerasLayer) -> CustomObjects:
    """Load the custom objects. A file runs once for each set of options."""
    options = layer.model.options
    if options not in _loaded:
        with lowering(layer):
            _loaded[options] = CustomObjects(options)
    return _loaded[options]
