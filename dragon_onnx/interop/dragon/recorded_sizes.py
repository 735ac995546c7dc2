"""Record size arithmetic, so that `x.view(x.size(0), -1)` works for every batch size.

While recording, a tensor's sizes are symbolic. If one reaches an argument that has a `_desc`
form, operators that compute it from the tensor's shape are recorded too.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from math import prod
from typing import Any
from unittest.mock import patch

from dragon_onnx.core.sizes import SymbolicDim, is_dynamic, may_be_below

_ARITHMETIC = ("Add", "Sub", "Mul")
_FOLLOWED = ("dims", "starts", "sizes", "repeats", "split", "pads", "shifts", "slice")


class SizeFollower:
    def __init__(self, graph: Any) -> None:
        self.graph = graph
        self.shapes: set[str] = set()
        self._numbers = count(1)
        self._mark = object()  # a module may have kept a size from an earlier recording

    @contextmanager
    def following(self, is_torch: bool) -> Iterator[None]:
        import dragon
        from dragon.core.autograph.op_lib import OpLib
        from dragon.vm import torch

        def size(tensor: Any, axis: int | None = None) -> Any:
            sizes = torch.Size(self._measure(tensor))
            return sizes if axis is None else sizes[axis]

        def shape(tensor: Any) -> Any:
            return self._measure(tensor) if tensor._is_variable else tensor._shape

        if is_torch:
            reading = patch.multiple(torch.Tensor, size=size, numel=lambda x: prod(size(x)))
            runner, method = torch.autograd.Function, "apply"
        else:
            reading = patch.multiple(dragon.Tensor, shape=property(shape, dragon.Tensor.shape.fset))
            runner, method = OpLib, "execute"
        run = staticmethod(self._watched(getattr(runner, method)))
        with reading, patch.object(runner, method, run):
            yield
        self._drop_unread_shapes()

    def _measure(self, tensor: Any) -> tuple[int, ...]:
        name = self._emit("Shape", [tensor.id])  # now, as the tensor may be reshaped in place
        self.shapes.add(name)
        sizes = enumerate(tensor._impl.dims)
        return tuple(SymbolicDim(n, "axis", (self._mark, name, axis)) for axis, n in sizes)

    def _watched(self, run: Callable[..., Any]) -> Callable[..., Any]:
        def watched(op_type: str, *positional: Any, **arguments: Any) -> Any:
            before = len(self.graph.op)
            result = run(op_type, *positional, **{k: _plain(v) for k, v in arguments.items()})
            if len(self.graph.op) > before and self.graph.op[-1].type == op_type:
                op = self.graph.op.pop()
                for argument in op.arg:
                    self._describe(argument, arguments)
                self.graph.op.append(op)
            return result

        return watched

    def _describe(self, argument: Any, given: dict[str, Any]) -> None:
        name = argument.name.removesuffix("_desc")
        value = given.get(name)
        sizes: Any = value if isinstance(value, list | tuple) else [value]
        if name == argument.name or name not in _FOLLOWED or not is_dynamic(*sizes):
            return
        if all(isinstance(size, int) for size in sizes):
            vector = self._emit("Concat", list(map(self._computed, sizes)))
            if name == "slice":
                vector = self._emit("Cast", [vector])
                self.graph.op[-1].arg.add(name="dtype", s=b"float64")
            argument.s = vector.encode()

    def _computed(self, size: int) -> str:
        """Record the operators that compute a size, and return the name of the resulting vector."""
        if isinstance(size, SymbolicDim) and size.rule == "Div":
            a, b = map(self._computed, size.terms)
            if any(
                may_be_below(term, 0) for term in size.terms
            ):  # Dragon's Div truncates toward zero
                rest = self._rest(self._emit("Add", [self._rest(a, b), b]), b)
                a = self._emit("Sub", [a, rest])
            return self._emit("Div", [a, b])
        if isinstance(size, SymbolicDim) and size.rule in _ARITHMETIC:
            return self._emit(size.rule, list(map(self._computed, size.terms)))
        if isinstance(size, SymbolicDim) and size.rule == "Mod":
            a, b = size.terms
            return self._computed(a - a // b * b)
        if isinstance(size, SymbolicDim) and size.terms[0] is self._mark:
            _, shape, axis = size.terms
            return self._emit("Slice", [shape], starts=[axis], sizes=[1])
        name = self._emit("GivenTensorFill", [], shape=[1], values=[int(size)])
        self.graph.op[-1].arg.add(name="dtype", s=b"int64")
        return name

    def _rest(self, a: str, b: str) -> str:
        return self._emit("Sub", [a, self._emit("Mul", [self._emit("Div", [a, b]), b])])

    def _emit(self, op_type: str, inputs: Sequence[str], **lists: Sequence[int]) -> str:
        name = f"Size_{next(self._numbers)}"
        op = self.graph.op.add(type=op_type, name=name, input=inputs, output=[name])
        for key, values in lists.items():
            op.arg.add(name=key, ints=values)
        return name

    def _drop_unread_shapes(self) -> None:
        unread = self.shapes - {name for op in self.graph.op for name in op.input}
        for position in reversed(range(len(self.graph.op))):
            if self.graph.op[position].name in unread:
                del self.graph.op[position]


def _plain(value: Any) -> Any:
    """Convert symbolic sizes to plain ints: Dragon takes no subclass of int as an argument."""
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_plain, value))
    return int(value) if isinstance(value, SymbolicDim) else value
