"""Print the reference of the commands, from the command's own parser."""

import argparse
import re
import textwrap
from pathlib import Path

from dragon_onnx.cli import build_parser
from dragon_onnx.core.options import Group
from dragon_onnx.pipeline.options import all_flags

DOCS = Path(__file__).parents[1] / "docs"
INTRODUCTION = """\
# Commands

<!-- `make docs` generates this page from the code. -->

`dragon-onnx COMMAND --help` prints the same flags, and `python -m dragon_onnx` is the same program.

Flags marked with `...` can be repeated. Write a negative value as `--mean=-1,0,1`. A flag of
another framework's, such as `--fork` for a Keras model, is a usage error, and so are two flags that
contradict each other. [Exit codes and errors](errors.md) says how a command can end.
"""


def linked(text):
    """A flag's help names a page by its file alone, or only a heading of convert.md."""

    def link(match):
        name = match[1] or "convert.md"
        pages = list(DOCS.glob(f"*/{name}"))
        if len(pages) != 1:
            raise SystemExit(f"a flag's help links to {name}, but {len(pages)} pages are called so")
        folder = pages[0].parent.name
        return f"]({name}" if folder == "reference" else f"](../{folder}/{name}"

    return re.sub(r"\]\((?:[^)#]*/)?([^)#/]*)", link, text)


def table(heads, rows):
    lines = [heads, ["---"] * len(heads), *rows]
    return "".join("| " + " | ".join(x.replace("|", r"\|") for x in row) + " |\n" for row in lines)


def own_row(action):
    words = [", ".join(action.option_strings), action.metavar]
    if isinstance(action, argparse._AppendAction):
        words.append("...")
    meaning = re.sub(r"--[a-z-]+", r"`\g<0>`", action.help)
    return [f"`{' '.join(filter(None, words))}`", meaning[0].upper() + meaning[1:]]


def shared_row(keyword, flag):
    words = filter(None, [flag.name, flag.form, "..." if flag.collects else None])
    if flag.name.startswith("--no-"):
        keyword += "=False"
    return [f"`{' '.join(words)}`", f"{linked(flag.help)}<br>In Python: `{keyword}`"]


def shared_tables():
    yield "### Flags\n"
    yield "In Python, these are keywords of [`dragon_onnx.convert`](api.md#convert).\n"
    for group in Group:
        rows = [shared_row(key, flag) for key, flag in all_flags().items() if flag.group is group]
        yield f"**{group.value}**\n"
        yield table(["Flag", "Meaning"], rows)


def shared_note(keywords):
    taken = [f"`{flag.name}`" for key, flag in all_flags().items() if key in keywords]
    left = [f"`{flag.name}`" for key, flag in all_flags().items() if key not in keywords]
    if len(taken) <= len(left):
        text = f"It also takes these [flags of `convert`](#flags): {', '.join(taken)}."
    else:
        text = f"It also takes the [flags of `convert`](#flags), except {', '.join(left)}."
    return textwrap.fill(text, 110, break_on_hyphens=False) + "\n"


def synopsis(name, actions):
    words = [f"dragon-onnx {name}"]
    for action in actions:
        if not action.option_strings:
            words.append(action.metavar if action.required else f"[{action.metavar}]")
        elif action.required:
            words.append(f"{action.option_strings[0]} {action.metavar}")
    return " ".join(words)


def is_shared(action):
    flag = all_flags().get(action.dest)
    return flag is not None and action.help == flag.plain_help.replace("%", "%%")


def section(name, parser, everywhere):
    shared = {x.dest for x in parser._actions if is_shared(x)}
    own = [x for x in parser._actions if x.dest not in everywhere and not is_shared(x)]
    yield f"## `{name}`\n"
    yield re.sub(r"--[a-z-]+", r"`\g<0>`", parser.description) + "\n"
    yield f"```text\n{synopsis(name, own)} [FLAGS]\n```\n"
    yield table(["Argument", "Meaning"], map(own_row, own))
    if shared and name != "convert":
        yield shared_note(shared)
    yield "Examples:\n"
    yield f"```text\n{textwrap.dedent(parser.epilog.partition(':')[2]).strip()}\n```\n"
    if name == "convert":
        yield from shared_tables()


def page():
    [commands] = [x for x in build_parser()._actions if isinstance(x, argparse._SubParsersAction)]
    parsers = commands.choices
    everywhere = set.intersection(*({x.dest for x in p._actions} for p in parsers.values()))
    reporting = [x for x in parsers["convert"]._actions if x.dest in everywhere - {"help"}]
    parts = [INTRODUCTION, table(["Every command takes", "Meaning"], map(own_row, reporting))]
    for name, parser in parsers.items():
        parts += section(name, parser, everywhere)
    return "\n".join(parts)


if __name__ == "__main__":
    print(page(), end="")
