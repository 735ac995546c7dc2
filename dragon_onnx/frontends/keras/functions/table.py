"""The one table of functions, which operator layers and a model's own code both call.

They go by short paths: `K.sum`, `ops.sum`, `activations.relu`, `tf.reduce_sum` (also for
`tf.math`, `tf.nn` and `tf.linalg`), and `tf1.where` for what only TensorFlow 1 means by a name.

The annotations of the Python function that computes an entry say how its arguments are read: as
tensors of certain types (see `operands`), as sizes (`Shape`), as a type (`DType`), as constants
(`int`, `Axes` and the like), or as they come (`Any`). Its first parameter may be the `layer`.
"""

from __future__ import annotations

import ast
import inspect
import re
import reprlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.graph import FLOAT, Tensor
from dragon_onnx.core.problems import Code
from dragon_onnx.frontends.keras.encoding import find
from dragon_onnx.frontends.keras.functions import operands
from dragon_onnx.frontends.keras.functions.weak_types import note_weak, require_one_promotion
from dragon_onnx.frontends.keras.settings import fits
from dragon_onnx.lowering.source import Function, HandlerTable

if TYPE_CHECKING:
    from dragon_onnx.frontends.keras.layer import KerasLayer

# What a wrong argument makes a function raise.
MISUSES = (TypeError, ValueError, LookupError, AttributeError, ArithmeticError)

_IGNORED = "_"
# Applied in order, each time that a path grows.
_SHORTER = (
    (r"tensorflow$", "tf"),
    (r"numpy$", "np"),
    (r"tf_keras$|tf1?(\.python|\.contrib)?\.keras$|keras\.src$", "keras"),
    (r"tf\.compat\.v1$", "tf1"),
    (r"tf\.compat\.v2$|K\.tf$", "tf"),
    (r"tf\.python\.ops\.(math_ops|array_ops|clip_ops|nn|nn_ops|nn_impl)$", "tf1"),
    (r"(tf1?)\.(math|nn)$", r"\1"),
    (r"(tf1?)\.linalg\.(?!transpose$)(\w+)$", r"\1.\2"),  # that one turns only the last two axes
    (r"keras\.backend$|K\.(tensorflow_backend|common)$", "K"),
    (r"keras\.(ops|activations)$", r"\1"),
    (r"ops\.(nn|numpy|linalg)$", "ops"),
    (r"keras\.layers\.experimental(\.preprocessing)?$", "keras.layers"),
)

# TensorFlow 1 and 2 order these functions' further arguments differently, and both would take them.
_MOST_BY_POSITION = {"argmax": 3, "argmin": 3, "depthwise_conv2d": 6, "gather": 4, "moments": 4}
# Keras 3 gives these functions' results the type of one operand, and not the common type of all.
_TYPED_BY = {
    "ops.conv": "kernel",
    "ops.dot_product_attention": "query",
    "ops.layer_normalization": "x",
    "ops.rms_normalization": "x",
}
# On JAX, these make floats of integers only by combining them with one of Python's floats.
_WEAK_FOR_INTEGERS = r"(ops|activations)\.(relu6|elu|celu)"

_refusals: ContextVar[list[ModelError] | None] = ContextVar("refusals", default=None)


def unsupported(what: str) -> ModelError:
    error = ModelError(f"it {what}", code=Code.UNSUPPORTED_LAYER)
    if (refusals := _refusals.get()) is not None:
        refusals.append(error)
    return error


@contextmanager
def noting_refusals() -> Iterator[None]:
    """Re-raise a refusal that the user's code has caught, since real Keras would not raise it."""
    refusals: list[ModelError] = []
    token = _refusals.set(refusals)
    try:
        yield
    finally:
        _refusals.reset(token)
    if refusals:
        raise refusals[0]


@dataclass(frozen=True)
class TableFunction:
    """One function of a framework."""

    compute: Callable[..., Any]
    kinds: dict[str, str]  # the annotations of its parameters
    names: dict[str, str | None]  # the real parameters, in order, and what each is to `compute`
    defaults: dict[str, Any]  # where the real ones differ from those of `compute`

    def bind(self, arguments: Sequence[Any], keywords: dict[str, Any]) -> dict[str, Any]:
        """Name a call's arguments. Keras 3 saves some by name, and the rest keep their order."""
        open_names = [name for name in self.names if name not in keywords]
        if open_names and open_names[-1].startswith("*"):
            arguments = [*arguments[: len(open_names) - 1], arguments[len(open_names) - 1 :]]
        if "..." in open_names:
            arguments = arguments[: open_names.index("...")]
            keywords = {name: value for name, value in keywords.items() if name in self.names}
        if len(arguments) > len(open_names):
            raise TypeError(f"it takes at most {len(self.names)} arguments")
        bound: dict[str, Any] = {}
        for name, value in (*zip(open_names, arguments), *keywords.items()):
            own, is_set = self.names.get(name), value is not None and value is not False
            if own is None and is_set and name != "name":
                raise TypeError(f"its argument {name!r} is not supported")
            if own not in (None, _IGNORED) and (is_set or own not in bound):
                bound[str(own)] = value
        return self.defaults | bound

    def lacks(self, bound: dict[str, Any]) -> list[str]:
        return [name for name in _required(self.compute) if name not in bound]


