"""Get the definitions from a training script, which fails where it loads data or builds a model.

After that place, only imports, definitions and statements that call nothing are run. Whatever the
other statements could have changed is removed, so that code which needs it fails.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from types import FunctionType, ModuleType
from typing import Any

_DEFINITIONS = (ast.FunctionDef, ast.ClassDef)
_UNCHANGING = (ModuleType, FunctionType, type, int, float, str, bytes, tuple, type(None))


def run_the_rest(
    source: str, failed_line: int, names: dict[str, Any], run: Callable[[str], None]
) -> set[str]:
    """Return the names that are lost. `run` is given each statement, on its own line."""
    body, lost = ast.parse(source).body, set()
    lines = source.split("\n")
    futures = "; ".join(
        ast.unparse(x) for x in body if isinstance(x, ast.ImportFrom) and x.module == "__future__"
    )
    for statement in body:
        first = min(x.lineno for x in (statement, *getattr(statement, "decorator_list", ())))
        if (statement.end_lineno or first) < failed_line:
            continue
        if first > failed_line and _only_defines(statement):
            text = "\n".join(lines[first - 1 : statement.end_lineno])
            text = text if isinstance(statement, _DEFINITIONS) else ast.unparse(statement)
            try:
                run(futures + "\n" * (first - 1) + text)
                continue
            except Exception:  # it needs what is lost
                pass
        if not _is_for_main(statement):
            for name in set(_changed_by(statement, body, names)):
                names.pop(name, None)
                lost.add(name)
    return lost - names.keys()


def _only_defines(statement: ast.stmt) -> bool:
    calls = [ast.unparse(x.func) for x in ast.walk(statement) if isinstance(x, ast.Call)]
    is_registration = isinstance(statement, ast.Expr | ast.Assign) and any(
        name.endswith("get_custom_objects") for name in calls
    )
    is_loop = any(isinstance(x, ast.While) for x in ast.walk(statement))
    return isinstance(statement, _DEFINITIONS) or is_registration or not (calls or is_loop)


def _is_for_main(statement: ast.stmt) -> bool:
    is_guard = isinstance(statement, ast.If) and not statement.orelse
    return is_guard and ast.unparse(statement.test) == "__name__ == '__main__'"  # type: ignore[attr-defined]


def _changed_by(statement: ast.stmt, body: list[ast.stmt], names: dict[str, Any]) -> Iterator[str]:
    """Yield the names that a statement could change, also through the script's functions."""
    if isinstance(statement, _DEFINITIONS):
        yield statement.name
        return
    for node in ast.walk(statement):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            yield node.id
        elif isinstance(node, _DEFINITIONS):
            yield node.name
        elif isinstance(node, ast.alias):
            yield node.asname or node.name.partition(".")[0]
    definitions = {x.name: x for x in body if isinstance(x, _DEFINITIONS)}
    reached: list[ast.stmt] = [statement]
    for part in reached:
        for node in ast.walk(part):
            if isinstance(node, ast.Global):
                yield from node.names
            elif isinstance(node, ast.Attribute) and not isinstance(node.ctx, ast.Load):
                if isinstance(node.value, ast.Name) and node.value.id in names:
                    yield node.value.id
            elif isinstance(node, ast.Name):
                reached += [definitions.pop(node.id)] if node.id in definitions else []
                is_read_by_a_layer = isinstance(part, ast.ClassDef)
                if not (is_read_by_a_layer or isinstance(names.get(node.id), _UNCHANGING)):
                    yield node.id
