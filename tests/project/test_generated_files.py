"""What a make target generates is up to date."""

import subprocess
import sys

import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorSet

from tests.support.models import ROOT


def test_the_table_of_layers():
    script = ROOT / "scripts" / "list_layers.py"
    page = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert page.stdout == (ROOT / "docs" / "layers.md").read_text("utf-8"), "run `make docs`"


def test_the_shipped_schemas(tmp_path):
    pytest.importorskip("grpc_tools", reason="protoc comes with the `dev` extra")
    fresh, shipped = (
        tmp_path / "fresh",
        ROOT / "dragon_onnx" / "formats" / "schemas" / "messages.binpb",
    )
    sources = sorted(f"proto/{path.name}" for path in ROOT.glob("proto/*.proto"))
    flags = ["-Idragon_onnx=proto", f"--descriptor_set_out={fresh}"]
    subprocess.run(
        [sys.executable, "-m", "grpc_tools.protoc", *flags, *sources], cwd=ROOT, check=True
    )
    new, old = (FileDescriptorSet.FromString(path.read_bytes()) for path in (fresh, shipped))
    assert new == old, "run `make schemas`"
