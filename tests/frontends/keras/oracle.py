"""Give a Keras model random weights and inputs, predict, and save it. For Keras 2 and 3."""

import logging
import warnings
from contextlib import contextmanager
from unittest import mock

import keras
import numpy as np

IS_KERAS2 = keras.__version__.startswith("2.")
FORMATS = ("keras", "h5", "json")
VOCABULARY = 7
FREE_SIZES = ((2, 6), (3, 9))  # the batch and any other dynamic axis, in each run


@contextmanager
def quietly():
    """Keras warns about the old formats, and about masks that a layer drops."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(logging.NOTSET)


def build(make):
    """Keras's own random initialisers are slow, since JAX compiles one for each shape."""

    def zeros(self, shape, dtype=None, **_):
        return np.zeros(shape, "float32")

    kinds = keras.initializers.VarianceScaling, keras.initializers.Orthogonal
    with (
        mock.patch.object(kinds[0], "__call__", zeros),
        mock.patch.object(kinds[1], "__call__", zeros),
        quietly(),
    ):
        model = make()
    rng = np.random.default_rng(0)
    for variable in model.weights:
        if "float" in str(variable.dtype) and "state" not in variable.name.lower():
            variable.assign(_random_weight(rng, variable.name, tuple(variable.shape)))
    for layer in model.layers:
        if isinstance(layer, keras.layers.Normalization):
            layer.finalize_state()
    return model


def _random_weight(rng, name, shape):
    """Kernels keep the signal's scale, so that deep models still depend on their inputs."""
    if "variance" in name or "gamma" in name:
        return rng.uniform(0.7, 1.3, shape).astype("float32")
    is_depthwise = len(shape) == 4 and shape[-1] == 1
    fan_in = np.prod(shape[:2] if is_depthwise else shape[:-1]) if len(shape) > 1 else 50
    return np.asarray(rng.uniform(-1, 1, shape) * np.sqrt(3.5 / fan_in), "float32")


def draw_inputs(model, batch, size):
    """Inputs called "padded..." have zero steps at the start, in the middle and at the end."""
    rng, inputs = np.random.default_rng(batch), {}
    for tensor in model.inputs:
        name, dtype = tensor._keras_history[0].name, getattr(tensor.dtype, "name", tensor.dtype)
        shape = [n or (size if axis else batch) for axis, n in enumerate(tensor.shape)]
        if dtype == "bool":
            values = rng.random(shape) < 0.7
        elif "int" in dtype or "tokens" in name:
            values = rng.integers(1, VOCABULARY, shape)
        else:
            values = rng.uniform(-3, 3, shape)
        if name.startswith("padded"):
            values[0, -2:] = values[-1, len(inputs)] = values[-1, 3] = 0
        inputs[name] = values.astype(dtype)
    return inputs


def predict(model, inputs):
    """Return the outputs as a list."""
    given = list(inputs.values())
    if not isinstance(model, keras.Sequential) and isinstance(model.input, dict):
        given = [inputs]
    with quietly():
        results = model.predict_on_batch(given[0] if len(given) == 1 else given)
    if isinstance(results, dict):
        results = [results[key] for key in sorted(results)]
    return list(map(np.asarray, results if isinstance(results, list | tuple) else [results]))


def runs_of(model):
    has_free_size = any(None in tuple(tensor.shape)[1:] for tensor in model.inputs)
    drawn = (draw_inputs(model, *sizes) for sizes in FREE_SIZES[: 1 + has_free_size])
    return [(inputs, predict(model, inputs)) for inputs in drawn]


def save(model, folder, file_format):
    """Return the model's file, and its weights' file if there is one."""
    path = folder / f"model.{file_format}"
    with quietly():
        if file_format != "json":
            model.save(str(path))
            return path, None
        path.write_text(model.to_json())
        weights = folder / ("weights.h5" if IS_KERAS2 else "model.weights.h5")
        model.save_weights(str(weights))
    return path, weights
