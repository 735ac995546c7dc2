"""Stubs for the parts of `caffe` and `dragon` that a Python layer uses."""

from __future__ import annotations

from math import prod
from types import ModuleType
from typing import Any, NoReturn

import numpy as np

from dragon_onnx.core import store
from dragon_onnx.core.graph import FLOAT
from dragon_onnx.formats.caffemodel import TEST, TRAIN
from dragon_onnx.tracing import dispatch, nested
from dragon_onnx.tracing.array import Traced
from dragon_onnx.tracing.refusals import refuse


class CaffeLayerStub:
    """BVLC's `caffe.Layer`. A class that derives from it gets blobs, not names."""

    def setup(self, bottom: Any, top: Any) -> None:
        pass

    def reshape(self, bottom: Any, top: Any) -> None:
        pass


class CaffeBlob:
    def __init__(self, data: Any, is_tracing: bool) -> None:
        self._data, self._is_tracing = data, is_tracing
        self._diff: Any = None

    @property
    def data(self) -> Any:
        return self._data

    @data.setter
    def data(self, value: Any) -> None:
        if value is not self._data:  # `blob.data += 1` sets it to itself
            raise AttributeError("a blob's data cannot be replaced; write into data[...]")

    @property
    def diff(self) -> Any:
        if self._diff is None:
            self._diff = self._zeros(self.shape)
        return self._diff

    @property
    def shape(self) -> tuple[Any, ...]:
        return self._data.shape

    @property
    def count(self) -> Any:
        return prod(self.shape)

    def _legacy_size(self, axis: int) -> Any:
        return (*self.shape, 1, 1, 1, 1)[axis]

    num = property(lambda self: self._legacy_size(0))
    channels = property(lambda self: self._legacy_size(1))
    height = property(lambda self: self._legacy_size(2))
    width = property(lambda self: self._legacy_size(3))

    def reshape(self, *shape: Any) -> None:
        """Change the shape. As in Caffe, the values stay unless there are more than before."""
        count, before = (prod(nested.shadows(x)) for x in (shape, self.shape))
        is_fixed, was_fixed = map(nested.is_concrete, (shape, self.shape))
        if count < before and is_fixed and was_fixed:
            self._data = self._data.reshape(-1)[:count].reshape(shape)
        elif count == before and is_fixed == was_fixed:
            self._data = self._data.reshape(shape)
        else:
            self._data = self._zeros(shape)
        self._diff = None

    def _zeros(self, shape: tuple[Any, ...]) -> Any:
        return _zeros(shape, FLOAT, self._is_tracing)


def _zeros(shape: tuple[Any, ...], dtype: Any, is_tracing: bool) -> Any:
    return dispatch.call(np.zeros, (shape, dtype), {}) if is_tracing else np.zeros(shape, dtype)


class CaffeBlobs(list[CaffeBlob]):
    """A layer's own weights."""

    def add_blob(self, *shape: int) -> None:
        self.append(CaffeBlob(np.zeros(shape, FLOAT), False))


class LayerWorkspace(store.Workspace):
    """The default workspace while a layer runs. It holds its inputs, which may be proxies."""

    is_tracing = False

    def FetchTensor(self, tensor: Any) -> Any:
        if (value := self._get(store.name_of(tensor))) is None:
            refuse(f"it fetches {store.name_of(tensor)!r}, which is not among its inputs")
        return value.copy()

    def FeedTensor(
        self, tensor: Any, array: Any, force_cpu: bool = False, dtype: Any = None
    ) -> None:
        dtype = store.fed_type(tensor, array, dtype)
        concrete = nested.is_concrete(array)
        value = (
            np.array(nested.shadows(array), dtype)
            if concrete
            else dispatch.call(np.array, (array, dtype), {})
        )
        self._set(store.name_of(tensor), value)

    # Dragon 0.3.0's spellings.
    feed_tensor, fetch_tensor = FeedTensor, FetchTensor

    def get_tensor(self, name: str) -> _Handle | None:
        return (
            _Handle(self, name)
            if self.HasTensor(name)
            else refuse(f"it reads {name!r}, which is not among its inputs")
        )

    def create_tensor(self, name: str) -> _Handle:
        return _Handle(self, name)


class _Handle:
    """Dragon 0.3.0's tensor."""

    def __init__(self, workspace: LayerWorkspace, name: str) -> None:
        self._workspace, self.name = workspace, name

    def ToNumpy(self, copy: bool = False) -> Any:
        value = self._workspace.FetchTensor(self.name)
        return value if copy else self._workspace._get(self.name)

    def FromNumpy(self, array: Any, copy: bool = False) -> _Handle:
        self._workspace.FeedTensor(self.name, array, dtype=array.dtype)
        memory = nested.shadows(array)
        if not copy and isinstance(memory, np.ndarray) and memory.flags.c_contiguous:
            self._workspace._set(self.name, array)  # later writes into it show in the tensor
        return self

    def FromShape(self, shape: Any, dtype: str) -> _Handle:
        self._workspace._set(self.name, _zeros(tuple(shape), dtype, self._workspace.is_tracing))
        return self

    dims = property(lambda self: list(self.ToNumpy().shape))
    ndim = property(lambda self: self.ToNumpy().ndim)
    size = property(lambda self: self.ToNumpy().size)
    dtype = property(lambda self: self.ToNumpy().dtype.name)


class Framework(ModuleType):
    """A stub module of `caffe` or `dragon`. Any other name can be imported, but not used."""

    def __getattr__(self, name: str) -> Framework:
        if name.startswith("__"):
            raise AttributeError(name)
        return Framework(f"{self.__name__}.{name}")

    def __call__(self, *_: Any, **__: Any) -> NoReturn:
        refuse(f"it uses {self.__name__}, which needs the framework itself")

    __bool__ = __call__


def framework_modules() -> dict[str, ModuleType]:
    """Return new stub modules by name."""
    tensors = {
        name: getattr(store, name)
        for name in (
            "FeedTensor",
            "FetchTensor",
            "HasTensor",
            "CreateTensor",
            "get_default_workspace",
        )
    }
    tensors |= {"get_workspace": store.get_default_workspace}
    contents: dict[str, dict[str, Any]] = {
        "caffe": {"Layer": CaffeLayerStub, "TRAIN": TRAIN, "TEST": TEST}
        | dict.fromkeys(("set_mode_cpu", "set_mode_gpu", "set_device"), lambda *_: None),
        "dragon": {"get_workspace": store.get_default_workspace},
        "dragon.workspace": tensors,
        "dragon.core": {},
        "dragon.core.workspace": tensors,
        "dragon.core.framework": {},
        "dragon.core.framework.workspace": tensors,
        "dragon.vm": {},
        "dragon.vm.caffe": {"Layer": object, "TRAIN": "TRAIN", "TEST": "TEST"},
    }
    modules: dict[str, ModuleType] = {name: Framework(name) for name in contents}
    for name, module in modules.items():
        vars(module).update(contents[name])
        parent, _, last = name.rpartition(".")
        if parent:
            setattr(modules[parent], last, module)
    return modules


def was_written(before: Any, after: Any) -> bool:
    """Whether an input, of which `before` is a copy, has changed."""
    if type(after) is Traced and not after.is_concrete:
        return type(before) is not Traced or after.read() is not before.read()
    return not np.array_equal(np.ravel(before), np.ravel(after), equal_nan=True)
