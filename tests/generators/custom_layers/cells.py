"""Recurrent layers with a custom cell."""

from tests.generators.custom_layers.branch import KERAS2, KERAS3, STANDALONE, WIDTH, called


def _weight(branch):
    settings = f"name='{branch.name()}', shape=({WIDTH}, {WIDTH}), initializer='ones'"
    return called("self.add_weight", settings, branch.frozen(0.2))


def draw(branch):
    rng, is_modern = branch.rng, branch.python != STANDALONE
    count, is_masked, is_plain = rng.randint(1, 2), branch.chance(0.5), branch.chance(0.5)
    # JAX gives the first state at a masked step, so there it has to be the output.
    is_plain |= is_masked and branch.python == KERAS3
    sizes = rng.choice([WIDTH, [WIDTH]]) if count == 1 else [WIDTH] * count
    base = "layers.Layer"
    if branch.python == KERAS2 and branch.chance(0.3):
        base = "layers.AbstractRNNCell"
        branch.compares.add("AbstractRNNCell")
    inner = is_modern and branch.chance(0.4)
    is_early = branch.python == KERAS3 and branch.chance(0.3)
    first = "K.ones((batch_size, 4))" if branch.python == KERAS3 else "tf.ones((batch_size, 4))"
    states = ", ".join(["h", "states[0] + 0.5 * states[-1]"][:count])
    methods = {
        "__init__(self, leak, **kwargs)": [
            "super().__init__(**kwargs)",
            "self.leak = leak",
            *([f"self.inner = layers.Dense({WIDTH})"] if inner else []),
            *([f"self.early = self.add_weight(({WIDTH},))"] if is_early else []),
        ],
        "build(self, shape)": [
            *(f"self.{x} = {_weight(branch)}" for x in "wu"),
            *([f"self.inner.build((None, {WIDTH}))"] if inner else []),
            "self.built = True",
        ],
        "call(self, x, states)": [
            "h = K.tanh(K.dot(x, self.w) + K.dot(states[-1], self.u)) + self.leak * states[0]",
            *(["h = self.inner(h)"] if inner else []),
            *(["h = h + self.early"] if is_early else []),
            f"return {'h' if is_plain else 'h * 2.0 + x'}, [{states}]",
        ],
        "get_config(self)": ["return dict(super().get_config(), leak=self.leak)"],
    }
    if is_modern and branch.chance(0.3):
        header = "get_initial_state(self, inputs=None, batch_size=None, dtype=None)"
        methods[header] = [f"return [{first}] * {count}"]
    kind = branch.add_class(methods, base)
    branch.classes[-1] += f"\n    state_size, output_size = {sizes}, {WIDTH}\n"
    way = rng.choice(["plain", "plain", "both", "state"])
    is_reversed = way != "both" and branch.chance(0.3)
    layer = called(
        "layers.RNN",
        f"{kind}({rng.choice([0.25, 0.5])})",
        f"return_sequences={branch.chance(0.7)}, go_backwards={is_reversed}",
        "return_state=True" if way == "state" else "",
        f"zero_output_for_mask={branch.chance(0.3)}" if is_modern else "",
    )
    x = "layers.Masking()(x)" if is_masked else "x"
    if way == "state" and not is_masked:
        start = f"layers.Dense({WIDTH})(layers.Flatten()(x))"
        x += f", initial_state=[{', '.join([start] * count)}]"
    if way == "both":
        # Bidirectional copies the layer through its settings.
        branch.script.append(f"keras.utils.get_custom_objects()['{kind}'] = {kind}")
        layer = f"layers.Bidirectional({layer})"
    branch.script.append(f"y = {layer}({x})" + (f"[{rng.randint(0, count)}]" * (way == "state")))
