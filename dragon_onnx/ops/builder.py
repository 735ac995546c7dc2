"""The builder, through which translators emit ONNX nodes. It owns the opsets' spellings."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import numpy.typing as npt

from dragon_onnx.core import reference, sizes
from dragon_onnx.core.graph import BOOL, FLOAT, INT64, Array, DType, Spec, Tensor
from dragon_onnx.core.sizes import SymbolicDim
from dragon_onnx.ops.schema import OpsetError, Schema, schema_of
from dragon_onnx.ops.value import Body, OnnxNode, Value

LARGEST_SHARED_CONSTANT = 1024  # bytes
END = np.iinfo(np.int64).max
_STRIPES_OF_NONZERO = 16


class Builder:
    """`g.Relu(x)` emits a node and returns its result.

    Numbers and arrays among the inputs become constants of the type that the operator needs.
    A keyword becomes an attribute or an input, whichever the opset wants: `g.Squeeze(x, axes=[0])`
    is right in all of them. Dynamic sizes are computed at run time. Whatever the opset lacks
    raises OpsetError.
    """

    def __init__(self, opset: int) -> None:
        self.opset = opset
        self.nodes: list[OnnxNode] = []
        self.values: dict[Tensor, Value] = {}
        self.producers: dict[Value, OnnxNode] = {}
        self.scope = ""  # the source layer's name, which new nodes and values are named after
        self._sink = self.nodes
        self._shared: dict[tuple[Any, ...], Value] = {}
        self._carriers: dict[int, tuple[Value, int]] = {}
        self._computed: dict[tuple[str, int], tuple[object, Value]] = {}

    def __getattr__(self, op_type: str) -> Callable[..., Value]:
        if not op_type[0].isupper():
            raise AttributeError(op_type)
        return lambda *inputs, **keywords: self.emit(op_type, 1, *inputs, **keywords)[0]

    def emit(self, op_type: str, count: int, /, *given: Any, **keywords: Any) -> list[Value]:
        """Emit a node with `count` results."""
        schema = schema_of(op_type, self.opset)
        inputs, attributes = list(given), {}
        for name, value in keywords.items():
            if value is None:
                continue
            if name in schema.attributes:
                if isinstance(value, Value) or _holds_dynamic_size(value):
                    raise OpsetError(f"{op_type}'s {name} must be fixed in opset {self.opset}")
                attributes[name] = value
            elif (position := schema.positions.get(name.lower())) is not None:
                inputs += [None] * (position + 1 - len(inputs))
                inputs[position] = value
            else:
                raise OpsetError(f"{op_type} has no {name} in opset {self.opset}")
        values, types = self._typed_inputs(op_type, schema, inputs)
        outputs = [
            Value(self, dtype, f"{self.scope}/{op_type}")
            for dtype in _result_types(schema, types, attributes, count)
        ]
        return self.add(OnnxNode(op_type, values, outputs, attributes, self.scope))

    def add(self, node: OnnxNode) -> list[Value]:
        """Add a finished node, and return the values that stand for its results."""
        self._sink.append(node)
        self.producers.update(dict.fromkeys(node.outputs, node))
        return node.outputs

    def _typed_inputs(
        self, op_type: str, schema: Schema, inputs: list[Any]
    ) -> tuple[list[Value | None], dict[str, DType]]:
        parameters = [schema.inputs[min(i, len(schema.inputs) - 1)] for i in range(len(inputs))]
        types = {
            p.type_variable: x.dtype for p, x in zip(parameters, inputs) if isinstance(x, Value)
        }
        values: list[Value | None] = []
        for parameter, x in zip(parameters, inputs):
            if x is not None and not isinstance(x, Value):
                known = types.get(parameter.type_variable)
                if known is None:
                    own = isinstance(x, np.ndarray | np.generic) and parameter.takes(x.dtype)
                    known = x.dtype if own else parameter.usual_type()
                    if isinstance(x, float) and not own and parameter.takes(FLOAT):
                        known = FLOAT  # as an int64, an exponent would lose its fraction
                x = self.constant(x, types.setdefault(parameter.type_variable, known))
            if x is not None and not parameter.takes(x.dtype):
                raise OpsetError(f"{op_type} does not take {x.dtype} in opset {self.opset}")
            values.append(x)
        return values, types

    def takes(self, op_type: str, dtype: DType) -> bool:
        """Whether the operator exists in this opset, with that type as its first input."""
        try:
            return schema_of(op_type, self.opset).inputs[0].takes(dtype)
        except OpsetError:
            return False

    def constant(self, values: Any, dtype: npt.DTypeLike | None = None) -> Value:
        """Return a constant or, for sizes of which one is dynamic, the nodes that compute them."""
        if isinstance(values, SymbolicDim):
            return self.cast(self.Squeeze(self.size(values), axes=[0]), dtype or INT64)
        if _holds_dynamic_size(values):
            return self.cast(self._size_vector(values), dtype or INT64)
        array = np.asarray(values)
        array = array if dtype is None else array.astype(dtype, copy=False)
        value = Value(self, array.dtype, f"{self.scope}/constant", array.shape, lambda: array)
        if array.nbytes > LARGEST_SHARED_CONSTANT:
            return value
        return self._shared.setdefault((array.dtype, array.shape, array.tobytes()), value)

    def cast(self, x: Value, dtype: npt.DTypeLike) -> Value:
        if x.dtype == dtype:
            return x
        if x.load is not None and np.prod(x.shape) <= LARGEST_SHARED_CONSTANT:
            return self.constant(x.load(), dtype)
        return self.Cast(x, to=np.dtype(dtype))

    def derived(
        self, x: Value, change: Callable[[Array], Array], emit: Callable[[], Value]
    ) -> Value:
        """Return `change` of a constant as a constant, and `emit()` for any other value."""
        if (load := x.load) is None:
            return emit()
        shape = change(np.broadcast_to(x.dtype.type(0), x.shape)).shape
        return Value(self, x.dtype, x.name, shape, lambda: np.ascontiguousarray(change(load())))

    def full(self, shape: Sequence[int] | Value, value: float, dtype: npt.DTypeLike) -> Value:
        return self.ConstantOfShape(shape, value=np.array([value]).astype(dtype))

    def slice(self, x: Value, axis: int, start: Any = 0, end: Any = END) -> Value:
        """Cut one axis. A bound is a size, or a Value that holds one int64 in a vector."""
        starts, ends = (bound if isinstance(bound, Value) else [bound] for bound in (start, end))
        return self.Slice(x, starts=starts, ends=ends, axes=[axis])

    def pad(self, x: Value, pads: Sequence[int], value: float = 0, mode: str = "constant") -> Value:
        """`pads` holds all leading amounts, then all trailing ones."""
        if not sizes.is_dynamic(*pads) and not any(pads):
            return x
        fill = {"value" if self.opset < 11 else "constant_value": value or None}
        return self.Pad(x, pads=list(pads), mode=mode, **fill)

    def clip(self, x: Value, low: float | None, high: float | None) -> Value:
        return self.Clip(x, min=low, max=high)

    def nonzero(self, mask: Value) -> Value:
        """Emit NonZero in a form that OpenCV 5.1 computes correctly.

        It splits the input into stripes, and sometimes misplaces all but the first. So the input is
        padded with zeros that fill the other stripes.
        """
        flags = self.cast(mask, FLOAT)  # TensorRT's table has it for floats
        zeros = [flags - flags] * (_STRIPES_OF_NONZERO - 1)
        return self.NonZero(self.Concat(flags, *zeros, axis=0))

    def compress(self, x: Value, mask: Value, axis: int) -> Value:
        """As ONNX's Compress, which TensorRT and tract lack."""
        return self.Gather(x, self.Squeeze(self.nonzero(mask), axes=[0]), axis=axis)

    @contextmanager
    def body(self, *inputs: Spec) -> Iterator[Body]:
        """Collect nodes for a Loop, Scan or If. The caller sets the body's `outputs`."""
        body = Body([Value(self, dtype, f"{self.scope}/step", shape) for shape, dtype in inputs])
        with self._writing_to(body.nodes):
            yield body
            # A subgraph's outputs must be its own, and distinct.
            body.outputs = [self.Identity(value) for value in body.outputs]

    @contextmanager
    def loop_body(self, *states: Spec) -> Iterator[Body]:
        """As `body`, for `loop`. Its inputs are the step's number, a condition, and the states."""
        with self.body(Spec((), INT64), Spec((), BOOL), *states) as body:
            yield body
            body.outputs.insert(0, body.inputs[1])

    def loop(self, steps: int, body: Body, *states: Value) -> list[Value]:
        """Return the last states, and then the body's other outputs of all the steps, stacked.

        Unlike a Scan in OpenVINO, it may read values that were computed outside. OpenCV needs one
        stacked output at least, and adds axes of size 1 to it.
        """
        count = self.constant(steps, INT64)
        return self.emit("Loop", len(body.outputs) - 1, count, np.True_, *states, body=body)

    @contextmanager
    def _writing_to(self, nodes: list[OnnxNode]) -> Iterator[None]:
        outer, self._sink = self._sink, nodes
        try:
            yield
        finally:
            self._sink = outer

    def bind(self, tensor: Tensor, value: Value) -> None:
        """Record that `value` stands for a tensor of the graph."""
        self.values[tensor] = value
        value.shape = tensor.shape
        for axis, size in enumerate(tensor.shape):
            if isinstance(size, SymbolicDim):
                known = self._carriers.get(id(size))
                if known is None or known[0].dtype == np.uint8:  # TensorRT has no Shape of bytes
                    self._carriers[id(size)] = value, axis

    def value_for(self, tensor: Tensor) -> Value:
        """Return a tensor's value. A constant is not computed until it is written."""
        if tensor not in self.values:
            load = partial(reference.value_of, tensor) if tensor.constant else None
            self.bind(tensor, Value(self, tensor.dtype, tensor.name, (), load, tensor.stored))
        return self.values[tensor]

    def size(self, size: int) -> Value:
        """Return a size as an int64 vector of one element."""
        if not isinstance(size, SymbolicDim):
            return self.constant([size], INT64)
        return self._once("size", size, lambda: self._compute(size))

    def _once(self, kind: str, subject: object, make: Callable[[], Value]) -> Value:
        key = kind, id(subject)
        if key not in self._computed:
            with self._writing_to(self.nodes):  # where every subgraph can see it
                self._computed[key] = subject, make()  # holding the subject keeps its id unique
        return self._computed[key][1]

    def _compute(self, size: SymbolicDim) -> Value:
        if size.rule == "axis":
            carrier, axis = self._carriers[id(size)]
            return self.Gather(self._once("shape", carrier, lambda: self.Shape(carrier)), [axis])
        if size.rule == "element":
            flat = self.Reshape(self.value_for(size.terms[0]), [-1])
            return self.cast(self.Gather(flat, [size.terms[1]]), INT64)
        if size.rule == "Scale":
            return self.cast(self.cast(self.size(size.terms[0]), FLOAT) * size.terms[1], INT64)
        a, b = map(self.size, size.terms)
        if size.rule in ("Div", "Mod") and any(sizes.may_be_below(n, 0) for n in size.terms):
            # ONNX's Div truncates toward zero, and Python's rounds down.
            if self.takes("Mod", INT64):
                rest = self.Mod(a, b)
            else:
                rest = a - a / b * b + b
                rest -= rest / b * b
            return rest if size.rule == "Mod" else (a - rest) / b
        if self.takes(size.rule, INT64):
            return self.emit(size.rule, 1, a, b)[0]
        if size.rule == "Mod":
            return a - a / b * b
        return self.Where(self.Greater(a, b), *((a, b) if size.rule == "Max" else (b, a)))

    def _size_vector(self, values: Sequence[int]) -> Value:
        parts: list[Any] = []
        for size in values:
            if isinstance(size, SymbolicDim):
                parts.append(self.size(size))
            elif parts and isinstance(parts[-1], list):
                parts[-1].append(size)
            else:
                parts.append([size])
        return self.Concat(*parts, axis=0) if len(parts) > 1 else parts[0]


def _holds_dynamic_size(value: Any) -> bool:
    return sizes.is_dynamic(*value) if isinstance(value, list | tuple) else sizes.is_dynamic(value)


def _result_types(
    schema: Schema, types: dict[str, DType], attributes: dict[str, Any], count: int
) -> list[DType]:
    for value in attributes.values():
        if isinstance(value, Body):  # a Loop's first result is its condition
            return [output.dtype for output in value.outputs[-count:]]
    chosen = attributes.get("to", attributes.get("dtype", attributes.get("value")))
    if isinstance(chosen, np.dtype | np.ndarray):
        return [chosen if isinstance(chosen, np.dtype) else chosen.dtype]
    parameters = [schema.outputs[min(i, len(schema.outputs) - 1)] for i in range(count)]
    return [
        types[p.type_variable] if p.type_variable in types else p.usual_type() for p in parameters
    ]
