"""Find the real frameworks, which scripts/install_frameworks.sh installs."""

import os
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.support.models import ROOT

FOLDER = Path(os.environ.get("DRAGON_ONNX_FRAMEWORKS", ROOT / ".frameworks"))


def python_of(framework):
    return FOLDER / f"{framework}-python"


def needs(framework):
    return pytest.mark.skipif(
        os.name != "posix" or not python_of(framework).exists(),
        reason=f"{python_of(framework).name} is absent: see scripts/install_frameworks.sh",
    )


CAFFE, CAFFE_PYTHON = FOLDER / "caffe", python_of("caffe")

posix_only = pytest.mark.skipif(os.name != "posix", reason="Windows has no such thing")
needs_caffe = needs("caffe")
needs_dragon = pytest.mark.skipif(
    find_spec("dragon") is None,
    reason="real Dragon is not in this environment: see scripts/install_frameworks.sh",
)
