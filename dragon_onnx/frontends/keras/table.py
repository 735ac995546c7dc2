"""How a layer's handler is declared, what it is given, and how it is called.

A handler's signature is its schema. After the `Layer` come the call's positional arguments (a
tensor, or a list of them); the keyword-only parameters are the layer's settings, with Keras's
names and defaults. Tensors keep Keras's own layout: the optimiser cancels the transposes.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

from dragon_onnx.errors import ModelError, Origin, Problem
from dragon_onnx.frontends.keras.topology import (
    MODEL_CLASSES,
    Call,
    Name,
    find,
    plan_of,
    substitute,
)
from dragon_onnx.frontends.keras.variables import Config, Variables
from dragon_onnx.frontends.source import UNSUPPORTED_HINT, Log, ReadOptions
from dragon_onnx.graph import FLOAT, Tensor, constant
from dragon_onnx.ops.creation import Fill
from dragon_onnx.ops.elementwise import Identity, cast
from dragon_onnx.sizes import Shape, same_shape, show

Function = TypeVar("Function", bound=Callable[..., Any])

_INERT = frozenset(
    {
        "name",
        "trainable",
        "dtype",
        "batch_input_shape",
        "batch_shape",
        "input_shape",
        "seed",
        "autocast",
    }
)
_INERT_ENDINGS = ("_initializer", "_regularizer", "_constraint")


@dataclass(frozen=True)
class Handler:
    function: Callable[..., Any]
    inert: frozenset[str] = frozenset()  # settings that cannot change the result
    keywords: frozenset[str] = frozenset()  # of the call, which it reads from `layer.keywords`
    keeps_mask: bool = False  # its result has its first input's mask

    @cached_property
    def settings(self) -> frozenset[str]:
        parameters = inspect.signature(self.function).parameters.values()
        return frozenset(p.name for p in parameters if p.kind is p.KEYWORD_ONLY)


class Table(dict[str, Handler]):
    """The handlers by class name. Calling it gives the decorator that adds one."""

    def __call__(
        self,
        *types: str,
        inert: Sequence[str] = (),
        keywords: Sequence[str] = (),
        keeps_mask: bool = False,
    ) -> Callable[[Function], Function]:
        def register(function: Function) -> Function:
            self.update(
                dict.fromkeys(
                    types, Handler(function, frozenset(inert), frozenset(keywords), keeps_mask)
                )
            )
            return function

        return register


keras_layer = Table()


@dataclass
class Model:
    """What all the layers of one model share."""

    major_version: int
    weights_title: str | None
    options: ReadOptions
    masks: dict[Tensor, Tensor] = field(default_factory=dict)  # bool, without the last axis
    stored: dict[int, Tensor] = field(default_factory=dict)  # so that a shared layer's are shared


@dataclass(frozen=True)
class Layer:
    """A handler's first argument."""

    origin: Origin
    config: Config
    variables: Variables
    keywords: dict[str, Any]
    model: Model
    log: Log

    def weights(self, *shapes: Shape, part: str | None = None) -> list[Tensor]:
        """Take the next variables, as float32. Ask in the order in which Keras creates them.

        `part` is the attribute of the layer that owns them, such as "cell" or "query_dense".
        """
        arrays = (self.variables.of_part(part) if part else self.variables).take(len(shapes))
        title = self.model.weights_title
        if len(arrays) < len(shapes):
            found = (
                f"{title} lacks weights for it"
                if title
                else "it needs weights, and none were given"
            )
            self.log.problems.append(
                Problem(found, "Name the weights' file after the model's.", self.origin)
            )
            return [Fill(tuple(map(int, shape)))() for shape in shapes]
        tensors = []
        for array, shape in zip(arrays, shapes):
            same_shape(
                array.shape,
                shape,
                f"a weight is {show(array.shape)} in {title}, but the layer needs {show(shape)}",
            )
            tensors.append(cast(self.model.stored.setdefault(id(array), constant(array)), FLOAT))
        return tensors

    def inner(self, config: Config, part: str, **keywords: Any) -> Layer:
        """Return the layer or model that this one wraps in its attribute `part`."""
        return replace(
            self, config=config, variables=self.variables.of_part(part), keywords=keywords
        )

    def __call__(self, *arguments: Any) -> list[Tensor]:
        """Lower this layer, or model, on the arguments."""
        if self.config["class_name"] in MODEL_CLASSES:
            return self._inline(find(arguments, Tensor))
        if problems := check(self.config, self.keywords, self.origin, self.model.options):
            raise ModelError(
                f"{self.config['class_name']}: {problems[0].message}", problems[0].hint
            )
        handler = handler_for(self.config, self.model.options)
        assert handler is not None
        settings = {k: v for k, v in self.config["config"].items() if k in handler.settings}
        inputs = find(arguments, Tensor)
        results = find([handler.function(self, *arguments, **settings)], Tensor)
        results = [Identity()(y) if y in inputs else y for y in results]  # it may get a mask
        if handler.keeps_mask and inputs and inputs[0] in self.model.masks:
            self.model.masks.setdefault(results[0], self.model.masks[inputs[0]])
        return results

    def _inline(self, inputs: list[Tensor]) -> list[Tensor]:
        values = {f"input{position}": x for position, x in enumerate(inputs)}
        plan = plan_of(self.config, self.variables, list(values), "/")
        for call in plan.calls:
            values.update(
                zip(call.results, lower_call(call, values, self.origin, self.model, self.log))
            )
        self.variables.discard()
        return [values[name] for name in plan.outputs]


def lower_call(
    call: Call, values: dict[str, Tensor], origin: Origin, model: Model, log: Log
) -> list[Tensor]:
    arguments, keywords = substitute((call.arguments, call.keywords), Name, values.__getitem__)
    layer = Layer(origin, call.layer, call.variables.rewound(), keywords, model, log)
    results = layer(*arguments)
    if left := layer.variables.left():
        raise ModelError(f"{model.weights_title} holds {left} more weights for it than it takes")
    return results


def handler_for(config: Config, options: ReadOptions) -> Handler | None:
    """A custom class may have a stock layer's name, and is then not that layer."""
    module = config.get("module") or "keras"
    is_stock = module.split(".")[0] in ("keras", "tf_keras", "tensorflow")
    return keras_layer.get(config["class_name"]) if is_stock else None


def check(
    config: Config, keywords: dict[str, Any], origin: Origin, options: ReadOptions
) -> list[Problem]:
    handler = handler_for(config, options)
    if handler is None:
        return [
            Problem(
                "this is not a stock layer that is supported; its code is never run",
                UNSUPPORTED_HINT,
                origin,
            )
        ]
    known = handler.settings | handler.inert | _INERT
    unknown = [
        name
        for name, value in config["config"].items()
        if name not in known
        and not name.endswith(_INERT_ENDINGS)
        and value not in (None, False)
        and "*" not in known
    ]
    unknown += [
        name
        for name, value in keywords.items()
        if name not in handler.keywords
        and name != "name"
        and value is not None
        and value is not False
    ]
    return [
        Problem(
            f"its {name!r} is not supported, and may change the result",
            f"If it makes no difference, pass --ignore-field {name}.",
            origin,
        )
        for name in unknown
        if name not in options.ignored_fields
    ]
