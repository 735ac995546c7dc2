"""Ways of writing a layer, which together use all that the stand-ins of Keras's classes offer.

In each, `Mine` and `Inner` get names of their own, and # stands for a random number.
"""

import re
from typing import NamedTuple

from tests.generators.custom_layers.branch import KERAS2, KERAS3, STANDALONE

ALL, MODERN, OLD = (KERAS2, KERAS3, STANDALONE), (KERAS2, KERAS3), (KERAS2, STANDALONE)
MASKED = "y = Mine()(layers.Masking()(x))"


class Idiom(NamedTuple):
    pythons: tuple
    source: str
    script: str = "y = Mine()(x)"
    compares: tuple = ()
    format: str = ""  # how the only formats that record it begin


def layer(init="", call="return x", parameters="x", rest="", name="Mine", base="layers.Layer"):
    """Statements are separated by semicolons."""
    return (
        f"class {name}({base}):\n    def __init__(self, **kwargs):\n"
        f"        super().__init__(**kwargs); {init}\n"
        f"    def call(self, {parameters}):\n        {call}\n    {rest}\n"
    )


WEIGHT = "self.add_weight(name='Inner_w', shape=(4,), initializer='ones')"
BY_MASK = "return x * 2.0 if mask is None else x * K.cast(K.expand_dims(mask, -1), 'float32')"
SCALED = "def build(self, shape): self.scale = int(shape[1]) ** -0.5"
TWO_CALLS = "one = Mine(); y = layers.Concatenate()([one(x), one(layers.Cropping1D(1)(x))])"
IDIOMS = [
    Idiom(ALL, layer(call="return K.sum(x, axis=1) * self.scale", rest=SCALED + "\n    "
          "def compute_output_shape(self, shape): return shape[0], shape[2]"), TWO_CALLS),
    Idiom(MODERN, layer("self.n = None", "self.n = self.n or int(x.shape[1]); "
          "return K.sum(x, axis=1) / self.n"), TWO_CALLS),
    Idiom(MODERN, layer(call="return K.sum(x, axis=1) * self.scale", rest=SCALED),
          "one = Mine(); y = one(layers.Cropping1D(1)(x)); "
          "y = layers.Add()([y, layers.Dense(4)(layers.Dense(4)(one(x)))])"),
    Idiom(MODERN, layer(call="return x * self.w", name="Inner",
          rest=f"def build(self, shape): self.w = {WEIGHT}")
          + layer("self.a = Inner()", "return self.a(x)",
          rest="def build(self, shape): self.a.build(shape)")),
    Idiom(MODERN, layer("self.a = layers.LayerNormalization(); self.a.epsilon = #; "
          "self.b = layers.BatchNormalization(); self.b.momentum = #; self.b.epsilon = #; "
          "self.c = layers.Dropout(0.1); self.c.rate = #",
          "return self.c(self.b(self.a(x))) + self.a.epsilon * self.c.rate"),
          compares=("set epsilon", "set momentum", "set rate", "read epsilon", "read rate")),
    Idiom(MODERN, layer("self.a = layers.Dense(4, 'relu'); self.a.activation = soft; "
          "self.b = layers.Dense(3)", "return self.b.activation(self.b(self.a(x))) * self.b.units "
          "+ float(self.b.use_bias)"), compares=("set activation", "read units", "read use_bias")),
    Idiom(MODERN, layer("self.a = layers.Conv1D(3, 2); self.b = layers.MaxPooling1D(); "
          "self.c = layers.Embedding(5, 4)", "n = sum(self.a.kernel_size + self.a.strides "
          "+ self.a.dilation_rate + self.b.pool_size) + self.a.filters + self.c.input_dim; "
          "return self.b(self.a(x)) * n * self.c.output_dim"),
          compares=tuple(f"read {name}" for name in ("kernel_size", "strides", "dilation_rate",
          "pool_size", "filters", "input_dim", "output_dim"))),
    Idiom(MODERN, layer("self.a = layers.GRU(2); self.b = layers.Embedding(3, 2, mask_zero=True)",
          "return self.a(x) * (2.0 + self.a.return_sequences - self.b.mask_zero)"),
          compares=("read return_sequences", "read mask_zero")),
    Idiom(MODERN, layer("self.a = layers.Dense(4); self.b = layers.Dense(4); "
          "self.each = layers.TimeDistributed(self.a)", "return self.a(self.b(self.each(x)))")),
    Idiom(MODERN, layer("self.a = layers.Dense(4, layers.PReLU()); self.b = layers.Dense(4)",
          "return self.b(self.a(x))")),
    Idiom(MODERN, layer("self.a = keras.Sequential(); self.b = layers.Dense(4); "
          "self.a.add(layers.Dense(4, soft)); self.a.add(layers.Dense(4, name='Inner'))",
          "return self.b(self.a(x, training=training))", "x, training=False"), MASKED),
    Idiom(MODERN, layer("self.a = layers.Lambda(lambda x, by: x * by, arguments={'by': #})",
          "return self.a(x)"), MASKED, ("Lambda",)),
    Idiom(MODERN, layer(call="return {'z': x * #, 'a': K.tanh(x)}", name="Inner")
          + layer("self.a = Inner()", "y = self.a(x); return y['z'] - y['a']")),
    Idiom(MODERN, layer(call="return x * #", name="Inner")
          + layer("self.a = Inner()", "return self.a(x, training=False)")),
    Idiom((KERAS2,), layer(call="return x * # if training else x", parameters="x, training=None",
          name="Inner") + layer("self.a = Inner()", "return self.a(x)", name="Inner2")
          + layer("self.a = Inner2()", "return self.a(x, training=True)")),
    Idiom(OLD, layer(call="return x * # if training else x", parameters="x, training=None"),
          "y = Mine()(x, training=True)"),
    Idiom(ALL, layer(call="return x * # if training else x", parameters="x, training=True")),
    Idiom(MODERN, layer(call="return x * #", rest="supports_masking = True"), MASKED),
    Idiom(MODERN, layer("self._supports_masking = True", "return x * #"), MASKED),
    Idiom(MODERN, layer(call="return x"), MASKED),
    Idiom(ALL, layer(call="return x[:, 1:]",
          rest="def compute_mask(self, x, mask=None): return None if mask is None else mask[:, 1:]"
          ), MASKED),
    Idiom(ALL, layer(call="return x * #",
          rest="def compute_mask(self, x, mask=None): return x[:, :, 0] > 0.0")),
    Idiom(MODERN, layer(call=BY_MASK, parameters="x, mask=None", name="Inner")
          + layer("self.a = Inner()", "return self.a(x) + self.a(x + 1.0) + self.a(x, mask=None) "
          "+ self.a(x + 1.0, mask=x[:, :, 0] > 0.0)"), MASKED),
    Idiom(ALL, layer("self.supports_masking = True", "return [x * #, x + 1.0]",
          rest="def compute_output_shape(self, shape): return [shape, shape]"),
          "y = Mine()(layers.Masking()(x))[1]"),
    Idiom(ALL, layer(call="return x[0] - # * x[1]",
          rest="def compute_mask(self, x, mask=None): return mask and mask[1]\n    "
          "def compute_output_shape(self, shape): return shape[0]"),
          "y = Mine()([layers.Dense(4)(x), layers.Masking()(x)])"),
    Idiom(MODERN, layer(call="return x * by - other", parameters="x, other, by=1.0"),
          "y = Mine()(x, layers.Dense(4)(x), by=#)"),
    Idiom(ALL, layer(call="return x * (# if by is None else by)", parameters="x, by=1.0"),
          "y = Mine()(x, by=None)"),
    Idiom(ALL, layer("self.supports_masking = True", BY_MASK, "x, mask=None"),
          "y = Mine()(layers.Masking()(x), mask=None)"),
    Idiom((KERAS3,), layer(call=BY_MASK.replace("mask", "other_mask"),
          parameters="x, other, other_mask=None",
          rest="def build(self, x_shape, other_shape): self.size = other_shape[-1]"),
          "y = Mine()(layers.Dense(3)(x), layers.Masking()(x))"),
    Idiom(ALL, "class Mine(layers.Dense):\n    def call(self, x):\n"
          "        return self.twice(super().call(x)) / self.units\n"
          "    def twice(self, x):\n        return x * 2.0\n",
          "y = Mine(4, activation='tanh')(layers.Masking()(x))"),
    Idiom(MODERN, "class Mine(layers.Layer):\n    def __init__(self, by, activation, **kwargs):\n"
          "        super().__init__(**kwargs)\n"
          "        self.by, self.activation = by, activation\n"
          "    def call(self, x):\n"
          "        return keras.activations.get(self.activation)(x * self.by)\n"
          "    def get_config(self):\n"
          "        return dict(super().get_config(), gain=self.by, activation=self.activation)\n"
          "    @classmethod\n    def from_config(cls, config):\n"
          "        return cls(config.pop('gain'), **config)\n",
          "one = Mine(1.0, 'tanh'); y = one(x); one.by = #"),
    Idiom(MODERN, layer(call="self.add_loss(K.sum(x)); types = self.dtype, self.compute_dtype, "
          "self.variable_dtype; return sum(K.cast(x, kind) for kind in types)",
          rest="def build(self, shape): self.input_spec = layers.InputSpec(ndim=3); "
          "self.activity_regularizer = keras.regularizers.l2(0.1)"), "y = Mine(autocast=False)(x)"),
    Idiom(MODERN, layer(call="return x * #", name="Inner") + layer("self.a = Inner(dtype='int32')",
          "return self.a(x) + K.cast(K.cast(x * 3.0, self.a.dtype), 'float32')")),
    Idiom(MODERN, layer("self.n = self.add_weight(name='Mine_n', shape=(), dtype='int32', "
          "trainable=False, initializer='zeros')", "return x * K.cast(self.n % 7, 'float32')"),
          "one = Mine(); y = one(x); one.set_weights([np.array(2**24 + 1, 'int32')])"),
    Idiom((KERAS2,), layer("self.w = self.add_variable('Mine_w', (4,)); self.v = "
          "tf.compat.v1.Variable(np.ones(4, 'float32'), False, name='Mine_v')",
          "self.add_metric(K.sum(x), name='Mine'); return x * self.weights[0] + self.weights[1]"),
          compares=("tf1.Variable",)),
    Idiom((KERAS2,), layer("old = tf.compat.v1.keras.layers; self.a = old.GRU(4); "
          "self.b = old.LSTM(4, return_sequences=True)", "return self.b(x) + self.a(x)[:, None]")),
    Idiom((STANDALONE,), layer("self.initial_weights = None", "self.assert_input_compatibility(x); "
          "return x * self.a + self.b * K.tanh(x) + self.c",
          rest="def build(self, shape): self.a, self.b, self.c = K.variable(np.ones(4)), "
          "K.zeros((4,)), K.ones((4,)); self.trainable_weights = [self.c]; "
          "self.trainable_weights += [self.a]; self.non_trainable_weights.append(self.b)"),
          "one = Mine(); y = one(x); one.trainable = False", ("K.variable",)),
    Idiom((KERAS3,), layer("self.a = self.add_weight((4,), 'ones'); self.a.trainable = False; "
          "self.b = keras.Variable('ones', (4,)); self.c = self.add_variable((4,), 'ones')",
          "return K.tanh(x * self.a + self.b) * self.c")),
    Idiom((KERAS3,), layer("self.a = [[layers.Dense(4)], {'k': layers.Dense(4)}, layers.Dense(4)]",
          "return self.a[2](self.a[0][0](self.a[1]['k'](x)))")),
    Idiom((KERAS2,), "class Mine(layers.Layer):\n    def __init__(self, by):\n"
          "        super().__init__(); self.by = by\n"
          f"    def build(self, shape): self.w = {WEIGHT}\n"
          "    def call(self, x):\n        return x * self.by + self.w\n",
          "y = keras.Sequential([layers.Dense(4, input_shape=(6, 4)), Mine(#)])(x)"),
    Idiom(MODERN, layer(call="return K.concatenate(list(x.values()), -1)"),
          "y = Mine()({'z': x, 'a': layers.Dense(4)(x)})"),
    Idiom(MODERN, layer(call="return {10: x * #, 9: K.tanh(x)}"), "y = Mine()(x)[9]"),
    Idiom(MODERN, "from collections import OrderedDict\n"
          + layer(call="return OrderedDict(z=x * #, a=K.tanh(x))"), "y = Mine()(x)['a']"),
    Idiom(MODERN, "from collections import namedtuple\nInner = namedtuple('Inner', 'z a')\n"
          + layer(call="return Inner(x * #, K.tanh(x))"), "y = Mine()(x).a"),
    Idiom(MODERN, layer(call="return x * # - inputs", parameters="x, inputs"),
          "y = Mine()(x, inputs=layers.Dense(4)(x))"),
    Idiom(MODERN, layer(call="return x[:, :, 0] > 0.0", name="Inner")
          + layer("self.a = layers.GRU(4, return_sequences=True)", "x = self.a(x); " + BY_MASK,
          "x, mask=None"), "y = Mine()(x, mask=Inner()(x))"),
    Idiom(MODERN, layer(call="return x[:, None, :, 0] > -1.0", name="Inner")
          + layer("self.a = layers.MultiHeadAttention(2, 2)",
          "return self.a(x, x, attention_mask=mask)", "x, mask=None"),
          "y = Mine()(x, mask=Inner()(x))"),
    Idiom((KERAS2,), layer(call="mask = getattr(x, '_keras_mask', None); " + BY_MASK), MASKED),
    Idiom((KERAS2,), layer("self.a = layers.Dropout(#); self.b = layers.BatchNormalization()",
          "return self.b(self.a(x, training), training)", "x, training=None")),
    Idiom((KERAS3,), layer("self.a, self.b = self.add_weight((4,)), self.add_weight((4,))",
          "return x * self.a + self.b"), "one = Mine(); y = one(x); one.a.trainable = False"),
    Idiom(MODERN, layer("self.a = layers.Dense(4)", "return self.a(x)", name="Mine_1"),
          "y = Mine_1()(Mine_1()(x))"),
    Idiom((KERAS3,), layer("self.a = layers.Dense(4)", "return self.a(x)"),
          "one = Mine(); y = one(keras.Sequential([keras.Input((6, 4)), Mine(), one])(x))"),
    Idiom(MODERN, layer("self.a = keras.Sequential([layers.Dense(4)]); self.b = layers.GRU(4)",
          "x = x * #; return self.a(x, mask=x[:, :, 0] > 0.0) + self.b(x)[:, None]")),
    Idiom(MODERN, layer(call="x = x * by; " + BY_MASK, parameters="x, by, mask=None", name="Inner")
          + layer("self.a = Inner()", "return self.a(x, by=np.ones(4, 'float32'))"), MASKED),
    Idiom(MODERN, layer(call="return x * (# if x.dtype == np.float32 else -1.0)")),
    Idiom(MODERN, layer(call="return x * (# if x.dtype != np.dtype('float64') else -1.0)")),
    Idiom(MODERN, layer(call="return x[0] * #"), "y = Mine()([x])", format="keras"),
    Idiom(MODERN, "def Mine(x):\n    return K.tanh(x) * #\n",
          "y = layers.Activation(Mine)(layers.Dense(4, Mine)(x))"),
    Idiom(MODERN, "@keras.utils.register_keras_serializable('Package', 'MineAlias')\n"
          + layer(call="return x * #")),
]  # fmt: skip


def draw(branch):
    idiom = branch.rng.choice(
        [x for x in IDIOMS if branch.python in x.pythons and branch.format.startswith(x.format)]
    )

    def filled(text):
        text = re.sub("Mine|Inner", lambda found: found[0] + branch.prefix, text)
        return re.sub("#", lambda _: f"{branch.rng.uniform(0.2, 0.9):.2f}", text)

    branch.classes.append(filled(idiom.source))
    branch.script.append(filled(idiom.script))
    branch.compares.update(idiom.compares)
