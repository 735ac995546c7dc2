from typing import NamedTuple

import pytest

from dragon_onnx.cli import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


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
