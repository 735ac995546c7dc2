"""architecture.md is true: its names exist, and imports point down its table of packages."""

import ast
import re
import subprocess
import sys
from graphlib import TopologicalSorter

import pytest

from tests.support.models import DEPLOY, ROOT, WEIGHTS

PACKAGE = ROOT / "dragon_onnx"
SECTION = (ROOT / "docs/internals/architecture.md").read_text("utf-8").partition("## Packages")[2]
ROWS = [
    re.findall(r"`(\w+)`", row)
    for row in re.findall(r"^\| (`.*?) \|", SECTION.partition("\n## ")[0], re.M)
]
DEPTH = {name: depth for depth, row in enumerate(ROWS) for name in row}
MODULES = {
    tuple(x for x in path.relative_to(PACKAGE).with_suffix("").parts if x != "__init__"): path
    for path in sorted(PACKAGE.rglob("*.py"))
}
del MODULES[()], MODULES["__main__",]  # the first only names the public modules


def names_imported(path, for_types=True):
    """Yield every dotted name, wherever in the file it is imported."""
    tree = ast.parse(path.read_bytes())
    tree.body = [
        x for x in tree.body if for_types or not ast.unparse(x).startswith("if TYPE_CHECK")
    ]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), "a relative import would escape these tests"
            start = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from (start + alias.name for alias in node.names)


def imports(for_types=True):
    """Yield pairs of our modules, as tuples of names."""
    for module, path in MODULES.items():
        for top, *parts in (name.split(".") for name in names_imported(path, for_types)):
            found = [x for x in (tuple(parts), tuple(parts[:-1])) if x in MODULES]
            if top == "dragon_onnx" and found:
                yield module, found[0]


IMPORTS = list(imports())


def require_no_cycle(pairs):
    graph = TopologicalSorter()
    for importer, imported in pairs:
        graph.add(importer, imported)
    assert list(graph.static_order())


@pytest.mark.parametrize("part", sorted({module[0] for module in MODULES}))
def test_imports_point_down(part):
    others = {b[0] for a, b in IMPORTS if a[0] == part} - {part}
    assert part in DEPTH
    assert [other for other in others if DEPTH[other] <= DEPTH[part]] == []


def test_no_modules_import_each_other_when_they_run():
    require_no_cycle(imports(for_types=False))


def test_no_packages_side_by_side_import_each_other_even_for_types():
    def siblings(a, b):
        shared = next((i for i, pair in enumerate(zip(a, b)) if pair[0] != pair[1]), 0)
        return a[: shared + 1], b[: shared + 1]

    pairs = [siblings(a, b) for a, b in IMPORTS]
    require_no_cycle(
        (a, b) for a, b in pairs if a != b and MODULES[a].stem == MODULES[b].stem == "__init__"
    )


@pytest.mark.parametrize(
    ("part", "unknown"),
    [
        ("frontends", r"onnx\b|dragon_onnx\.(export|ops\.builder|tracing)"),
        ("pipeline", r"keras|dragon\b|onnxruntime"),
    ],
)
def test_what_a_part_must_not_know(part, unknown):
    names = [
        x for module, path in MODULES.items() if module[0] == part for x in names_imported(path)
    ]
    assert "numpy" in names
    assert [name for name in names if re.match(unknown, name)] == []


FRAMEWORKS = re.compile(
    r"caffe|keras|darknet|tensorflow|theano|dragon(?![-_]onnx)|(proto|meta)txt|saved_?model"
    r"|graph_?def|\bsolver",
    re.IGNORECASE,
)


@pytest.mark.parametrize("part", ["pipeline", "precision", "tools/batch", "tools/report"])
def test_only_a_frontend_names_its_framework(part):
    paths = [x for x in (PACKAGE / part).rglob("*") if x.suffix in (".py", ".html", ".css")]
    assert paths
    lines = [(x.name, line) for x in paths for line in x.read_text("utf-8").splitlines()]
    assert [(name, line) for name, line in lines if FRAMEWORKS.search(line)] == []


def test_converting_a_caffe_model_imports_no_other_handlers_and_no_quantiser():
    code = (
        "import sys, dragon_onnx; dragon_onnx.convert(*sys.argv[1:], verify=False);"
        "print(*sys.modules)"
    )
    command = [sys.executable, "-c", code, DEPLOY, WEIGHTS]
    loaded = subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()
    prefix = "dragon_onnx.frontends.keras."
    parts = {name.removeprefix(prefix) for name in loaded if name.startswith(prefix)}
    assert "frontend" in parts
    assert parts.isdisjoint({"table", "layer", "layers", "functions", "lambdas", "custom"})
    others = ("frontends.darknet.layers", "frontends.dragon.v030", "precision.search")
    assert {f"dragon_onnx.{name}" for name in others}.isdisjoint(loaded)


def cited_in_the_architecture():
    text = (ROOT / "docs/internals/architecture.md").read_text("utf-8")
    return set(re.findall(r"`([^`\s]+)`", re.sub(r"```.*?```", "", text, flags=re.DOTALL)))


def test_the_paths_that_the_architecture_cites_exist():
    paths = [x for x in cited_in_the_architecture() if "/" in x or x.endswith(".py")]
    assert len(paths) > 20
    homes = [ROOT, PACKAGE, PACKAGE / "frontends" / "caffe"]  # the last for any frontend's files
    assert [x for x in paths if not any((home / x).exists() for home in homes)] == []


def test_the_names_that_the_architecture_cites_exist():
    defined = {part for module in MODULES for part in module}
    for path in MODULES.values():
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.FunctionDef | ast.ClassDef):
                defined.add(node.name)
            elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                defined.add(node.id)
    dotted = [x for x in cited_in_the_architecture() if re.fullmatch(r"@?[\w.]+(?<!\.py)", x)]
    names = {name for x in dotted for name in x.lstrip("@").split(".")}
    assert len(names) > 40
    assert names - defined == set()
