"""Pin what programs rely on. After an addition, rewrite the pinned file with:

python -m tests.project.test_public_surface > tests/project/public_surface.txt
"""

import argparse
import dataclasses
import inspect
from pathlib import Path

import pytest

import dragon_onnx
from dragon_onnx import cli

MODULES = (dragon_onnx, dragon_onnx.opencv, dragon_onnx.plugins, dragon_onnx.workspace)
PUBLIC = {f"{m.__name__}.{name}": getattr(m, name) for m in MODULES for name in m.__all__}


def signature_of(function):
    signature = inspect.signature(function)
    parameters = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    return inspect.Signature(parameters)


def describe(name, value):
    if inspect.ismodule(value):
        yield name
    elif not inspect.isclass(value):
        yield f"{name}{signature_of(value)}"
    elif issubclass(value, Exception):
        yield f"{name} is {', '.join(base.__name__ for base in value.__bases__)}"
    else:
        fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
        # A result's fields are also its JSON keys.
        yield from (f"{name}.{field.name}" for field in fields)
        if not fields:
            yield f"{name}{signature_of(value)}"
        for member in sorted(vars(value).keys() - {field.name for field in fields}):
            if not member.startswith("_") or member == "__call__":
                inner = getattr(value, member)
                yield f"{name}.{member}{signature_of(inner) if callable(inner) else ''}"


def surface():
    for name, value in PUBLIC.items():
        yield from describe(name, value)
    [commands] = [
        x for x in cli.build_parser()._actions if isinstance(x, argparse._SubParsersAction)
    ]
    for command, parser in commands.choices.items():
        for action in sorted(parser._actions, key=lambda action: action.option_strings):
            words = " ".join(action.option_strings) or action.metavar
            yield f"dragon-onnx {command} {words}{' (required)' * action.required}"
    for status in ("FAILED", "USAGE", "REFUSED", "UNVERIFIED", "INTERNAL", "INTERRUPTED"):
        yield f"exit status {getattr(cli, status)}: {status.lower()}"


def test_the_surface_is_the_pinned_one():
    pinned = Path(__file__).with_name("public_surface.txt").read_text("utf-8")
    assert list(surface()) == pinned.splitlines()


@pytest.mark.parametrize("name", PUBLIC)
def test_each_name_has_a_docstring(name):
    value = PUBLIC[name]
    assert value.__doc__
    assert not value.__doc__.startswith(f"{value.__name__}(")  # what a dataclass makes up
    for field in dataclasses.fields(value) if dataclasses.is_dataclass(value) else ():
        assert f" {field.name}: " in value.__doc__, "describe it under `Attributes:`"


if __name__ == "__main__":
    print(*surface(), sep="\n")
