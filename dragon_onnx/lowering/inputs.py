"""Make the input tensors from what the model declares and what the user asks for."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from math import prod

import numpy as np

from dragon_onnx.core import limits
from dragon_onnx.core.errors import ModelError, UsageError
from dragon_onnx.core.graph import FLOAT, Tensor, constant
from dragon_onnx.core.problems import Code
from dragon_onnx.core.sizes import SymbolicDim, is_dynamic, show
from dragon_onnx.lowering.source import Input, Request

OPEN_BATCH = 2  # not 1, which broadcasts
OPEN_SIZES = (32, 96, 256)  # tried in turn for other axes that have no size


class InputMaker:
    """Makes input tensors. `resize` maps each dynamic size; `open_size` fills missing ones."""

    def __init__(
        self,
        request: Request,
        declared: Mapping[str, Input],
        open_size: int,
        resize: Callable[[int], int],
    ) -> None:
        self.request, self.open_size, self.resize = request, open_size, resize
        self.used_open_size = False
        self._labelled: dict[str, SymbolicDim] = {}
        self._given = dict(_sizes_of_labels(request, declared))

    def make(self, name: str, declared: Input) -> Tensor:
        request = self.request
        sample, shape = request.samples.get(name), request.shapes.get(name)
        if shape is None:
            shape = declared.shape
            if sample is not None and (shape is None or len(shape) != sample.ndim):
                shape = sample.shape
            elif sample is not None and shape is not None:
                shape = tuple(
                    n if isinstance(old, int) else old for old, n in zip(shape, sample.shape)
                )
        if shape is None:
            raise ModelError(
                f"the input {name!r} has no shape",
                f"Give its sizes, with commas between them: --input {name}=SIZES",
                code=Code.MISSING_SHAPE,
            )
        labels = {axis: size for axis, size in enumerate(shape) if not isinstance(size, int)}
        for axis, label in request.dynamic_axes.get(name, {}).items():
            if not -len(shape) <= axis < len(shape):
                raise UsageError(
                    f"the input {name!r} has {len(shape)} axes, so none is axis {axis}"
                )
            labels[axis % len(shape)] = label
        sizes = [
            size
            if isinstance(size, int)
            else self._given.get(labels[axis] or "") or self._open(axis)
            for axis, size in enumerate(shape)
        ]
        if sample is not None:
            if sample.ndim != len(sizes) or any(
                n != sizes[axis] and axis not in labels for axis, n in enumerate(sample.shape)
            ):
                raise UsageError(
                    f"the sample for {name!r} is {show(sample.shape)}, not {show(sizes)}"
                )
            sizes = list(sample.shape)
        tensor = Tensor((), request.dtypes.get(name, declared.dtype), name)
        tensor.shape = tuple(
            self._symbolic(size, tensor, axis, labels[axis]) if axis in labels else size  # type: ignore[arg-type]
            for axis, size in enumerate(sizes)
        )
        if any(size <= 0 for size in sizes):
            raise ModelError(
                f"the input {name!r} has the shape {sizes}",
                f"Give sizes above 0 with --input {name}=..., and dynamic axes with --dynamic.",
                code=Code.MISSING_SHAPE,
            )
        _require_traced_sizes(tensor, declared)
        limits.check_shape(tensor.shape, tensor.dtype.itemsize)
        tensor.known_range = declared.known_range
        if sample is not None and sample.shape == tensor.shape:
            tensor.sample = np.asarray(sample, tensor.dtype)
        return tensor

    def adopt(self, state: Tensor) -> None:
        """Check the request for a state's input, whose shape and type the layer decides."""
        request, name = self.request, state.name
        if name in request.constants:
            raise UsageError(f"{name!r} is a state, so it cannot be fixed", "See --stateless.")
        if (sample := request.samples.get(name)) is not None and sample.shape == state.shape:
            state.sample = np.asarray(sample, state.dtype)
        elif sample is not None and (sample.ndim != state.rank or not is_dynamic(*state.shape)):
            raise UsageError(
                f"the sample for {name!r} is {show(sample.shape)}, not {show(state.shape)}"
            )
        state.known_range = (-1, 1)

    def constant(self, name: str, declared: Input | None) -> Tensor:
        """Make a constant. For an input it takes the input's type, and a flat list its shape."""
        values = self.request.constants[name]
        own = values.dtype if isinstance(values, np.ndarray) else FLOAT
        typed = declared is not None and declared.shape is not None
        array = np.asarray(
            values, self.request.dtypes.get(name, declared.dtype if declared and typed else own)
        )
        shape = self.request.shapes.get(name, declared.shape if declared else None)
        if array.ndim <= 1 and shape is not None:
            sizes = [size if isinstance(size, int) else 1 for size in shape]
            if array.size != prod(sizes):
                raise UsageError(
                    f"the constant {name!r} has {array.size} values, but its shape is {show(sizes)}"
                )
            array = array.reshape(sizes)
        return constant(array, name=name)

    def _open(self, axis: int) -> int:
        self.used_open_size |= axis > 0
        return self.open_size if axis else OPEN_BATCH

    def _symbolic(self, size: int, tensor: Tensor, axis: int, label: str | None) -> SymbolicDim:
        dynamic = SymbolicDim(self.resize(size), "axis", (tensor, axis))
        dynamic.label = label or f"{tensor.name}_dim{axis}"
        shared = self._labelled.setdefault(label, dynamic) if label else dynamic
        if shared != dynamic:
            raise UsageError(
                f"the axes labelled {label!r} have different sizes",
                "Give them one size in --input and --sample, or other labels with --dynamic.",
            )
        return shared


def _sizes_of_labels(request: Request, declared: Mapping[str, Input]) -> Iterator[tuple[str, int]]:
    """Return each axis label's size. A size given by one input holds for the others."""
    for name in dict.fromkeys([*declared, *request.shapes, *request.samples]):
        shape = request.shapes.get(name) or declared.get(name, Input()).shape or ()
        sizes = request.samples[name].shape if name in request.samples else shape
        asked = request.dynamic_axes.get(name, {})
        for axis, size in enumerate(sizes):
            own = shape[axis] if len(shape) == len(sizes) else None
            label = asked.get(axis, asked.get(axis - len(sizes), own))
            if isinstance(label, str) and isinstance(size, int):
                yield label, size


def _require_traced_sizes(x: Tensor, declared: Input) -> None:
    for axis in (axis for axis in declared.traced_axes if 0 <= axis < x.rank):
        # Weights from a workspace lack the example's shape.
        is_resized = declared.shape and declared.shape[axis : axis + 1] != (x.shape[axis],)
        if is_dynamic(x.shape[axis]) or is_resized:
            raise ModelError(
                f"the trace needs the example's size on axis {axis} of the input {x.name!r}",
                "Keep that size, and leave the axis out of --dynamic. For another size, trace the "
                "module again on such an example.",
                code=Code.FIXED_SIZE,
            )
