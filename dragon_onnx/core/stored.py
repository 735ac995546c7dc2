"""Arrays that stay in their file until their values are needed."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np
import numpy.typing as npt


@dataclass(frozen=True, eq=False)
class StoredArray:
    """An array that is read from its file on every use, so that it takes no memory."""

    read_into: Callable[[memoryview, int], None]  # fills a buffer, from an offset in bytes on
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def reshape(self, shape: tuple[int, ...]) -> StoredArray:
        if prod(shape) != self.size:
            raise ValueError(f"{self.size} values do not have the shape {shape}")
        return replace(self, shape=tuple(shape))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> npt.NDArray[Any]:
        return np.asarray(self._values(0, self.size).reshape(self.shape), dtype)

    def __getitem__(self, rows: slice) -> npt.NDArray[Any]:
        start, stop, _ = rows.indices(len(self))
        width = prod(self.shape[1:])
        return self._values(start * width, (stop - start) * width).reshape(-1, *self.shape[1:])

    def parts(self, most_bytes: int) -> Iterator[npt.NDArray[Any]]:
        """Yield all the values in order, as vectors."""
        step = most_bytes // self.dtype.itemsize
        for start in range(0, self.size, step):
            yield self._values(start, min(step, self.size - start))

    def _values(self, start: int, count: int) -> npt.NDArray[Any]:
        values = np.empty(count, self.dtype)
        self.read_into(values.view(np.uint8).data, start * self.dtype.itemsize)
        return values
