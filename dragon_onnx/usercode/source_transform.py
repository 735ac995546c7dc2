"""Compile source as Python 2 or 3, with calls to its `Python` wherever the rules may differ."""

from __future__ import annotations

import ast
import functools
import importlib.util
import logging
import re
from types import CodeType

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.problems import Code

RULES = "__python__"  # the name by which compiled code reaches its Python

_SYNTAX_FIXERS = (
    "print", "except", "exec", "raise", "repr", "ne", "numliterals", "paren", "tuple_params",
    "unicode", "imports", "itertools", "itertools_imports",
)  # fmt: skip
_ONLY_IN_3 = (
    ast.JoinedStr, ast.AnnAssign, ast.MatMult, ast.NamedExpr, ast.Nonlocal, ast.YieldFrom,
    ast.AsyncFunctionDef, ast.Match,
)  # fmt: skip
_DICT_METHODS = (
    "items",
    "keys",
    "values",
    "iteritems",
    "iterkeys",
    "itervalues",
    "has_key",
    "viewitems",
    "viewkeys",
    "viewvalues",
    "popitem",
)
_OLD_MODULES = re.compile(r"\b(cPickle|ConfigParser|Queue|__builtin__|izip|imap)\b")
_LOOPING = (
    "list",
    "tuple",
    "iter",
    "enumerate",
    "zip",
    "map",
    "filter",
    "reduce",
    "join",
    "extend",
    *("max", "min", "sorted", "sum"),  # the first of equal items wins, and lists are joined
    *("OrderedDict", "deque", "fromiter", "chain", "cycle", "islice", "product"),
    *("combinations", "permutations"),
)
_ARRAY_METHODS = ("argsort", "clip", "round")
# A class with the first method, but not the second, acts otherwise in Python 3 without an error.
_OLD_METHODS = (
    ("__cmp__", "__eq__"), ("__eq__", "__ne__"), ("__getslice__", "__getitem__"),
    ("__setslice__", "__setitem__"),
)  # fmt: skip
OPERATORS: dict[type, str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv",
    ast.Mod: "mod", ast.Pow: "pow", ast.BitAnd: "and_", ast.BitOr: "or_", ast.BitXor: "xor",
    ast.LShift: "lshift", ast.RShift: "rshift", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt",
    ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne",
}  # fmt: skip


@functools.lru_cache(maxsize=256)
def compiled(
    source: bytes,
    filename: str,
    version: int,
    mode: str = "exec",
    has_classic_division: bool = True,
) -> tuple[CodeType, bool]:
    """Compile source, and also return whether it is valid only in that version."""
    try:
        tree = ast.parse(source, filename, mode)
        if "print_function" not in _futures(tree):
            _reject_print_statements(tree, filename)
        is_certain = version == 3 and any(map(_is_only_in_3, ast.walk(tree)))
        needs_fixing = version == 2 and bool(_OLD_MODULES.search(ast.unparse(tree)))
    except SyntaxError:
        if version == 3:
            raise
        is_certain = needs_fixing = True
    if needs_fixing:
        text = _in_new_syntax(importlib.util.decode_source(source), filename)
        tree = ast.parse(text, filename, mode)
    if version == 2 and mode == "exec":
        _leak_variables(tree)
    tree = _Rewriter(version, has_classic_division and "division" not in _futures(tree)).visit(tree)
    return compile(ast.fix_missing_locations(tree), filename, mode, dont_inherit=True), is_certain


def _futures(tree: ast.AST) -> set[str]:
    return {
        alias.name
        for node in ast.iter_child_nodes(tree)
        if isinstance(node, ast.ImportFrom) and node.module == "__future__"
        for alias in node.names
    }


