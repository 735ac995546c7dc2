"""Find the user's plugins, and lower a layer through one."""

from __future__ import annotations

import builtins
import os
import random
import runpy
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import entry_points
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from dragon_onnx.core import reference
from dragon_onnx.core.errors import ModelError, UsageError
from dragon_onnx.core.graph import Array, DType, Tensor
from dragon_onnx.core.operator import Operator
from dragon_onnx.core.problems import Origin
from dragon_onnx.lowering.options import ReadOptions
from dragon_onnx.ops.builder import Builder
from dragon_onnx.ops.elementwise import cast
from dragon_onnx.ops.value import Value
from dragon_onnx.tracing.array import Traced
from dragon_onnx.tracing.proxy import NumPy
from dragon_onnx.tracing.refusals import refuse, running_user_code
from dragon_onnx.tracing.trace import trace
from dragon_onnx.usercode.plugin_api import GraphBuilder, Layer, Plugin

ENTRY_POINT_GROUP = "dragon_onnx.plugins"


class Plugins:
    """The loaded plugins. Named ones replace built-in layers; installed ones only add layers."""

    def __init__(self, given: Iterable[Any]) -> None:
        self._given = [plugin for item in given for plugin in _plugins_in(item)]

    @cached_property
    def _installed(self) -> list[Plugin]:
        found = []
        for entry in entry_points(group=ENTRY_POINT_GROUP):
            try:
                with running_user_code():
                    loaded = entry.load()
            except ModelError as error:
                raise ModelError(
                    f"the installed plugin {entry.name!r} does not load: {error}"
                ) from error
            found += _plugins_in(loaded)
        return found

    def find(self, framework: str, names: Sequence[str], is_built_in: bool) -> Plugin | None:
        """Find the plugin for a layer, trying `names` from the most specific one on."""

        def among(plugins: list[Plugin]) -> Plugin | None:
            fitting = (p for name in names for p in plugins[::-1] if (framework, name) in p._serves)
            return next(fitting, None)

        return among(self._given) or (None if is_built_in else among(self._installed))


_loaded: WeakKeyDictionary[ReadOptions, Plugins] = WeakKeyDictionary()


def load_plugins(options: ReadOptions) -> Plugins:
    """Load the plugins. A plugin's file runs once for each set of options."""
    if options not in _loaded:
        _loaded[options] = Plugins(options.plugins)
    return _loaded[options]


def find_plugin(
    options: ReadOptions, framework: str, names: Sequence[str], is_built_in: bool
) -> Plugin | None:
    return load_plugins(options).find(framework, names, is_built_in)


def _plugins_in(item: Any) -> list[Plugin]:
    if isinstance(item, Plugin):
        return [item]
    if isinstance(item, ModuleType):
        namespace = vars(item)
    elif not isinstance(item, str | os.PathLike) or not Path(item).is_file():
        raise UsageError(f"the plugin {item} is not a Python file, a module or a Plugin")
    else:
        folder = str(Path(item).resolve().parent)
        sys.path.append(folder)  # so that it can import the modules beside it
        try:
            with running_user_code():
                namespace = runpy.run_path(os.fspath(item), run_name="dragon_onnx_plugin")
        except ModelError as error:
            raise UsageError(f"the plugin {item} does not load: {error}") from error
        finally:
            sys.path.remove(folder)
    plugins = [value for value in namespace.values() if isinstance(value, Plugin)]
    if not plugins:
        raise UsageError(
            f"{item} defines no plugin", "Use a decorator of dragon_onnx.plugins on a function."
        )
    return plugins


@dataclass(frozen=True)
class _Closure:
    """A plugin bound to a layer. It compares by value, so that two readings can be equal."""

    use: tuple[Any, ...]
    function: Callable[..., Any] = field(compare=False)

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)


def lower_plugin(
    plugin: Plugin,
    origin: Origin,
    params: Mapping[str, Any],
    inputs: Sequence[Tensor],
    weights: Sequence[Tensor] = (),
    dtype: DType | None = None,
) -> list[Tensor]:
    """Lower a layer by its plugin. `dtype` is the framework's result type, if it has only one."""

    def layer(wrap: Callable[[Array], Any] = lambda x: x) -> Layer:
        arrays = tuple(wrap(np.array(reference.value_of(x))) for x in weights)
        return Layer(origin.name, origin.type, params, arrays)

    def code(numpy: NumPy, arrays: list[Any], is_tracing: bool) -> Sequence[Any]:
        return _several(
            _using(numpy, plugin._function)(layer(Traced) if numpy.wraps else layer(), *arrays)
        )

    use = plugin._function, origin.name, repr(params), *weights
    if plugin._translator is None:
        results = trace(_Closure(use, code), inputs)
    else:
        results = Custom(plugin._function, plugin._translator, _Closure(use, layer)).apply(*inputs)
    return [cast(y, dtype or y.dtype) for y in results]


def _several(results: Any) -> Sequence[Any]:
    if results is None:
        raise ModelError("its plugin returns nothing", "Return the result, or a tuple of them.")
    return results if issubclass(type(results), list | tuple) else [results]


def _using(numpy: NumPy, function: Any) -> Any:
    """Copy a function, and those of its module, so that they see the proxy in NumPy's place."""
    if not isinstance(function, FunctionType):
        return function
    namespace: dict[str, Any] = {}

    def rebound(value: Any) -> Any:
        if isinstance(getattr(value, "__self__", None), random.Random | np.random.RandomState):
            return lambda *_, **__: refuse(f"it draws random numbers with {value.__name__}")
        if not isinstance(value, FunctionType) or value.__globals__ is not function.__globals__:
            is_numpys = isinstance(value, ModuleType) or str(
                getattr(value, "__module__", "")
            ).startswith("numpy")
            return numpy.stand_in_for(value) if is_numpys else value
        twin = FunctionType(
            value.__code__, namespace, value.__name__, value.__defaults__, value.__closure__
        )
        twin.__kwdefaults__ = value.__kwdefaults__
        return twin

    def import_(*arguments: Any, **keywords: Any) -> Any:
        return numpy.stand_in_for(builtins.__import__(*arguments, **keywords))

    namespace["__builtins__"] = {**vars(builtins), "__import__": import_}
    namespace.update(
        (name, rebound(value))
        for name, value in function.__globals__.items()
        if name != "__builtins__"
    )
    return rebound(function)


@dataclass(frozen=True)
class Custom(Operator):
    """A plugin's kernel and translator. It has no shape rule, so it is run to learn its shapes."""

    kernel: Callable[..., Any]
    translator: Callable[..., Any]
    layer: Callable[[], Layer]
    discrete = exact_types = is_opaque = True

    def run(self, *inputs: Array) -> list[Array]:
        with running_user_code():
            return list(
                map(np.asarray, _several(self.kernel(self.layer(), *map(np.array, inputs))))
            )

    def translate(self, g: Builder, *inputs: Value) -> Sequence[Value]:
        with running_user_code():
            results = _several(self.translator(GraphBuilder(g), self.layer(), *inputs))
        if not all(isinstance(result, Value) for result in results):
            raise ModelError("its plugin's translator must return what the builder's calls return")
        return results
