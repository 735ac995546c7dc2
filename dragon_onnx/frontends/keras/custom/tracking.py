"""How a layer of each release keeps track of its weights and inner layers, and lists them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NoReturn

from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.sizes import Shape
from dragon_onnx.frontends.keras.functions.creation import RandomValues
from dragon_onnx.frontends.keras.functions.operands import sizes_of, type_named
from dragon_onnx.frontends.keras.functions.symbols import Symbol, active_layer, unwrap
from dragon_onnx.frontends.keras.functions.table import unsupported
from dragon_onnx.frontends.keras.io.variables import Variables
from dragon_onnx.ops.creation import Fill
from dragon_onnx.ops.elementwise import cast

_OWN_ATTRIBUTES = ("_trainable_weights", "_non_trainable_weights", "_settings")


@dataclass
class Run:
    """One run of a custom layer. The first is a survey, which maps stored weights to layers.

    Layers and weights are numbered as they are made, which is alike in both runs.
    """

    is_survey: bool = False
    made: int = 0
    caller: int = 0  # the number of the layer that is being built or called
    values: dict[int, Tensor] = field(default_factory=dict)  # of weights
    variables: dict[int, Variables] = field(default_factory=dict)  # of stock layers

    def number(self) -> int:
        self.made += 1
        return self.made

    @contextmanager
    def active(self) -> Iterator[None]:
        token = _run.set(self)
        try:
            yield
        finally:
            _run.reset(token)

    @contextmanager
    def calling(self, number: int) -> Iterator[None]:
        outer, self.caller = self.caller, number
        try:
            yield
        finally:
            self.caller = outer


_run: ContextVar[Run | None] = ContextVar("run", default=None)


def active_run() -> Run:
    return _run.get() or Run(made=-2)  # outside a layer nothing is stored, and -1 matches nothing


def tracks_attributes() -> bool:
    """Whether a layer owns the variables and layers that are assigned to it."""
    layer = active_layer()
    return layer.model.release.in_tensorflow or layer.since(2, 3)


class Weight(Symbol):
    """A variable, or a random value that may become one. The file's value replaces its own."""

    def __init__(
        self,
        shape: Any,
        dtype: Any = None,
        initial: Tensor | None = None,
        trainable: bool = True,
        is_tracked: bool = False,  # if it is made a layer's attribute
        name: str | None = None,
    ) -> None:
        run = active_run()
        self.sizes: Shape = sizes_of(unwrap(() if shape is None else shape))
        self.number, self.trainable, self.is_tracked = run.number(), trainable, is_tracked
        self.given_name = name
        kind = type_named(unwrap(dtype) or "float32")
        value = run.values.get(self.number, initial)
        self.is_placeholder = value is None and run.is_survey
        if self.is_placeholder:
            value = Fill(self.sizes, 0, kind)()
        self.initial, self.unknown = value and cast(value, kind), RandomValues(self.sizes, kind)

    @property
    def tensor(self) -> Tensor:  # type: ignore[override]
        if self.is_placeholder and not active_run().is_survey:  # a global kept it
            return self.unknown
        return self.initial or self.unknown

    value = property(lambda self: self)

    def _known(self, use: str) -> Any:
        raise unsupported(f"{use} a weight, which is not supported")


class Stale(Symbol):
    """A tensor that `build` or a constructor computed from weights, before they were trained."""

    def __init__(self, attribute: str) -> None:
        self.attribute = attribute

    @property
    def tensor(self) -> NoReturn:  # type: ignore[override]
        raise unsupported(
            f"computes its {self.attribute} from the weights' initial values, which the file does "
            "not hold: move that computation into `call`"
        )


@dataclass(eq=False)
class StockWeights:
    """A list placeholder for a stock layer's trainable weights, or for its other ones."""

    layer: Tracker
    trainable: bool
    count: int = 0  # known once the layer has been called


@dataclass
class Record:
    """What we note about a layer, apart from the attributes that its code sees."""

    number: int
    maker: int  # the layer whose `build` or `call` made it; 0 if a constructor did
    has_given_name: bool = False
    is_called: bool = False  # by code, and not only by a wrapper
    layers: list[Tracker] = field(default_factory=list)  # in the order of Keras 3


def members(value: Any) -> Iterator[Any]:
    """Yield what nested lists and dicts hold. Keras 2 goes through a dict in its keys' order."""
    if isinstance(value, dict):
        pairs = [(key, held) for key, x in value.items() if (held := list(members(x)))]
        if not active_layer().since(3, 0):
            pairs.sort(key=lambda pair: pair[0])
        yield from (x for _, held in pairs for x in held)
    elif isinstance(value, list | tuple):
        yield from (x for item in value for x in members(item))
    elif isinstance(value, Tracker | Weight):
        yield value


def attributes_of(layer: Tracker) -> dict[str, Any]:
    return {name: x for name, x in vars(layer).items() if name not in _OWN_ATTRIBUTES}


def unique(items: Iterable[Any]) -> list[Any]:
    return list({id(item): item for item in items}.values())


