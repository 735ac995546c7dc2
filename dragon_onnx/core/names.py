"""Unique names."""

from __future__ import annotations

from collections.abc import Iterable


class Names:
    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)
        self._repeats: dict[str, int] = {}

    def fresh(self, wish: str) -> str:
        """Return the wish if it is free, otherwise the wish with a number."""
        name = wish
        while name in self._taken or not name:
            self._repeats[wish] = self._repeats.get(wish, 1) + 1
            name = f"{wish}_{self._repeats[wish]}"
        self._taken.add(name)
        return name
