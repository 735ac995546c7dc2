"""Compile proto/ into the descriptors that ship, which load on every version of protobuf.

python scripts/compile_schemas.py [FOLDER]
"""

import os
import sys
from pathlib import Path

from grpc_tools import protoc

ROOT = Path(__file__).resolve().parents[1]


def compile_into(target: Path, sources: list[Path]) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    flags = ["-Idragon_onnx=proto", f"--descriptor_set_out={target}"]
    if protoc.main(["protoc", *flags, *(source.as_posix() for source in sources)]):
        sys.exit(1)


if __name__ == "__main__":
    shipped = ROOT / "dragon_onnx" / "formats" / "schemas"
    folder = Path(sys.argv[1]).resolve() if sys.argv[1:] else shipped
    os.chdir(ROOT)
    compile_into(folder / "messages.binpb", sorted(Path("proto").glob("*.proto")))
    for overlay in Path("proto", "forks").glob("*.proto"):
        compile_into(folder / "forks" / f"{overlay.stem}.binpb", [overlay])
