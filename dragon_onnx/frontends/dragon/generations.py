"""Tell the two generations apart in a text graph, where they share most field names."""

from __future__ import annotations

from dragon_onnx.core.errors import ModelError
from dragon_onnx.formats.textproto import Entry, to_plain
from dragon_onnx.frontends.dragon import v030, v2019  # noqa: F401  (they fill the tables)
from dragon_onnx.frontends.dragon.options import DRAGON_030, DRAGON_2019
from dragon_onnx.frontends.dragon.steps import ALWAYS_INERT
from dragon_onnx.frontends.dragon.table import DragonTable, dragon030, dragon2019

TABLES = {DRAGON_2019: dragon2019, DRAGON_030: dragon030}


def generations_of(entries: list[Entry], title: str) -> list[str]:
    """Return the generation that wrote a graph; or both, the likelier first, if it fits both."""
    top = [entry.name for entry in entries]
    ops = [entry.value for entry in entries if entry.name == "op" and isinstance(entry.value, list)]
    if "target" in top:
        raise ModelError(f"{title} is a graph of Dragon 2018, which is not supported")
    described = [_describe(op) for op in ops]
    text = " ".join(str(to_plain(e.value)) for op in ops for e in op if e.name == "arg")
    settings = {name for name, _ in _arguments(entries)}
    if (
        {"graph_type", "gradient", "updater"} & set(top)
        or "optimization_level" in settings
        or "${ANCHOR}" in text
        or any(entry.name == "uid" for op in ops for entry in op)
    ):
        return [DRAGON_2019]
    if "type" in top or "optimization" in settings or "$NAME" in text or "'cache_key'" in text:
        return [DRAGON_030]
    old, new = ([_fits(table, *op) for op in described] for table in TABLES.values())
    if old != new:
        return [DRAGON_2019 if sum(old) >= sum(new) else DRAGON_030]
    # Only 0.3.0 prints the graph's name after its operators.
    is_name_last = "name" in top and "op" in top[: top.index("name")]
    return [DRAGON_030, DRAGON_2019] if is_name_last else [DRAGON_2019, DRAGON_030]


def _arguments(entries: list[Entry]) -> list[tuple[str, set[str]]]:
    """Return each argument's name and the fields that hold its value."""
    plain = (to_plain(entry.value) for entry in entries if entry.name == "arg")
    return [(str(a.get("name")), set(a) - {"name"}) for a in plain if isinstance(a, dict)]


def _describe(op: list[Entry]) -> tuple[str, dict[str, set[str]], int]:
    kind = next((str(to_plain(entry.value)) for entry in op if entry.name == "type"), "")
    return kind, dict(_arguments(op)), sum(entry.name == "input" for entry in op)


def _fits(table: DragonTable, kind: str, arguments: dict[str, set[str]], inputs: int) -> bool:
    handler = table.get(kind)
    if handler is None:
        return False
    is_old = table is dragon2019
    if kind in ("Pow", "Assign") and (inputs == 1) != is_old:
        return False
    if kind == "Cast" and inputs == 0 and not is_old:
        return False
    for name, fields in arguments.items():
        base = name.removesuffix("_desc")
        if base not in handler.arguments.keys() | handler.inert | ALWAYS_INERT:
            return False
        wanted = handler.arguments.get(base, ("",))[0]
        if base != name and wanted == "Ints" and ("strings" in fields) != is_old:
            return False
        if base == name and {"int": "f", "float": "i"}.get(wanted) in fields:
            return False
    return True
