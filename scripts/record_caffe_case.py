"""Record conformance cases from real Caffe. Run it with Caffe's own interpreter, 3.6 or later:

    CAFFE_PYTHON scripts/record_caffe_case.py tests/conformance/caffe-found/NAME...

A folder needs a model.prototxt. A case.json is optional, and what it has is kept: `about`, `args`,
a `recipe` for the weights, and `runs` with the inputs' shapes and ranges. Without those two, the
weights are random and there is one run at the declared shapes.
"""

import multiprocessing
import sys
import tempfile
from pathlib import Path

import caffe

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from tests.conformance import recorded


def random_recipe(net):
    """BatchNorm's variance and factor must be positive."""
    return {
        name: [
            [list(blob.shape), 0.5 if net.layer_dict[name].type == "BatchNorm" else -1, 1]
            for blob in blobs
        ]
        for name, blobs in net.params.items()
    }


def record(folder):
    spec = recorded.read_spec(folder) if (folder / "case.json").exists() else {}
    spec.update(model="model.prototxt", oracle=f"BVLC Caffe {caffe.__version__}")
    net = caffe.Net(str(folder / spec["model"]), caffe.TEST)
    if net.params:
        spec.update(weights="weights.caffemodel", recipe=spec.get("recipe") or random_recipe(net))
        with tempfile.TemporaryDirectory() as scratch:
            recorded.write_recipe(spec["recipe"], Path(scratch, spec["weights"]))
            net.copy_from(str(Path(scratch, spec["weights"])))
    declared = {x: {"shape": net.blobs[x].data.shape, "low": -1, "high": 1} for x in net.inputs}
    runs = []
    for inputs in recorded_inputs(folder, spec.pop("runs", [{"inputs": declared}])):
        for name, values in inputs.items():
            net.blobs[name].reshape(*values.shape)
            net.blobs[name].data[...] = values
        runs.append((inputs, {name: y.copy() for name, y in net.forward().items()}))
    recorded.write_case(folder, runs, **spec)


def recorded_inputs(folder, runs):
    if (folder / "expected.npz").exists():
        return [inputs for inputs, _ in recorded.read_runs(folder)]
    return [
        {name: recorded.seeded_array(f"{name}#{i}", **how) for name, how in run["inputs"].items()}
        for i, run in enumerate(runs)
    ]


def main(folders):
    stopped = 0
    for folder in folders:
        # Caffe ends the whole process when it refuses a net.
        child = multiprocessing.Process(target=record, args=(Path(folder),))
        child.start()
        child.join()
        if child.exitcode:
            stopped += 1
            print(f"Caffe stopped on {folder}", file=sys.stderr)
    return 1 if stopped else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]) if sys.argv[1:] else __doc__)
