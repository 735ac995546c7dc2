"""What a model's own code gets for tensors and for the frameworks' modules."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from operator import itemgetter
from types import ModuleType
from typing import Any, NoReturn

import numpy as np

from dragon_onnx.core import native
from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.graph import BOOL, TYPES, Tensor, ancestors
from dragon_onnx.core.sizes import is_free, may_be_below
from dragon_onnx.formats.marshalled import above_limit
from dragon_onnx.frontends.keras.encoding import find, substitute
from dragon_onnx.frontends.keras.functions.limits import require_few, spend
from dragon_onnx.frontends.keras.functions.operands import tensor_of
from dragon_onnx.frontends.keras.functions.table import (
    FUNCTIONS,
    defines,
    invoke,
    operate,
    unsupported,
)
from dragon_onnx.frontends.keras.layer import Layer
from dragon_onnx.frontends.keras.layers.code.plain_values import CONSTANTS, plain_function
from dragon_onnx.lowering.table import Function
from dragon_onnx.ops.elementwise import Apply

# What a wrong argument makes a function raise.
MISUSES = (TypeError, ValueError, LookupError, AttributeError, ArithmeticError)

_MOST_AXES = 32  # NumPy's limit

_active: ContextVar[Layer] = ContextVar("layer")

# Applied in order, each time that a path grows.
_SHORTER = (
    (r"tensorflow$", "tf"),
    (r"numpy$", "np"),
    (r"tf_keras$|tf1?(\.python|\.contrib)?\.keras$|keras\.src$", "keras"),
    (r"tf\.compat\.v1$", "tf1"),
    (r"tf\.compat\.v2$|K\.tf$", "tf"),
    (r"tf\.python\.ops\.(math_ops|array_ops|clip_ops|nn|nn_ops|nn_impl)$", "tf1"),
    (r"(tf1?)\.(math|nn|linalg)$", r"\1"),
    (r"keras\.backend$|K\.(tensorflow_backend|common)$", "K"),
    (r"keras\.(ops|activations)$", r"\1"),
    (r"ops\.(nn|numpy)$", "ops"),
    (r"keras\.layers\.experimental(\.preprocessing)?$", "keras.layers"),
)
_METHODS = {"NEAREST_NEIGHBOR": "nearest"}


@contextmanager
def lowering(layer: Layer) -> Iterator[None]:
    """Make the symbols' operators those of this layer's release."""
    token = _active.set(layer)
    try:
        yield
    finally:
        _active.reset(token)


def active_layer() -> Layer:
    return _active.get()


class TypeName(str):
    """A tensor's `dtype`, or `tf.float32`."""

    __slots__ = ()
    name = property(str.__str__)
    base_dtype = property(lambda self: self)
    as_numpy_dtype = property(lambda self: TYPES[self].type)
    is_floating = property(lambda self: self.startswith("float"))
    is_integer = property(lambda self: "int" in self)
    max = property(lambda self: float((np.finfo if self.is_floating else np.iinfo)(self).max))
    min = property(lambda self: float((np.finfo if self.is_floating else np.iinfo)(self).min))

    def __call__(self, value: Any) -> Any:
        return value.astype(self) if isinstance(value, Symbol) else TYPES[self].type(value)


class Dimension(int):
    """In TensorFlow 1 a size is an object."""

    value = property(int)


class Ranked(tuple[Any, ...]):
    """What `top_k` returns."""

    __slots__ = ()
    values, indices = property(itemgetter(0)), property(itemgetter(1))


