"""Record the operators that a real Dragon 0.3.0 runs, with what its own tape leaves out."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

from dragon_onnx.core.graph import Array
from dragon_onnx.formats import schemas
from dragon_onnx.interop.dragon.recorded_sizes import SizeFollower


class Recording:
    """The recorded operators. `fetch` copies a tensor's values, or gives None if it is empty."""

    def __init__(self, fetch: Callable[[str], Array | None]) -> None:
        self.graph = schemas.GraphDef030()
        self.first_values: dict[str, Array] = {}  # of weights that were read, then overwritten
        self.reads_sizes = False
        self._fetch = fetch
        self._read: set[str] = set()
        self._written: set[str] = set()

    @contextmanager
    def running(self, is_torch: bool) -> Iterator[None]:
        """Record inside the block. Fetch the weights after it, before making another tensor."""
        import dragon
        from dragon.vm import torch

        with ExitStack() as stack:
            tape = stack.enter_context(dragon.onnx.record())
            stack.enter_context(patch.object(tape, "add_element", self._add_element))
            stack.enter_context(_unique_ids(dragon.get_workspace()))
            follower = SizeFollower(self.graph)
            stack.enter_context(follower.following(is_torch))
            if is_torch:
                tape._tracing = True  # or vm.torch records nothing
                del tape._exporting  # which forbids `fill_`, `zero_` and `out=`
                copy = self._recorded_copy(torch.Tensor.copy_)
                stack.enter_context(patch.object(torch.Tensor, "copy_", copy))
            yield
        self.reads_sizes = bool(follower.shapes)

    def _add_element(self, element: Any) -> None:
        op = self.graph.op.add()
        op.MergeFromString(element.SerializeAs())
        self._before(op)

    def _before(self, op: Any) -> None:
        """Copy any weight that the operator is about to overwrite."""
        self._read.update(op.input)
        for name in self._read.intersection(op.output) - self._written:
            if (values := self._fetch(name)) is not None:
                self.first_values[name] = values
        self._written.update(op.output)

    def _recorded_copy(self, copy: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
        """Wrap `Tensor.copy_`, which runs no operator, so that it is recorded."""

        def copy_(target: Any, src: Any) -> Any:
            self._before(self.graph.op.add(type="Identity", input=[src.id], output=[target.id]))
            return copy(target, src)

        return copy_


@contextmanager
def _unique_ids(workspace: Any) -> Iterator[None]:
    """Keep tensor ids unique. Dragon reuses a collected tensor's id, overwriting a weight."""
    pool, released = workspace._handle_pool, list[str]()
    try:
        with patch.object(pool, "release", released.append):
            yield
    finally:
        for handle in released:
            pool.release(handle)
