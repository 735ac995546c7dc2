"""A model while it is drawn: lines of Python, and what is known of the tensors that they make."""

import random
import re
from dataclasses import dataclass

from tests.generators.keras_layers.entries import (
    ACTIVATIONS,
    KERAS2,
    KERAS3,
    KERAS22,
    entry_for,
    exists,
    matches,
)

VARIABLE = re.compile(r"\b(?:x|layer|t)\d+\b")  # an input, a layer or a tensor
RECIPES = []

_MOVERS = """
    Flatten Reshape Permute RepeatVector ZeroPadding* Cropping* UpSampling[13]D Concatenate
    Identity *Dropout* GaussianNoise Embedding
"""
_WHOLE = "Add Subtract Multiply Maximum Minimum *MaxPooling* UpSampling2D ReLU Activation"
_CASTING = "Dense *BatchNormalization LayerNormalization Unit* Normalization Res* *Crop Random*"
# The layers that Keras can run on integers, and those of them that may return integers.
_TAKE_INTEGERS = {
    KERAS22: "Flatten Reshape Permute ZeroPadding* Cropping* Concatenate Embedding Add Multiply",
    KERAS2: f"{_MOVERS} {_WHOLE} {_CASTING} GlobalAverage* Average LeakyReLU Dot Category* Int*",
    KERAS3: "*",
}
_KEEP_TYPE = f"{_MOVERS} {_WHOLE} Masking Dot Resizing Rand* *Mix* Activity* Stochastic* RMS*"
_NO_INTEGERS = "Depthwise* Separable* *Transpose Spectral*"
_NO_BOOLS = "Subtract Category* PReLU AveragePooling* Embedding"
_KEEP_MASK = """
    Dense Activation *ReLU ELU Softmax *Dropout* GaussianNoise ?*Normalization Activity* Masking
    Add Subtract Multiply Average Maximum Minimum Concatenate *RNN LSTM GRU Bidirectional ConvLSTM*
    TimeDistributed *Attention
"""
_WITH_KERNEL = "Dense Conv* SimpleRNN LSTM GRU Locally* MultiHeadAttention EinsumDense"


class UnfitError(Exception):
    """Keras would reject this layer here."""


def need(condition):
    if not condition:
        raise UnfitError


class Code(str):
    """A setting that is written as it stands."""

    __slots__ = ()

    def __repr__(self):
        return str(self)


class Open(int):
    """A dynamic size, at its smallest."""


def like(old, new):
    need(new > 0)
    return Open(new) if isinstance(old, Open) else int(new)


def keeps_masks(kind):
    return matches(kind, _KEEP_MASK)


def is_fixed(*sizes):
    return not any(isinstance(size, Open) for size in sizes)


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple  # without the batch
    dtype: str = "float32"
    has_mask: bool = False
    path: tuple | None = ()  # the layers since the input, if they form a plain chain

    @property
    def is_float(self):
        return "float" in self.dtype

    def __repr__(self):
        return self.name


@dataclass(frozen=True)
class Layer:
    name: str
    kind: str
    settings: dict

    def __repr__(self):
        return self.name


def recipe(*ranks, weight=1):
    """Declare a function that puts a layer on a tensor with so many axes after the batch's."""

    def add(function):
        RECIPES.append((function, ranks or (1, 2, 3, 4), weight))
        return function

    return add


