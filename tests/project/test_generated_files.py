"""What a make target generates is up to date."""

import runpy
import subprocess
import sys

import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorSet

from tests.support.models import ROOT


@pytest.mark.parametrize("name", ["api", "commands", "layers"])
def test_a_page_of_the_reference(name):
    page = runpy.run_path(str(ROOT / "scripts" / f"list_{name}.py"))["page"]()
    assert page == (ROOT / f"docs/reference/{name}.md").read_text("utf-8"), "run `make docs`"


def test_the_shipped_schemas(tmp_path):
    pytest.importorskip("grpc_tools", reason="protoc comes with the `dev` extra")
    subprocess.run([sys.executable, ROOT / "scripts" / "compile_schemas.py", tmp_path], check=True)
    new, old = (
        {x.name: FileDescriptorSet.FromString(x.read_bytes()) for x in folder.rglob("*.binpb")}
        for folder in (tmp_path, ROOT / "dragon_onnx" / "formats" / "schemas")
    )
    assert new == old, "run `make schemas`"
