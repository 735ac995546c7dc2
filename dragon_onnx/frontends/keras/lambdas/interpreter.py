"""Interpret a function's instructions on symbols. Control flow may use only plain values.

Each value carries its text. After the first problem nothing more is computed, but the straight
code that follows is still read, so that the refusal can show it.
"""

from __future__ import annotations

import reprlib
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from dragon_onnx.core import limits
from dragon_onnx.core.errors import ModelError
from dragon_onnx.formats import instructions
from dragon_onnx.formats.bytecode import FunctionBody
from dragon_onnx.formats.instructions import Instruction
from dragon_onnx.formats.marshalled import above_limit
from dragon_onnx.frontends.keras.functions.limits import MOST_ITEMS
from dragon_onnx.frontends.keras.functions.plain_values import items_of, weigh
from dragon_onnx.frontends.keras.functions.symbols import Part, TypeName
from dragon_onnx.frontends.keras.functions.table import MISUSES, unsupported
from dragon_onnx.frontends.keras.lambdas import python

MOST_STEPS = 1 << 15
_MOST_WORK = 16 * MOST_ITEMS  # items, in all the values that are made
_LONGEST_TEXT = 600
_MODULES = ("tensorflow", "keras", "tf_keras", "numpy", "math")
_UNBOUND, _EXHAUSTED = object(), object()


class Item(NamedTuple):
    value: Any
    text: str
    is_compound: bool = False

    @property
    def operand(self) -> str:
        return f"({self.text})" if self.is_compound else self.text


@dataclass(eq=False)
class Cell:
    value: Any = _UNBOUND
    is_private: bool = False  # a comprehension's variable that no inner function reads


@dataclass(eq=False)
class Machine:
    """The interpreter's state, which the calls of one reading share."""

    global_named: Callable[[str], Any]
    module_named: Callable[[str], Part]
    steps: int = 0
    work: int = 0
    depth: int = 0
    read: str = ""  # the outermost function, as far as it was read


@dataclass(frozen=True, eq=False, repr=False)
class CodeFunction:
    body: FunctionBody
    machine: Machine
    defaults: tuple[Any, ...] = ()
    keyword_defaults: dict[str, Any] = field(default_factory=dict)
    closure: tuple[Cell, ...] = ()

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        frame = _Frame(self, arguments, keywords)
        return frame.generate() if self.body.is_generator else frame.resume()

    def bound(self, arguments: Sequence[Any], keywords: dict[str, Any]) -> dict[str, Cell]:
        body = self.body
        values = dict(zip(body.positional[::-1], self.defaults[::-1])) | self.keyword_defaults
        values |= zip(body.positional, arguments)
        names = (*body.positional, *body.keyword_only)
        rest = tuple(arguments[len(body.positional) :])
        others = {key: value for key, value in keywords.items() if key not in names}
        values |= {key: value for key, value in keywords.items() if key in names}
        if (rest and not body.star) or (others and not body.stars):
            raise unsupported("gives a function more arguments than it takes")
        if twice := [name for name in body.positional[: len(arguments)] if name in keywords]:
            raise unsupported(f"gives a function its argument {twice[0]!r} twice")
        if missing := [name for name in names if name not in values]:
            raise unsupported(f"needs its argument {missing[0]!r}, which the file does not hold")
        if len(self.closure) != len(body.free):
            raise unsupported("needs a closure that the file does not hold")
        values |= {name: x for name, x in ((body.star, rest), (body.stars, others)) if name}
        return {name: Cell(x) for name, x in values.items()} | dict(zip(body.free, self.closure))


def _listed(items: Sequence[Item]) -> str:
    return ", ".join(item.text for item in items)


