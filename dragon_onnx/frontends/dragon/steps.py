"""Turn an OperatorDef into a step: find its handler, its hidden inputs and its arguments."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from dragon_onnx.core import reference
from dragon_onnx.core.errors import ModelError, unknown_field_hint
from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.operator import sizes_in
from dragon_onnx.core.problems import Code, Finding, Origin
from dragon_onnx.formats import wire
from dragon_onnx.formats.binding import UnknownField
from dragon_onnx.frontends.dragon.common.arrays import suggest_region
from dragon_onnx.frontends.dragon.common.normalization import BY_PHASE, uses_batch
from dragon_onnx.frontends.dragon.float16 import refuse_float16
from dragon_onnx.frontends.dragon.options import DragonOptions
from dragon_onnx.frontends.dragon.python import plugin_handler
from dragon_onnx.frontends.dragon.table import DragonHandler, Op
from dragon_onnx.lowering.source import UNSUPPORTED_HINT, Log, Step, call_handler
from dragon_onnx.ops.elementwise import Cast
from dragon_onnx.ops.reshaping import identical
from dragon_onnx.usercode.plugins import find_plugin

UNUSED_SLOT = "NULL"
ALWAYS_INERT = frozenset({"cache_key", "name", "anchor", "mirror_stage", "persistent_key"})
_FIELDS = {
    "int": "i",
    "bool": "i",
    "float": "f",
    "str": "s",
    "Tensor": "s",
    "Ints": "ints",
    "Floats": "floats",
    "Numbers": "floats",
    "Bounds": "floats",
}
_LISTS = ("Ints", "Floats", "Numbers", "Bounds")
_CASTS = ("Cast", "AsType")  # they read their output only if they have no input
_TRAINING_SUFFIXES = ("Gradient", "Loss", "CrossEntropy", "Update", "SGD", "Accuracy")


def tensor_name(name: str | bytes) -> str:
    """Return a name as text, without its version. protobuf gives bytes if it is not UTF-8."""
    return (name if isinstance(name, str) else wire.text(name)).partition("/ver:")[0]


class OperatorStep:
    def __init__(
        self,
        definition: Any,
        origin: Origin,
        handler: DragonHandler | None,
        unknown_fields: Sequence[UnknownField],
        training: bool,
        options: DragonOptions,
    ) -> None:
        self.given = {tensor_name(argument.name): argument for argument in definition.arg}
        if plugin := find_plugin(options, "dragon", [origin.type], handler is not None):
            handler = plugin_handler(plugin, {k: _plain(v) for k, v in self.given.items()})
        self.origin, self.handler, self.unknown_fields = origin, handler, unknown_fields
        self.training, self.options, self.is_plugged = training, options, plugin is not None
        self.inputs = [name for name in map(tensor_name, definition.input) if name != UNUSED_SLOT]
        self.outputs = list(map(tensor_name, definition.output))
        if handler and handler.reads_outputs and self._needs_old_outputs():
            self.inputs += self.outputs
        # These are set once the whole graph is known. `Op` says what they mean.
        self.is_overwritten_later = False
        self.read_again = self.rewritten_early = frozenset[str]()
        self.level, self.is_unsafe = 1, False  # whether the `optimization` may damage its tensors
        self.lent = set[str]()  # the inputs whose memory it may work in
        self.on_cpu, self.takes_float16 = True, True
        self.named = self._named_tensors()

    def _needs_old_outputs(self) -> bool:
        return not (self.origin.type in _CASTS and self.inputs)

    @property
    def ignores_statistics(self) -> bool:
        """Whether it is a batch normalisation that uses the batch's own."""
        use_stats = self.given["use_stats"].i if "use_stats" in self.given else BY_PHASE
        return self.origin.type.endswith("BatchNorm") and uses_batch(use_stats, self.training)

    @property
    def writes(self) -> list[str]:
        """The outputs, and then an input that it overwrites."""
        overwrites = self.handler and self.handler.overwrites_input
        return self.outputs + (self.inputs[:1] if overwrites else [])

    def step(self) -> Step:
        reads = self.inputs + [name for names in self.named.values() for name in names]
        is_view = bool(self.handler and self.handler.is_view)
        layout = "NHWC" if self.origin.type == "ImageData" else self._string("data_format")
        return Step(
            self.origin,
            reads,
            self.writes,
            self.lower,
            self.check,
            is_view,
            channels_last=layout == "NHWC" if layout else None,
        )

    def _named_tensors(self) -> dict[str, list[str]]:
        """Find the tensors that arguments name, which are not among the inputs."""
        named = {}
        own = self._string("anchor") or self._string("name") or self.origin.name
        described = self.handler.described if self.handler else frozenset()
        for name, (kind, _) in self.handler.arguments.items() if self.handler else ():
            if name not in described and kind != "Tensor":
                continue
            argument = self.given.get(name if kind == "Tensor" else f"{name}_desc")
            if argument is not None and (texts := argument.strings or filter(None, [argument.s])):
                names = [
                    tensor_name(text).replace("${ANCHOR}", own).replace("$NAME", own, 1)
                    for text in texts
                ]
                named.update({name: names} if names else {})
        return named

    def _string(self, name: str) -> str:
        return wire.text(self.given[name].s) if name in self.given else ""

    def check(self) -> list[Finding]:
        if self.handler is None:
            hint = UNSUPPORTED_HINT
            if self.origin.type.endswith(_TRAINING_SUFFIXES):
                hint = "It is for training. Name the tensor that feeds the loss with --output."
            return [
                Finding(
                    "this type of operator is not supported",
                    hint,
                    self.origin,
                    code=Code.UNSUPPORTED_LAYER,
                )
            ]
        ignored = self.options.ignore_fields
        problems = [
            unknown.problem(self.origin)
            for unknown in self.unknown_fields
            if not unknown.is_among(ignored)
        ]
        if self.is_unsafe:
            problems.append(Finding(*self._overwriting(), self.origin, code=Code.UNKNOWN_FIELD))
        known = self.handler.arguments.keys() | self.handler.inert | ALWAYS_INERT | ignored
        known |= {f"{name}_desc" for name in self.handler.described}
        if "*" in self.handler.inert:
            return problems
        for name in self.given:
            if name not in known and name.removesuffix("_desc") not in ignored:
                found = f"the argument {name!r} is unknown, and may change the result"
                hint = unknown_field_hint(name, sorted(known))
                problems.append(Finding(found, hint, self.origin, code=Code.UNKNOWN_FIELD))
        return problems

    def lower(self, tensors: list[Tensor], log: Log) -> list[Tensor]:
        assert self.handler is not None
        hidden = iter(tensors[len(self.inputs) :])
        described = {name: [next(hidden) for _ in names] for name, names in self.named.items()}
        if "starts" in self.handler.arguments and self.inputs:
            # Assign has the value before its target in 2019, and after it in 0.3.0.
            target = max(tensors[: len(self.inputs)], key=lambda x: x.size)
            sizes = self.given["sizes"].ints if "sizes" in self.given else ()
            suggest_region(target.shape, tuple(sizes), described)
        arguments = {}
        for name, (kind, is_due) in self.handler.arguments.items():
            if name in self.named:
                arguments[name] = _described(name, kind, described[name])
            elif name == "output_padding" and name in self.given and self.given[name].HasField("i"):
                # Dragon's Python passes `output_padding=1` on, but its engine reads only lists.
                log.warnings.append(f"{self.origin}: as in Dragon, a scalar {name} has no effect")
            elif name in self.given and kind != "Tensor":
                arguments[name] = _literal(name, kind, self.given[name])
            elif is_due:
                raise ModelError(f"it lacks the argument {name!r}")
        op = Op(
            self.origin,
            self.inputs,
            self.outputs,
            self.training,
            self.options,
            log,
            self.is_overwritten_later,
            self.read_again,
            self.rewritten_early,
            self.on_cpu,
        )
        results = call_handler(self.handler.function, op, tensors[: len(self.inputs)], **arguments)
        if not (self.takes_float16 or self.is_plugged):
            refuse_float16([*tensors[: len(self.inputs)], *results])
        for position, (name, x) in enumerate(zip(self.inputs, tensors)):
            if name in self.lent and not self._works_in_place(position, x, results[0]):
                raise ModelError(*self._overwriting(), Code.UNKNOWN_FIELD)
        return results

    def _works_in_place(self, position: int, x: Tensor, y: Tensor) -> bool:
        """Whether y can take x's memory, with no value overwritten before it is read."""
        if len(self.inputs) == 1:
            return x.dtype == y.dtype
        is_paired = position == 0 or self.origin.type in ("Add", "Sub", "Mul", "Div")
        return is_paired and x.dtype == y.dtype and identical(x.shape, y.shape)

    def _overwriting(self) -> tuple[str, str]:
        return (
            f"at the graph's optimization level {self.level}, Dragon 0.3.0 may overwrite its "
            "tensors while they are still needed",
            "To export the numbers of level 1, pass --ignore-field optimization.",
        )