FUNCTIONS: HandlerTable[TableFunction] = HandlerTable()
OF_COMPLEX: dict[str, Callable[[Tensor], Tensor]] = {}  # the few that take complex numbers


@cache
def _parameters(compute: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    return dict(inspect.signature(compute).parameters)


def _required(compute: Callable[..., Any]) -> list[str]:
    return [n for n, p in _parameters(compute).items() if p.default is p.empty and n != "layer"]


def defines(*signatures: str, takes: str = "") -> Callable[[Function], Function]:
    """Add functions, as in "tf.a tf.b(input, axis=-1, name, dim:axis)".

    The real parameters follow the paths, unless they are the Python function's own. The leading
    ones stand for its required parameters, whatever their names. The others go by name: "a:b" is
    what it calls b, "a:_" cannot change the result, and one that it lacks must be None or False.
    After "...", any other arguments are ignored. `takes` replaces all its annotations.
    """

    def add(compute: Function) -> Function:
        kinds = {
            name: takes or parameter.annotation
            for name, parameter in _parameters(compute).items()
            if name != "layer"
        }
        for signature in signatures:
            paths, _, listed = signature.removesuffix(")").partition("(")
            words = listed.replace(",", " ").split() or list(kinds)
            FUNCTIONS.adding(paths.split(), partial(_entry, kinds=kinds, words=words))(compute)
        return compute

    return add


def _entry(compute: Callable[..., Any], kinds: dict[str, str], words: list[str]) -> TableFunction:
    entry, required = TableFunction(compute, kinds, {}, {}), iter(_required(compute))
    for word in words:
        names, _, default = word.partition("=")
        name, _, renamed = names.partition(":")
        leading = next(required, None)
        entry.names[name] = own = renamed or leading or (name if name in kinds else None)
        if default:
            entry.defaults[str(own)] = ast.literal_eval(default)
    return entry


def shortened(path: str) -> str:
    """Return the table's spelling of a module's or a function's path."""
    short = ""
    for name in path.split("."):
        short = f"{short}.{name}" if short else name
        for pattern, shorter in _SHORTER:
            short = re.sub(f"^(?:{pattern})", shorter, short)
    return short


def entry_for(path: str) -> TableFunction | None:
    return FUNCTIONS.get(path) or FUNCTIONS.get(re.sub(r"^tf1\.", "tf.", path))


@contextmanager
def calling(path: str) -> Iterator[None]:
    """Turn the errors of a call with invalid arguments into a refusal."""
    try:
        yield
    except ModelError:
        raise
    except MISUSES as error:
        raise unsupported(f"calls {path} in a way that is not supported: {error}") from error


def call_function(layer: KerasLayer, path: str, /, *arguments: Any, **keywords: Any) -> Any:
    """Call one of the table's functions on tensors and plain values."""
    if (entry := entry_for(path)) is None:
        raise unsupported(f"calls {path}, which is not supported")
    with calling(path):
        most = _MOST_BY_POSITION.get(re.sub(r"^tf1?\.", "", path), len(arguments))
        if len(arguments) > most:
            raise TypeError(f"it takes at most {most} arguments by position")
        bound = entry.bind(arguments, keywords)
        if missing := entry.lacks(bound):
            raise TypeError(f"it lacks its argument {missing[0]!r}")
        of_complex = OF_COMPLEX.get(re.sub(r"^tf1\.", "tf.", path))
        if of_complex and isinstance(x := bound["x"], Tensor) and x.dtype.kind == "c":
            return of_complex(x)
        is_keras3 = path.startswith("ops.") or (
            layer.model.major_version > 2 and not path.startswith(("tf", "K."))
        )
        if path == "ops.arctan2" or (path == "ops.divide_no_nan" and not layer.on_tensorflow):
            bound = {name: _as_float32(value) for name, value in bound.items()}
        if path in _TYPED_BY:
            _require_float32(_TYPED_BY[path], bound[_TYPED_BY[path]])
        read = _read(entry, bound, is_keras3, mixes=is_keras3 or layer.model.release.on_theano)
        if "layer" in _parameters(entry.compute):
            read["layer"] = layer
        joint = _operands(entry, bound, operands.PROMOTED)
        require_one_promotion(layer, joint)
        results = entry.compute(**read)
        if is_keras3 and bound.get("dtype") is None:
            # Beside promoted operands, another tensor is a condition, whose type does not count.
            typed = joint or _operands(entry, bound, ("Tensor", "Any"))
            hidden = [1.0] if re.fullmatch(_WEAK_FOR_INTEGERS, path) else []
            note_weak(layer, typed + hidden, results)
        return results


def _as_float32(value: Any) -> Any:
    """A few functions make a tensor of Python's float first, so that it widens float16."""
    return operands.constant_of(value, FLOAT) if isinstance(value, float) else value


def _require_float32(name: str, value: Any) -> None:
    if (dtype := operands.tensor_of(_as_keras3_reads(value)).dtype) != FLOAT:
        raise TypeError(f"its {name!r} is {dtype}, and must be cast to float32 first")


def _operands(entry: TableFunction, bound: dict[str, Any], kinds: Collection[str]) -> list[Any]:
    """Return the arguments of these kinds as they were given, with lists of tensors unpacked."""
    return [
        x
        for name, value in bound.items()
        if value is not None and (tensor_kind(entry.kinds[name]) or entry.kinds[name]) in kinds
        for x in (value if entry.kinds[name].startswith("Sequence") else [value])
    ]


def tensor_kind(annotation: str) -> str | None:
    """Return the word of `operands` in an annotation such as "Sequence[Number]"."""
    word = annotation.removesuffix(" | None").removeprefix("Sequence[").removesuffix("]")
    return word if word in operands.SEPARATE or word in operands.PROMOTED else None


def _read(
    entry: TableFunction, bound: dict[str, Any], is_keras3: bool, mixes: bool
) -> dict[str, Any]:
    """`mixes` says that an integer tensor may meet a float, which TensorFlow does not allow."""
    read: dict[str, Any] = {}
    lists = {}
    for name, value in bound.items():
        annotation = entry.kinds[name]
        if value is None and annotation.endswith("| None"):
            read[name] = None
        elif tensor_kind(annotation) is None:
            read[name] = _setting(name, annotation, value)
        elif annotation.startswith("Sequence") and not isinstance(value, list | tuple):
            raise TypeError(f"its {name!r} must be a list of tensors")
        else:
            items = value if annotation.startswith("Sequence") else [value]
            lists[name] = [_as_keras3_reads(x) for x in items] if is_keras3 else items
    kinds = {name: str(tensor_kind(entry.kinds[name])) for name in lists}
    joint = [x for name, items in lists.items() if kinds[name] in operands.PROMOTED for x in items]
    to_float = "Real" in kinds.values()
    tensors = operands.promoted(*joint, to_float=to_float) if joint else []
    own = {x.dtype.kind for x in joint if isinstance(x, Tensor)}
    if own and "f" not in own and tensors[0].dtype.kind == "f" and not (mixes or to_float):
        raise TypeError("it mixes a tensor of whole numbers with a float")
    for name, items in lists.items():
        is_joint = kinds[name] in operands.PROMOTED
        made = [tensors.pop(0) if is_joint else operands.tensor_of(x) for x in items]
        if made[0].dtype.name not in (operands.PROMOTED | operands.SEPARATE)[kinds[name]]:
            raise TypeError(f"it cannot take a tensor of {made[0].dtype}")
        read[name] = made if entry.kinds[name].startswith("Sequence") else made[0]
    return read


def _as_keras3_reads(value: Any) -> Any:
    """Type operands as Keras 3 does: only Python's own numbers take a tensor's type."""
    if isinstance(value, list | tuple | np.ndarray | np.generic) and not find(value, Tensor):
        return operands.constant_of(value, operands.usual_type(value))
    return value


def _setting(name: str, annotation: str, value: Any) -> Any:
    if annotation.startswith("Shape"):
        return operands.sizes_of(value)
    if annotation.startswith("DType"):
        return operands.type_named(value)
    if annotation == "Any":
        return value
    value = operands.plain(value, name)
    if not fits("", annotation, value):
        raise TypeError(f"its {name!r} cannot be {reprlib.repr(value)}")
    return value