def layers_within(layer: Tracker) -> list[Tracker]:
    """Return the layer and all that it holds, at any depth."""
    layers = [layer]
    for one in layers:
        layers += [x for x in one._held() if isinstance(x, Tracker) and x not in layers]
    return layers


def _age(value: Tracker | Weight) -> int:
    return value.number if isinstance(value, Weight) else value._record.number


class Tracker:
    """The weight tracking of Keras's `Layer`. An `.h5` file stores weights in its order."""

    _is_model = False  # in Keras 2, a model lists its layers' weights before its own
    _trainable = True
    built = False

    _record: Record
    _trainable_weights: list[Any]
    _non_trainable_weights: list[Any]

    def __new__(cls, *_: Any, **__: Any) -> Any:
        """Set up tracking here, since older layers set attributes before they call `__init__`."""
        self, record = super().__new__(cls), Record(active_run().number(), active_run().caller)
        vars(self).update(_trainable_weights=[], _non_trainable_weights=[], _record=record)
        return self

    def __reduce_ex__(self, protocol: Any) -> NoReturn:
        raise unsupported("copies a layer, which is not supported")

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _OWN_ATTRIBUTES or isinstance(getattr(type(self), name, None), property):
            object.__setattr__(self, name, value)
            return
        self._before_tracking()
        old = vars(self).pop(name, None) if vars(self).get(name) is not value else None
        object.__setattr__(self, name, value)
        self._track(members(value))
        drops = isinstance(old, Weight) and not active_layer().since(3, 0)
        if drops and active_layer().since(2, 4) and all(x is not old for x in self._held()):
            for own in (self._trainable_weights, self._non_trainable_weights):
                own[:] = [x for x in own if x is not old]

    def _held(self) -> list[Any]:
        return unique(members(list(attributes_of(self).values())))

    def _before_tracking(self) -> None:
        """Keras 3 tracks what is put into a list at once, and Keras 2 when it lists the weights."""
        if active_layer().since(3, 0):
            self._track(sorted(self._held(), key=_age))

    def _track(self, values: Iterable[Any]) -> None:
        for value in values:
            if isinstance(value, Tracker):
                if all(value is not x for x in self._record.layers):
                    self._record.layers.append(value)
            elif value.is_tracked:
                self._own(value)

    def _own(self, weight: Any) -> None:
        if all(weight is not x for x in (*self._trainable_weights, *self._non_trainable_weights)):
            own = self._trainable_weights if weight.trainable else self._non_trainable_weights
            own.append(weight)

    def _inner_layers(self) -> list[Tracker]:
        """Return the inner layers whose weights count as this layer's too."""
        self._before_tracking()
        if active_layer().since(3, 0):
            return self._record.layers
        self._track(held := self._held())
        return [
            x for x in held if isinstance(x, Tracker) and (self._is_model or tracks_attributes())
        ]

    def _gathered(self, own: list[Any], listing: str) -> list[Any]:
        inner = [w for x in self._inner_layers() for w in getattr(x, listing)]
        if not (self._is_model or tracks_attributes()):
            return own  # itself, as old code appends to it
        is_last = self._is_model and not active_layer().since(3, 0)
        return unique([*inner, *own] if is_last else [*own, *inner])

    @property
    def trainable(self) -> bool:
        return self._trainable

    @trainable.setter
    def trainable(self, value: bool) -> None:
        self._trainable = value
        if tracks_attributes() and not active_layer().model.release.is_standalone:
            for layer in self._inner_layers():
                layer.trainable = value
        for weight in self._trainable_weights if active_layer().since(3, 0) else ():
            weight.trainable = value

    @property
    def _is_frozen(self) -> bool:
        """Old code fills its lists in `build`, and the saved layer may have been frozen later."""
        return not self.trainable and (self.built or tracks_attributes())

    @property
    def trainable_weights(self) -> list[Any]:
        if self._is_frozen:
            return []
        if active_layer().since(3, 0):
            return [weight for weight in self.weights if weight.trainable]
        return self._gathered(self._trainable_weights, "trainable_weights")

    @trainable_weights.setter
    def trainable_weights(self, weights: list[Any]) -> None:
        self._trainable_weights = weights

    @property
    def non_trainable_weights(self) -> list[Any]:
        if active_layer().since(3, 0):
            return [weight for weight in self.weights if self._is_frozen or not weight.trainable]
        others = self._gathered(self._non_trainable_weights, "non_trainable_weights")
        if not self._is_frozen:
            return others
        if self._is_model:
            return unique([*self._gathered(self._trainable_weights, "trainable_weights"), *others])
        return self._gathered([*self._trainable_weights, *self._non_trainable_weights], "weights")

    @non_trainable_weights.setter
    def non_trainable_weights(self, weights: list[Any]) -> None:
        self._non_trainable_weights = weights

    @property
    def weights(self) -> list[Any]:
        layer = active_layer()
        if layer.since(3, 0) or (self._is_model and not layer.model.release.is_standalone):
            self._inner_layers()
            own = [*self._trainable_weights, *self._non_trainable_weights]
            return self._gathered(own, "weights")
        return [*self.trainable_weights, *self.non_trainable_weights]
