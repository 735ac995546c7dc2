"""What a handler is given, and how it is called."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.graph import BOOL, FLOAT, Array, DType, Tensor, constant
from dragon_onnx.core.problems import Code, Finding, Origin
from dragon_onnx.core.sizes import Shape, same_shape, show
from dragon_onnx.frontends.keras.encoding import MODEL_CLASSES, Config, dicts_in, find, substitute
from dragon_onnx.frontends.keras.functions.weak_types import note_weak
from dragon_onnx.frontends.keras.io.variables import Variables
from dragon_onnx.frontends.keras.name_collisions import why_not_stock
from dragon_onnx.frontends.keras.op_layers import type_of
from dragon_onnx.frontends.keras.options import KerasOptions
from dragon_onnx.frontends.keras.policies import (
    HALF,
    Floats,
    casts_inputs,
    policy_type,
    require_known_floats,
    require_mask_survives_cast,
)
from dragon_onnx.frontends.keras.release import TENSORFLOW, Release
from dragon_onnx.frontends.keras.settings import fits
from dragon_onnx.frontends.keras.table import (
    CUSTOM_HINT,
    OPERATOR,
    KerasHandler,
    check_stock,
    handler_for,
    may_be_supplied,
    plugin_for,
    suppliers,
)
from dragon_onnx.frontends.keras.topology import LayerCall, Name, plan_of
from dragon_onnx.lowering.source import Log
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.creation import Fill
from dragon_onnx.ops.elementwise import Identity, cast
from dragon_onnx.usercode.plugin_api import Plugin
from dragon_onnx.usercode.plugins import lower_plugin

_NEED_FLOATS = (Floats.SINGLE, Floats.DOUBLE, Floats.STATISTICS)


class UnknownMask(Tensor):
    """A mask that a layer may have made. Only a layer that uses it is refused."""

    @classmethod
    def of(cls, origin: Origin) -> UnknownMask:
        return cls((), BOOL, str(origin))


def known(mask: Tensor) -> Tensor:
    require(
        not isinstance(mask, UnknownMask),
        f"it uses masks, and the files do not show which mask, if any, {mask.name} gives it",
        "If a plugin stands in for that layer, name the layer's own file with --custom-objects "
        "instead. If the layer calls a function that changes nothing, remove that call.",
        Code.AMBIGUOUS,
    )
    return mask


def original(x: Tensor) -> Tensor:
    """Return the tensor that this one is a copy of: to Keras they are the same object."""
    while x.producer is not None and isinstance(x.producer.op, Identity):
        x = x.producer.inputs[0]
    return x


def _may_make_mask(settings: dict[str, Any]) -> bool:
    """Whether a setting such as `mask_zero`, `mask_value` or a Lambda's `mask` implies a mask."""
    return any(
        "mask" in key.lower() and value is not None and value is not False
        for key, value in settings.items()
    ) or any(_may_make_mask(value) for value in settings.values() if isinstance(value, dict))


@dataclass
class Model:
    """What all the layers of one model share."""

    release: Release
    weights_title: str | None
    options: KerasOptions
    data_formats: frozenset[str] = frozenset()  # those that its layers record
    config: Config = field(default_factory=dict)  # of the whole model
    masks: dict[Tensor, Tensor] = field(default_factory=dict)  # true where a step counts
    stored: dict[int, Tensor] = field(default_factory=dict)  # so that a shared layer's are shared
    first_calls: dict[int, Any] = field(default_factory=dict)  # of custom layers
    weak: set[Tensor] = field(default_factory=set)  # those that may have a weak type on JAX

    def is_weak(self, x: Tensor) -> bool:
        return x in self.weak or original(x) in self.weak

    @property
    def major_version(self) -> int:
        return max(self.release.number[0], 2)  # Keras 1 is upgraded to 2

    @cached_property
    def has_v1_initializers(self) -> bool:
        """Whether the default initializers record a type, as after `disable_v2_behavior()`."""
        return any(
            x.get("class_name") in ("Zeros", "Ones", "GlorotUniform")
            and any("dtype" in inner for inner in dicts_in(x))
            for x in dicts_in(self.config)
        )


