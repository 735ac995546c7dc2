import re
import signal
from typing import NamedTuple

import pytest

from dragon_onnx import InternalError
from dragon_onnx.cli import main

# By their paths under tests/. Under Wine a process takes many seconds to start, so only some tests
# of folders run there.
WINDOWS = (
    r"tools/(?!.*(convert_all|report))|"
    r"cli/|formats/test_(file_h|saved|hostile)|training/|usercode/|stored_files"
)


def pytest_configure():
    # A run that a shell started with `&` ignores Ctrl-C, and so would every process of a test.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(items):
    for item in items:
        if re.search(WINDOWS, item.nodeid.partition("::")[0]):
            item.add_marker("windows")


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(autouse=True)
def internal_errors(monkeypatch):
    """Any test that meets one fails, even if it was caught. A test that wants one pops it."""
    met, make = [], InternalError.__init__

    def record(self, message, *rest, **keywords):
        met.append(message)
        make(self, message, *rest, **keywords)

    monkeypatch.setattr(InternalError, "__init__", record)
    yield met
    assert met == []


@pytest.fixture
def command(capsys):
    """Run `dragon-onnx` in this process."""

    def run(*words):
        try:
            status = main([str(word) for word in words if word is not None])
        except SystemExit as stop:
            status = stop.code
        return Outcome(status, *capsys.readouterr())

    return run
