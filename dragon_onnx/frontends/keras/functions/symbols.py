"""The symbolic tensors and stub modules that a model's own code works with."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from operator import itemgetter
from types import ModuleType
from typing import Any, NoReturn

import numpy as np

from dragon_onnx.core import reference
from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.graph import TYPES, Tensor
from dragon_onnx.core.sizes import is_dynamic, may_be_below
from dragon_onnx.formats.marshalled import above_limit
from dragon_onnx.frontends.keras.encoding import find, substitute
from dragon_onnx.frontends.keras.functions.limits import require_few, spend
from dragon_onnx.frontends.keras.functions.operands import tensor_of
from dragon_onnx.frontends.keras.functions.plain_values import CONSTANTS, plain_function
from dragon_onnx.frontends.keras.functions.table import (
    call_function,
    calling,
    shortened,
    unsupported,
)
from dragon_onnx.frontends.keras.layer import KerasLayer, known

_MOST_AXES = 32  # NumPy's limit
_TYPE_ALIASES = {*np.sctypeDict, *np.typecodes["All"], "f2", "f4", "f8", "i4", "i8"} - {
    np.dtype(code).name for code in np.typecodes["All"]
}
_JUMPING = re.compile(
    r"\.(floor\w*|ceil|a?round|rint|trunc|f?mod|\w*equal|less|greater|sign|cast)$"
)

_active: ContextVar[KerasLayer] = ContextVar("layer")

_METHODS = {"NEAREST_NEIGHBOR": "nearest"}


@contextmanager
def lowering(layer: KerasLayer) -> Iterator[None]:
    """Set the layer whose release decides what the symbols' operators mean."""
    token = _active.set(layer)
    try:
        yield
    finally:
        _active.reset(token)


def active_layer() -> KerasLayer:
    return _active.get()


class TypeName(str):
    """A tensor's `dtype`, or `tf.float32`."""

    __slots__ = ()
    name = property(str.__str__)
    base_dtype = property(lambda self: self)
    as_numpy_dtype = property(lambda self: TYPES[self].type)
    is_floating = property(lambda self: self.startswith("float"))
    is_integer = property(lambda self: "int" in self)
    max = property(
        lambda self: float(np.finfo(self).max) if self.is_floating else np.iinfo(self).max
    )
    min = property(
        lambda self: float(np.finfo(self).min) if self.is_floating else np.iinfo(self).min
    )

    def __call__(self, value: Any) -> Any:
        return value.astype(self) if isinstance(value, Symbol) else TYPES[self].type(value)

    def __eq__(self, other: object) -> bool:
        is_alias = type(other) is str and other in _TYPE_ALIASES
        if is_alias or any(other is kind for kind in (bool, int, float)):
            raise unclear_type()
        if isinstance(other, np.dtype) or np.generic in getattr(other, "__mro__", ()):
            other = np.dtype(other).name  # type: ignore[call-overload]
        return str.__eq__(self, other) is True

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__


class NumPyTypeName(TypeName):
    """`np.float32`, which equals a tensor's `dtype` but no string."""

    __slots__ = ()


def unclear_type() -> ModelError:
    return unsupported(
        "compares types in a way that each library answers differently: use full names, as in "
        "`x.dtype == 'float32'`"
    )


class Dimension(int):
    """TensorFlow 1's `Dimension`, an object that holds a size."""

    value = property(int)


class Ranked(tuple[Any, ...]):
    """What `top_k` returns."""

    __slots__ = ()
    values, indices = property(itemgetter(0)), property(itemgetter(1))


