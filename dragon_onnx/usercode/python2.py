"""Compile a layer's source as Python 2 or 3, noting where the two would part."""

from __future__ import annotations

import ast
import functools
import importlib.util
import logging
import operator
import re
from dataclasses import dataclass, field
from fractions import Fraction
from math import copysign, floor, isfinite
from types import CodeType
from typing import Any

import numpy as np

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.problems import Code
from dragon_onnx.tracing import nested

_SYNTAX_FIXERS = (
    "print", "except", "exec", "raise", "repr", "ne", "numliterals", "paren", "tuple_params",
    "unicode", "imports", "itertools", "itertools_imports",
)  # fmt: skip
_ONLY_IN_3 = (
    ast.JoinedStr, ast.AnnAssign, ast.MatMult, ast.NamedExpr, ast.Nonlocal, ast.YieldFrom,
    ast.AsyncFunctionDef, ast.Match,
)  # fmt: skip
_DICT_METHODS = ("items", "keys", "values", "iteritems", "iterkeys", "itervalues", "has_key")
_OLD_MODULES = re.compile(r"\b(cPickle|ConfigParser|Queue|__builtin__|izip|imap)\b")
_RULES = "__python__"  # the name by which compiled code reaches its Python


@dataclass(eq=False)
class Python:
    """One reading of a layer's source. The compiled code calls it where the versions differ."""

    version: int
    reverses_dicts: bool = False  # Python 2's order cannot be known, only shown not to matter
    is_certain: bool = False  # some source is valid only in this version
    doubts: set[str] = field(
        default_factory=set
    )  # what the other version would have done otherwise
    divides_unknowns: bool = False  # integers that depend on the input, or on its size

    def compile(self, source: bytes, filename: str) -> CodeType:
        code, is_certain = _compiled(source, filename, self.version)
        self.is_certain |= is_certain
        return code

    def builtins(self) -> dict[str, Any]:
        own = {_RULES: self, "round": self.round}
        if self.version == 3:
            return own
        eager = {f.__name__: _as_list(f) for f in (range, map, filter, zip)}
        renamed = {"xrange": range, "long": int, "unicode": str, "basestring": str}
        return (
            own
            | eager
            | renamed
            | {"reduce": functools.reduce, "cmp": lambda a, b: (a > b) - (a < b)}
        )

    def divide(self, a: Any, b: Any, in_place: bool = False) -> Any:
        if _is_whole(a) and _is_whole(b):
            if self.version == 2:
                return operator.ifloordiv(a, b) if in_place else a // b
            if not nested.is_concrete((a, b)):
                self.divides_unknowns = True
            elif np.any(np.mod(*nested.shadows((a, b)))):
                self.doubts.add("divides integers with `/`")
        return operator.itruediv(a, b) if in_place else a / b

    def call_divide(self, function: Any, a: Any, b: Any) -> Any:
        """NumPy's `divide` followed the interpreter's `/`."""
        is_numpys = getattr(function, "__name__", "") in ("divide", "true_divide")
        return self.divide(a, b) if is_numpys and _is_whole(a) and _is_whole(b) else function(a, b)

    def round(self, x: Any, *digits: Any) -> Any:
        """Python 2 rounds halves away from zero, and gives a float."""
        new = round(x, *digits)
        if not isinstance(x, int | float | np.floating | np.integer):
            return new
        old = round_in_python2(x, *digits)
        if self.version == 3 and old != new:
            self.doubts.add("rounds a half with `round`")
        return old if self.version == 2 else new

    def in_order(self, value: Any) -> Any:
        if type(value) is not dict or len(value) < 2:
            return value
        self.doubts.add("goes through a dict")
        return dict(reversed(value.items())) if self.reverses_dicts else value

    def method(self, owner: Any, name: str) -> Any:
        if not isinstance(owner, dict):
            return getattr(owner, name)
        if name == "has_key":
            return owner.__contains__
        return _as_list(getattr(self.in_order(owner), name.removeprefix("iter")))


