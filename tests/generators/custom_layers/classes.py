"""Custom layers with weights of one shape and inner layers, held and frozen in every way."""

from tests.generators.custom_layers.branch import KERAS2, KERAS3, STANDALONE, STEPS, WIDTH, called

ATTRIBUTES = ("query", "key", "value", "a", "z", "_inner", "_base", "norm", "top", "Mix", "b2", "m")
HOLDERS = ("attribute", "attribute", "late", "list", "tuple", "dict", "appended", "filled")
SHAPE = f"(None, {STEPS}, {WIDTH})"


def draw(branch):
    rng = branch.rng
    kind, inner = custom_class(branch, depth=2)
    own, x = branch.name(), "layers.Masking()(x)" if branch.chance(0.3) else "x"
    branch.script.append(f"{own} = {called(kind, branch.frozen(0.15))}")
    place = rng.choice(["plain"] * 3 + ["shared", "nested", "nested", "distributed"])
    if place == "shared":
        branch.script.append(f"y = {own}(layers.Dense({WIDTH})({own}({x})))")
    elif place == "nested":
        first = f"layers.Dense({WIDTH}, input_shape=({STEPS}, {WIDTH}))"
        last = called("layers.Dense", str(WIDTH), branch.frozen())
        branch.script.append(f"y = keras.Sequential([{first}, {own}, {last}])({x})")
    elif place == "distributed" and branch.python != KERAS3:  # that builds no inner layers
        branch.script += [
            f"y = layers.Reshape((1, {STEPS}, {WIDTH}))(x)",
            f"y = layers.TimeDistributed({own})(y)",
        ]
    else:
        branch.script.append(f"y = {own}({x})")
    if branch.chance(0.15):
        branch.later.append(f"{own}.trainable = False")
    if inner and branch.python != STANDALONE and branch.chance(0.3):
        branch.later.append(f"{own}{rng.choice(inner)}.trainable = {branch.chance(0.2)}")


def custom_class(branch, depth):
    """Return its name, and the expressions that reach its inner layers from it."""
    rng = branch.rng
    code = {"init": [], "build": []}
    steps, inner = [], []
    for attribute in rng.sample(ATTRIBUTES, rng.randint(2, 3) if depth > 1 else rng.randint(1, 2)):
        lines, holder = code[rng.choice(list(code))], rng.choice(HOLDERS)
        count = 1 if holder == "attribute" else 2
        if branch.chance(0.35):
            made = [_weight(branch) for _ in range(count)]
            paths = _hold(branch, lines, attribute, holder, made)
            steps += [f"x = K.tanh(x * self{path} + 0.3) + 0.5 * x" for path in paths]
            continue
        # Keras 2.15 numbers layers afresh in `build`, and cannot save two of one name.
        may_clash = branch.python == KERAS2 and "h5" in branch.format and lines is code["build"]
        naming = 0.9 if may_clash else 0.2
        made, within = zip(*(_inner_layer(branch, depth, naming) for _ in range(count)))
        paths = _hold(branch, lines, attribute, holder, made)
        inner += [path + rest for path, own in zip(paths, within) for rest in ("", *own)]
        steps += [_use(branch, path) for path in paths]
        if branch.chance(0.1):
            lines.append(f"self{paths[0]}.trainable = False")
        if branch.chance(0.15):
            lines.append(f"self.{rng.choice('ay')}_again = self{paths[-1]}")
            steps.append(_use(branch, paths[-1]))
        if branch.python == STANDALONE:
            code["build"] += [line for path in paths for line in _listing(path)]
    rng.shuffle(steps)
    base = "keras.Model" if branch.python != STANDALONE and branch.chance(0.1) else "layers.Layer"
    branch.compares.add(base.partition(".")[2])
    # Standalone Keras raises if a layer gets a mask that it does not support.
    passes_masks = branch.python == STANDALONE or branch.chance(0.5)
    masking = ["self.supports_masking = True"] if passes_masks else []
    parameters = ["x"]
    if branch.chance(0.3):
        parameters.append("mask=None")
        steps.append("x = x if mask is None else x * K.cast(K.expand_dims(mask, -1), 'float32')")
    if branch.chance(0.3):
        parameters.append("training=None")
        steps.append("x = x * 3.0 if training else x")
    ending = ["self.built = True"] if code["build"] else []
    methods = {
        "__init__(self, **kwargs)": ["super().__init__(**kwargs)", *code["init"], *masking],
        "build(self, input_shape)": code["build"] + ending,
        f"call(self, {', '.join(parameters)})": [*steps, "return x"],
        "compute_output_shape(self, shape)": ["return shape"] if branch.python == KERAS2 else [],
        "get_config(self)": ["return {'name': self.name, 'trainable': self.trainable}"]
        if base == "keras.Model"
        else [],
    }
    return branch.add_class(methods, base), inner


