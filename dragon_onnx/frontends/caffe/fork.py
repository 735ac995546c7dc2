"""The `Fork` class: a fork's name, schema and layers, and the evidence that identifies it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from dragon_onnx.formats import schemas
from dragon_onnx.frontends.caffe.table import CaffeTable, caffe_layer


@dataclass(frozen=True, eq=False)
class Fork:
    name: str  # OWNER/REPO, as --fork takes it
    about: str  # a few words for `dragon-onnx ops`
    schema: str | None = None  # its file in proto/forks/, without the ending
    base: Fork | None = None  # whose schema and layers it has as well, besides BVLC's
    # Fields of a layer or of the net that only this fork has, and that change no result.
    inert_fields: frozenset[str] = frozenset()
    # BVLC's layers that came after it. It says nothing about whose such a layer is.
    lacks: tuple[str, ...] = ()
    # If the fork is named or detected: rewrites any LayerParameter to the fork's meaning.
    reread: Callable[[Any], Any] | None = None
    copies: bool = False  # likewise: no top shares memory with a bottom, even in place
    layers: CaffeTable = field(
        default_factory=CaffeTable
    )  # those that it adds, or reads differently

    @property
    def layer(self) -> Callable[..., Callable[[Any], Any]]:
        """The decorator that adds a handler. It takes the arguments of `CaffeTable.__call__`."""
        return partial(self.layers, source=self.name)

    def lineage(self) -> Iterator[Fork]:
        """Yield itself, and what it was forked from, down to BVLC Caffe."""
        yield self
        if self is not BVLC:
            yield from (self.base or BVLC).lineage()

    @property
    def layer_class(self) -> Any:
        overlays = [fork.schema for fork in self.lineage() if fork.schema]
        return schemas.caffe_layer_class(*reversed(overlays))


BVLC = Fork("BVLC/caffe", "Caffe itself: 1.0, and its master branch", layers=caffe_layer)
