"""Run a model in any Keras. This is a part of the script for Python 2.7 and 3."""

import importlib
import inspect
import json
import os
import re
import sys
import types
import zipfile

import numpy as np

from dragon_onnx.recorder.script import Refusal, Runner, flattened, native, start_of

KERAS_SHAPE_KEYS = ("batch_input_shape", "batch_shape", "build_input_shape", "input_shape")


def imported_file(path):
    name = os.path.splitext(os.path.basename(path))[0]
    module = types.ModuleType(name)
    module.__file__ = os.path.abspath(path)
    sys.modules.setdefault(name, module)
    sys.path.insert(0, os.path.dirname(module.__file__))
    with open(path, "rb") as file:
        code = compile(file.read(), path, "exec", dont_inherit=True)
    eval(code, vars(module))
    return vars(module)


def with_shapes(config, shapes):
    """Replace the shapes that a configuration declares for its inputs."""
    if isinstance(config, list):
        return [with_shapes(x, shapes) for x in config]
    if not isinstance(config, dict):
        return config
    changed = {key: with_shapes(x, shapes) for key, x in config.items()}
    for key in KERAS_SHAPE_KEYS:
        for old, new in shapes:
            if changed.get(key) == old:
                changed[key] = new
    return changed


class KerasRunner(Runner):
    title = "Keras"
    formats = ("keras",)
    is_ordered = True
    model = None

    @staticmethod
    def add_arguments(parser):
        about = "Keras: the file that defines custom layers"
        parser.add_argument("--custom-objects", metavar="FILE.py", action="append", help=about)

    def recognises(self):
        path, start = self.options.model, start_of(self.options.model)
        if os.path.isdir(path) or re.search(r"(\.py:\w+|saved_model\.pb)$", path):
            return True
        return start.startswith((b"PK", b"\x89HDF")) or b"class_name" in start

    def saved_by(self):
        """Return the release that the file records, or an empty text."""
        path = self.options.model
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                found = "metadata.json" in archive.namelist()
                text = archive.read("metadata.json") if found else b""
        elif start_of(path).startswith(b"\x89HDF"):
            import h5py

            with h5py.File(path, "r") as file:
                return str(np.array(file.attrs.get("keras_version", ""), "U"))
        else:
            text = start_of(path, 1 << 24)
        found = re.search(b'keras_version"?: "?([-.\\w]+)', text)
        return found.group(1).decode() if found else ""

    def start(self):
        """An environment may have up to three, and the one that wrote the file comes first."""
        release, names = self.saved_by(), ["keras", "tf_keras", "tensorflow.keras"]
        if release.endswith("-tf"):
            names = ["tf_keras", "tensorflow.keras", "keras"]
        elif release.startswith("2.") or self.options.model.endswith(".pb"):
            names = ["tf_keras", "keras", "tensorflow.keras"]
        errors = {}
        for name in names:
            try:
                self.keras = importlib.import_module(name)
            except ImportError as error:
                errors[name] = error
            else:
                return self.release()
        raise errors["keras"]

    def release(self):
        version = getattr(self.keras, "__version__", "")
        return "%s on %s" % (version, self.keras.backend.backend())

    def loaded(self):
        if self.model is None:
            self.custom = {}
            for path in self.options.custom_objects or ():
                self.add_custom(imported_file(path))
            config = getattr(self.keras, "config", None)
            getattr(config, "enable_unsafe_deserialization", tuple)()  # for Lambdas
            self.model, weights = self.read(self.options.model)
            if weights:
                self.model.load_weights(weights)
            if not getattr(self.model, "inputs", None):
                raise Refusal("the model has no inputs: build it from keras.Input")
        return self.model

    def add_custom(self, names):
        self.custom.update(item for item in names.items() if not item[0].startswith("__"))

    def read(self, path):
        """Return the model, and the file of the weights that it still lacks."""
        models, weights = self.keras.models, self.options.weights
        code = re.match(r"(.*\.py):(\w+)$", path)
        if code:
            names = imported_file(code.group(1))
            if not callable(names.get(code.group(2))):
                raise Refusal("%s defines no function %s" % code.groups())
            self.add_custom(names)
            model = names[code.group(2)]()
            if not hasattr(model, "load_weights"):
                raise Refusal("%s returns %s, not a Keras model" % (path, type(model).__name__))
            # The function may use another of the environment's Keras packages.
            base = [x for x in type(model).__mro__ if x.__name__ == "Model"][-1].__module__
            package = "tensorflow.keras" if base.startswith("tensorflow") else base.split(".")[0]
            self.keras = importlib.import_module(package)
            return model, weights
        path = os.path.dirname(path) or "." if path.endswith("saved_model.pb") else path
        start = start_of(path)
        if start and not start.startswith((b"PK", b"\x89HDF")):
            text = start_of(path, 1 << 30).decode("utf-8-sig")
            text = json.loads(text) if text.lstrip().startswith('"') else text
            read = models.model_from_json if text.lstrip()[0] == "{" else models.model_from_yaml
            return read(text, custom_objects=self.custom), weights
        signature = getattr(inspect, "getfullargspec", None) or inspect.getargspec
        accepted = signature(getattr(models.load_model, "__wrapped__", models.load_model))[0]
        if "compile" not in accepted:  # Keras 1 would compile it, and need the loss
            import h5py

            with h5py.File(path, "r") as file:
                text = file.attrs["model_config"]
            text = text.decode("utf-8") if isinstance(text, bytes) else text
            return models.model_from_json(text, custom_objects=self.custom), weights or path
        unsafe = {"safe_mode": False} if "safe_mode" in accepted else {}
        return models.load_model(path, self.custom, compile=False, **unsafe), weights

    def inputs(self):
        found = []
        for x in self.loaded().inputs:
            shape = getattr(x, "_keras_shape", None) or x.shape
            sizes = shape.as_list() if hasattr(shape, "as_list") else list(shape)
            dtype = getattr(x.dtype, "name", x.dtype)
            found.append((native(x._keras_history[0].name), sizes, dtype))
        return found

    def draw(self, name, shape, dtype, random):
        for layer, node in self.calls(self.model):
            reads = [x._keras_history[0].name for x in flattened(node.input_tensors)]
            if type(layer).__name__ == "Embedding" and name in reads:
                return np.asarray(random.randint(0, layer.input_dim, shape), dtype)
        return Runner.draw(self, name, shape, dtype, random)

    def calls(self, model):
        """Return the layers of the model itself, each with a node that calls it."""
        # Some releases give a Sequential no graph of its own.
        outputs = list({id(y): y for y in model.outputs}.values())
        graph = self.keras.models.Model(list(model.inputs), outputs)
        depths = getattr(graph, "_nodes_by_depth", getattr(graph, "nodes_by_depth", {}))
        nodes = [node for own in depths.values() for node in own]
        return [(getattr(x, "operation", None) or x.outbound_layer, x) for x in nodes]

    def fitted(self, values):
        """Keras refuses an input of another size than the declared one, so declare that size."""
        model, shapes = self.loaded(), []
        for (_, old, _), x in zip(self.inputs(), values):
            if any(n not in (None, size) for n, size in zip(old, x.shape)):
                shapes.append((old, [n and size for n, size in zip(old, x.shape)]))
        if not shapes:
            return model
        text = json.dumps(with_shapes(json.loads(model.to_json()), shapes))
        resized = self.keras.models.model_from_json(text, custom_objects=self.custom)
        resized.set_weights(model.get_weights())
        return resized

    def run(self, feeds):
        values = [np.asarray(feeds[name], dtype) for name, _, dtype in self.inputs()]
        model, tensors = self.fitted(values), {}
        calls = self.calls(model)
        names = [layer.name for layer, _ in calls]
        for layer, node in calls:
            # An operation that is no layer may get a new name when it is loaded.
            is_named = hasattr(layer, "get_weights") and names.count(layer.name) == 1
            if is_named and type(layer).__name__ != "InputLayer":
                for i, y in enumerate(flattened(node.output_tensors)):
                    if hasattr(y, "_keras_history"):
                        tensors[native(layer.name) + (":%d" % i if i else "")] = y
        keys, self.outputs = {id(y): key for key, y in tensors.items()}, []
        for position, y in enumerate(model.outputs):
            self.outputs.append(keys.setdefault(id(y), "output#%d" % position))
            tensors[self.outputs[-1]] = y
        try:
            return self.predict(model, tensors, values)
        except Exception:  # not every inner tensor can be an output
            return self.predict(model, {key: tensors[key] for key in self.outputs}, values)

    def predict(self, model, tensors, values):
        keys = sorted(tensors)
        probe = self.keras.models.Model(list(model.inputs), [tensors[key] for key in keys])
        pending = list(probe.layers)
        for layer in pending:
            pending += getattr(layer, "layers", ())
            if getattr(layer, "stateful", False) and not hasattr(layer, "layers"):
                (getattr(layer, "reset_states", None) or layer.reset_state)()
        return dict(zip(keys, flattened(probe.predict_on_batch(values))))

    def save(self, stem):
        self.loaded().save(stem + (".keras" if hasattr(self.keras, "ops") else ".h5"))
