"""Build a plan's model in real Keras (2.2, 2.15 or 3), give it random weights, and record it.

The plan's keys:

- `script`: Python that defines `model`, with `keras`, `layers`, `np`, and `tf` and `K` or `ops`.
  Each output is recorded under its layer's name, or under the names in the key `outputs`.
- `custom_objects`: the text of the file for --custom-objects, if any. The script sees its names.
- `format`: "h5", "keras", "savedmodel", "json+h5", or a variant from keras_containers.py.
- `runs`: for each run, {input: {shape, low, high, dtype, and optionally `padded` or `values`}}.
- `args`: more words for the command. `keep_weights`: the script sets the weights itself.
- `policy`: the global dtype policy, if any.
- `int64`: for Keras 3, the outputs of that type. With this key, 64-bit outputs are recorded so.
"""

import gc
import linecache
import logging
import ntpath
import os
import pickle
import re
import sys
import types
import warnings
from unittest import mock

import keras
import numpy as np

from tests.conformance import recorded
from tests.generators.conditioning import STEPS, UnsteadyError, imprecise_outputs, unsteady_outputs

IS_KERAS3 = keras.__version__.startswith("3.")
IS_STANDALONE = keras.__version__.startswith("2.2.")

warnings.simplefilter("ignore")
logging.disable(logging.WARNING)
if IS_KERAS3:
    import jax

    NAMES, GATES = {"ops": keras.ops}, jax.nn

    def _zeros(self, shape, dtype=None, **_):
        return np.zeros(shape, dtype or "float32")

    # JAX would compile an initialiser for each shape, and the weights are replaced anyway.
    for kind in ("VarianceScaling", "Orthogonal", "RandomUniform", "RandomNormal"):
        getattr(keras.initializers, kind).__call__ = _zeros
else:
    import tensorflow as tf
    from tensorflow.python.ops import gen_math_ops

    NAMES, GATES = {"tf": tf, "K": keras.backend}, gen_math_ops
# Collections would spend a tenth of the time on the framework's own objects.
gc.set_threshold(20_000)


def record(plan, folder):
    keras.backend.clear_session(**({"free_memory": False} if IS_KERAS3 else {}))
    policy = plan.get("policy") or "float32"
    if not IS_STANDALONE:
        keras.mixed_precision.set_global_policy(policy)
    if IS_KERAS3 and "int64" in plan:
        _keep_64_bits(policy == "float64")
    model = build(plan, folder)
    if not plan.get("keep_weights"):
        randomize(model)
    spec = save(model, folder, plan["format"])
    if "float16" in policy:  # an output of float32 then has no more digits than one of float16
        spec["tolerance"] = recorded.tolerance_for(np.float16)
    if not (IS_KERAS3 or IS_STANDALONE):
        _allow_channels_first(model)
    runs, unsteady = [], set()
    for index, described in enumerate(plan["runs"]):
        inputs = {name: draw_input(f"{name}#{index}", **how) for name, how in described.items()}
        outputs = predict(model, plan, inputs)
        if IS_KERAS3 and plan.get("quick") is False:
            outputs = _with_eager_nans(model, plan, inputs, outputs)
        if not plan.get("quick"):
            unsteady.update(_unsteady(model, plan, inputs, outputs))
        runs.append((inputs, outputs))
    has_layers_only = not (IS_STANDALONE or plan.get("keep_weights"))
    if plan.get("quick") is False and policy == "float32" and has_layers_only:
        unsteady.update(_imprecise(model, plan, folder, runs))
    if unsteady.issuperset(runs[0][1]):
        raise UnsteadyError("rounding decides every output")
    if unsteady:
        spec.update(other_outputs=True, unsteady=sorted(unsteady))
        runs = [(x, {n: y for n, y in ys.items() if n not in unsteady}) for x, ys in runs]
    flags = ["--custom-objects", "{case}/custom.py"] if plan.get("custom_objects") else []
    recorded.write_case(
        folder,
        runs,
        args=flags + plan.get("args", []),
        about=plan["script"],
        oracle=f"Keras {keras.__version__} on {keras.backend.backend()}",
        **spec,
    )


def _keep_64_bits(keeps):
    keras.config.set_x64_mode("explicit_x64" if keeps else "off")
    jax.config.update("jax_explicit_x64_dtypes", "allow" if keeps else "warn")


def _with_eager_nans(model, plan, inputs, outputs):
    """For some shapes, XLA makes a false bool times infinity 0. An eager call gives NaN."""
    try:
        eager = predict(model, dict(plan, eager=True), inputs)
    except Exception:  # the plan's fault must not pass for an invalid model
        return outputs
    lost = {name: (y == 0) & np.isnan(eager[name]) for name, y in outputs.items()}
    return {n: np.where(lost[n], np.nan, y) if lost[n].any() else y for n, y in outputs.items()}