def round_in_python2(x: Any, digits: int = 0) -> float:
    """It rounds halves away from zero, and gives a float."""
    if not isfinite(x):
        return float(x)
    scale = Fraction(10) ** operator.index(digits)
    return copysign(floor(abs(Fraction(float(x))) * scale + Fraction(1, 2)) / scale, x)


def _as_list(function: Any) -> Any:
    return lambda *arguments: list(function(*arguments))


def _is_whole(value: Any) -> bool:
    kind = getattr(getattr(value, "dtype", None), "kind", None)
    return isinstance(value, int) or kind in ("i", "u", "b")


@functools.lru_cache(maxsize=256)
def _compiled(source: bytes, filename: str, version: int) -> tuple[CodeType, bool]:
    """Also return whether the source is valid only in that version."""
    try:
        tree = ast.parse(source, filename)
        is_certain = version == 3 and any(map(_is_only_in_3, ast.walk(tree)))
        needs_fixing = version == 2 and bool(_OLD_MODULES.search(ast.unparse(tree)))
    except SyntaxError:
        if version == 3:
            raise
        is_certain = needs_fixing = True
    if needs_fixing:
        tree = ast.parse(_in_new_syntax(importlib.util.decode_source(source), filename), filename)
    futures = {
        alias.name
        for node in tree.body
        if isinstance(node, ast.ImportFrom) and node.module == "__future__"
        for alias in node.names
    }
    tree = _Rewriter(version, "division" not in futures).visit(tree)
    return compile(ast.fix_missing_locations(tree), filename, "exec", dont_inherit=True), is_certain


def _is_only_in_3(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return ast.unparse(node) == "super()" if not node.args else False
    if isinstance(node, ast.arguments):
        return bool(node.kwonlyargs or node.posonlyargs or any(x.annotation for x in node.args))
    return isinstance(node, _ONLY_IN_3) or getattr(node, "returns", None) is not None


def _in_new_syntax(text: str, filename: str) -> str:
    try:
        from fissix import refactor
    except ImportError:
        raise ModelError(
            f"{filename} is not Python 3, and reading it as Python 2 needs fissix",
            "Install the extra `python2`, or run: pip install fissix",
            Code.MISSING_PACKAGE,
        ) from None
    tool = refactor.RefactoringTool([f"fissix.fixes.fix_{name}" for name in _SYNTAX_FIXERS])
    tool.logger = logging.Logger("fissix", logging.CRITICAL)
    # To Python 2, a tab in an indentation goes to the next multiple of eight.
    text = re.sub(r"(?m)^[ \t]+", lambda indentation: indentation[0].expandtabs(8), text)
    return str(tool.refactor_string(f"{text}\n", filename))


class _Rewriter(ast.NodeTransformer):
    def __init__(self, version: int, follows_division: bool) -> None:
        self.is_old, self.follows_division = version == 2, follows_division

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if not (self.follows_division and isinstance(node.op, ast.Div)):
            return node
        return _call(node, "divide", node.left, node.right)

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        self.generic_visit(node)
        if not (self.follows_division and isinstance(node.op, ast.Div)):
            return node
        old = type(node.target)(**{**dict(ast.iter_fields(node.target)), "ctx": ast.Load()})
        value = _call(node, "divide", old, node.value, ast.Constant(True))
        return ast.copy_location(ast.Assign([node.target], value), node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if isinstance(function := node.func, ast.Attribute):
            if function.attr == "divide" and len(node.args) == 2 and not node.keywords:
                return _call(node, "call_divide", function, *node.args)
            if self.is_old and function.attr in _DICT_METHODS:
                node.func = _call(node, "method", function.value, ast.Constant(function.attr))
        return node

    def visit_For(self, node: ast.For | ast.comprehension) -> ast.AST:
        self.generic_visit(node)
        node.iter = _call(node.iter, "in_order", node.iter) if self.is_old else node.iter
        return node

    visit_comprehension = visit_For


def _call(place: ast.AST, method: str, *arguments: ast.expr) -> ast.expr:
    function = ast.Attribute(ast.Name(_RULES, ast.Load()), method, ast.Load())
    return ast.copy_location(ast.Call(function, list(arguments), []), place)
