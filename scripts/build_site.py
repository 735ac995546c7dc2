"""Build the manual into site/. A link or an anchor that leads nowhere fails the build.

The pages link to files outside docs/, as they may in the repository. So the site is built from a
copy of docs/ that has those files as pages too.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
LINK = re.compile(r"(?<=\]\()[^)#:\s]+(?=[)#])")


def place_of(file, root):
    """Return a file's path in the site's sources."""
    if file.is_relative_to(root / "docs"):
        return file.relative_to(root / "docs")
    if file == root / "README.md":
        return Path("index.md")
    place = file.relative_to(root)
    return place if file.suffix == ".md" else place.with_name(f"{place.name}.md")


def copy_page(file, root, sources):
    """Copy a page, and every file outside docs/ that it links to."""
    place = place_of(file, root)

    def link(match):
        target = (file.parent / match[0]).resolve()
        if not target.is_file():
            sys.exit(f"{file.relative_to(root)} links to {match[0]}, which is no file")
        if not (sources / place_of(target, root)).exists():
            copy_page(target, root, sources)
        return Path(os.path.relpath(place_of(target, root), place.parent)).as_posix()

    (sources / place).parent.mkdir(parents=True, exist_ok=True)
    (sources / place).touch()  # pages may link to each other
    text = file.read_text("utf-8")
    if file.suffix == ".md":
        text = LINK.sub(link, text)
    else:
        language = "python" if file.suffix == ".py" else "text"
        text = f"# `{file.relative_to(root).as_posix()}`\n\n````{language}\n{text}````\n"
    (sources / place).write_text("".join(map(with_plain_bars, text.splitlines(True))), "utf-8")


def with_plain_bars(line):
    """In a table, GitHub needs a backslash before a bar in code, and Zensical would show it."""
    if not line.startswith("|"):
        return line
    return re.sub(r"`[^`]*`", lambda code: code[0].replace(r"\|", "|"), line)


def build(root):
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        shutil.copytree(root / "docs", work / "docs")
        for page in sorted((root / "docs").rglob("*.md")):
            copy_page(page, root, work / "docs")
        shutil.copy(root / "zensical.toml", work)
        command = [sys.executable, "-m", "zensical", "build", "--strict"]
        if subprocess.run(command, cwd=work, check=False).returncode:
            sys.exit("the site was not built")
        shutil.rmtree(root / "site", ignore_errors=True)
        shutil.copytree(work / "site", root / "site")


if __name__ == "__main__":
    build(Path(sys.argv[1]).resolve() if sys.argv[1:] else ROOT)
