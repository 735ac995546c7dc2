"""Find the real frameworks, which scripts/install_frameworks.sh installs."""

import os
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.support.models import ROOT

FOLDER = Path(os.environ.get("DRAGON_ONNX_FRAMEWORKS", ROOT / ".frameworks"))
CAFFE, CAFFE_PYTHON = FOLDER / "caffe", FOLDER / "caffe-python"

posix_only = pytest.mark.skipif(os.name != "posix", reason="Windows has no such thing")
needs_caffe = pytest.mark.skipif(
    os.name != "posix" or not CAFFE_PYTHON.exists(),
    reason="real Caffe is absent: see scripts/install_frameworks.sh",
)
needs_dragon = pytest.mark.skipif(
    find_spec("dragon") is None,
    reason="real Dragon is not in this environment: see scripts/install_frameworks.sh",
)
