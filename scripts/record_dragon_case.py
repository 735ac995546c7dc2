"""Record a conformance case from real Dragon 0.3.0. Run it with Dragon's own interpreter.

    python scripts/record_dragon_case.py graph.pbtxt tests/conformance/dragon-ops/NAME \\
        --about "what it shows" --input x=2,3,4 --weight w=4,5 --dtype x=float64

The graph must list its outputs. Inputs and weights get seeded values: floats in [-1, 1), other
types in [0, 3). The graph's descriptors (`*_desc`) must name tensors that it computes.
"""

import argparse
import shutil
import sys
from pathlib import Path

import dragon
import numpy as np
from dragon.core.proto import dragon_pb2
from google.protobuf import text_format

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests" / "conformance"))
import recorded


def run_graph(text, arrays):
    """Return the outputs of a text GraphDef, by name. A failed check aborts the process."""
    graph = text_format.Parse(text, dragon_pb2.GraphDef())
    graph.name = graph.name or "recorded"
    if not any(argument.name == "optimization" for argument in graph.arg):
        graph.arg.add(name="optimization", i=1)  # level 3 gets some broadcasts wrong
    workspace = dragon.Workspace()
    for name, array in arrays.items():
        workspace.create_tensor(name).FromNumpy(array, True)
    with workspace.as_default():  # for Python plugins
        workspace.run_graph(workspace.create_graph(graph))
    return {name: fetched(workspace.get_tensor(name)) for name in graph.output}


def fetched(tensor):
    """ToNumpy aborts on a tensor without values."""
    return tensor.ToNumpy(True) if tensor.size else np.zeros(tensor.dims, tensor.dtype)


def seeded(words, dtypes):
    arrays = {}
    for name, _, sizes in (word.rpartition("=") for word in words):
        dtype = np.dtype(dtypes.get(name, "float32"))
        shape = [int(size) for size in sizes.split(",") if size]
        drawn = (-1, 1, dtype) if dtype.kind == "f" else (0, 3, "int64")
        arrays[name] = recorded.seeded_array(name, shape, *drawn).astype(dtype)
    return arrays


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("graph", type=Path, help="a GraphDef in text format")
    parser.add_argument("folder", type=Path, help="the new case")
    parser.add_argument("--about", required=True, help="what the case shows")
    parser.add_argument("--input", action="append", default=[], metavar="NAME=SHAPE")
    parser.add_argument("--weight", action="append", default=[], metavar="NAME=SHAPE")
    parser.add_argument("--dtype", action="append", default=[], metavar="NAME=TYPE")
    options = parser.parse_args()

    dtypes = dict(word.rsplit("=", 1) for word in options.dtype)
    inputs, weights = seeded(options.input, dtypes), seeded(options.weight, dtypes)
    outputs = run_graph(options.graph.read_text(), {**inputs, **weights})
    if not outputs:
        parser.error("the graph lists no outputs")

    options.folder.mkdir(parents=True)
    shutil.copy(options.graph, options.folder / "graph.pbtxt")
    files = {"model": "graph.pbtxt"}
    if weights:
        files["weights"] = "weights.npz"
        np.savez(options.folder / "weights.npz", **weights)
    flags = ["--format", "dragon"]
    for word, (name, array) in zip(options.input, inputs.items()):
        flags += ["--input", word, "--dtype", f"{name}={array.dtype}"]
    oracle = f"Dragon {dragon.__version__}, CPU"
    recorded.write_case(
        options.folder, [(inputs, outputs)], **files, args=flags, oracle=oracle, about=options.about
    )


if __name__ == "__main__":
    main()
