"""Imports point down the table in docs/architecture.md."""

import ast
import re

import pytest

from tests.support.models import ROOT

PACKAGE = ROOT / "dragon_onnx"
SECTION = (ROOT / "docs" / "architecture.md").read_text("utf-8").partition("## Packages")[2]
ROWS = [re.findall(r"`(\w+)`", row) for row in re.findall(r"^\| (`.*?) \|", SECTION, re.M)]
DEPTH = {name: depth for depth, row in enumerate(ROWS) for name in row}
PARTS = sorted(
    path.stem
    for path in PACKAGE.iterdir()
    if path.stem.isidentifier() and path.stem[0] != "_" and path.suffix != ".typed"
)


def imported_by(part):
    """Yield every dotted name that it imports when it runs."""
    for path in (*PACKAGE.glob(f"{part}.py"), *PACKAGE.glob(f"{part}/**/*.py")):
        tree = ast.parse(path.read_bytes())
        tree.body = [x for x in tree.body if not ast.unparse(x).startswith("if TYPE_CHECKING")]
        for node in ast.walk(tree):
            if isinstance(node, ast.Import | ast.ImportFrom):
                start = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from (start + alias.name for alias in node.names)


@pytest.mark.parametrize("part", PARTS)
def test_imports_point_down(part):
    own = {name.split(".")[1] for name in imported_by(part) if name.startswith("dragon_onnx.")}
    assert part in DEPTH
    assert [x for x in own - {part, "__version__"} if DEPTH[x] <= DEPTH[part]] == []


def test_frontends_know_nothing_of_onnx():
    names = list(imported_by("frontends"))
    assert "numpy" in names
    assert [x for x in names if re.match(r"onnx\b|dragon_onnx\.export", x)] == []
