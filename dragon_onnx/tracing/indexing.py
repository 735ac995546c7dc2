"""NumPy's indexing on tensors: reading, and writing by undoing each step of the read."""

from __future__ import annotations

from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from dragon_onnx.core import reference
from dragon_onnx.core.graph import BOOL, INT64, Tensor, constant
from dragon_onnx.core.random_inputs import Indices, suggest
from dragon_onnx.core.sizes import is_dynamic, same_shape, show
from dragon_onnx.ops.elementwise import Where, add, apply, mul
from dragon_onnx.ops.indexing import Gather
from dragon_onnx.ops.joining import Slice, expand
from dragon_onnx.ops.reshaping import Reshape, Transpose, flatten, reshape, transpose
from dragon_onnx.ops.scatter import ScatterElements, assign
from dragon_onnx.tracing.operands import tensor, whole_numbers
from dragon_onnx.tracing.refusals import here, refuse

_ALL = slice(None)


def _is_mask(item: Any) -> bool:
    return isinstance(item, Tensor) and item.dtype == BOOL


def _is_array(item: Any) -> bool:
    return isinstance(item, Tensor)


def _spelt_out(key: Any, rank: int) -> list[Any]:
    """Return ints, slices, None and tensors that together cover every axis.

    An ellipsis that covers no axis stays, since it still separates index arrays.
    """
    items: list[Any] = []
    for item in key if isinstance(key, tuple) else (key,):
        if item is None or item is ... or isinstance(item, slice):
            items.append(item)
        elif isinstance(item, int | np.integer) and not isinstance(item, bool):
            items += whole_numbers(item)
        elif (array := tensor(item)).dtype != BOOL:
            items.append(tensor(array, INT64))
        elif array.rank == 0:
            refuse("an index is a single boolean")
        else:
            items += (
                map(constant, np.nonzero(reference.value_of(array))) if array.constant else [array]
            )
    covered = sum(
        item.rank if _is_mask(item) else item is not None and item is not ... for item in items
    )
    at = next((i for i, item in enumerate(items) if item is ...), len(items))
    return items if covered == rank else items[:at] + [_ALL] * (rank - covered) + items[at + 1 :]


class IndexMask(NamedTuple):
    chosen: Tensor
    axis: int  # the first that it covers
    later_axes: int  # how many follow those that it covers
    place: str  # in the user's code


@dataclass
class Indexed:
    """The result of `x[key]`. For a traced mask, `values` is all that the mask selects from."""

    values: Tensor
    mask: IndexMask | None = None


def select(x: Tensor, key: Any) -> Indexed:
    items = _spelt_out(key, x.rank)
    windows: list[tuple[Any, Any, int]] = []
    kept: list[bool | None] = []  # for each axis of the window; None for a new one
    arrays: dict[int, Tensor] = {}
    for item in items:
        if item is ...:
            continue
        if _is_array(item):
            arrays[sum(keep is not False for keep in kept)] = item
        if item is None:
            kept.append(None)
            continue
        count = item.rank if _is_mask(item) else 1
        windows += [_window(item)] * count
        kept += [not isinstance(item, int)] * count
    indexed = [axis for axis, keep in enumerate(k for k in kept if k is not None) if not keep]
    y = (
        Slice(tuple(windows), tuple(indexed))(x)
        if any(w != (None, None, 1) for w in windows)
        else x
    )
    sizes = iter(y.shape)
    shape = [1 if keep is None else next(sizes) for keep in kept]
    y = reshape(y, (size for size, keep in zip(shape, kept) if keep is not False))
    if not arrays:
        return Indexed(y)
    # Beside an array, an int counts as one too, in deciding where the new axes go.
    advanced = [i for i, item in enumerate(items) if isinstance(item, int | Tensor)]
    adjacent = advanced[-1] - advanced[0] == len(advanced) - 1
    if any(map(_is_mask, arrays.values())):
        [(axis, mask), *others] = arrays.items()
        if others or not (adjacent or axis == 0):
            refuse("a traced mask is combined with another index array")
        covered = y.shape[axis : axis + mask.rank]
        same_shape(covered, mask.shape, f"a mask of {show(mask.shape)} indexes {show(covered)}")
        return Indexed(y, IndexMask(mask, axis, y.rank - axis - mask.rank, here()))
    return Indexed(_gather(y, arrays, min(arrays) if adjacent else 0))


def _window(item: Any) -> tuple[Any, Any, int]:
    if isinstance(item, int):
        return item, None if item == -1 and not is_dynamic(item) else item + 1, 1
    if not isinstance(item, slice):
        return None, None, 1
    start, stop, step = (
        None if n is None else whole_numbers(n)[0] for n in (item.start, item.stop, item.step)
    )
    if is_dynamic(step):
        refuse("a slice's step is a dynamic size")
    return start, stop, step or 1


def _gather(x: Tensor, arrays: dict[int, Tensor], place: int) -> Tensor:
    """Merge the indexed axes into one at `place`, and look up along that."""
    others = [axis for axis in range(x.rank) if axis not in arrays]
    merged = flatten(
        transpose(x, [*others[:place], *arrays, *others[place:]]), place, place + len(arrays)
    )
    if len(arrays) == 1:
        return Gather(place)(merged, *arrays.values())
    position: Tensor | None = None
    for axis, indices in arrays.items():
        size = tensor(x.shape[axis], INT64)
        suggest(indices, Indices(x.shape[axis]))
        indices = Where()(apply("Less", indices, 0), add(indices, size), indices)
        position = indices if position is None else add(mul(position, size), indices)
    assert position is not None
    return Gather(place)(merged, position)


def write_back(whole: Tensor, part: Tensor, new: Tensor) -> Tensor:
    """Return `whole` with `new` in the places that `part` was read from."""
    while part is not whole:
        node = part.producer
        if node is None or not isinstance(op := node.op, Reshape | Transpose | Slice | Gather):
            refuse("it writes through a kind of view that is not supported")
        part = node.inputs[0]
        if isinstance(op, Reshape):
            new = reshape(new, part.shape)
        elif isinstance(op, Transpose):
            new = transpose(new, np.argsort(op.order).tolist())
        elif isinstance(op, Slice):
            new = assign(part, op.windows, new)
        else:
            new = _scatter(part, op.axis, node.inputs[1], new)
    return new


def _scatter(x: Tensor, axis: int, indices: Tensor, new: Tensor) -> Tensor:
    shape = (*x.shape[:axis], prod(indices.shape), *x.shape[axis + 1 :])
    spread = expand(reshape(indices, (shape[axis], *[1] * (x.rank - axis - 1))), shape)
    return ScatterElements(axis)(x, spread, reshape(new, shape))


class Positions(NDArrayOperatorsMixin):
    """The tuple of index arrays; or, for a mask with one axis, the only array in it."""

    def __init__(self, mask: Any, name: str, is_tuple: bool = True) -> None:
        self._mask, self._name, self._is_tuple, self._place = mask, name, is_tuple, here()

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        refuse(f"the size of {self._name}'s result depends on the values", at=self._place)

    __array__ = __array_ufunc__ = __array_function__ = __len__ = __index__ = _refuse

    def __getitem__(self, position: Any) -> Positions:
        if not (self._is_tuple and self._mask.ndim == 1 and type(position) is int):
            self._refuse()
        return (Positions(self._mask, self._name, is_tuple=False),)[position]

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        self._refuse()


def with_masks(key: Any) -> Any:
    """Return the index that picks the same elements with masks."""
    if type(key) is tuple:
        return tuple(x._mask if type(x) is Positions and not x._is_tuple else x for x in key)
    return key._mask if type(key) is Positions else key
