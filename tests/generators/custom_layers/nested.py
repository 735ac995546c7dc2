"""Stock models that are nested, wrapped and partly frozen, which changes their weights' order."""

from tests.generators.custom_layers.branch import KERAS2, KERAS3, STANDALONE, STEPS, WIDTH, called


def draw(branch):
    made = [_layer(branch, depth=2) for _ in range(2)]
    branch.script.append(f"y = {made[1]}({made[0]}(x))")


def _keep(branch, expression):
    """Give it a variable, through which it may be frozen or thawed later."""
    name = branch.name()
    branch.script.append(f"{name} = {expression}")
    if branch.chance(0.2):
        branch.later.insert(branch.rng.choice([0, 99]), f"{name}.trainable = {branch.chance(0.2)}")
    return name


def _layer(branch, depth):
    makers = [_recurrent, _bidirectional, _distributed, _plain]
    if depth and branch.chance(0.3 * depth):
        return _model(branch, depth - 1)
    return branch.rng.choice(makers)(branch)


def _plain(branch):
    dense = "Dense", f"{WIDTH}, activation='tanh'"
    kind, arguments = branch.rng.choice([dense, dense, ("BatchNormalization", "")])
    layer = _keep(branch, called(f"layers.{kind}", arguments, branch.frozen()))
    if branch.python == KERAS3 and branch.chance(0.1):
        branch.later.append(f"{layer}.weights[0].trainable = False")
    if kind == "Dense" and branch.python != STANDALONE and branch.chance(0.05):
        return _keep(branch, f"layers.SpectralNormalization({layer})")
    return layer


def _recurrent(branch, backwards=""):
    kind = branch.rng.choice(["SimpleRNN", "SimpleRNN", "GRU", "LSTM"])
    common = "return_sequences=True", backwards, branch.frozen(0.15)
    if branch.chance(0.3):
        return _keep(branch, called(f"layers.{kind}", str(WIDTH), *common))
    cells = [
        _keep(branch, called(f"layers.{kind}Cell", str(WIDTH), branch.frozen(0.35)))
        for _ in range(branch.rng.randint(2, 3))
    ]
    return _keep(branch, called("layers.RNN", f"[{', '.join(cells)}]", *common))


def _bidirectional(branch):
    forward, backward = _recurrent(branch), ""
    if branch.python != STANDALONE and branch.chance(0.4):
        backward = f"backward_layer={_recurrent(branch, 'go_backwards=True')}"
    layer = _keep(branch, called("layers.Bidirectional", forward, "merge_mode='ave'", backward))
    if branch.chance(0.4):
        side = branch.rng.choice(["forward", "backward"])
        branch.later.append(f"{layer}.{side}_layer.trainable = False")
    return layer


def _distributed(branch):
    if branch.chance(0.4):
        return _keep(branch, f"layers.TimeDistributed({_plain(branch)})")
    members = [_plain(branch) for _ in range(3)]
    return _keep(branch, f"layers.TimeDistributed({_functional(branch, members, f'({WIDTH},)')})")


def _model(branch, depth):
    shape = f"({STEPS}, {WIDTH})"
    members = [_layer(branch, depth) if i == 1 else _plain(branch) for i in range(3)]
    if branch.python != STANDALONE and branch.chance(0.2):
        attention = _keep(branch, "layers.MultiHeadAttention(2, 2)")
        part = branch.rng.choice(["query", "key", "value"])
        branch.later.append(f"{attention}._{part}_dense.trainable = False")
        members.append(f"(lambda x: {attention}(x, x))")
    elif branch.chance(0.4):
        first = f"layers.InputLayer({shape})"
        return _keep(branch, f"keras.Sequential([{first}, {', '.join(members)}])")
    if branch.chance(0.2):
        members.append(members[0])
    return _functional(branch, members, shape)


def _functional(branch, members, shape):
    start = expression = branch.name()
    branch.script.append(f"{start} = layers.Input({shape})")
    for member in members:
        expression = f"{member}({expression})"
    branch.script.append(f"end = {expression}")
    if branch.chance(0.1):  # the weights keep the old names, so only their order is left
        name = "_name" if branch.python == KERAS2 else "name"
        branch.script += [f"{x}.{name} = '{x}'" for x in members if x.isidentifier()]
    return _keep(branch, f"keras.Model({start}, end)")