def _reject_print_statements(tree: ast.AST, filename: str) -> None:
    """Reject Python 2 prints that Python 3 would parse, such as `print >>file, x`."""
    for statement in ast.walk(tree):
        if not isinstance(statement, ast.Expr):
            continue
        first, has_operator = statement.value, False
        while isinstance(
            first, ast.Tuple | ast.BinOp | ast.Subscript | ast.Attribute | ast.Call
        ) and (inner := next(ast.iter_child_nodes(first), None)):
            has_operator |= not isinstance(first, ast.Tuple | ast.Call)
            first = inner  # type: ignore[assignment]
        if has_operator and getattr(first, "id", None) == "print":
            place = filename, statement.lineno, statement.col_offset + 1, ast.unparse(statement)
            raise SyntaxError("this is Python 2's print statement", place)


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
    def __init__(self, version: int, has_classic_division: bool) -> None:
        self.is_old, self.has_classic_division = version == 2, has_classic_division

    def _operated(
        self, node: ast.AST, op: ast.AST, a: ast.expr, b: ast.expr, in_place: bool = False
    ) -> ast.expr:
        if self.has_classic_division and isinstance(op, ast.Div):
            return _call(node, "divide", a, b, ast.Constant(in_place))
        name = OPERATORS[type(op)]
        return _call(node, "operate", ast.Constant(name), a, b, ast.Constant(in_place))

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if type(node.op) not in OPERATORS:
            return node
        return self._operated(node, node.op, node.left, node.right)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        if len(node.ops) > 1 or type(node.ops[0]) not in OPERATORS:
            return node
        return self._operated(node, node.ops[0], node.left, node.comparators[0])

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST | list[ast.AST]:
        self.generic_visit(node)
        if type(node.op) not in OPERATORS:
            return node
        # The target is read and written, but its parts are computed once.
        target, statements = node.target, []
        for part, value in ast.iter_fields(target):
            if isinstance(value, ast.expr):
                statements.append(ast.Assign([ast.Name(f"__{part}__", ast.Store())], value))
                setattr(target, part, ast.Name(f"__{part}__", ast.Load()))
        old = type(target)(**{**dict(ast.iter_fields(target)), "ctx": ast.Load()})
        value = self._operated(node, node.op, old, node.value, in_place=True)
        return [ast.copy_location(x, node) for x in (*statements, ast.Assign([target], value))]

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        if not isinstance(node.slice, ast.Slice | ast.Tuple | ast.Constant):
            node.slice = _call(node, "index", node.slice)
        return node

    def visit_MatchValue(self, node: ast.MatchValue) -> ast.AST:
        return node  # a pattern may hold no call

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id not in ("eval", "exec", "compile") or not isinstance(node.ctx, ast.Load):
            return node
        return _call(node, "evaluator", node, ast.Constant(self.has_classic_division))

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        function = node.func
        if isinstance(function, ast.Attribute) and function.attr in _ARRAY_METHODS:
            node.func = _call(node, "array_method", function.value, ast.Constant(function.attr))
        if getattr(function, "id", getattr(function, "attr", None)) in _LOOPING:
            node.args = [x if isinstance(x, ast.Starred) else self._ordered(x) for x in node.args]
        name = getattr(function, "id", getattr(function, "attr", None))
        if self.is_old and name in ("str", "unicode", "format"):
            node.func = _call(node, "formatter", function)
        if self.is_old and name == "isinstance" and _names_only_long(node.args[1:]):
            node.func = _call(node, "long_test")
        if self.is_old and isinstance(function, ast.Attribute) and function.attr in _DICT_METHODS:
            node.func = _call(node, "method", function.value, ast.Constant(function.attr))
        return _call(node, "as_text", node) if self.is_old and name in ("encode", "read") else node

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        is_bytes = self.is_old and isinstance(node.value, bytes)
        return _call(node, "as_text", node) if is_bytes else node

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        self.generic_visit(node)
        own = {x.name for x in node.body if isinstance(x, ast.FunctionDef)}
        own |= {ast.unparse(x.targets[0]) for x in node.body if isinstance(x, ast.Assign)}
        for old, new in _OLD_METHODS if self.is_old else ():
            if old in own and new not in own:
                refusal = _call(node, "old_method", ast.Constant(old), ast.Constant(new))
                node.body.append(ast.Assign([ast.Name(new, ast.Store())], refusal))
        return node

    def _ordered(self, node: ast.expr) -> ast.expr:
        return _call(node, "in_order", node) if self.is_old else node

    def visit_For(self, node: ast.For | ast.comprehension) -> ast.AST:
        self.generic_visit(node)
        node.iter = self._ordered(node.iter)
        return node

    visit_comprehension = visit_For

    def visit_Starred(self, node: ast.Starred) -> ast.AST:
        self.generic_visit(node)
        node.value = self._ordered(node.value) if isinstance(node.ctx, ast.Load) else node.value
        return node

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        self.generic_visit(node)
        if all(isinstance(target, ast.Tuple | ast.List) for target in node.targets):
            node.value = self._ordered(node.value)
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        self.generic_visit(node)
        if self.is_old and node.name == "__nonzero__":
            node.name = "__bool__"
        return node


def _names_only_long(kinds: list[ast.expr]) -> bool:
    names = {getattr(x, "id", None) for kind in kinds for x in ast.walk(kind)}
    return "long" in names and "int" not in names


def _leak_variables(node: ast.AST, may_assign: bool = True) -> None:
    """Make a list comprehension assign to the enclosing scope's variables, as in Python 2."""
    if isinstance(node, ast.FunctionDef):
        may_assign = True
    elif isinstance(node, ast.ClassDef | ast.GeneratorExp | ast.SetComp | ast.DictComp):
        may_assign = False  # there, Python 3 rejects `:=` or gives it another scope
    for name, value in ast.iter_fields(node):
        is_iterable = isinstance(node, ast.comprehension) and name == "iter"
        for child in value if isinstance(value, list) else [value]:
            if isinstance(child, ast.AST):
                _leak_variables(child, may_assign and not is_iterable)
    if isinstance(node, ast.ListComp) and may_assign:
        for loop in node.generators:
            assignments: list[ast.expr] = []
            for target in ast.walk(loop.target):
                if isinstance(target, ast.Name) and isinstance(target.ctx, ast.Store):
                    outer, target.id = ast.Name(target.id, ast.Store()), f"__each_{target.id}__"
                    assignments.append(ast.NamedExpr(outer, ast.Name(target.id, ast.Load())))
            loop.ifs.insert(0, ast.List([*assignments, ast.Constant(True)], ast.Load()))


def _call(place: ast.AST, method: str, *arguments: ast.expr) -> ast.expr:
    function = ast.Attribute(ast.Name(RULES, ast.Load()), method, ast.Load())
    return ast.copy_location(ast.Call(function, list(arguments), []), place)
