"""An installed package has no manual, so nothing that it prints may send the user to one."""

import ast
import re

import pytest

from dragon_onnx import cli
from tests.support.models import ROOT

CITATION = re.compile(r"\bdocs/|\w\.md\b")
FLAGS = "options.py"  # a flag's help holds links for the manual, which --help leaves out


def citations(source, has_links=False):
    strings = [x.value for x in ast.walk(ast.parse(source)) if isinstance(x, ast.Constant)]
    texts = [x for x in strings if isinstance(x, str)]
    if has_links:
        texts = [re.sub(r"\]\([^)]*\)", "", text) for text in texts]
    return list(filter(CITATION.search, texts))


@pytest.mark.parametrize(
    "source", ['x = "see docs/" + y', 'x = f"{y}: see a" ".md"', '"""See [this](keras.md)."""']
)
def test_a_citation_is_noticed(source):
    assert citations(source)


def test_no_message_or_docstring_cites_a_page():
    files = list((ROOT / "dragon_onnx").rglob("*.py"))
    found = {x: citations(x.read_text("utf-8"), x.name == FLAGS) for x in files}
    assert len(files) > 100
    assert not {path: texts for path, texts in found.items() if texts}


@pytest.mark.parametrize("module", cli.SUBCOMMANDS, ids=lambda module: module.__name__)
def test_no_help_cites_a_page(module, capsys):
    with pytest.raises(SystemExit):
        cli.main([module.__name__.rpartition(".")[2].replace("_", "-"), "--help"])
    text = capsys.readouterr().out
    assert "examples:" in text
    assert not CITATION.search(text)
    assert "](" not in text
