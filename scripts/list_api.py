"""Print the reference of the Python API, from the signatures and docstrings of the public names."""

import inspect
import re
import textwrap
from dataclasses import fields, is_dataclass

import dragon_onnx

INTRODUCTION = """\
# Python API

<!-- `make docs` generates this page from the code. -->

These names of `dragon_onnx` and its three modules are public; everything else is private.
[Using the library](../guides/library.md) has examples. A result's fields are also the keys that
`--json` prints.
"""
HEADS = {
    "Args:": ["Argument", "Meaning"],
    "Raises:": ["Raises", "If"],
    "Attributes:": ["Field", "Meaning", "Type"],
}
NOT_CALLED = ("DragonFrontend", "plugins.GraphBuilder", "plugins.Plugin")  # by a user
TASKS = {  # a name that is not listed here appears under the last heading
    "Converting": "convert keras_graph_to_onnx_graph convert_all",
    "Inspecting, checking and cutting": "inspect_model supported_layers verify_onnx extract_onnx "
    "upgrade_onnx",
    "Training and net surgery": "watch SnapshotHook Net",
    "Dragon": "export_module save_traced graph_def_to_onnx_graph graph_def_to_onnx_model "
    "DragonFrontend export_from_graph_def export_from_graph_text make_value_info load_graph_def "
    "surgery_on_graph_def native_run_graph get_nodes_def",
    "Errors": "Error UsageError ModelError VerificationError OutputError InternalError Problem",
    "Results": "Conversion",
}


def table(heads, rows):
    lines = [heads, ["---"] * len(heads), *rows]
    return "".join("| " + " | ".join(x.replace("|", r"\|") for x in row) + " |\n" for row in lines)


def prose(value):
    """Turn a docstring into Markdown: its lists of arguments and the like become tables."""
    # A blank line inside an indented example does not end it.
    text = re.sub(r"(?m)^(    .*\n)\n(?=    )", r"\1    \n", inspect.getdoc(value))
    for paragraph in text.split("\n\n"):
        title, _, rest = paragraph.partition("\n")
        if title in HEADS:
            found = re.findall(r"^(\S+): (.*(?:\n .*)*)", textwrap.dedent(rest), re.M)
            items = {name: " ".join(meaning.split()) for name, meaning in found}
            rows = [(f"`{name}`", meaning) for name, meaning in items.items()]
            if title == "Attributes:":
                rows = [
                    (f"`{x.name}`", items.get(x.name, ""), f"`{x.type}`") for x in fields(value)
                ]
            yield table(HEADS[title], rows)
        elif paragraph.startswith("    "):
            yield f"```py\n{textwrap.dedent(paragraph)}\n```\n"
        else:
            yield paragraph + "\n"


def signature(name, function):
    """Annotations are source text here, so the page is the same under every Python."""
    found = inspect.signature(function)
    words, has_star = [], False
    for parameter in found.parameters.values():
        if parameter.name == "self":
            continue
        if parameter.kind is parameter.KEYWORD_ONLY and not has_star:
            words.append("*")
        has_star |= parameter.kind in (parameter.KEYWORD_ONLY, parameter.VAR_POSITIONAL)
        stars = {parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**"}.get(parameter.kind, "")
        word = stars + parameter.name
        if parameter.annotation is not parameter.empty and not stars:
            word += f": {parameter.annotation}"
        if parameter.default is not parameter.empty:
            word += f" = {parameter.default!r}".replace("'", '"')
        words.append(word)
    result = ""
    if found.return_annotation is not found.empty and not inspect.isclass(function):
        result = f" -> {found.return_annotation}"
    text = f"{name}({', '.join(words)}){result}"
    if len(text) > 80:
        text = "\n".join([f"{name}(", *(f"    {word}," for word in words), f"){result}"])
    return f"```py\n{text}\n```\n"


def members(name, cls):
    """Methods with a docstring get an entry each, and the others are only named."""
    others = []
    for key in vars(cls):
        value = getattr(cls, key, None)
        is_public = not key.startswith("_") or key == "__call__"
        if not is_public or not (inspect.isroutine(value) or isinstance(value, property)):
            continue
        if not value.__doc__:
            others.append(f"`{key}`")
        elif isinstance(value, property) or key == "as_dict":
            call = key if isinstance(value, property) else f"{key}()"
            yield f"**`{call}`**: {inspect.getdoc(value)}\n"
        else:
            yield signature(f"{name.rpartition('.')[2]}.{key}", value)
            if key in dragon_onnx.__all__:
                yield f"The same as the function [`{key}`](#{key.lower()}).\n"
            else:
                yield from prose(value)
    if others:
        yield f"It also has {', '.join(others)}.\n"


def entry(name, value):
    yield f"### `{name}`\n"
    is_error = inspect.isclass(value) and issubclass(value, Exception)
    if not is_error and not is_dataclass(value) and name not in NOT_CALLED:
        yield signature(name, value)
    yield from prose(value)
    if is_error:
        yield f"It derives from {' and '.join(f'`{x.__name__}`' for x in value.__bases__)}.\n"
    if inspect.isclass(value):
        yield from members(name, value)


def page():
    public = {name: getattr(dragon_onnx, name) for name in dragon_onnx.__all__}
    modules = {name: value for name, value in public.items() if inspect.ismodule(value)}
    tasks = {title: names.split() for title, names in TASKS.items()}
    listed = {name for names in tasks.values() for name in names} | modules.keys()
    tasks["Results"] += [name for name in public if name not in listed]
    parts = [INTRODUCTION]
    for title, names in tasks.items():
        parts.append(f"## {title}\n")
        for name in names:
            parts += entry(name, public[name])
    for prefix, module in modules.items():
        parts += [f"## The module `{prefix}`\n", *prose(module)]
        for name in module.__all__:
            parts += entry(f"{prefix}.{name}", getattr(module, name))
    return "\n".join(parts)


if __name__ == "__main__":
    print(page(), end="")