class TensorShape(tuple[Any, ...]):
    """A tensor's `shape`. A dynamic size in it is a symbol."""

    __slots__ = ()
    ndims = rank = property(len)
    dims = property(list)

    def as_list(self) -> list[Any]:
        return [size.value if isinstance(size, DynamicSize) else size for size in self]

    def __getitem__(self, key: Any) -> Any:
        found = super().__getitem__(key)
        return TensorShape(found) if isinstance(key, slice) else found

    def __add__(self, other: Any) -> TensorShape:
        return TensorShape((*self, *other))

    def __radd__(self, other: Any) -> TensorShape:
        return TensorShape((*other, *self))

    def __eq__(self, other: object) -> bool:
        layer = _active.get(None)
        if isinstance(other, list) and layer and not layer.on_tensorflow:
            plain: object = tuple(self)  # there a shape is no more than that
            return other == plain
        return isinstance(other, list | tuple) and tuple(self) == tuple(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = tuple.__hash__


def _operators(of_keras3: str, of_tensorflow: str) -> tuple[Any, Any]:
    """Return the methods for `x op y` and `y op x`."""

    def operate(x: Any, y: Any) -> Any:
        # A dynamic size is a Python number when the model runs, so it may meet a float.
        has_size = isinstance(x, DynamicSize) or isinstance(y, DynamicSize)
        is_keras3 = has_size or active_layer().model.major_version > 2
        return call(f"ops.{of_keras3}" if is_keras3 else f"tf.{of_tensorflow}", x, y)

    return operate, lambda x, y: operate(y, x)


def _method(path: str) -> Any:
    return lambda x, *arguments, **keywords: call(path, x, *arguments, **keywords)


class Symbol:
    """A tensor. Computing with it adds operators to the graph."""

    __array_ufunc__ = None  # so that `array * symbol` comes here

    def __init__(self, tensor: Tensor) -> None:
        spend(1)
        if tensor.rank > _MOST_AXES:
            raise above_limit(f"{_MOST_AXES} axes")
        self.tensor = tensor

    @property
    def shape(self) -> TensorShape:
        return TensorShape(
            DynamicSize(n) if is_dynamic(n) else Dimension(n) for n in self.tensor.shape
        )

    def get_shape(self) -> TensorShape:
        return self.shape

    def set_shape(self, shape: Any) -> None:
        """Do nothing: every shape is known already."""

    @property
    def _keras_mask(self) -> Symbol:
        """The attribute in which Keras keeps a tensor's mask. JAX's tensors cannot have one."""
        layer = active_layer()
        mask, release = layer.model.masks.get(self.tensor), layer.model.release
        if mask is None or release.is_standalone or release.backend == "jax":
            raise AttributeError("the tensor has no attribute '_keras_mask'")
        if not layer.on_tensorflow:
            raise unsupported("reads a tensor's _keras_mask, which only some backends set")
        return Symbol(known(mask))

    @_keras_mask.setter
    def _keras_mask(self, _: Any) -> None:
        raise unsupported("sets a tensor's _keras_mask, which is not supported: use compute_mask")

    @_keras_mask.deleter
    def _keras_mask(self) -> None:
        self._keras_mask = self._keras_mask

    _keras_shape = property(lambda self: tuple(self.shape.as_list()))
    dtype = property(lambda self: TypeName(self.tensor.dtype.name))
    ndim = property(lambda self: self.tensor.rank)
    T = property(_method("ops.transpose"))
    astype = _method("ops.cast")
    sum, mean, max, min = map(_method, ("ops.sum", "ops.mean", "ops.max", "ops.min"))

    def reshape(self, *shape: Any) -> Symbol:
        return call("ops.reshape", self, shape)

    def transpose(self, *order: Any) -> Symbol:
        return call("ops.transpose", self, order or None)

    def flatten(self) -> Symbol:
        return call("ops.ravel", self)

    def dimshuffle(self, *pattern: Any) -> Symbol:
        """Theano's: a transpose, with a new axis for each "x"."""
        pattern = tuple(pattern[0]) if isinstance(pattern[0], list | tuple) else pattern
        turned = call("ops.transpose", self, [axis for axis in pattern if axis != "x"])
        return call("ops.expand_dims", turned, [i for i, axis in enumerate(pattern) if axis == "x"])

    __add__, __radd__ = _operators("add", "add")
    __sub__, __rsub__ = _operators("subtract", "subtract")
    __mul__, __rmul__ = _operators("multiply", "multiply")
    __truediv__, __rtruediv__ = _operators("divide", "truediv")
    __floordiv__, __rfloordiv__ = _operators("floor_divide", "floordiv")
    __mod__, __rmod__ = _operators("mod", "floormod")
    __pow__, _as_exponent = _operators("power", "pow")
    __matmul__, __rmatmul__ = _operators("matmul", "matmul")
    __and__, __rand__ = _operators("bitwise_and", "bitwise.bitwise_and")
    __or__, __ror__ = _operators("bitwise_or", "bitwise.bitwise_or")
    __xor__, __rxor__ = _operators("bitwise_xor", "bitwise.bitwise_xor")
    __lt__, __gt__ = _operators("less", "less")
    __le__, __ge__ = _operators("less_equal", "less_equal")
    __neg__, __abs__, __invert__ = map(_method, ("ops.negative", "ops.abs", "ops.bitwise_not"))
    _equal, _not_equal = _operators("equal", "equal")[0], _operators("not_equal", "not_equal")[0]
    __hash__ = object.__hash__

    def __rpow__(self, base: Any) -> Symbol:
        layer, n = active_layer(), self.tensor
        is_size = n.dtype.kind == "i" and not (n.rank or n.constant) and layer.model.is_weak(n)
        if (
            is_size
            and isinstance(base, int)
            and (n.sizes is None or may_be_below(n.sizes.item(), 0))
        ):
            raise unsupported(
                f"raises {base} to a dynamic size, and Python makes a float of that only if the "
                f"size is negative. Write {base}.0"
            )
        return self._as_exponent(base)

    def __pos__(self) -> Symbol:
        return self

    def __eq__(self, other: Any) -> Any:
        return other is not None and self._compared(other, equal=True)

    def __ne__(self, other: Any) -> Any:
        return other is None or self._compared(other, equal=False)

    def _compared(self, other: Any, equal: bool) -> Any:
        layer = active_layer()
        by_value = layer.since(2, 4) and not layer.model.has_v1_initializers
        if not (by_value or isinstance(self, DynamicSize)):
            raise unsupported("uses == or != on a tensor, which TensorFlow 1 compared as an object")
        return self._equal(other) if equal else self._not_equal(other)

    def __getitem__(self, key: Any) -> Symbol:
        parts = unwrap(key if isinstance(key, tuple) else (key,))
        if any(isinstance(part, bool | float) for part in parts):
            raise unsupported("indexes with what is not a whole number")
        if len(parts) > 1 and isinstance(parts[-1], list):  # as in `x[..., [2, 1, 0]]`
            *leading, places = parts
            if all(isinstance(part, slice) or part is ... for part in leading):
                axis = -1 if ... in leading else len(leading)
                return call("ops.take", self[(*leading, slice(None))], places, axis)
        return call("ops.get_item", self, parts)

    def __len__(self) -> int:
        if not self.tensor.rank or is_dynamic(self.tensor.shape[0]):
            raise unsupported("counts or unpacks a tensor whose first axis is not fixed")
        require_few(self.tensor.shape[0] * 64)
        return self.tensor.shape[0]

    def __iter__(self) -> Iterator[Symbol]:
        return (self[position] for position in range(len(self)))

    def _known(self, use: str) -> Any:
        if not self.tensor.constant:
            raise unsupported(f"{use} a value that is known only when the model runs")
        return reference.value_of(self.tensor).item()

    def __bool__(self) -> bool:
        return bool(self._known("branches on"))

    def __int__(self) -> int:
        return int(self._known("makes a Python number of"))

    def __float__(self) -> float:
        return float(self._known("makes a Python number of"))

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise unsupported("gives a tensor to NumPy")


class DynamicSize(Symbol):
    """A dynamic size. Keras has None for it while building, and a number or None in a run."""

    def __init__(self, size: int) -> None:
        super().__init__(tensor_of(size))
        self.size = size

    @property
    def value(self) -> DynamicSize:
        return UnsetSize(self.size) if active_layer().model.release.is_standalone else self

    def __bool__(self) -> bool:
        return not may_be_below(self.size, 1) or super().__bool__()

    def _compared(self, other: Any, equal: bool) -> Any:
        is_same = isinstance(other, DynamicSize) and other.size is self.size
        return equal if is_same else super()._compared(other, equal)


class UnsetSize(DynamicSize):
    """Standalone Keras runs the code only while building, so a test finds None for this size."""

    def __bool__(self) -> bool:
        return False

    def __eq__(self, other: Any) -> Any:
        return other is None or super().__eq__(other)

    def __ne__(self, other: Any) -> Any:
        return other is not None and super().__ne__(other)

    __hash__ = object.__hash__


def unwrap(value: Any, scalars: bool = True) -> Any:
    """Make tensors and plain values of Python's own types. `scalars` includes NumPy's."""
    if isinstance(value, Symbol):
        return value.tensor
    if isinstance(value, list | tuple | range):
        return (list if isinstance(value, list) else tuple)(unwrap(x, scalars) for x in value)
    if isinstance(value, slice):
        return slice(*unwrap((value.start, value.stop, value.step)))
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, Dimension) or (scalars and isinstance(value, np.generic)):
        return int(value) if isinstance(value, Dimension) else value.item()
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        return np.dtype(value).name
    if value is float or value is bool:
        return "float32" if value is float else "bool"
    if isinstance(value, Part):
        raise unsupported(f"passes on {value.__name__}, which is not supported")
    return (lambda *given: unwrap(value(*wrap(given)))) if callable(value) else value


