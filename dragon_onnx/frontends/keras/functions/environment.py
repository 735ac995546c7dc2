"""Settings of the machine that ran the model, such as its backend, as far as the file tells."""

from __future__ import annotations

from dragon_onnx.core.errors import ModelError, question
from dragon_onnx.core.problems import Code
from dragon_onnx.frontends.keras.functions.table import defines
from dragon_onnx.frontends.keras.layer import KerasLayer

EPSILON = 1e-7

defines("K.epsilon keras.config.epsilon")(lambda: EPSILON)
defines("K.floatx keras.config.floatx")(lambda: "float32")
defines("K.learning_phase")(lambda layer: int(layer.is_training))


@defines("K.backend keras.config.backend")
def backend(layer: KerasLayer) -> str:
    name = layer.model.release.backend or ("tensorflow" if layer.model.major_version == 2 else None)
    if name is None:
        others = ("jax", "torch") if layer.model.major_version > 2 else ("theano",)
        raise question(
            "it asks for Keras's backend, which the file does not record",
            "Name it with --backend.",
            [{"backend": x} for x in ("tensorflow", *others)],
        )
    return name


@defines("K.set_floatx K.set_image_data_format K.set_image_dim_ordering(value)")
def keep_default(value: str) -> None:
    if value not in ("float32", "channels_last", "tf"):
        raise ValueError(f"only Keras's default is supported, and not {value!r}")


@defines("K.image_dim_ordering")
def ordering(layer: KerasLayer) -> str:
    return {"channels_last": "tf"}[data_format_of(layer)]


@defines("K.image_data_format keras.config.image_data_format")
def data_format_of(layer: KerasLayer) -> str:
    """A setting of the user's machine. Keras 1 changed its default, so there a layer must tell."""
    formats = layer.model.data_formats
    if "channels_first" in formats or not (formats or layer.since(2, 0)):
        raise ModelError(
            "it goes by Keras's image_data_format setting, which the file does not record",
            code=Code.AMBIGUOUS,
        )
    return "channels_last"


@defines("K.normalize_data_format keras.utils.conv_utils.normalize_data_format(value)")
def format_named(layer: KerasLayer, name: str | None) -> str:
    """Read a data format as Keras 1, Keras 2 or TensorFlow spells it."""
    if name in (None, "default"):
        return data_format_of(layer)
    if name in ("channels_first", "th", "NCW", "NCHW", "NCDHW"):
        return "channels_first"
    if name in ("channels_last", "tf", "NWC", "NHWC", "NDHWC"):
        return "channels_last"
    raise ValueError(f"there is no data format {name!r}")


def on_tensorflow_1(layer: KerasLayer, difference: str) -> bool:
    """Whether the model ran on TensorFlow 1. It refuses if unknown, so ask only if needed."""
    release = layer.model.release
    if release.number >= (2, 4) or (release.in_tensorflow and release.number == (2, 3)):
        return False
    if release.tensorflow is not None:
        return release.tensorflow < (2, 0)
    if release.number < ((2, 2) if release.in_tensorflow else (2, 3)):
        return True
    raise question(
        f"{difference} differs between TensorFlow 1 and 2, and {release} ran on both",
        "Say which, as in --keras-version tf1.15 or --keras-version tf2.1.",
        [{"keras_version": "tf1.15"}, {"keras_version": "tf2.1"}],
    )
