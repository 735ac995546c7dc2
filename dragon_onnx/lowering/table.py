"""A format's handlers by layer type."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

Handler = TypeVar("Handler")
Function = TypeVar("Function", bound=Callable[..., Any])


class HandlerTable(dict[str, Handler]):
    """A frontend's subclass is called with a handler's traits, and returns `adding`'s decorator."""

    def adding(
        self, types: Iterable[str], handler_of: Callable[[Callable[..., Any]], Handler]
    ) -> Callable[[Function], Function]:
        def register(function: Function) -> Function:
            handler = handler_of(function)
            for name in types:
                if name in self:
                    raise ValueError(f"{name!r} has a handler already")
                self[name] = handler
            return function

        return register
