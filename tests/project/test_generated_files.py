"""What a make target generates is up to date."""

import runpy
import subprocess
import sys

import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorSet

from tests.support.models import ROOT


def test_the_table_of_layers():
    script = ROOT / "scripts" / "list_layers.py"
    page = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert page.stdout == (ROOT / "docs/reference/layers.md").read_text("utf-8"), "run `make docs`"


def test_the_tables_of_flags():
    script = runpy.run_path(str(ROOT / "scripts" / "list_flags.py"))
    assert script["page"]() == script["PAGE"].read_text("utf-8"), "run `make docs`"


def test_the_shipped_schemas(tmp_path):
    pytest.importorskip("grpc_tools", reason="protoc comes with the `dev` extra")
    subprocess.run([sys.executable, ROOT / "scripts" / "compile_schemas.py", tmp_path], check=True)
    new, old = (
        {x.name: FileDescriptorSet.FromString(x.read_bytes()) for x in folder.rglob("*.binpb")}
        for folder in (tmp_path, ROOT / "dragon_onnx" / "formats" / "schemas")
    )
    assert new == old, "run `make schemas`"
