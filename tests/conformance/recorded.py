"""The format of a recorded case: case.json, expected.npz, and the model's files.

The frameworks' own interpreters import this too, so it needs only NumPy and Python 3.6.
"""

import json
import pickle
import zlib
from pathlib import Path

import numpy as np

MOST_RECORDED_VALUES = 4096


def tolerance_for(dtype):
    """The largest error allowed, as a share of the tensor's largest finite value."""
    return 1e-2 if dtype == np.float16 else 1e-4


def seeded_array(key, shape, low, high, dtype="float32"):
    """RandomState's stream is frozen, so these are the same on every NumPy."""
    generator = np.random.RandomState(zlib.crc32(key.encode()))
    return np.asarray(generator.uniform(low, high, tuple(shape))).astype(dtype)


def thinned(array):
    """A large output is recorded as evenly spaced values."""
    values = np.ravel(array)
    if values.size > MOST_RECORDED_VALUES:
        steps = np.arange(MOST_RECORDED_VALUES, dtype=np.int64)
        return values[steps * (values.size - 1) // (MOST_RECORDED_VALUES - 1)]
    return values


def read_spec(folder):
    return json.loads((Path(folder) / "case.json").read_text(encoding="utf-8"))


def model_files(folder, scratch):
    """Return the model's file and its weights, which a recipe generates into `scratch`."""
    spec = read_spec(folder)
    paths = [Path(folder) / spec[key] for key in ("model", "weights") if spec.get(key)]
    if "recipe" in spec:
        paths[1] = Path(scratch) / spec["weights"]
        write_recipe(spec["recipe"], paths[1])
    return paths


def write_recipe(recipe, path):
    """A recipe maps a layer's or tensor's name to a list of [shape, low, high]."""
    layers = {
        name: [seeded_array(f"{name}/{i}", *blob) for i, blob in enumerate(blobs)]
        for name, blobs in recipe.items()
    }
    if path.suffix == ".caffemodel":
        path.write_bytes(caffemodel_bytes(layers))
    elif path.suffix == ".weights":  # Darknet's version 0.2.5, with no image seen
        arrays = [np.array([0, 2, 5, 0, 0], "<i4"), *(x for own in layers.values() for x in own)]
        with path.open("wb") as file:
            file.writelines(x.tobytes() for x in arrays)
    elif path.suffix == ".npz":
        np.savez(str(path), **{name: arrays[0] for name, arrays in layers.items()})
    else:
        path.write_bytes(pickle.dumps({name: arrays[0] for name, arrays in layers.items()}, 2))


def caffemodel_bytes(layers, *messages):
    """Encode {layer: [arrays]} without the product's writer. `messages` number empty ones."""

    def number(value):
        return bytes([value]) if value < 128 else bytes([value % 128 + 128]) + number(value // 128)

    def tagged(field, *parts):
        return number(field * 8 + 2) + number(sum(map(len, parts))) + b"".join(parts)

    def blob(array):
        shape = tagged(7, tagged(1, *map(number, np.shape(array))))
        return tagged(7, shape, tagged(5, np.asarray(array, "<f4").tobytes()))

    return b"".join(
        tagged(100, tagged(1, name.encode()), *map(blob, arrays), *map(tagged, messages))
        for name, arrays in layers.items()
    )


def read_runs(folder):
    """Return, for each run, its inputs and {output: (shape, recorded values)}."""
    runs = []
    with np.load(str(Path(folder) / "expected.npz")) as stored:
        for i, run in enumerate(read_spec(folder)["runs"]):
            inputs = {
                name: stored[f"{i}/in/{name}"]
                if how == "stored"
                else seeded_array(f"{name}#{i}", **how)
                for name, how in run["inputs"].items()
            }
            outputs = {
                n: (tuple(shape), stored[f"{i}/out/{n}"]) for n, shape in run["outputs"].items()
            }
            runs.append((inputs, outputs))
    return runs


def write_case(folder, runs, **spec):
    """`runs` holds (inputs, outputs) pairs of dicts of arrays."""
    arrays, spec["runs"] = {}, []
    for i, (inputs, outputs) in enumerate(runs):
        arrays.update((f"{i}/in/{name}", x) for name, x in inputs.items())
        for name, x in outputs.items():
            arrays[f"{i}/out/{name}"] = x if name in spec.get("detections", ()) else thinned(x)
        shapes = {name: list(x.shape) for name, x in outputs.items()}
        spec["runs"].append({"inputs": dict.fromkeys(inputs, "stored"), "outputs": shapes})
    np.savez_compressed(str(Path(folder) / "expected.npz"), **arrays)
    (Path(folder) / "case.json").write_text(json.dumps(spec) + "\n")