class Sizes(tuple[Any, ...]):
    """A tensor's `shape`. A dynamic size in it is a symbol."""

    __slots__ = ()
    ndims = rank = property(len)
    dims = property(list)

    def as_list(self) -> list[Any]:
        return list(self)

    def __getitem__(self, key: Any) -> Any:
        found = super().__getitem__(key)
        return Sizes(found) if isinstance(key, slice) else found

    def __add__(self, other: Any) -> Sizes:
        return Sizes((*self, *other))

    def __radd__(self, other: Any) -> Sizes:
        return Sizes((*other, *self))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | tuple) and tuple(self) == tuple(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = tuple.__hash__


def _operators(name: str) -> tuple[Any, Any]:
    """Return the methods for `x op y` and `y op x`."""
    return (lambda x, y: call(f"ops.{name}", x, y)), (lambda x, y: call(f"ops.{name}", y, x))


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
    def shape(self) -> Sizes:
        return Sizes(DynamicSize(n) if is_free(n) else Dimension(n) for n in self.tensor.shape)

    def get_shape(self) -> Sizes:
        return self.shape

    def set_shape(self, shape: Any) -> None:
        """Every shape is known already."""

    _keras_shape = shape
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

    __add__, __radd__ = _operators("add")
    __sub__, __rsub__ = _operators("subtract")
    __mul__, __rmul__ = _operators("multiply")
    __floordiv__, __rfloordiv__ = _operators("floor_divide")
    __mod__, __rmod__ = _operators("mod")
    __pow__, __rpow__ = _operators("power")
    __matmul__, __rmatmul__ = _operators("matmul")
    __and__, __rand__ = _operators("logical_and")
    __or__, __ror__ = _operators("logical_or")
    __xor__, __rxor__ = _operators("logical_xor")
    __lt__, __gt__ = _operators("less")
    __le__, __ge__ = _operators("less_equal")
    __neg__, __abs__, __invert__ = map(_method, ("ops.negative", "ops.abs", "ops.logical_not"))
    __hash__ = object.__hash__

    def __pos__(self) -> Symbol:
        return self

    def __truediv__(self, other: Any) -> Symbol:
        return _divide(self, other)

    def __rtruediv__(self, other: Any) -> Symbol:
        return _divide(other, self)

    def __eq__(self, other: Any) -> Any:
        return other is not None and self._compared("ops.equal", other)

    def __ne__(self, other: Any) -> Any:
        return other is None or self._compared("ops.not_equal", other)

    def _compared(self, path: str, other: Any) -> Any:
        if not active_layer().since(2, 4):
            raise unsupported("uses == or != on a tensor, which TensorFlow 1 compared as an object")
        return call(path, self, other)

    def __getitem__(self, key: Any) -> Symbol:
        parts = unwrap(key if isinstance(key, tuple) else (key,))
        if any(isinstance(part, bool | float) for part in parts):
            raise unsupported("indexes with what is not a whole number")
        if len(parts) > 1 and isinstance(parts[-1], list):  # as in `x[..., [2, 1, 0]]`
            *leading, places = parts
            if all(isinstance(part, slice) or part is ... for part in leading):
                axis = -1 if ... in leading else len(leading)
                return call("ops.take", self[(*leading, slice(None))], places, axis)
        return Symbol(operate("GetItem", active_layer(), self.tensor, parts))

    def __len__(self) -> int:
        if not self.tensor.rank or is_free(self.tensor.shape[0]):
            raise unsupported("counts or unpacks a tensor whose first axis is not fixed")
        require_few(self.tensor.shape[0] * 64)
        return self.tensor.shape[0]

    def __iter__(self) -> Iterator[Symbol]:
        return (self[position] for position in range(len(self)))

    def _known(self, use: str) -> Any:
        if not self.tensor.constant:
            raise unsupported(f"{use} a value that is known only when the model runs")
        return native.value_of(self.tensor).item()

    def __bool__(self) -> bool:
        return bool(self._known("branches on"))

    def __int__(self) -> int:
        return int(self._known("makes a Python number of"))

    def __float__(self) -> float:
        return float(self._known("makes a Python number of"))

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise unsupported("gives a tensor to NumPy")


class DynamicSize(Symbol):
    """Keras has None for it while it builds a model, and a number or None while it runs one."""

    def __init__(self, size: int) -> None:
        super().__init__(tensor_of(size))
        self.size = size

    value = property(lambda self: self)

    def __bool__(self) -> bool:
        return not may_be_below(self.size, 1) or super().__bool__()

    def _compared(self, path: str, other: Any) -> Any:
        if isinstance(other, DynamicSize) and other.size is self.size:
            return path == "ops.equal"
        return call(path, self, other)


def _divide(x: Any, y: Any) -> Symbol:
    return call("tf.truediv" if active_layer().model.major_version == 2 else "ops.divide", x, y)


def unwrap(value: Any) -> Any:
    """Make what the table's functions take: tensors, and plain values of Python's own types."""
    if isinstance(value, Symbol):
        return value.tensor
    if isinstance(value, list | tuple | range):
        return (list if isinstance(value, list) else tuple)(map(unwrap, value))
    if isinstance(value, slice):
        return slice(*unwrap((value.start, value.stop, value.step)))
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, np.generic | Dimension):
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