def _unsteady(model, plan, inputs, outputs):
    names = _jumping(plan, lambda x: predict(model, plan, x), inputs, outputs)
    if not plan.get("keep_weights") and any(x.dtype.kind != "f" for x in inputs.values()):
        names += _unsteady_by_weights(model, plan, inputs, outputs)
    if IS_KERAS3 and re.search("bicubic|lanczos", plan["script"]):
        names += _unsteady_by_filters(model, plan, inputs, outputs)
    if not (IS_STANDALONE or plan.get("keep_weights")):
        names += _unsteady_by_gates(model, plan, inputs, outputs)
    return names


def _imprecise(model, plan, folder, runs):
    """Name the outputs that Keras gives otherwise if it builds the model under float64."""
    keras.mixed_precision.set_global_policy("float64")
    if IS_KERAS3:
        _keep_64_bits(True)
    try:
        wide = build(plan, folder)
        wide.set_weights(model.get_weights())
        if not IS_KERAS3:
            _allow_channels_first(wide)
        _finalize(wide)
        return [name for x, y in runs for name in imprecise_outputs(y, predict(wide, plan, x))]
    except Exception:  # Keras lacks some kernels for float64
        return []


def _jumping(plan, run, values, outputs):
    """A float16 layer rounds away a move by float32's roundings, so it gets float16's."""
    if "float16" not in (plan.get("policy") or ""):
        return unsteady_outputs(run, values, outputs)

    def halved(arrays):
        return {key: x.astype("float16") if x.dtype.kind == "f" else x for key, x in arrays.items()}

    def run_halved(moved):
        return halved(run({key: x.astype(values[key].dtype) for key, x in moved.items()}))

    return unsteady_outputs(run_halved, halved(values))


def _unsteady_by_weights(model, plan, inputs, outputs):
    """Integer inputs cannot be moved by a rounding, but the weights can."""
    weights = dict(enumerate(map(np.asarray, model.get_weights())))

    def run(moved):
        model.set_weights(list(moved.values()))
        return predict(model, plan, inputs)

    if not weights or any(w.dtype.kind not in "fiu" for w in weights.values()):
        return []
    unsteady = _jumping(plan, run, weights, outputs)
    model.set_weights(list(weights.values()))
    return unsteady


def _unsteady_by_filters(model, plan, inputs, outputs):
    """Keras rounds resized integers, and JAX's inexact filter weights decide a result of .5."""
    resize = jax.image.resize

    def run(moved):
        def scaled(x, shape, method, **keywords):
            y = resize(x, shape, method, **keywords)
            return y if method in ("nearest", "bilinear") else y * (moved["gain"][0] / 1.5)

        with mock.patch.object(jax.image, "resize", scaled):
            model.predict_function = None  # it has the usual resizing compiled in
            return predict(model, plan, inputs)

    unsteady = unsteady_outputs(run, {"gain": np.float32([1.5])}, outputs)
    model.predict_function = None
    return unsteady


def _unsteady_by_gates(model, plan, inputs, outputs):
    """Libraries round a sigmoid to a share of 1, so it may be 0 or not far out in its tail."""

    def run(moved):
        error = float(moved["error"][0] - 1.5) / STEPS
        with mock.patch.multiple(GATES, **_gates(error)):
            model.predict_function = None
            return predict(model, plan, inputs)

    if not re.search("sigmoid|swish|silu|glu|LSTM|GRU", plan["script"]):
        return []
    unsteady = unsteady_outputs(run, {"error": np.float32([1.5])}, outputs)
    model.predict_function = None
    return unsteady


def _gates(error):
    exact = GATES.sigmoid

    def sigmoid(x, **keywords):
        return exact(x, **keywords) + error

    return {"sigmoid": sigmoid, **({"silu": lambda x: x * sigmoid(x)} if IS_KERAS3 else {})}


def build(plan, folder):
    module = sys.modules["custom"] = types.ModuleType("custom")
    names = vars(module)
    names.update(NAMES, keras=keras, layers=keras.layers, np=np)
    if plan.get("custom_objects"):
        (folder / "custom.py").write_text(plan["custom_objects"], encoding="utf-8")
        linecache.clearcache()
        exec(compile(plan["custom_objects"], str(folder / "custom.py"), "exec"), names)
    if "activation=lambda" in plan["script"]:  # Keras quotes its source as it saves it
        linecache.cache["train.py"] = 0, None, plan["script"].splitlines(True), "train.py"
    else:
        linecache.cache.pop("train.py", None)
    exec(compile(plan["script"], plan.get("script_name", "train.py"), "exec"), names)
    return names["model"]


def _allow_channels_first(model):
    """TensorFlow's own kernels for the processor take only the channels last; XLA's take both."""
    for layer in model._flatten_layers():
        is_windowed = hasattr(layer, "strides") and "LSTM" not in type(layer).__name__
        if is_windowed and layer.data_format == "channels_first":
            layer.call = tf.function(layer.call, jit_compile=True, autograph=False)


def randomize(model):
    rng, values = np.random.RandomState(0), model.get_weights()
    # Standalone Keras gives the values layer by layer, but lists the trainable variables first.
    variables = [w for x in model.layers for w in x.weights] if IS_STANDALONE else model.weights
    # A lookup's weights are a copy of one of its settings.
    kept = [id(w) for x in model.layers if hasattr(x, "idf_weights") for w in x.weights]
    for index, (variable, old) in enumerate(zip(variables, values)):
        if np.asarray(old).dtype.kind == "f" and id(variable) not in kept:
            values[index] = _random_weight(rng, variable.name, np.shape(old)).astype(old.dtype)
    model.set_weights(values)
    if not IS_STANDALONE:
        _finalize(model)


