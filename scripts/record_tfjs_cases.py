"""Record the cases of TensorFlow.js: models that it saved, and ones from its Python converter.

    python scripts/record_tfjs_cases.py own tests/conformance/tfjs
    python scripts/record_tfjs_cases.py converted tests/conformance/tfjs

`own` needs node, with @tensorflow/tfjs on NODE_PATH. `converted` needs Keras 2.15, and
`pip install --no-deps tensorflowjs`.
"""

import importlib
import importlib.util
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.conformance import recorded


def record_own(suite: Path) -> None:
    subprocess.run(["node", Path(__file__).with_name("tfjs_models.js"), suite], check=True)
    for path in sorted(suite.glob("*/runs.json")):
        record = json.loads(path.read_text())
        names = record["names"]
        runs = [
            (
                {names["input"]: np.array(run["input"], np.float32)},
                {n: np.array(y, np.float32) for n, y in zip(names["outputs"], run["outputs"])},
            )
            for run in record["runs"]
        ]
        oracle = f"TensorFlow.js {record['version']}, cpu"
        recorded.write_case(path.parent, runs, model="model.json", oracle=oracle)
        path.unlink()


def converter_module(name: str):
    """Import a module of tensorflowjs, whose packages' own files need JAX and much else."""
    for package in ("tensorflowjs", "tensorflowjs.converters"):
        if package not in sys.modules:
            spec = importlib.util.find_spec(package)
            sys.modules[package] = importlib.util.module_from_spec(spec)
    return importlib.import_module(f"tensorflowjs.{name}")


def small_model():
    """Its layers' names are not in their order, and some have weights of the same shapes."""
    import keras
    from keras import layers

    keras.utils.set_random_seed(0)
    inner = keras.Sequential([layers.Dense(4, name="n"), layers.BatchNormalization()], name="m")
    x = keras.Input((5, 4), name="x")
    y = layers.Dense(4, name="b")(layers.Dense(4, "tanh", name="z")(x))
    model = keras.Model(x, layers.Dense(2, name="y")(layers.GRU(4, name="a")(inner(y))))
    rng = np.random.default_rng(0)
    lowest = [0.5 if "variance" in x.name else -1 for x in model.weights]
    model.set_weights([rng.uniform(low, 1, x.shape) for low, x in zip(lowest, model.weights)])
    return model


def record_converted(suite: Path) -> None:
    import h5py
    import keras

    conversion = converter_module("converters.keras_h5_conversion")
    for kind in ("uint8", "uint16", "float16", "keras"):
        model, folder = small_model(), suite / f"converted-{kind}"
        folder.mkdir(exist_ok=True)
        if kind == "keras":
            with tempfile.TemporaryDirectory() as scratch:
                model.save(f"{scratch}/model.keras")
                shutil.unpack_archive(f"{scratch}/model.keras", scratch, "zip")
                metadata, config = (
                    json.loads(Path(scratch, f"{x}.json").read_text())
                    for x in ("metadata", "config")
                )
                with h5py.File(f"{scratch}/model.weights.h5") as file:
                    parts = conversion.h5_v3_merged_saved_model_to_tfjs_format(
                        file, metadata, config
                    )
            conversion.write_artifacts(*parts, str(folder))
        else:
            conversion.save_keras_model(model, str(folder), {kind: True}, 250)
            manifest = json.loads((folder / "model.json").read_text())["weightsManifest"]
            stored = converter_module("read_weights").read_weights(manifest, str(folder), True)
            values = {f"{x['name']}:0": x["data"] for x in stored}
            model.set_weights([values[x.name] for x in model.weights])
        x = recorded.seeded_array("x", (2, 5, 4), -2, 2)
        oracle = f"Keras {keras.__version__}, with the weights as tensorflowjs reads them"
        runs = [({"x": x}, {"y": np.asarray(model(x))})]
        recorded.write_case(folder, runs, model="model.json", oracle=oracle)


if __name__ == "__main__":
    if len(sys.argv) != 3 or sys.argv[1] not in ("own", "converted"):
        sys.exit(__doc__)
    (record_own if sys.argv[1] == "own" else record_converted)(Path(sys.argv[2]))
