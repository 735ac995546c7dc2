"""Fuzz a reader with atheris, starting from the files among the tests' cases.

    python scripts/fuzz.py READER [libFuzzer's flags, such as -max_total_time=300]

Anything but one of our errors is a finding, which libFuzzer saves in the current folder.
"""

import base64
import json
import shutil
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["dragon_onnx"]):
    from dragon_onnx import inspect_model
    from dragon_onnx.core import limits
    from dragon_onnx.core.errors import ModelError, UsageError
    from dragon_onnx.formats import saved_model, tensor_files, tf_checkpoint
    from dragon_onnx.frontends.caffe.blobs import read_stored
    from dragon_onnx.frontends.loading import load  # noqa: F401  (so that it is instrumented)

TESTS = Path(__file__).resolve().parents[1] / "tests"
LARGEST_SEED = 1 << 17
CHECKPOINT = "keras-files/k2-checkpoint-json"
DARKNET_MODEL = TESTS / "conformance" / "darknet-layers" / "softmax_tree"
SAVED_MODEL = TESTS / "conformance" / "keras-more" / "savedmodel-sequential" / "saved"


def as_part_of_a_saved_model(name: str) -> tuple[Callable[[Path], object], list[str]]:
    def read(path: Path) -> object:
        if not (folder := path.with_name("saved")).exists():
            shutil.copytree(SAVED_MODEL, folder, copy_function=shutil.copyfile)
            tf_checkpoint.require_intact = lambda *_: None  # no mutation would pass a checksum
        if name == "saved_model.pb":  # it is read only if there is no metadata
            (folder / "keras_metadata.pb").unlink(missing_ok=True)
        shutil.copyfile(path, folder / name)
        return inspect_model(folder)

    return read, [name]


def as_part_of(case: str, name: str, *named: str) -> tuple[Callable[[Path], object], list[str]]:
    """Replace one file of a recorded case, and read the files that are `named`."""

    def read(path: Path) -> object:
        if not (folder := path.with_name("case")).exists():
            shutil.copytree(TESTS / "conformance" / case, folder, copy_function=shutil.copyfile)
            tf_checkpoint.require_intact = lambda *_: None
        shutil.copyfile(path, folder / name)
        return inspect_model(*(folder / x for x in named))

    return read, [f"{case}/{name}"]


def as_part_of_a_darknet_model(name: str) -> tuple[Callable[[Path], object], list[str]]:
    def read(path: Path) -> object:
        if not (folder := path.with_name("darknet")).exists():
            shutil.copytree(DARKNET_MODEL, folder, copy_function=shutil.copyfile)
        shutil.copyfile(path, folder / name)
        return inspect_model(folder / "model.cfg", folder / "model.weights")

    return read, [name]


def as_a_lambda(path: Path) -> object:
    function = [base64.b64encode(path.read_bytes()).decode(), [2, 3], None]
    settings = {"name": "f", "function": function, "batch_input_shape": [None, 4, 6]}
    layers = [{"class_name": "Lambda", "config": settings | {"function_type": "lambda"}}]
    model = {"class_name": "Sequential", "config": layers, "keras_version": "2.15.0"}
    path.with_name("lambda.json").write_text(json.dumps(model))
    return inspect_model(path.with_name("lambda.json"))


def seeds_in(path: Path) -> list[bytes]:
    if path.parent.name == "compiled":  # the functions that one Python has compiled
        return [base64.b64decode(code) for code, *_ in json.loads(path.read_text()).values()]
    return [path.read_bytes()] if path.stat().st_size <= LARGEST_SEED else []


def read_tables(path: Path) -> None:
    tables = saved_model.Tables(path)
    for number in range(64):
        with suppress(ModelError):
            tables.keys_and_values(number)


READERS = {  # the call, and its seeds
    "prototxt": (inspect_model, ["*.prototxt"]),
    "graph": (inspect_model, ["*.metatxt", "*.pbtxt", "graph.pb", "*.meta"]),
    "caffemodel": (read_stored, ["*.caffemodel"]),
    "caffemodel-alone": (inspect_model, ["*.caffemodel"]),
    "snapshot": (tensor_files.read_snapshot, ["*.bin", "*.pkl", "weights.npz", "snapshot.*"]),
    "darknet-cfg": (inspect_model, ["*.cfg"]),
    "darknet-weights": as_part_of_a_darknet_model("model.weights"),
    "darknet-tree": as_part_of_a_darknet_model("model.tree"),
    "lambda": (as_a_lambda, ["compiled/*.json"]),
    "keras-json": (inspect_model, ["model.json"]),
    "keras-yaml": (inspect_model, ["model.yaml"]),
    "saved-metadata": as_part_of_a_saved_model("keras_metadata.pb"),
    "saved-graph": as_part_of_a_saved_model("saved_model.pb"),
    "saved-tables": (read_tables, ["saved_model.pb"]),
    "saved-index": as_part_of_a_saved_model("variables/variables.index"),
    "saved-objects": as_part_of_a_saved_model("variables/variables.data-00000-of-00001"),
    "keras-pickle": (inspect_model, ["model.pkl"]),
    "keras-folder": as_part_of("keras-files/k3-unzipped-folder", "saved/config.json", "saved"),
    "keras-shards": as_part_of(
        "keras-files/k3-sharded", "m.weights.json", "model.json", "m.weights.json"
    ),
    "checkpoint-index": as_part_of(CHECKPOINT, "cp.ckpt.index", "model.json", "cp.ckpt"),
    "checkpoint-objects": as_part_of(
        CHECKPOINT, "cp.ckpt.data-00000-of-00001", "model.json", "cp.ckpt"
    ),
    "tfjs": as_part_of("tfjs/nested", "model.json", "model.json"),
    "tfjs-converted": as_part_of("tfjs/converted-uint8", "model.json", "model.json"),
}


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1] not in READERS:
        sys.exit(f"{__doc__}\nREADER is one of {', '.join(READERS)}.")
    read, patterns = READERS[sys.argv[1]]
    folder = Path(tempfile.mkdtemp(prefix="dragon-onnx-fuzz-"))  # libFuzzer never returns
    (corpus := folder / "corpus").mkdir()
    paths = (path for pattern in patterns for path in TESTS.rglob(pattern))
    for number, seed in enumerate(seed for path in paths for seed in seeds_in(path)):
        (corpus / str(number)).write_bytes(seed)

    def try_one(data: bytes) -> None:
        path = folder / "input"
        path.write_bytes(data)
        with suppress(ModelError, UsageError), limits.memory_limit(1 << 24):
            read(path)

    atheris.Setup([sys.argv[0], str(corpus), "-timeout=30", *sys.argv[2:]], try_one)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
