"""How an operator's handler is declared, and how its arguments are decoded.

A handler's signature is its schema. After the `Op` come the inputs; the keyword-only parameters
are the arguments, with Dragon's names and defaults. Those that are `described` may also come as
`<name>_desc`, and may then hold dynamic sizes. A parameter of type Tensor is an argument that
names a tensor.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.graph import TYPES, DType, Tensor
from dragon_onnx.core.problems import Origin
from dragon_onnx.core.sizes import same_size, show
from dragon_onnx.lowering.options import PythonLayerOptions
from dragon_onnx.lowering.source import Function, HandlerTable, Log
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.creation import Fill
from dragon_onnx.ops.linear import OTHER_SIZE_HINT
from dragon_onnx.ops.reshaping import reshape

Ints = tuple[int, ...]
Floats = tuple[float, ...]
Numbers = tuple[float, ...]  # given in `floats` or in `ints`
Bounds = tuple[float, ...]  # Floats, or dynamic sizes that were cast to a float type


@dataclass(frozen=True)
class Op:
    """What a handler may know besides its inputs and arguments."""

    origin: Origin
    input_names: Sequence[str]
    output_names: Sequence[str]
    training: bool  # the graph's phase is TRAIN
    options: PythonLayerOptions
    log: Log
    is_overwritten_later: bool = False  # an in-place operator writes to its input or an output
    # The inputs whose values are used again, and those that are rewritten while an output is.
    read_again: frozenset[str] = frozenset()
    rewritten_early: frozenset[str] = frozenset()
    on_cpu: bool = True  # a few of Dragon's kernels differ between devices

    @property
    def type(self) -> str:
        return self.origin.type

    @property
    def outputs(self) -> int:
        return len(self.output_names)


@dataclass(frozen=True)
class DragonHandler:
    function: Callable[..., Any]
    inert: frozenset[str] = frozenset()  # arguments that cannot change the result
    is_view: bool = False  # the result shares memory with the first input
    reads_outputs: bool = False  # the outputs' old values follow the inputs
    overwrites_input: bool = False  # a last, extra result replaces the first input
    described: frozenset[str] = frozenset()  # arguments that Dragon reads from `<name>_desc` too

    @cached_property
    def arguments(self) -> dict[str, tuple[str, bool]]:
        """Map each argument to its annotation without `| None`, and to whether it is required."""
        return {
            p.name: (p.annotation.removesuffix(" | None"), p.default is p.empty)
            for p in inspect.signature(self.function).parameters.values()
            if p.kind is p.KEYWORD_ONLY
        }


class DragonTable(HandlerTable[DragonHandler]):
    """One generation's handlers by operator type. Calling it gives the decorator that adds one."""

    def __call__(
        self,
        *types: str,
        inert: Sequence[str] = (),
        described: Sequence[str] = (),
        is_view: bool = False,
        reads_outputs: bool = False,
        overwrites_input: bool = False,
    ) -> Callable[[Function], Function]:
        return self.adding(
            types,
            lambda function: DragonHandler(
                function,
                frozenset(inert),
                is_view,
                reads_outputs,
                overwrites_input,
                frozenset(described),
            ),
        )


dragon2019 = DragonTable()
dragon030 = DragonTable()


def weight(tensor: Tensor, *shape: int) -> Tensor:
    """Give a weight its shape: Dragon asks only for the right number of values. -1 is inferred."""
    if tensor.missing:  # already reported; zeros let the rest of the graph be checked
        require(-1 not in shape, "a weight is missing")
        zeros = Fill(tuple(map(int, shape)))()
        tensor.shape = zeros.shape  # so that its parameters can be counted
        return zeros
    known = prod(size for size in shape if size != -1)
    wanted = show(shape).replace("-1", "N")
    complaint = f"its weight {tensor.name!r} is {show(tensor.shape)}, but its input needs {wanted}"
    if -1 in shape:
        same_size(0, int(tensor.size) % int(known) if known else 1, complaint, OTHER_SIZE_HINT)
    else:
        same_size(tensor.size, known, complaint, OTHER_SIZE_HINT)
    return reshape(tensor, map(int, shape) if tensor.constant else shape)


def dtype_named(name: str) -> DType:
    if name.lower() not in TYPES:
        raise ModelError(f"the type {name!r} is not one of {', '.join(TYPES)}")
    return TYPES[name.lower()]


def choice(argument: str, value: str, *allowed: str) -> str:
    """Require a string argument to be one of the known values."""
    require(value in allowed, f"its {argument} is {value!r}, not one of {', '.join(allowed)}")
    return value