def _listing(path):
    """Standalone Keras stores only what a layer lists."""
    return [
        f"self{path}.build({SHAPE})",
        f"self._trainable_weights += self{path}.trainable_weights",
        f"self._non_trainable_weights += self{path}.non_trainable_weights",
    ]


def _use(branch, path):
    if branch.chance(0.3):
        return f"x = self{path}(x)"
    return f"x = K.tanh(self{path}(x)) + 0.5 * x"


def _weight(branch):
    # Keras 2.15 cannot save two variables of one name.
    name = f"name='{branch.name()}'" if branch.python != KERAS3 or branch.chance(0.5) else ""
    frozen = branch.frozen(0.35)
    if branch.python == STANDALONE or branch.chance(0.75):
        return called("self.add_weight", name, f"shape=({WIDTH},), initializer='ones'", frozen)
    function = "keras.Variable" if branch.python == KERAS3 else "tf.Variable"
    branch.compares.add(function)
    start = f"'ones', ({WIDTH},)" if branch.python == KERAS3 else f"np.ones({WIDTH}, 'float32')"
    return called(function, start, name, frozen)


def _hold(branch, lines, attribute, holder, made):
    """Add the lines that store the values, and return the expressions that reach them."""
    own, keys = f"self.{attribute}", branch.rng.sample(["q", "k", "v"], 2)
    if holder == "attribute":
        lines.append(f"{own} = {made[0]}")
        return [f".{attribute}"]
    if holder == "late":
        lines += [f"one = {made[0]}", f"two = {made[1]}", f"{own}_b = two", f"{own}_a = one"]
        return [f".{attribute}_a", f".{attribute}_b"]
    if holder == "dict":
        lines.append(f"{own} = {{'{keys[0]}': {made[0]}, '{keys[1]}': {made[1]}}}")
    elif holder == "filled":
        lines += [f"{own} = {{}}", *(f"{own}['{key}'] = {x}" for key, x in zip(keys, made))]
    elif holder == "appended":
        lines.insert(0, f"{own} = []")
        lines += [f"{own}.append({x})" for x in made]
    else:
        lines.append(f"{own} = {holder}([{', '.join(made)}])")
    return [f".{attribute}[{key!r}]" for key in (keys if holder in ("dict", "filled") else (0, 1))]


def _inner_layer(branch, depth, naming):
    """Return the expression that makes it, and those that reach the layers within it."""
    named = f"name='{branch.name()}'" if branch.chance(naming) else ""
    common = named, branch.frozen(0.15)
    if depth > 1 and branch.chance(0.25):
        kind, inner = custom_class(branch, depth - 1)
        return called(kind, *common), inner
    if branch.python != STANDALONE and branch.chance(0.12):
        branch.compares.add("Sequential")
        names = [f"name='{branch.name()}'" if named else "" for _ in range(3)]
        members = [called("layers.Dense", str(WIDTH), x, branch.frozen()) for x in names[1:]]
        members.insert(branch.rng.randint(0, 2), called("layers.BatchNormalization", names[0]))
        common = common if branch.python == KERAS3 else (named,)
        return called("keras.Sequential", f"[{', '.join(members)}]", *common), [".layers[0]"]
    activation = branch.rng.choice(["'tanh'", "soft", "K.tanh", "None", "layers.LeakyReLU(0.4)"])
    kinds = [
        *[("Dense", f"{WIDTH}, activation={activation}")] * 8,
        ("Dense", f"{WIDTH}, use_bias=False"),
        *[("BatchNormalization", "")] * 3,
        ("TimeDistributed", called("layers.Dense", str(WIDTH), branch.frozen())),
        ("SimpleRNN", f"{WIDTH}, return_sequences=True"),
    ]
    if branch.python != STANDALONE:
        kinds += [("LayerNormalization", "")] * 2 + [("Conv1D", f"{WIDTH}, 1")]
    kind, arguments = branch.rng.choice(kinds)
    return called(f"layers.{kind}", arguments, *common), []
