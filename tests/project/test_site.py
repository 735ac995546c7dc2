"""The site builds, stands alone, and does not build with a broken link."""

import re
import shutil
import subprocess
import sys
from importlib.util import find_spec

import pytest

from tests.support.models import ROOT

needs_zensical = pytest.mark.skipif(not find_spec("zensical"), reason="needs the `site` extra")
pytestmark = pytest.mark.slow


def build(root):
    command = [sys.executable, ROOT / "scripts" / "build_site.py", root]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=False)


def test_every_page_is_in_the_navigation_and_on_the_home_page():
    pages = {x.relative_to(ROOT / "docs").as_posix() for x in ROOT.glob("docs/*/*.md")}
    for name in ("zensical.toml", "docs/index.md"):
        assert set(re.findall(r"\w+/[\w-]+\.md", (ROOT / name).read_text("utf-8"))) == pages, name


@needs_zensical
def test_the_site_has_a_search_and_names_nothing_on_other_hosts_to_load(tmp_path):
    for name in ("docs", "examples"):
        shutil.copytree(ROOT / name, tmp_path / name)
    for file in (*ROOT.glob("*.md"), ROOT / "zensical.toml"):
        shutil.copy(file, tmp_path)
    built = build(tmp_path)
    assert built.returncode == 0, built.stdout + built.stderr
    assert "keep_top_k" in (tmp_path / "site" / "search.json").read_text("utf-8")
    pages = list((tmp_path / "site").rglob("*.html"))
    assert len(pages) > len(list(ROOT.glob("docs/*/*.md")))
    for page in pages:
        loaded = re.findall(r'<(?!a )[^>]*\b(?:src|href)="([^"]*)', page.read_text("utf-8"))
        assert loaded
        assert not [address for address in loaded if "//" in address], page.name


@needs_zensical
@pytest.mark.parametrize(
    ("link", "fault"),
    [
        ("../NOTES.md#notes", None),
        ("lost.md", "lost.md"),
        ("lost.png", "lost.png"),
        ("#lost", "anchor"),
        ("../NOTES.md#lost", "anchor"),
    ],
)
def test_only_a_broken_link_fails_the_build(link, fault, tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs" / "index.md").write_text(f"# Home\n\nSee [this]({link}).\n")
    (tmp_path / "NOTES.md").write_text("# Notes\n")
    settings = (ROOT / "zensical.toml").read_text("utf-8")
    (tmp_path / "zensical.toml").write_text(re.sub(r"(?ms)^nav = \[.*?^\]", "", settings))
    built = build(tmp_path)
    assert (built.returncode == 0) == (tmp_path / "site").exists() == (fault is None)
    assert fault is None or fault in built.stdout + built.stderr