def wrap(value: Any) -> Any:
    return substitute(value, Tensor, Symbol)


def _require_exact_sizes(operands: tuple[Any, ...]) -> None:
    """Python computes with a dynamic size in float64, and float32 may round to another side."""
    model = active_layer().model
    tensors = find(operands, Tensor)
    is_number = all(not x.rank and (x.constant or model.is_weak(x)) for x in tensors)
    if is_number and not all(x.constant for x in tensors) and not all(map(_is_exact, operands)):
        raise unsupported(
            "rounds or compares a dynamic size times a fraction, which float32 does not hold "
            "exactly: use whole numbers, as in `n * 7 // 10`, or fix the size with --input"
        )


def _is_exact(x: Any, is_last: bool = True) -> bool:
    """Whether float32 holds it, or a last quotient's side of any whole number."""
    if isinstance(x, Tensor) and x.constant:
        x = reference.value_of(x).item()
    if not isinstance(x, Tensor):
        return not isinstance(x, float) or (x * 256).is_integer()
    if x.dtype.kind != "f" or x.producer is None:
        return True
    name = getattr(x.producer.op, "name", "")
    rounds = name in ("Pow", "Log", "Exp") or (name in ("Div", "Sqrt") and not is_last)
    return not rounds and all(_is_exact(y, is_last and not name) for y in x.producer.inputs)


