"""One small instruction set, into which every Python's bytecode is translated.

The NULL that goes with a call from Python 3.11 on is left out, and variables go by their names.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from dragon_onnx.formats.marshalled import CodeObject, Malformed, Version

CLASSIC_DIVISION = "classic /"  # Python 2's, which rounds whole numbers down
ONE_DEFAULT, DEFAULTS, KEYWORD_DEFAULTS, ANNOTATIONS, CLOSURE = 0, 1, 2, 4, 8


class Instruction(NamedTuple):
    """An instruction. It pops `pops` values and pushes `pushes`, unless it jumps to `target`."""

    op: str
    pops: int = 0
    pushes: int = 0
    argument: Any = None
    target: int | None = None


class Raw(NamedTuple):
    name: str
    argument: int
    end: int  # the offset after it and its cache


_SYMBOLS = {
    "ADD": "+",
    "AND": "&",
    "FLOOR_DIVIDE": "//",
    "LSHIFT": "<<",
    "MATRIX_MULTIPLY": "@",
    "MULTIPLY": "*",
    "MODULO": "%",
    "OR": "|",
    "POWER": "**",
    "RSHIFT": ">>",
    "SUBTRACT": "-",
    "TRUE_DIVIDE": "/",
    "XOR": "^",
}
_NUMBERED = (*_SYMBOLS.values(), *(f"{symbol}=" for symbol in _SYMBOLS.values()), "[]")
_SYMBOLS |= {"DIVIDE": CLASSIC_DIVISION, "SUBSCR": "[]"}
_COMPARISONS = ("<", "<=", "==", "!=", ">", ">=", "in", "not in", "is", "is not")

_POP, _RETURN = Instruction("pop", 1), Instruction("return", 1)


def _value(value: Any) -> Instruction:
    return Instruction("value", 0, 1, value)


def _unary(symbol: str) -> Instruction:
    return Instruction("unary", 1, 1, symbol)


def _binary(symbol: str) -> Instruction:
    return Instruction("binary", 2, 1, symbol)


def _swap(depth: int) -> Instruction:
    return Instruction("swap", depth, depth)


def _copy(depth: int) -> Instruction:
    return Instruction("copy", depth, depth + 1)


def _build(kind: str, count: int) -> Instruction:
    return Instruction("build", count, 1, kind)


def _attach(part: int) -> Instruction:
    return Instruction("attach", 2, 1, part)


def _refused(what: str, pops: int, pushes: int) -> Instruction:
    return Instruction("refused", pops, pushes, what)


_SLICE = [_build("slice", 2), _binary("[]")]
_FORMATS = "formats a string"
_FIXED: dict[str, list[Instruction]] = {
    **{name: [] for name in ("NOP", "RESUME", "PRECALL", "PUSH_NULL", "NOT_TAKEN", "TO_BOOL")},
    **{name: [] for name in ("COPY_FREE_VARS", "SETUP_LOOP", "POP_BLOCK", "GEN_START")},
    **{f"BINARY_{name}": [_binary(symbol)] for name, symbol in _SYMBOLS.items()},
    **{f"INPLACE_{name}": [_binary(f"{symbol}=")] for name, symbol in _SYMBOLS.items()},
    "POP_TOP": [_POP],
    "POP_ITER": [_POP],
    "ROT_TWO": [_swap(2)],
    "ROT_THREE": [_swap(3), _swap(2)],
    "ROT_FOUR": [_swap(4), _swap(3), _swap(2)],
    "DUP_TOP": [_copy(1)],
    "DUP_TOP_TWO": [_copy(2), _copy(2)],
    "UNARY_POSITIVE": [_unary("+")],
    "UNARY_NEGATIVE": [_unary("-")],
    "UNARY_INVERT": [_unary("~")],
    "UNARY_NOT": [_unary("not ")],
    "LIST_TO_TUPLE": [_unary("tuple")],
    "GET_ITER": [_unary("iter")],
    "SLICE+0": [_value(None), _value(None), *_SLICE],
    "SLICE+1": [_value(None), *_SLICE],
    "SLICE+2": [_value(None), _swap(2), *_SLICE],
    "SLICE+3": _SLICE,
    "BINARY_SLICE": _SLICE,
    "STORE_SUBSCR": [Instruction("set_item", 3)],
    "STORE_MAP": [_swap(2), _build("dict", 2), Instruction("grow", 2, 1, "update")],
    "RETURN_VALUE": [_RETURN],
    "RERAISE": [Instruction("raise")],
    "RAISE_VARARGS": [Instruction("raise")],
    "BREAK_LOOP": [_refused("breaks out of a loop", 0, 0)],
    "LOAD_ASSERTION_ERROR": [_refused("fails an assertion", 0, 1)],
    "RETURN_GENERATOR": [_value(None)],
    "YIELD_VALUE": [Instruction("yield", 1, 1)],
    "FORMAT_SIMPLE": [_refused(_FORMATS, 1, 1)],
    "CONVERT_VALUE": [_refused(_FORMATS, 1, 1)],
}
# From 3.15 a loop keeps two values on the stack. Here both are its iterator.
_SINCE_3_15 = {"GET_ITER": [_unary("iter"), _copy(1)], "POP_ITER": [_POP, _POP]}
# The first are exceptions, and builtins that have a shortcut which is never taken here.
_COMMON_CONSTANTS = (*[None] * 8, "", True, False, -1)
_GROWING = {
    "LIST_APPEND": "append",
    "LIST_EXTEND": "extend",
    "DICT_MERGE": "update",
    "DICT_UPDATE": "update",
}


def _at(items: Sequence[Any], index: int) -> Any:
    if index >= len(items):
        raise Malformed
    return items[index]


class Translator:
    """Translates one code object's instructions in order. Targets are still offsets in bytes."""

    def __init__(self, code: CodeObject, version: Version) -> None:
        self.code, self.version = code, version
        self.shared = {*code.cells, *code.free}
        self.last = ""
        self.is_after_callable = False  # the last instruction pushed a call's NULL or `self`
        self.keywords: Instruction | None = None  # the names for the next call

    def __call__(self, raw: Raw) -> list[Instruction]:
        name = raw.name
        if name in _SINCE_3_15 and self.version >= (3, 15):
            translated = _SINCE_3_15[name]
        elif name in _FIXED:
            translated = _FIXED[name]
        elif "JUMP" in name or name == "FOR_ITER":
            translated = self._jump(raw)
        elif "_FAST" in name:
            translated = self._local(name, raw.argument)
        elif name.startswith("CALL") and name != "CALL_INTRINSIC_1":
            translated = self._call(name, raw.argument)
        else:
            translated = self._named(name, raw.argument) or self._other(name, raw.argument)
        self.last = self.last if name == "PRECALL" else name
        is_lookup = name in ("LOAD_GLOBAL", "LOAD_ATTR")
        self.is_after_callable = name == "PUSH_NULL" or (is_lookup and bool(raw.argument & 1))
        return translated

    def _jump(self, raw: Raw) -> list[Instruction]:
        name, distance = raw.name, raw.argument * (2 if self.version >= (3, 10) else 1)
        if self.version < (3, 11) and name not in ("JUMP_FORWARD", "FOR_ITER"):
            target = distance
        else:
            target = raw.end + (-distance if "BACKWARD" in name else distance)
        if name == "FOR_ITER":
            return [Instruction("next", 1, 2, None, target)]
        if "_IF_" not in name:
            return [Instruction("jump", target=target)]
        branch = Instruction("branch", 1, 0, not ("FALSE" in name or "NOT_NONE" in name), target)
        if name.endswith("NONE"):
            return [_value(None), _binary("is"), branch]
        return [_copy(1), branch, _POP] if name.endswith("OR_POP") else [branch]

    def _local(self, name: str, index: int) -> list[Instruction]:
        if name.count("_FAST") == 2:
            first, second = name[: name.index("_FAST") + 5], name[name.rindex("_FAST") - 4 :]
            second = "LOAD_FAST" if second.startswith("LOAD") else "STORE_FAST"
            return self._local(first, index >> 4) + self._local(second, index & 15)
        variable = _at(self.code.variables, index)
        if variable in self.shared and self.version < (3, 12):
            raise Malformed
        if name == "STORE_FAST":
            return [Instruction("store", 1, 0, variable)]
        if name.endswith("CLEAR"):
            return [Instruction("shadow", 0, 1, variable)]
        # From 3.13, this is also how a closure gets its cells.
        return [Instruction("cell" if variable in self.shared else "load", 0, 1, variable)]

    def _call(self, name: str, count: int) -> list[Instruction]:
        if self.version < (3, 6):  # each keyword's name is on the stack, before its value
            given, named = count & 255, count >> 8
            stars = "VAR" in name, name.endswith("KW")
            pops = 1 + given + 2 * named + sum(stars)
            return [Instruction("call_with_pairs", pops, 1, (given, named, *stars))]
        if name == "CALL_FUNCTION_EX":
            has_dict = self.last != "PUSH_NULL" if self.version >= (3, 14) else bool(count & 1)
            return [Instruction("call_with_pairs", 2 + has_dict, 1, (0, 0, True, has_dict))]
        has_iterable = (
            not self.is_after_callable if self.version >= (3, 15) else self.last == "GET_ITER"
        )
        if name == "CALL" and has_iterable and not count:
            count = 1  # a comprehension's iterator stands where `self` would
        names = [] if name.endswith("KW") else [self.keywords or _value(())]
        self.keywords = None
        return [*names, Instruction("call", count + 2, 1)]

    def _named(self, name: str, index: int) -> list[Instruction]:
        """Translate an instruction whose argument is a place in one of the code's tables."""
        code, version = self.code, self.version
        if name in ("LOAD_CONST", "RETURN_CONST", "KW_NAMES"):
            _at(code.constants, index)
            constant = Instruction("constant", 0, 1, index)
            if name == "KW_NAMES":
                self.keywords = constant
                return [Instruction("nothing")]
            return [constant, _RETURN] if name == "RETURN_CONST" else [constant]
        if name == "LOAD_GLOBAL":
            return [
                Instruction("global_name", 0, 1, _at(code.names, index >> (version >= (3, 11))))
            ]
        if name in ("LOAD_ATTR", "LOAD_METHOD"):
            return [Instruction("attribute", 1, 1, _at(code.names, index >> (version >= (3, 12))))]
        if name == "IMPORT_NAME":
            index >>= 2 if version >= (3, 15) else 0
            return [Instruction("module", 2, 1, _at(code.names, index))]
        if name == "IMPORT_FROM":
            return [_copy(1), Instruction("attribute", 1, 1, _at(code.names, index))]
        if name == "MAKE_CELL":
            return [Instruction("share", 0, 0, _at(code.variables, index))]
        if name in ("LOAD_DEREF", "STORE_DEREF", "LOAD_CLOSURE"):
            variable = _at(code.variables if version >= (3, 11) else code.cells + code.free, index)
            if name == "STORE_DEREF":
                return [Instruction("store", 1, 0, variable)]
            return [Instruction("load" if name == "LOAD_DEREF" else "cell", 0, 1, variable)]
        return []

    def _other(self, name: str, n: int) -> list[Instruction]:
        version = self.version
        match name:
            case "BINARY_OP":
                return [_binary(_at(_NUMBERED, n))]
            case "COMPARE_OP":
                shift = 5 if version >= (3, 13) else 4 if version >= (3, 12) else 0
                return [_binary(_at(_COMPARISONS, n >> shift))]
            case "IS_OP" | "CONTAINS_OP":
                return [_binary(_at(_COMPARISONS[8:] if name == "IS_OP" else _COMPARISONS[6:8], n))]
            case "LOAD_SMALL_INT":
                return [_value(n)]
            case "SWAP" | "COPY" if n:
                return [_swap(n) if name == "SWAP" else _copy(n)]
            case "DUP_TOPX" if n in (2, 3):
                return [_copy(n)] * n
            case "BUILD_TUPLE" | "BUILD_LIST" | "BUILD_SLICE":
                return [_build(name[6:].lower(), n)]
            case "BUILD_TUPLE_UNPACK" | "BUILD_LIST_UNPACK":
                return [_build("joined", n), *([_unary("tuple")] if "TUPLE" in name else [])]
            case "BUILD_MAP_UNPACK":
                return [_build("merged", n)]
            case "LOAD_COMMON_CONSTANT":
                return [_value(_at(_COMMON_CONSTANTS, n))]
            case "CALL_INTRINSIC_1" if n == 3:  # in a generator's handler, which is never reached
                return []
            case "BUILD_MAP":
                return [_build("dict", 2 * n if version >= (3, 0) else 0)]
            case "BUILD_CONST_KEY_MAP":
                return [_build("keyed", n + 1)]
            case "UNPACK_SEQUENCE":
                return [Instruction("unpack", 1, n)]
            case "UNPACK_EX":
                return [Instruction("unpack", 1, (n & 255) + 1 + (n >> 8), n & 255)]
            case "END_FOR":  # from 3.13 the next instruction pops the iterator, which has gone
                return [_value(None)] if version >= (3, 13) else []
            case "CALL_INTRINSIC_1" if n in (5, 6):
                return [_unary("+" if n == 5 else "tuple")]
            case "FORMAT_VALUE":
                return [_refused(_FORMATS, 2 if n & 4 else 1, 1)]
            case "BUILD_STRING":
                return [_refused(_FORMATS, n, 1)]
            case "SET_FUNCTION_ATTRIBUTE":
                return [_attach(n)]
            case "MAKE_FUNCTION" | "MAKE_CLOSURE" if n < 256:
                return self._function(name, n)
        if name not in _GROWING or not n:
            raise Malformed
        return [Instruction("grow", n + 1, n, _GROWING[name])]

    def _function(self, name: str, n: int) -> list[Instruction]:
        if self.version < (3, 6):
            parts = ([CLOSURE] if name == "MAKE_CLOSURE" else []) + [ONE_DEFAULT] * n
        else:
            parts = [
                part for part in (CLOSURE, ANNOTATIONS, KEYWORD_DEFAULTS, DEFAULTS) if n & part
            ]
        has_name = (3, 0) <= self.version < (3, 11)
        return [*([_POP] if has_name else []), Instruction("function", 1, 1), *map(_attach, parts)]