def _plain(argument: Any) -> Any:
    """Return an argument's value. One without a value is an empty list."""
    for descriptor, value in argument.ListFields():
        if descriptor.name == "strings":
            return list(map(wire.text, value))
        if descriptor.name in ("ints", "floats"):
            return list(value)
        if descriptor.name != "name":
            return wire.text(value) if isinstance(value, bytes) else value
    return []


def _literal(name: str, kind: str, argument: Any) -> Any:
    field = "ints" if kind == "Numbers" and argument.ints else _FIELDS[kind]
    present = [
        descriptor.name for descriptor, _ in argument.ListFields() if descriptor.name != "name"
    ]
    if present != [field] and (present or kind not in _LISTS):
        raise ModelError(
            f"its argument {name!r} must be in `{field}`, but has "
            f"{' and '.join(present) or 'no value'}"
        )
    value = getattr(argument, field)
    if kind in _LISTS:
        return tuple(value)
    if kind == "bool" and value < 0:  # some operators test for `> 0`, others for `!= 0`
        raise ModelError(f"its argument {name!r} is {value}, not 0 or 1")
    return wire.text(value) if kind == "str" else bool(value) if kind == "bool" else value


def _before_cast(tensor: Tensor) -> Tensor | None:
    """Return the integers that a tensor was cast from, if it is not a constant."""
    node = tensor.producer
    if tensor.constant or node is None or not isinstance(node.op, Cast):
        return None
    return node.inputs[0] if node.inputs[0].dtype.kind == "i" else None


def _described(name: str, kind: str, tensors: list[Tensor]) -> Any:
    if kind == "Tensor":
        return tensors[0]
    values: list[Any] = []
    for tensor in tensors:
        if kind == "Bounds" and (integers := _before_cast(tensor)) is not None:
            values += sizes_in(integers)
        elif kind in ("float", "Floats", "Numbers", "Bounds"):
            values += map(float, reference.value_of(tensor).flat)
        else:
            values += sizes_in(tensor)
    if kind in _LISTS:
        return tuple(values)
    if len(values) != 1:
        raise ModelError(
            f"its argument {name!r} needs one value, but {tensors[0].name!r} has {len(values)}"
        )
    return values[0]