def call(path: str, /, *arguments: Any, **keywords: Any) -> Any:
    """Call one of the table's functions."""
    if path in ("K.int_shape", "K.get_variable_shape"):
        return arguments[0].shape
    if path in ("tf.is_tensor", "ops.is_tensor", "K.is_tensor", "tf1.is_tensor"):
        return isinstance(arguments[0], Symbol)
    keywords = {key: unwrap(value) for key, value in keywords.items() if key != "name"}
    given = unwrap(arguments)
    has_tensors = bool(find((given, keywords), Tensor))
    on_plain = None if has_tensors else plain_function(path)
    as_ops = re.sub(r"^np\.", "ops.", path) if has_tensors else path
    function = FUNCTIONS.get(as_ops) or FUNCTIONS.get(re.sub(r"^tf1\.", "tf.", path))
    if function is None and on_plain is None:
        raise unsupported(f"calls {path}, which is not supported")
    try:
        if on_plain:
            return on_plain(*given, **keywords)
        assert function is not None
        results = invoke(function, active_layer(), *given, **keywords)
        _check_booleans(find(results, Tensor), find((given, keywords), Tensor))
        return wrap(results)
    except ModelError:
        raise
    except MISUSES as error:
        raise unsupported(f"calls {path} in a way that is not supported: {error}") from error


def _check_booleans(results: list[Tensor], inputs: list[Tensor]) -> None:
    """A handler expects operands that Keras has accepted, and no one has checked these."""
    if any(x.dtype == BOOL for x in inputs):
        for node in ancestors(results, set(inputs).__contains__):
            if not isinstance(op := node.op, Apply) or op.function.boolean:
                continue
            if node.inputs[0].dtype == BOOL and op.name not in ("Add", "Mul", "Max", "Min"):
                raise TypeError("it takes numbers, and not booleans")


def composes(paths: str) -> Callable[[Function], Function]:
    """Add to the table a function that is written on symbols, as a model's own code is."""

    def add(function: Function) -> Function:
        def on_tensors(layer: Layer, /, *arguments: Any, **keywords: Any) -> Any:
            return unwrap(function(*wrap(arguments), **wrap(keywords)))

        defines(paths)(on_tensors)
        return function

    return add


class Part(ModuleType):
    """A module or function of Keras, TensorFlow or NumPy. Any may be named, but few called.

    `extras` are given each path first. They return NotImplemented for those that are not theirs.
    """

    def __init__(self, path: str, extras: Callable[[str], Any] = lambda _: NotImplemented) -> None:
        for pattern, shorter in _SHORTER:
            path = re.sub(f"^(?:{pattern})", shorter, path)
        super().__init__(path)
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
        """The user's file may define callbacks and the like, which the model does not use."""
        return (type(self.__name__, (), {}),)

    def __instancecheck__(self, value: Any) -> bool:
        if self.__name__.endswith("TensorShape"):
            return isinstance(value, Sizes)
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
        return TypeName(name)
    if owner.endswith(".ResizeMethod"):
        return _METHODS.get(name, name.lower())
    found = part._extras(path)
    return Part(path, part._extras) if found is NotImplemented else found


K, ops, tf = Part("K"), Part("ops"), Part("tf")