class Draft(random.Random):
    def begin(self, release):
        self.release, self.lines, self.outputs = release, {}, []
        self.is_keras3, self.is_standalone = release == KERAS3, release == KERAS22
        self.batch = self.choice([2, 3]) if self.chance(0.2) else None
        self.policy, self.is_large, self.depth, self.format = None, False, 0, None
        return self

    def chance(self, share):
        return self.random() < share

    def rarely(self):
        """Whether to draw a thing that is refused today, to see that it is never wrong."""
        return self.chance(0.1)

    def flip(self):
        return self.chance(0.5)

    def one(self, *choices):
        return self.choice(choices)

    def has(self, entry):
        return exists(self.release, entry)

    def kind(self, names):
        kinds = [kind for kind in names.split() if self.has(kind)]
        need(kinds)
        return self.choice(kinds)

    def width(self, most=4):
        return self.randint(20, 70) if self.is_large and self.flip() else self.randint(1, most)

    def write(self, stem, source, compares=(), **facts):
        name = f"{stem}{len(self.lines)}"
        self.lines[name] = {"source": source, "compares": list(compares), **facts}
        return name

    def input(self, shape, dtype="float32", **values):
        """`values` are the recorder's: `low`, `high` or `padded`."""
        if not values and "int" in dtype:
            low, high = {"uint8": (0, 256), "int8": (-128, 128)}.get(dtype, (-9, 10))
            low = 0 if dtype[0] == "u" else low
            values = {"low": low, "high": high}
        declared = (self.batch, *(size if is_fixed(size) else None for size in shape))
        key = "batch_input_shape" if self.release == KERAS2 else "batch_shape"
        function = "layers.Input" if self.is_standalone else "keras.Input"
        source = f"{function}({key}={declared}, dtype={dtype!r}, name='x{len(self.lines)}')"
        if self.release == KERAS2:
            source = source.replace(f"{key}={declared}", f"{declared[1:]}, {self.batch}")
        run = {"shape": list(map(int, shape)), "dtype": dtype, **values}
        opened = [axis for axis, size in enumerate(shape) if not is_fixed(size)]
        name = self.write("x", source, [f"input={dtype}"], run=run, open=opened)
        return Tensor(name, tuple(shape), dtype)

    def activation(self, share=0.5, bounded=False):
        """Return one that keeps the shape. A recurrent layer needs one that stays `bounded`."""
        if not self.chance(share):
            return "tanh" if bounded else self.one(None, "linear")
        names = [name for name in ACTIVATIONS if self.has(f"activation={name}") and name != "glu"]
        name = self.choice([x for x in names if not (bounded and x[:3] in ("exp", "log", "squ"))])
        need(not (bounded and name == "sparsemax") or self.rarely())
        if name.endswith("_v2"):
            return Code(f"tf.nn.{name[:-3]}")
        if self.format == "keras" and self.chance(0.1):  # other files hold only its name
            return Code(f"lambda x: {'ops' if self.is_keras3 else 'tf'}.tanh(x) * 0.5")
        if self.has("activation=layer") and self.chance(0.08):
            return Code(self.one("layers.LeakyReLU(0.1)", "layers.ReLU(1.5)", "layers.ELU(0.5)"))
        return name

    def layer(self, kind, source=None, saved=(), **settings):
        """Leave out the settings that this release lacks. Keras adds those in `saved` itself."""
        need(self.has(kind))
        settings = {key: x for key, x in settings.items() if self.has(entry_for(kind, key))}
        if kind != "Discretization" and self.chance(0.1):
            settings["trainable"] = False
        if matches(kind, _WITH_KERNEL) and self.chance(0.1):
            settings["bias_initializer"], settings["bias_constraint"] = "ones", "non_neg"
            settings["bias_regularizer"] = "l2"
        compares = [kind, *(entry_for(kind, key) for key in (*settings, *saved))]
        for key in {"activation", "recurrent_activation"}.intersection(settings):
            name = re.sub(r"^tf\.nn\.(.*)", r"\1_v2", settings[key] or "linear")
            name = "lambda" if name.startswith("lambda") else "layer" if "(" in name else name
            compares.append(f"activation={name}")
        has_parts = "activation=layer" in compares or matches(
            kind, "RNN Bidi* Spectral* Int* Disc*"
        )
        if self.policy and not (has_parts or self.depth) and self.chance(0.25):
            settings.setdefault("dtype", "float32")
        elif self.policy:
            compares.append(f"policy={self.policy}")
        listed = ", ".join(f"{key}={value!r}" for key, value in settings.items())
        source = f"{source or 'layers.' + kind}({listed})"
        return Layer(self.write("layer", source, sorted(compares)), kind, settings)

    def call(self, layer, x, shape=None, *more, results=1, has_mask=None, dtype=None, **keywords):
        """Return the first result. Any others become outputs. `x` may be a list."""
        first, kind = x[0] if isinstance(x, list) else x, layer.kind
        keeps_mask = keeps_masks(kind)
        if not first.is_float and kind != "Model":
            need(matches(kind, _TAKE_INTEGERS[self.release]) and not matches(kind, _NO_INTEGERS))
            takes_bools = not matches(kind, _NO_BOOLS) if self.is_keras3 else matches(kind, _MOVERS)
            need(first.dtype != "bool" or takes_bools)
        if self.is_standalone:  # it casts nothing, and fails if a layer would drop a mask
            need(keeps_mask or not first.has_mask or kind in ("GlobalAveragePooling1D", "Model"))
            need(first.dtype == "float32" or matches(kind, _TAKE_INTEGERS[KERAS22]))
        keywords = {key: x for key, x in keywords.items() if self.has(entry_for(kind, key))}
        given = [repr(x), *map(repr, more), *(f"{key}={x!r}" for key, x in keywords.items())]
        name = self.write(
            "t", f"{layer}({', '.join(given)})", [entry_for(kind, k) for k in keywords]
        )
        if results > 1:
            name, *others = (self.write("t", f"{name}[{i}]") for i in range(results))
            self.outputs += others
        is_plain = first is x and x.path is not None and len(given) == results == 1
        keeps_type = self.is_standalone or (not first.is_float and matches(kind, _KEEP_TYPE))
        dtype = self.lines[name]["dtype"] = dtype or (first.dtype if keeps_type else "float32")
        return Tensor(
            name,
            first.shape if shape is None else tuple(shape),
            dtype,
            first.has_mask and keeps_mask if has_mask is None else has_mask,
            (*x.path, layer) if is_plain else None,
        )

    def apply(self, kind, x, shape=None, /, **settings):
        return self.call(self.layer(kind, **settings), x, shape)

    def step(self, x, functions=None):
        """Put a random layer that fits on x. Lines that nothing uses are dropped later."""
        fitting = [r for r in RECIPES if len(x.shape) in r[1] and r[0] in (functions or [r[0]])]
        for _ in range(30 // (1 + 2 * self.depth) if fitting else 0):
            [(function, _, _)] = self.choices(fitting, [weight for _, _, weight in fitting])
            outputs = list(self.outputs)
            try:
                return function(self, x)
            except UnfitError:
                self.outputs = outputs
        raise UnfitError

    def beside(self, x, shape=None):
        """Return a second operand: of x's type, and of its shape or the one given."""
        shape = x.shape if shape is None else tuple(shape)
        if not is_fixed(*shape):
            need(shape[:-1] == x.shape[:-1] and is_fixed(shape[-1]))
            if x.dtype != "float32":
                need(shape == x.shape)
                return x
            return self.apply("Dense", x, shape, units=shape[-1])
        if x.has_mask and len(shape) > 1 and shape[0] > 3 and x.is_float and self.chance(0.7):
            masking = self.layer("Masking")
            return self.call(masking, self.input(shape, padded=True), has_mask=True)
        return self.input(shape, x.dtype)