@dataclass(frozen=True)
class KerasLayer:
    """A handler's first argument."""

    origin: Origin
    config: Config
    variables: Variables
    keywords: dict[str, Any]
    model: Model
    log: Log
    is_shared: bool = False  # the model calls it more than once
    first_result: str = ""  # for a later call, the result of the first
    role: str = ""  # which part of a wrapper it is, as its states' names end
    dtype: DType = FLOAT  # of the floats that its handler computes
    rounds: bool = False  # Keras gives it its weights and its settings in float16
    uncast: tuple[Tensor, ...] = ()  # the caller's tensors that Keras gives it without a cast

    def weights(self, *shapes: Shape, part: str | None = None) -> list[Tensor]:
        """Take the next variables, as floats. Ask in the order in which Keras creates them.

        `part` is the attribute of the layer that owns them, such as "cell" or "query_dense".
        """
        arrays = (self.variables.of_part(part) if part else self.variables).take(len(shapes))
        title = self.model.weights_title
        if len(arrays) < len(shapes):
            found = (
                f"{title} lacks weights for it" if title else "it needs weights; none were given"
            )
            problem = Finding(
                found,
                "Name the weights' file after the model's.",
                self.origin,
                Code.MISSING_WEIGHTS if title else Code.NO_WEIGHTS,
            )
            if problem not in self.log.problems:
                self.log.problems.append(problem)
            zeros = [Fill(tuple(map(int, shape)), 0, self.dtype)() for shape in shapes]
            self.log.weights += zeros
            return zeros
        tensors = []
        for array, shape in zip(arrays, shapes):
            same_shape(
                array.shape,
                shape,
                f"a weight is {show(array.shape)} in {title}, but the layer needs {show(shape)}",
                "Check that the weights are this model's, and that the input has the size that "
                "it was built for.",
            )
            tensors.append(self.as_float(self._stored(array)))
        return tensors

    def weight(self, shape: Shape, wanted: bool = True, part: str | None = None) -> Tensor | None:
        """Take the next variable, if the layer's settings say that there is one."""
        return self.weights(shape, part=part)[0] if wanted else None

    def as_float(self, x: Tensor) -> Tensor:
        """Cast to the type that the handler computes in, by way of the one that Keras does."""
        return cast(cast(x, HALF) if self.rounds else x, self.dtype)

    def rounded(self, setting: Any) -> Any:
        """Return a number, or a list of them, as Keras has it in this layer."""
        with np.errstate(over="ignore"):
            return np.asarray(setting, HALF).tolist() if self.rounds else setting

    def computing_in(self, policy: DType, floats: Floats) -> KerasLayer:
        """Return this layer with the types that its handler needs under the policy."""
        dtype = FLOAT if policy == HALF or floats is Floats.SINGLE else policy
        return replace(self, dtype=dtype, rounds=policy == HALF and floats is not Floats.STATISTICS)

    def mask_of(self, x: Tensor) -> Tensor | None:
        mask = self.model.masks.get(x)
        return mask and known(mask)

    def masked(self, x: Tensor, mask: Tensor | None) -> Tensor:
        """Return x's values as a tensor that carries the mask."""
        if mask is not None:
            x = Identity()(x)
            self.model.masks[x] = mask
        return x

    def since(self, major: int, minor: int) -> bool:
        """Whether the file is from this release or a later one."""
        return self.model.release.number >= (major, minor)

    @property
    def is_training(self) -> bool:
        """Whether `predict` runs this call in training mode. Keras 3.0 to 3.15 never do."""
        asked = bool(self.keywords.get("training"))
        return asked and (self.model.major_version == 2 or self.since(3, 16))

    @property
    def on_tensorflow(self) -> bool:
        """Whether it follows TensorFlow's rules. Keras 3 without a named backend gets JAX's."""
        return self.model.major_version == 2 or self.model.release.backend == TENSORFLOW

    @property
    def casts_images(self) -> bool:
        """Whether every image layer makes its input float, as in Keras 3's TensorFlow graphs."""
        return self.since(3, 0) and self.on_tensorflow

    def require_inference(self) -> None:
        require(
            not self.is_training,
            "it runs with training=True, so its numbers are not fixed",
            "Build the model without that argument, here and in earlier layers, and save it again.",
        )

    def require_floats(self, x: Tensor, is_fine: bool = False) -> None:
        """Refuse an input that Keras would compute in its own type, with overflow or truncation."""
        require(
            is_fine or x.dtype.kind == "f",
            f"it is not supported with an input of {x.dtype}, which Keras leaves in that type",
            "Put a Rescaling(1.0) layer before it, and save the model again.",
        )

    def warn(self, warning: str) -> None:
        if warning not in self.log.warnings:
            self.log.warnings.append(warning)

    def inner(self, config: Config, part: str, **keywords: Any) -> KerasLayer:
        """Return the layer or model that this one wraps in its attribute `part`."""
        require(fits(part, "Config", config), f"its {part!r} is not a layer")
        variables = self.variables.of_part(part, config)
        keywords.setdefault("training", self.keywords.get("training"))
        layer = replace(self, config=config, variables=variables, keywords=keywords)
        return layer.computing_in(FLOAT, Floats.SINGLE)

    def __call__(self, *arguments: Any) -> list[Tensor]:
        """Lower this layer, or model, on the arguments."""
        if self.config["class_name"] in MODEL_CLASSES:
            return self._inline(find(arguments, Tensor))
        if plugin := plugin_for(self.config, self.model.options):
            return self._plugged(plugin, find((arguments, self.keywords), Tensor))
        for supply in suppliers if may_be_supplied(self.config, self.model.options) else ():
            if (supplied := supply(self, *arguments)) is not None:
                return find(supplied, Tensor)
        if problems := check_stock(self.config, self.keywords, self.origin, self.model.options):
            kind, problem = type_of(self.config), problems[0]
            within = f"{kind}: " if kind != self.origin.type else ""
            raise ModelError(within + problem.message, problem.hint, problem.code)
        handler = handler_for(self.config)
        assert handler is not None
        if evidence := why_not_stock(self.config, self.model.release, arguments):
            raise ModelError(
                f"{evidence}, so it is a custom layer of that name",
                CUSTOM_HINT,
                Code.UNSUPPORTED_LAYER,
            )
        if handler is OPERATOR:
            return self._handled(handler, arguments)
        wrong = "the stock layer takes other inputs, so it is a custom layer of that name"
        require(handler.accepts(arguments), wrong, CUSTOM_HINT)
        floats, arguments = handler.floats, self._without_waived_masks(arguments)
        inputs = find(arguments, Tensor)
        policy = self.policy(inputs, floats)
        if floats is Floats.ANY and all(x.dtype.kind != "f" for x in inputs):
            policy = FLOAT  # most functions make integers float32, whatever the policy
        if floats in (Floats.POLICY, Floats.AS_GIVEN):
            taken = policy if floats is Floats.POLICY else None
            uncast = tuple(x for x in inputs if x.dtype.kind != "f" or x.dtype == policy)
            return replace(self, uncast=uncast)._handled(handler, self.prepared(arguments, taken))
        if inputs and inputs[0] in self.model.masks:
            require_mask_survives_cast(self.config, self.model.release, inputs[0].dtype, policy)
        layer, weights = self.computing_in(policy, floats), len(self.log.weights)
        is_cast = casts_inputs(self.config, self.model.release)
        rounds_inputs = policy == HALF and is_cast
        given = find((arguments, self.keywords), Tensor)
        uncast = tuple(x for x in given if x.dtype.kind != "f" or x.dtype == policy)
        prepared = self.prepared(arguments, layer.dtype, rounds_inputs)
        results = replace(layer, uncast=uncast)._handled(handler, prepared)
        if self.since(3, 0) and floats is Floats.SINGLE and len(self.log.weights) == weights:
            require_known_floats(policy, inputs, results)
        if len(results) == 1 and inputs and inputs[0] in uncast:
            results = [self._given_back(inputs[0], find(prepared, Tensor)[0], results[0])]
        if not is_cast and inputs[0].dtype == HALF:  # its result passes through its input's type
            results = [self.masked(cast(y, HALF), self.model.masks.get(y)) for y in results]
        return [self.in_policy(y, policy) for y in results]

    def _without_waived_masks(self, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        """Apply a `mask` of None, which hides an input's own. In Keras 3, only within a list."""
        given = self.keywords.get("mask")
        is_list = isinstance(given, list | tuple)
        is_heeded = is_list and self.since(3, 16) if self.since(3, 0) else self.since(2, 4)
        if "mask" not in self.keywords or not is_heeded:
            return arguments
        masks = iter(given if isinstance(given, list | tuple) else [given])

        def waive(x: Tensor) -> Tensor:
            return Identity()(x) if next(masks, None) is None and x in self.model.masks else x

        return substitute(arguments, Tensor, waive)

    def _given_back(self, x: Tensor, prepared: Tensor, y: Tensor) -> Tensor:
        """If the layer returned its input, return a copy of x itself, and not of our cast of it."""
        if prepared is x or original(y) is not original(prepared):
            return y
        mask = self.model.masks.get(y)
        return self.masked(x, mask) if mask else Identity()(x)

    def _handled(self, handler: KerasHandler, arguments: tuple[Any, ...]) -> list[Tensor]:
        named = handler.named(self.config, self.keywords)
        named = {name: value for name, value in named.items() if name in handler.parameters}
        inputs, weights = find(arguments, Tensor), len(self.log.weights)
        results = find(handler.function(self, *arguments, **named), Tensor)
        is_plain = handler is not OPERATOR and len(self.log.weights) == weights
        if is_plain and any(map(self.model.is_weak, inputs)):
            note_weak(self, inputs, results)
        results = [self._copy(y) if y in inputs else y for y in results]
        if handler.keeps_mask and inputs and inputs[0] in self.model.masks:
            self.model.masks.setdefault(results[0], self.model.masks[inputs[0]])
        return results

    def _plugged(self, plugin: Plugin, inputs: list[Tensor]) -> list[Tensor]:
        require(
            not any(map(self.mask_of, inputs)),
            "its input carries a mask, and a plugin cannot say what becomes of it",
            "Name the file that defines the layer with --custom-objects, in place of the plugin.",
        )
        weights = [self._stored(array) for array in self.variables.take_all()]
        keywords = {key: value for key, value in self.keywords.items() if not find(value, Tensor)}
        settings = {**keywords, **self.config["config"]}
        results = lower_plugin(plugin, self.origin, settings, inputs, weights)
        if _may_make_mask(self.config["config"]):
            return [self.masked(y, UnknownMask.of(self.origin)) for y in results]
        return [self._copy(y) if y in inputs else y for y in results]

    def _stored(self, array: Array) -> Tensor:
        tensor = self.model.stored.setdefault(id(array), constant(array))
        self.log.weights.append(tensor)
        return tensor

    def _copy(self, x: Tensor) -> Tensor:
        """Copy a tensor to give it a name. To Keras 3 it is still the input, with its mask."""
        mask = self.model.masks.get(x) if self.model.major_version > 2 else None
        return self.masked(x, mask) if mask else Identity()(x)

    def policy(self, inputs: list[Tensor], floats: Floats = Floats.SINGLE) -> DType:
        """Return the type of the layer's floats. Standalone Keras goes by the input alone."""
        named = policy_type(self.config["config"], self.model.options)
        if floats is Floats.DOUBLE_OR_INT32 and not (named == "int32" and self.since(3, 0)):
            floats = Floats.DOUBLE
        is_standalone = self.model.release.is_standalone
        is_float = named is not None and named.kind == "f"
        require(
            is_float or named is None or is_standalone or floats not in _NEED_FLOATS,
            f"its dtype is {named}, and it is supported only with floats",
            "Build the layer without that dtype, and save the model again.",
        )
        own = named if named is not None and is_float else FLOAT
        if named is not None and (self.since(3, 0) or (is_float and not is_standalone)):
            return named  # Keras 3 casts floats even to integers
        return next((x.dtype for x in inputs if x.dtype.kind == "f"), own)

    def prepared(
        self, arguments: tuple[Any, ...], dtype: DType | None = FLOAT, through_half: bool = False
    ) -> tuple[Any, ...]:
        """Cast floats to the type, as a layer does, and attach the masks that the call names."""
        given = self.keywords.get("mask")
        masks = iter(given if isinstance(given, list | tuple) else [given])

        def prepare(x: Tensor) -> Tensor:
            mask, carried = next(masks, None), self.model.masks.get(x)
            if isinstance(carried, UnknownMask) and "mask" in self.keywords and self.since(3, 0):
                x, carried = Identity()(x), None  # Keras 3 records the mask, or that there is none
            if dtype is not None and x.dtype.kind == "f" and (x.dtype != dtype or through_half):
                typed = cast(cast(x, HALF) if through_half else x, dtype)
                return self.masked(typed, mask or carried)
            return x if mask is carried else self.masked(x, mask)

        return substitute(arguments, Tensor, prepare)

    def in_policy(self, y: Tensor, policy: DType) -> Tensor:
        """Give a result of floats the policy's type."""
        if y.dtype.kind != "f" or policy.kind != "f" or y.dtype == policy:
            return y
        if policy == HALF:
            self.warn(
                "as in Keras, layers with a float16 dtype policy round their results to float16; "
                "--ignore-field dtype gives a faster model, all in float32"
            )
        return self.masked(cast(y, policy), self.model.masks.get(y))

    def _inline(self, inputs: list[Tensor]) -> list[Tensor]:
        values = {f"input{position}": x for position, x in enumerate(inputs)}
        plan = plan_of(self.config, self.variables, list(values), "/")
        for call in plan.calls:
            replace(self, keywords=call.keywords).require_inference()
            results = lower_call(call, values, self.origin, self.model, self.log)
            values.update(zip(call.results, results))
        self.variables.discard()
        return [values[name] for name in plan.outputs]


def lower_call(
    call: LayerCall, values: dict[str, Tensor], origin: Origin, model: Model, log: Log
) -> list[Tensor]:
    arguments, keywords = substitute((call.arguments, call.keywords), Name, values.__getitem__)
    layer = KerasLayer(
        origin,
        call.layer,
        call.variables.rewound(),
        keywords,
        model,
        log,
        call.is_shared,
        call.first_result,
    )
    results = layer(*arguments)
    if call.masked_input is not None:
        _leave_mask(layer, arguments[0], call.masked_input)
    if left := layer.variables.left():
        raise ModelError(f"{model.weights_title} holds {left} more weights for it than it takes")
    return results


def _leave_mask(layer: KerasLayer, x: Tensor, declared: dict[str, Any]) -> None:
    """A nested model puts its `mask` on the caller's tensor, where later layers see it."""
    mask = layer.keywords["mask"]
    if layer.since(3, 16):  # there it goes on the input after its cast, and None changes nothing
        is_left = mask is not None and x.dtype.name == declared.get("dtype")
    else:
        is_left = layer.since(2, 4) and not layer.since(3, 0)
    if is_left and mask is None:
        layer.model.masks.pop(x, None)
    elif is_left:
        layer.model.masks[x] = mask
