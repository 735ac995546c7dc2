"""Verified exports in the user's cache folder. Any failure there only costs a conversion."""

from __future__ import annotations

import json
import logging
import os
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from platformdirs import user_cache_path

from dragon_onnx.formats import files

VARIABLE = "DRAGON_ONNX_CACHE"

logger = logging.getLogger(__name__)


class Entry(NamedTuple):
    """An ONNX model, which may be empty, and facts about it that JSON can hold."""

    facts: Any
    model: bytes = b""

    def checksum(self) -> int:
        return zlib.crc32(self.model, zlib.crc32(json.dumps(self.facts).encode()))


def folder() -> Path:
    return Path(os.environ.get(VARIABLE) or user_cache_path("dragon-onnx", appauthor=False))


def load(key: str) -> Entry | None:
    """Return the entry, unless it is absent, damaged, or halfway replaced."""
    with suppress(OSError, ValueError, LookupError, TypeError, RuntimeError):
        record = json.loads((folder() / f"{key}.json").read_bytes())
        model = (folder() / f"{key}.onnx").read_bytes() if record["has_model"] else b""
        entry = Entry(record["facts"], model)
        if (record["key"], record["checksum"]) == (key, entry.checksum()):
            return entry
    return None


def store(key: str, entry: Entry) -> None:
    """Each file is renamed into place, so processes need no lock that a killed one could leave."""
    record = {"key": key, "checksum": entry.checksum(), "has_model": bool(entry.model)}
    contents = {"onnx": entry.model, "json": json.dumps(record | {"facts": entry.facts}).encode()}
    try:
        folder().mkdir(0o700, parents=True, exist_ok=True)  # the weights may be private
        for suffix in filter(contents.get, contents):
            with files.replacing(folder() / f"{key}.{suffix}") as scratch:
                scratch.write_bytes(contents[suffix])
    except (OSError, RuntimeError) as error:  # the second if the user has no home
        logger.info("the export is not cached: %s", error)
