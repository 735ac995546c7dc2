"""Keep this machine's folders out of the messages in a report, which is made to be passed on."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path

_SEPARATOR = re.compile(r"[/\\]+" if os.name == "nt" else "/+")


def without_folders(text: str, root: Path | None) -> str:
    """Make each absolute path relative to the current folder or to `root`, or else a bare name."""
    bases = [x for base in (Path(), root) if base for x in (base.absolute(), base.resolve())]
    bases = [x for x in bases if x != x.parent]
    anchors = "".join(f"|{re.escape(x.anchor)}" for x in bases if x.drive)  # of network shares
    starts = re.compile(rf"(?<![\w./\\~-])(?:/(?![/\\])|[A-Za-z]:[/\\]+{anchors})")
    position = 0
    while start := starts.search(text, position):
        # A name may hold spaces, so only the disk can tell how far a path goes.
        end = start.start()
        for separator in _SEPARATOR.finditer(text, start.end()):
            if not _is_folder(text[start.start() : separator.end()]):
                break
            end = separator.end()
        short = _shortened(Path(text[start.start() : end]), bases) if end > start.start() else ""
        text = text[: start.start()] + short + text[end:]
        position = start.start() + len(short) + 1
    return text


def _is_folder(name: str) -> bool:
    with suppress(OSError):
        return Path(name).is_dir()
    return False


def _shortened(folder: Path, bases: list[Path]) -> str:
    for base in bases:
        with suppress(ValueError):
            return "".join(f"{part}/" for part in folder.relative_to(base).parts)
    return ""
