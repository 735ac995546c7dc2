"""The stand-in for `np.where(mask)`. Its size depends on the values, so it can only index."""

from __future__ import annotations

from typing import Any, NoReturn

from numpy.lib.mixins import NDArrayOperatorsMixin

from dragon_onnx.tracing.refusals import here, refuse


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
