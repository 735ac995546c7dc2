"""The traced proxy for an ndarray.

Each one has a shadow: a real array on which every step is repeated, so that NumPy itself decides
types, errors, and what is a view of what. Until a traced value is written into it, a proxy is
concrete: its shadow holds its true values, and any code may read them.

The methods that go through `dispatch`, which itself makes proxies, are added by `methods`.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from math import prod
from typing import Any, ClassVar, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from dragon_onnx.core.graph import BOOL, DType, Tensor, constant
from dragon_onnx.tracing.indexing import IndexMask, write_back
from dragon_onnx.tracing.refusals import refuse
from dragon_onnx.tracing.size import proxy_for

# Methods that are the NumPy function of the same name.
_FUNCTIONS = (
    "all", "any", "argmax", "argmin", "argsort", "cumsum", "dot", "max", "mean", "min",
    "nonzero", "prod", "ravel", "repeat", "round", "squeeze", "std", "sum", "swapaxes",
    "take", "var",
)  # fmt: skip


class Traced(NDArrayOperatorsMixin):
    __array_priority__ = 1000
    __array_ufunc__: ClassVar[Any]

    def __init__(
        self,
        shadow: Any,
        tensor: Tensor | None = None,
        view_of: tuple[Traced, Callable[[Tensor], Tensor]] | None = None,
        mask: IndexMask | None = None,
    ) -> None:
        self.shadow, self._tensor, self._view_of = shadow, tensor, view_of
        self._seen: Tensor | None = None  # for a view: the parent's tensor that it was made from
        self._root: Traced = view_of[0]._root if view_of else self
        self.mask = mask  # for `x[mask]`, whose tensor is all of x
        self.is_flat = False  # for `x.flat`, whose slices are copies
        self._is_lent = False
        self._maybe_shared: list[Traced] = []
        self._is_in_doubt = False  # one of those has been written

    @classmethod
    def of(cls, tensor: Tensor) -> Traced:
        return cls(np.zeros(tuple(map(int, tensor.shape)), tensor.dtype), tensor)

    @property
    def is_concrete(self) -> bool:
        return self._root._tensor is None

    def read(self) -> Tensor:
        if self.mask is not None:
            refuse("the size of a selection by a mask depends on the values", at=self.mask.place)
        return self.read_whole()

    def read_whole(self) -> Tensor:
        if self.is_concrete:
            return constant(np.array(self.shadow))
        if self._is_in_doubt:
            refuse(
                "it writes through a reshape that is a view at some sizes of the dynamic axes, and "
                "a copy at others; call .copy() before the reshape"
            )
        if self._view_of is not None and (parent := self._view_of[0].read()) is not self._seen:
            self._tensor, self._seen = self._view_of[1](parent), parent
        assert self._tensor is not None
        return self._tensor

    def write(self, change: Callable[[Tensor], Tensor]) -> None:
        """Replace the values by a function of them, and update the array that this is a view of."""
        if self._is_lent:
            refuse("it writes into memory that is shared through a view that is not supported")
        if self._view_of is None:
            self._tensor = change(self.read_whole())
            self.shadow[...] = 0
            for other in self._maybe_shared:
                other._is_in_doubt |= other is not self
            return
        parent, look = self._view_of
        parent.write(lambda whole: write_back(whole, part := look(whole), change(part)))

    def lend(self, result: Any) -> Any:
        """Note a result that shares this array's memory, but would not see a traced write."""
        is_array = type(result) is np.ndarray or isinstance(result, memoryview)
        if isinstance(result, np.flatiter) or (
            is_array and np.may_share_memory(result, self.shadow)
        ):
            self._root._is_lent = True
        return result

    def maybe_sharing(self, result: Traced) -> Traced:
        """Record a view that is a copy at other sizes. Writing to one invalidates the other."""
        group = self._root._maybe_shared = self._root._maybe_shared or [self._root]
        group.append(result)
        result._maybe_shared = group
        return result

    def values(self, use: str, needs_proxies: bool = False) -> Any:
        if not self.is_concrete:
            refuse(use, needs_proxies=needs_proxies)
        return self.shadow

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Claim to be an ndarray, so that `isinstance` checks branch as in a real run."""
        return type(self.shadow)

    @property
    def dtype(self) -> DType:
        return np.asarray(self.shadow).dtype

    @property
    def ndim(self) -> int:
        return np.ndim(self.shadow)

    @property
    def shape(self) -> tuple[Any, ...]:
        return (
            np.shape(self.shadow) if self.is_concrete else tuple(map(proxy_for, self.read().shape))
        )

    @shape.setter
    def shape(self, _: Any) -> None:
        refuse("it assigns to an array's .shape; use reshape")

    @property
    def size(self) -> Any:
        return prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    def flat_view(self) -> Any:
        if self.shadow.flags.c_contiguous:
            view = self.reshape(-1)
            view.is_flat = True
            return view
        return self.lend(self.values(".flat is supported only on a contiguous array").flat)

    @property
    def T(self) -> Any:
        return np.transpose(self)

    def __len__(self) -> int:
        return self.shape[0].__index__() if self.ndim else len(self.shadow)

    def __iter__(self) -> Iterator[Any]:
        return (operator.getitem(self, position) for position in range(len(self)))  # type: ignore[call-overload]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        use = "a traced value is put into a plain array, or passed to compiled code"
        return (np.array if copy else np.asarray)(self.values(use, True), dtype)

    def __bool__(self) -> bool:
        return bool(self.values("it branches on a value", True))

    def __float__(self) -> float:
        return float(self.values("a traced value is read as a Python number", True))

    def __int__(self) -> int:
        return int(self.values("a traced value is read as a Python number", True))

    def __round__(self, *digits: Any) -> Any:
        return round(self.values("a traced value is read as a Python number"), *digits)

    def __index__(self) -> int:
        return self.values("a size or position depends on the values", True).__index__()

    def __repr__(self) -> str:
        return repr(self.shadow) if self.is_concrete else f"<traced {self.dtype} values>"

    def __format__(self, spec: str) -> str:
        return format(self.shadow, spec) if self.is_concrete else repr(self)

    def __getattr__(self, name: str) -> Any:
        if name in _FUNCTIONS:
            return lambda *arguments, **keywords: getattr(np, name)(self, *arguments, **keywords)
        if name.startswith("_") or not hasattr(self.shadow, name):
            raise AttributeError(name)
        found = getattr(self.values(f"an array's .{name} is not supported"), name)
        if not callable(found):
            return self.lend(found)
        return lambda *arguments, **keywords: self.lend(found(*arguments, **keywords))

    def __setattr__(self, name: str, value: Any) -> None:
        if name[0] != "_" and hasattr(np.ndarray, name) and name not in ("shape", "flat"):
            refuse(f"it assigns to an array's .{name}")
        super().__setattr__(name, value)

    def reshape(self, *shape: Any, **keywords: Any) -> Any:
        return np.reshape(self, shape[0] if len(shape) == 1 else shape, **keywords)

    def clip(self, min: Any = None, max: Any = None, out: Any = None) -> Any:
        return np.clip(self, min, max, out=out)

    def transpose(self, *axes: Any) -> Any:
        return np.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def copy(self, order: str = "C") -> Any:
        if not isinstance(self.shadow, np.ndarray):
            return self  # a scalar is immutable
        return np.copy(self, order)  # type: ignore[call-overload]

    def __pow__(self, other: Any) -> Any:
        # An array's `** 2` is its square, which for booleans has another type than their power.
        is_square = self.ndim and self.dtype == BOOL and type(other) is int and other == 2
        return np.square(self) if is_square else super().__pow__(other)

    def __copy__(self) -> Any:
        return self.copy()

    def __deepcopy__(self, _: Any) -> Any:
        return self.copy()

    def __reduce_ex__(self, _: Any) -> NoReturn:
        refuse("an array is pickled")

    def flatten(self, order: Any = "C") -> Any:
        return np.ravel(self.copy(order), order)


def astype(x: Any, dtype: DType, order: Any = "K") -> Any:
    cast = np.asarray(x).astype(dtype, order)
    return cast[()] if np.isscalar(x) else cast


def _in_place(ufunc: np.ufunc) -> Callable[[Traced, Any], Any]:
    def method(self: Traced, other: Any) -> Any:
        # A scalar is immutable: `total += x` makes a new one.
        return (
            ufunc(self, other, out=(self,))
            if isinstance(self.shadow, np.ndarray)
            else ufunc(self, other)
        )

    return method


for _name, _ufunc in {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.true_divide,
    "pow": np.power,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}.items():
    setattr(Traced, f"__i{_name}__", _in_place(_ufunc))