def _finalize(model):
    for layer in model._flatten_layers():
        if isinstance(layer, keras.layers.Normalization):
            layer.finalize_state()


def _random_weight(rng, name, shape):
    """Kernels keep the signal's scale, so that deep models still depend on their inputs."""
    if "variance" in name or "gamma" in name:
        return np.asarray(rng.uniform(0.5, 1.5, shape))
    fan_in = np.prod(shape[:-1]) if len(shape) > 1 else 12
    return np.asarray(rng.uniform(-1, 1, shape) * np.sqrt(3 / max(fan_in, 3)))


def draw_input(key, shape, low=-2, high=2, dtype="float32", padded=False, values=None):
    """A padded input has zero steps at the start, in the middle and at the end, for masks."""
    if values is not None:
        return np.resize(np.array(values, dtype), shape)
    if dtype == "bool":
        x = recorded.seeded_array(key, shape, 0, 1) < 0.6
    else:
        x = recorded.seeded_array(key, shape, low, high, dtype)
    if padded:
        x[0, -2:] = x[-1, 0] = x[-1, shape[1] // 2] = 0
    return x


def predict(model, plan, inputs):
    """Every run starts afresh. The inputs are in the model's order."""
    given = list(inputs.values())
    if isinstance(getattr(model, "_inputs_struct", getattr(model, "_nested_inputs", 0)), dict):
        given = [inputs]
    given = given[0] if len(given) == 1 else given
    _reset_states(model)
    if IS_STANDALONE or (IS_KERAS3 and not plan.get("eager")):
        # One compilation for the whole model is quicker in JAX than one for each operation.
        results = model.predict_on_batch(given)
    else:
        convert = keras.ops.convert_to_tensor if IS_KERAS3 else tf.constant
        mapped = keras.tree.map_structure if IS_KERAS3 else tf.nest.map_structure
        results = model(mapped(convert, given), training=False)
    if isinstance(results, dict):
        results = [results[key] for key in sorted(results)]
    results = results if isinstance(results, (list, tuple)) else [results]
    names = plan.get("outputs") or [x._keras_history[0].name for x in model.outputs]
    outputs = {name: np.asarray(y) for name, y in zip(names, results)}
    for (name, y), declared in zip(outputs.items(), model.outputs if "int64" in plan else ()):
        # JAX has no 64-bit types unless it is asked to, and narrows them without a word.
        if y.dtype == "int32" and name in plan["int64"]:
            outputs[name] = y.astype("int64")
        elif y.dtype == "float32" and declared.dtype == "float64" != plan["policy"]:
            outputs[name] = y.astype("float64")
    return outputs


def _reset_states(model):
    if not IS_KERAS3:
        model.reset_states()
        for cell in () if IS_STANDALONE else model._flatten_layers():
            if hasattr(cell, "reset_dropout_mask"):  # a ConvLSTM would keep the last run's
                cell.reset_dropout_mask()
                cell.reset_recurrent_dropout_mask()
        return
    for layer in model._flatten_layers():
        if getattr(layer, "stateful", False):
            layer.reset_state()


def save(model, folder, file_format):
    """Return the keys of the case that name the files."""
    if file_format.startswith("json+"):
        (folder / "model.json").write_text(model.to_json(), encoding="utf-8")
        return {"model": "model.json", "weights": _save_weights(model, folder, file_format)}
    if file_format == "keras-pickle":
        protocol = 2 + len(model.layers) % 4
        (folder / "model.pkl").write_bytes(pickle.dumps(model, protocol))
        return {"model": "model.pkl"}
    if file_format == "keras-folder":
        model.save(str(folder / "model"), zipped=False)
        return {"model": "model"}
    if file_format == "keras-windows":
        with mock.patch.object(tf.io.gfile, "join", _join_as_on_windows):
            return save(model, folder, "keras")
    if file_format == "savedmodel":
        # Tracing the graph takes seconds, and only the architecture and the weights are read.
        model.save(str(folder / "model"), save_traces=False)
        return {"model": "model"}
    model.save(str(folder / f"model.{file_format}"))
    return {"model": f"model.{file_format}"}


def _save_weights(model, folder, file_format):
    if file_format == "json+checkpoint":
        model.save_weights(str(folder / "weights.ckpt"))
        return "weights.ckpt.index"
    if file_format == "json+shards":
        largest = max([64, *(np.asarray(x).nbytes for x in model.variables)])
        model.save_weights(str(folder / "model.weights.json"), max_shard_size=largest / 2**30)
        return "model.weights.json"
    name = "model.weights.h5" if IS_KERAS3 else "weights.h5"
    model.save_weights(str(folder / name))
    return name


def _join_as_on_windows(first, *rest):
    """Paths within the file get backslashes; those on the disk cannot."""
    return (os.path if str(first).startswith("/") else ntpath).join(first, *rest)
