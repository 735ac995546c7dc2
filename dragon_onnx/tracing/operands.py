"""Turn whatever NumPy accepts as an array into a tensor."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
import numpy.typing as npt

from dragon_onnx.core.graph import TYPES, Tensor, constant
from dragon_onnx.core.sizes import Shape, SymbolicDim
from dragon_onnx.ops.checks import axis_of
from dragon_onnx.ops.creation import Sizes
from dragon_onnx.ops.elementwise import cast
from dragon_onnx.ops.joining import stack
from dragon_onnx.ops.reshaping import flatten, reshape
from dragon_onnx.tracing.refusals import refuse


def tensor(value: Any, dtype: npt.DTypeLike | None = None) -> Tensor:
    """Take a tensor, a size, an array, a number, or nested lists of them."""
    if isinstance(value, SymbolicDim):
        value = reshape(Sizes((value,))(), ())
    elif isinstance(value, list | tuple) and varies(value):
        items = [tensor(item, dtype) for item in value]
        common = np.result_type(*(item.dtype for item in items))
        value = stack([cast(item, common) for item in items], 0)
    elif not isinstance(value, Tensor):
        value = constant(np.array(value) if dtype is None else np.array(value).astype(dtype))
    if np.dtype(value.dtype if dtype is None else dtype).name not in TYPES:
        refuse(f"the type {value.dtype if dtype is None else dtype} is not supported")
    return value if dtype is None else cast(value, dtype)


def varies(value: Any) -> bool:
    return (
        any(map(varies, value))
        if isinstance(value, list | tuple)
        else isinstance(value, Tensor | SymbolicDim)
    )


def whole_numbers(value: Any) -> Shape:
    """Read a size or a list of sizes."""
    is_scalar = not isinstance(value, Iterable) or (
        isinstance(value, np.ndarray) and not value.ndim
    )
    items = [value] if is_scalar else value
    if any(isinstance(item, Tensor) for item in items):
        refuse("a size or position depends on the values")
    return tuple(item if isinstance(item, SymbolicDim) else int(item) for item in items)


def axes_of(axis: Any, x: Tensor) -> list[int]:
    return (
        list(range(x.rank)) if axis is None else [axis_of(a, x.rank) for a in whole_numbers(axis)]
    )


def at_least(x: Tensor, rank: int) -> Tensor:
    return reshape(x, (1,) * (rank - x.rank) + x.shape)


def along(a: Any, axis: int | None) -> tuple[Tensor, int]:
    """Return the tensor and its axis. An axis of None means the flattened array."""
    x = tensor(a)
    return (flatten(x), 0) if axis is None else (x, axis_of(axis, x.rank))
