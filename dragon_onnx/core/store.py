"""The table of named tensors behind `dragon_onnx.workspace`, and each thread's default one."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import numpy.typing as npt

from dragon_onnx.core.errors import UsageError, did_you_mean
from dragon_onnx.core.graph import FLOAT, TYPES, Array, DType


class _MissingTensorError(UsageError, KeyError):
    pass


class _NestedResetError(UsageError, AssertionError):
    """The default workspace was reset inside `as_default`. An AssertionError in Dragon."""


class WrongTypeError(UsageError, TypeError):
    """An argument has the wrong type. It is also a TypeError, as in Dragon."""


def name_of(tensor: Any) -> str:
    name = tensor if isinstance(tensor, str) else getattr(tensor, "name", None)
    if not isinstance(name, str):
        raise WrongTypeError(
            f"a tensor is a name or an object with .name, not {type(tensor).__name__}"
        )
    return name


def fed_type(tensor: Any, array: Any, dtype: npt.DTypeLike | None) -> DType:
    """Return the type to feed: the handle's, the argument, the ndarray's own, or float32."""
    own = array.dtype if isinstance(array, np.ndarray) else FLOAT
    chosen = next(x for x in (getattr(tensor, "dtype", None), dtype, own) if x is not None)
    try:
        return TYPES[np.dtype(chosen).name]
    except (TypeError, KeyError):
        raise WrongTypeError(f"the type {chosen!r} is not one of {', '.join(TYPES)}") from None


class Workspace:
    """A table of named arrays. A tensor is given as its name, or as any object with `.name`."""

    def __init__(self, name: str = "") -> None:
        self.name = name
        self._arrays: dict[str, Array | None] = {}
        self._graphs: dict[str, Any] = {}
        self._merged: list[Workspace] = []

    @contextmanager
    def as_default(self) -> Iterator[Workspace]:
        """In a `with` block, make the module's functions use this workspace.

        The blocks may be nested, and each holds for its own thread only.
        """
        token = _innermost.set(self)
        try:
            yield self
        finally:
            _innermost.reset(token)

    def merge_from(self, other: Workspace) -> Workspace:
        """Make another workspace's tensors visible in this one."""
        self._merged.append(other)
        return self

    def clear(self) -> None:
        """Release this workspace's own tensors and graphs."""
        self._arrays.clear()
        self._graphs.clear()

    def HasTensor(self, tensor: Any) -> bool:
        """Whether the name exists, with or without a value."""
        return self._holder(name_of(tensor)) is not None

    def FetchTensor(self, tensor: Any) -> Array:
        """Return a copy of a tensor's values. It also takes the `data` of a `Net`'s blob."""
        if isinstance(tensor, np.ndarray):
            return tensor.copy()
        name = name_of(tensor)
        if (array := self._get(name)) is not None:
            return np.array(array, order="C")
        if self.HasTensor(name):
            raise _MissingTensorError(f"the tensor {name!r} has no value yet")
        raise _MissingTensorError(
            f"the workspace has no tensor {name!r}", did_you_mean(name, self._arrays)
        )

    def FeedTensor(
        self,
        tensor: Any,
        array: npt.ArrayLike,
        force_cpu: bool = False,
        dtype: npt.DTypeLike | None = None,
    ) -> None:
        """Copy values in. Anything but an ndarray becomes float32, unless a type is given."""
        self._set(name_of(tensor), np.array(array, fed_type(tensor, array, dtype), order="C"))

    def _holder(self, name: str) -> Workspace | None:
        spaces = [self]
        for space in spaces:
            if name in space._arrays:
                return space
            spaces += [other for other in space._merged if other not in spaces]
        return None

    def _get(self, name: str) -> Array | None:
        return (self._holder(name) or self)._arrays.get(name)

    def _set(self, name: str, array: Array | None) -> None:
        (self._holder(name) or self)._arrays[name] = array


_global = Workspace()
_innermost: ContextVar[Workspace | None] = ContextVar("workspace", default=None)


def get_default_workspace() -> Workspace:
    """Return the workspace of this thread's innermost `as_default`, or else the global one."""
    return _innermost.get() or _global


def reset_default_workspace() -> None:
    """Empty the global workspace."""
    if _innermost.get() is not None:
        raise _NestedResetError("the default workspace cannot be reset inside as_default()")
    _global.clear()
    _global._merged.clear()


def FeedTensor(
    tensor: Any, array: npt.ArrayLike, force_cpu: bool = False, dtype: npt.DTypeLike | None = None
) -> None:
    """Copy values into the default workspace. `force_cpu` is accepted and has no effect."""
    get_default_workspace().FeedTensor(tensor, array, force_cpu, dtype)


def FetchTensor(tensor: Any) -> Array:
    """Return a copy of a tensor's values in the default workspace."""
    return get_default_workspace().FetchTensor(tensor)


def HasTensor(tensor: Any) -> bool:
    """Whether the name exists in the default workspace, with or without a value."""
    return get_default_workspace().HasTensor(tensor)


def CreateTensor(tensor: Any) -> None:
    """Register a name without a value, so that `Restore` fills it."""
    if not HasTensor(tensor):
        get_default_workspace()._set(name_of(tensor), None)
