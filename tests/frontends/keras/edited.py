"""Copies of recorded cases, with evidence taken away or changed."""

import json
import shutil

import h5py

from tests.conformance import recorded
from tests.support.models import CASES


class Edited:
    """A case's architecture as data, and its weights in a file of their own."""

    def __init__(self, name, folder):
        self.case, self.folder = CASES / name, folder
        files = recorded.model_files(self.case, folder)
        self.weights = shutil.copyfile(files[-1], folder / "weights.h5")
        self.output = folder / "out.onnx"
        if files[0].suffix == ".json":
            self.config = json.loads(files[0].read_bytes())
            return
        with h5py.File(self.weights) as file:
            record = {key: file.attrs.get(key) for key in ("keras_version", "backend")}
            self.config = json.loads(file.attrs["model_config"])
        self.config |= {k: v.decode() if isinstance(v, bytes) else v for k, v in record.items()}

    @property
    def layers(self):
        settings = self.config["config"]
        return settings if isinstance(settings, list) else settings["layers"]

    def first(self, kind):
        return next(layer for layer in self.layers if layer["class_name"] == kind)

    def record(self, **facts):
        """Make both files record these, or lack those that are None."""
        with h5py.File(self.weights, "r+") as file:
            for holder in (file.attrs, self.config):
                for key, value in facts.items():
                    holder.pop(key, None)
                    holder.update({} if value is None else {key: value})

    def forget_the_names_of_weights(self):
        with h5py.File(self.weights, "r+") as file:
            for group in file.get("model_weights", file).values():
                names = list(group.attrs["weight_names"])
                for number, name in enumerate(names):
                    group.move(name, f"param_{number}")
                group.attrs["weight_names"] = [b"param_%d" % n for n in range(len(names))]

    @property
    def files(self):
        (self.folder / "model.json").write_text(json.dumps(self.config))
        return self.folder / "model.json", self.weights