class _Frame:
    """A call frame. Each `_do_` method is an instruction, from popped values to pushed ones."""

    def __init__(
        self, function: CodeFunction, arguments: Sequence[Any], keywords: dict[str, Any]
    ) -> None:
        self.body, self.machine = function.body, function.machine
        self.stack: list[Item] = []
        self.statements: list[str] = []
        self.problem: ModelError | None = None
        self.place, self.has_returned = 0, False
        self.variables: dict[str, Cell] = (
            self.attempt(lambda: function.bound(arguments, keywords)) or {}
        )
        if not self.body.is_whole:
            self.problem = unsupported(
                "uses a part of Python that is not read, such as `with` or `try`"
                if self.body.instructions[1:]
                else "has code that is not read; it may be from a Python after 3.15"
            )

    def generate(self) -> Iterator[Any]:
        while True:
            value = self.resume()
            if self.has_returned:
                return
            yield value

    def resume(self) -> Any:
        """Go on to the next `return` or `yield`, and return its value."""
        machine = self.machine
        if machine.depth >= limits.MOST_NESTING // 2:
            raise above_limit(f"{limits.MOST_NESTING // 2} nested calls")
        machine.depth += 1
        try:
            with np.errstate(all="ignore"), warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return self._follow()
        finally:
            machine.depth -= 1
            machine.read = self.text()

    def _follow(self) -> Any:
        while True:
            step = self.body.instructions[self.place]
            self.place += 1
            self.machine.steps += 1
            if self.machine.steps > MOST_STEPS:
                raise self.problem or above_limit(f"{MOST_STEPS} steps")
            if step.op in ("unread", "raise") or (self.problem and step.target is not None):
                raise self.problem or unsupported("raises an exception")
            popped = self.stack[len(self.stack) - step.pops :]
            if step.op in ("return", "yield"):
                self.has_returned = step.op == "return"
                if self.problem:
                    raise self.problem
                if not self.has_returned:
                    self.stack[-1] = Item(None, "")  # what the `yield` itself gives
                return popped[0].value
            del self.stack[len(self.stack) - step.pops :]
            pushed = getattr(self, f"_do_{step.op}")(step, *popped) or ()
            for item in [pushed] if isinstance(pushed, Item) else pushed:
                self.stack.append(item._replace(text=_shortened(item.text)))

    def text(self) -> str:
        last = _listed(self.stack[-4:]) + ("" if self.has_returned else " ...")
        parameters = ", ".join(self.body.positional)
        if self.body.name == "<lambda>":
            return _shortened(f"lambda {parameters}: {last.strip()}")
        lines = [*self.statements, f"return {last}" if self.has_returned else last.strip()]
        return _shortened(f"def {self.body.name}({parameters}): {'; '.join(lines)}")

    def attempt(self, compute: Callable[[], Any]) -> Any:
        if self.problem:
            return None
        try:
            value = compute()
            self.machine.work += weigh(value)
            if self.machine.work > _MOST_WORK:
                raise above_limit(f"{_MOST_WORK} items")
            return value
        except ModelError as error:
            self.problem = error
        except (*MISUSES, RecursionError) as error:
            self.problem = unsupported(f"fails with {type(error).__name__}: {error}")
        return None

    def _do_nothing(self, step: Instruction) -> None:
        pass

    def _do_refused(self, step: Instruction, *items: Item) -> list[Item]:
        self.problem = self.problem or unsupported(step.argument)
        return [Item(None, "...")] * step.pushes

    def _do_pop(self, step: Instruction, item: Item) -> None:
        if item.text.endswith(")") and not item.text.startswith("("):  # a call, for its effect
            self.statements.append(item.text)

    def _do_copy(self, step: Instruction, *items: Item) -> list[Item]:
        return [*items, items[0]]

    def _do_swap(self, step: Instruction, *items: Item) -> list[Item]:
        swapped = list(items)
        swapped[0], swapped[-1] = swapped[-1], swapped[0]
        return swapped

    def _do_value(self, step: Instruction) -> Item:
        return Item(step.argument, repr(step.argument))

    def _do_constant(self, step: Instruction) -> Item:
        value = self.body.constants[step.argument]
        self.attempt(lambda: value)
        return Item(value, _shown(value))

    def _cell(self, name: str) -> Cell:
        return self.variables.setdefault(name, Cell())

    def _do_cell(self, step: Instruction) -> Item:
        cell = self._cell(step.argument)
        return self._do_load(step) if cell.is_private else Item(cell, step.argument)

    def _do_shadow(self, step: Instruction) -> Item:
        """From Python 3.12, a comprehension sets a variable aside, and later stores it back."""
        outer = self._cell(step.argument)
        self.variables[step.argument] = Cell(is_private=True)
        return Item(outer, "")

    def _do_share(self, step: Instruction) -> None:
        self._cell(step.argument).is_private = False

    def _do_load(self, step: Instruction) -> Item:
        value = self._cell(step.argument).value
        if value is _UNBOUND:
            self.problem = self.problem or unsupported(f"reads {step.argument!r} before it is set")
        return Item(self.attempt(lambda: value), step.argument)

    def _do_store(self, step: Instruction, item: Item) -> None:
        if isinstance(item.value, Cell):
            self.variables[step.argument] = item.value
        else:
            self._cell(step.argument).value = item.value
        if item.text:
            self.statements.append(f"{step.argument} = {item.text}")

    def _do_global_name(self, step: Instruction) -> Item:
        return Item(self.attempt(lambda: self.machine.global_named(step.argument)), step.argument)

    def _do_module(self, step: Instruction, level: Item, names: Item) -> Item:
        def module() -> Any:
            top, *rest = step.argument.split(".")
            if top not in _MODULES or level.value > 0:
                raise unsupported(f"imports {step.argument}, which is not supported")
            found = self.machine.module_named(top)
            for name in rest if names.value else ():
                found = python.attribute(found, name)
            return found

        return Item(self.attempt(module), step.argument)

    def _do_attribute(self, step: Instruction, item: Item) -> Item:
        value = self.attempt(lambda: python.attribute(item.value, step.argument))
        return Item(value, f"{item.operand}.{step.argument}")

    def _do_unary(self, step: Instruction, item: Item) -> Item:
        value = self.attempt(lambda: python.UNARY[step.argument](item.value))
        if step.argument in ("tuple", "iter"):
            return item._replace(value=value)
        return Item(value, f"{step.argument}{item.operand}", True)

    def _do_binary(self, step: Instruction, a: Item, b: Item) -> Item:
        value = self.attempt(lambda: python.binary(step.argument, a.value, b.value))
        if step.argument == "[]":
            key = b.text[1:-1] if b.text.startswith("(") and not b.is_compound else b.text
            return Item(value, f"{a.operand}[{key}]")
        symbol = step.argument.replace(instructions.CLASSIC_DIVISION, "/")
        symbol = symbol if symbol in ("<=", ">=", "==", "!=") else symbol.rstrip("=")
        return Item(value, f"{a.operand} {symbol} {b.operand}", True)

    def _do_build(self, step: Instruction, *items: Item) -> Item:
        values, kind = [item.value for item in items], step.argument
        make: Callable[[], Any] = {
            "tuple": lambda: tuple(values),
            "list": lambda: values,
            "slice": lambda: slice(*values),
            "joined": lambda: [x for part in values for x in items_of(part)],
            "dict": lambda: dict(zip(values[::2], values[1::2])),
            "merged": lambda: {key: x for part in values for key, x in dict.items(part)},
            "keyed": lambda: dict(zip(items_of(values[-1]), values[:-1])),
        }[kind]
        if kind == "slice":
            text = ":".join("" if item.text == "None" else item.text for item in items)
        elif kind == "dict":
            pairs = (f"{key.text}: {x.text}" for key, x in zip(items[::2], items[1::2]))
            text = f"{{{', '.join(pairs)}}}"
        else:
            text = {"tuple": "({})", "list": "[{}]"}.get(kind, "{{{}}}").format(_listed(items))
        return Item(self.attempt(make), text)

    def _do_grow(self, step: Instruction, whole: Item, *others: Item) -> list[Item]:
        *between, part = others

        def grow() -> Any:
            if not isinstance(whole.value, list | dict):
                raise TypeError("only a list or a dict can grow")
            more = items_of(part.value) if step.argument == "extend" else part.value
            getattr(whole.value, step.argument)(more)
            return part.value

        self.attempt(grow)
        parts = [whole.text[1:-1], part.text if step.argument == "append" else f"*{part.text}"]
        return [Item(whole.value, f"[{', '.join(filter(None, parts))}]"), *between]

    def _do_set_item(self, step: Instruction, item: Item, whole: Item, key: Item) -> None:
        def assign() -> Any:
            if not isinstance(whole.value, list | dict):
                raise unsupported("assigns to a part of a tensor, which is not supported")
            is_slice = isinstance(key.value, slice)
            whole.value[key.value] = items_of(item.value) if is_slice else item.value
            return whole.value

        self.attempt(assign)
        self.statements.append(f"{whole.operand}[{key.text}] = {item.text}")

    def _do_unpack(self, step: Instruction, whole: Item) -> list[Item]:
        def parts() -> list[Any]:
            found, star = items_of(whole.value), step.argument
            if star is not None and len(found) >= step.pushes - 1:
                end = len(found) - (step.pushes - 1 - star)
                found[star:end] = [found[star:end]]
            if len(found) != step.pushes:
                raise ValueError(f"{len(found)} values cannot be unpacked into {step.pushes}")
            return found

        values = self.attempt(parts) or [None] * step.pushes
        self.machine.steps += step.pushes
        return [Item(value, f"{whole.operand}[{i}]") for i, value in enumerate(values)][::-1]

    def _do_call(self, step: Instruction, function: Item, *rest: Item) -> Item:
        *items, named = rest
        names = named.value if isinstance(named.value, tuple) else ()
        count = max(len(items) - len(names), 0)
        return self._called(function, items[:count], list(zip(names, items[count:])))

    def _do_call_with_pairs(self, step: Instruction, function: Item, *items: Item) -> Item:
        given, named, has_star, has_stars = step.argument
        pairs = items[given : given + 2 * named]
        keywords = [(name.value, item) for name, item in zip(pairs[::2], pairs[1::2])]
        star = items[given + 2 * named] if has_star else None
        return self._called(
            function, items[:given], keywords, star, items[-1] if has_stars else None
        )

    def _called(
        self,
        function: Item,
        items: Sequence[Item],
        keywords: list[tuple[Any, Item]],
        star: Item | None = None,
        stars: Item | None = None,
    ) -> Item:
        def result() -> Any:
            arguments = [*(item.value for item in items), *items_of(star.value if star else ())]
            named = {name: item.value for name, item in keywords} | (stars.value if stars else {})
            weigh((arguments, named))
            if isinstance(function.value, CodeFunction):
                return function.value(*arguments, **named)
            if not isinstance(function.value, Part | python.Allowed | TypeName):
                raise unsupported("calls a function whose code the file does not hold")
            return python.call_listed(function.value, arguments, named, self.body.is_python2)

        texts = [item.text for item in items]
        texts += [f"{name}={item.text}" for name, item in keywords if isinstance(name, str)]
        texts += [f"{mark}{item.operand}" for mark, item in (("*", star), ("**", stars)) if item]
        return Item(self.attempt(result), f"{function.operand}({', '.join(texts)})")

    def _do_function(self, step: Instruction, code: Item) -> Item:
        if not isinstance(code.value, FunctionBody):
            self.problem = self.problem or unsupported("makes a function of what is not code")
        return Item(CodeFunction(code.value, self.machine), code.text)

    def _do_attach(self, step: Instruction, part: Item, function: Item) -> Item:
        def attached() -> CodeFunction:
            made = replace(function.value)
            if step.argument == instructions.ONE_DEFAULT:
                return replace(made, defaults=(part.value, *made.defaults))
            if step.argument == instructions.DEFAULTS:
                return replace(made, defaults=tuple(items_of(part.value)))
            if step.argument == instructions.KEYWORD_DEFAULTS:
                return replace(made, keyword_defaults=dict(part.value))
            if step.argument != instructions.CLOSURE:
                return made
            if not all(isinstance(cell, Cell) for cell in items_of(part.value)):
                raise TypeError("a closure must hold cells")
            return replace(made, closure=tuple(part.value))

        return Item(self.attempt(attached), function.text)

    def _do_jump(self, step: Instruction) -> None:
        assert step.target is not None
        self.place = step.target

    def _do_branch(self, step: Instruction, condition: Item) -> None:
        is_true = self.attempt(lambda: bool(condition.value))
        if self.problem:
            self.stack.append(Item(None, f"if {condition.text}:"))
            raise self.problem
        if is_true == step.argument:
            self._do_jump(step)

    def _do_next(self, step: Instruction, iterator: Item) -> list[Item]:
        value = self.attempt(lambda: next(iterator.value, _EXHAUSTED))
        if self.problem:
            raise self.problem
        if value is not _EXHAUSTED:
            return [iterator, Item(value, "")]
        self._do_jump(step)
        return []


def _shown(value: Any) -> str:
    if isinstance(value, FunctionBody):
        return value.name
    if isinstance(value, slice):
        parts = [value.start, value.stop]
        if value.step is not None:
            parts.append(value.step)
        return ":".join("" if part is None else _shown(part) for part in parts)
    if isinstance(value, tuple):
        return f"({', '.join(map(_shown, value[:16]))})"
    return "..." if value is ... else reprlib.repr(value)


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}..."