def call(path: str, /, *arguments: Any, **keywords: Any) -> Any:
    """Call one of the table's functions."""
    if path in ("K.int_shape", "K.get_variable_shape"):
        shape = arguments[0].shape
        return tuple(shape.as_list()) if isinstance(shape, TensorShape) else shape
    if path in ("tf.is_tensor", "ops.is_tensor", "K.is_tensor", "tf1.is_tensor"):
        return isinstance(arguments[0], Symbol)
    named = {key: unwrap(value, scalars=False) for key, value in keywords.items() if key != "name"}
    given = unwrap(arguments, scalars=False)
    if find((given, named), Tensor):
        path = re.sub(r"^np\.", "ops.", path)
        stays_float = any("float" in name for name in find((given, named), str))
        if _JUMPING.search(path) and not stays_float:
            _require_exact_sizes(given)
    elif on_plain := plain_function(path):
        with calling(path):
            return on_plain(*given, **named)
    results = wrap(call_function(active_layer(), path, *given, **named))
    return Ranked(results) if path.endswith(".top_k") else results


class Part(ModuleType):
    """A stub module or function of Keras, TensorFlow or NumPy. Only supported ones can be called.

    `extras` are given each path first. They return NotImplemented for those that are not theirs.
    """

    def __init__(self, path: str, extras: Callable[[str], Any] = lambda _: NotImplemented) -> None:
        super().__init__(shortened(path))
        self._extras = extras

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            found = self._extras(f"{self.__name__}.{name}")
            if found is NotImplemented:
                raise AttributeError(name)
            return found
        return member(self, name)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        return call(self.__name__, *arguments, **keywords)

    def __mro_entries__(self, bases: Any) -> tuple[type, ...]:
        """Allow subclassing, for callbacks and the like that the model does not use."""
        return (type(self.__name__, (), {}),)

    def __instancecheck__(self, value: Any) -> bool:
        if self.__name__.endswith("TensorShape"):
            return isinstance(value, TensorShape)
        if self.__name__.endswith(("RaggedTensor", "SparseTensor")):
            return False
        if self.__name__.endswith(".Tensor"):
            return isinstance(value, Symbol)
        raise unsupported(f"asks whether a value is a {self.__name__}, which is not supported")

    def __bool__(self) -> NoReturn:
        raise unsupported(f"reads {self.__name__}, which is not supported")

    def __eq__(self, other: object) -> bool:
        return self is other or bool(self)

    __hash__ = ModuleType.__hash__


def member(part: Part, name: str) -> Any:
    owner = part.__name__
    path = f"{owner}.{name}"
    if path.replace("tf1.", "tf.") in CONSTANTS:
        return CONSTANTS[path.replace("tf1.", "tf.")]
    if name in TYPES and owner in ("tf", "tf1", "tf.dtypes", "np"):
        return (NumPyTypeName if owner == "np" else TypeName)(name)
    if owner.endswith(".ResizeMethod"):
        return _METHODS.get(name, name.lower())
    found = part._extras(path)
    return Part(path, part._extras) if found is NotImplemented else found
