"""Subclassed models, with one or two inputs and outputs, compiled or not."""

from tests.generators.custom_layers import classes
from tests.generators.custom_layers.branch import KERAS2, STEPS, WIDTH, Branch

_OTHER = {"list": "inputs[1]", "dict": "inputs['other']"}


def draw(rng, python, start):
    others = ["savedmodel", "json+checkpoint"] if python == KERAS2 else ["json+h5"]
    file_format = rng.choice(["keras", *others])
    branch = Branch(rng, python, file_format, "b")
    block, _ = classes.custom_class(branch, depth=1)
    taken, count = rng.choice(["one", "one", *_OTHER]), rng.randint(1, 2)
    first = {"one": "inputs", "list": "inputs[0]", "dict": "inputs['first']"}[taken]
    other = _OTHER.get(taken, 0.5)
    if taken == "dict" and file_format != "json+checkpoint" and branch.chance(0.5):
        first, other = "list(inputs.values())[0]", "list(inputs.values())[1]"
    methods = {
        "__init__(self, by, **kwargs)": [
            "super().__init__(**kwargs)",
            f"self.by, self.block, self.last = by, {block}(), layers.Dense(2)",
            f"self.stem = keras.Sequential([layers.Dense({WIDTH}), layers.BatchNormalization()])",
            *(["self.tracker = keras.metrics.Mean()"] if branch.chance(0.4) else []),
        ],
        "call(self, inputs, training=False)": [
            f"x = self.stem({first} - {other}, training=training)",
            "y = self.last(self.block(x) * self.by)",
            "return y" if count == 1 else "return y, x",
        ],
        "get_config(self)": ["return {'name': self.name, 'by': self.by}"],
    }
    kind = branch.add_class(methods, "keras.Model")
    names = {"one": ["input_1"], "list": ["input_1", "input_2"], "dict": ["other", "first"]}[taken]
    given = {"one": "x", "list": "[x, x]", "dict": "{'other': x, 'first': x}"}[taken]
    script = [f"x = np.ones((3, {STEPS}, {WIDTH}), 'float32')", f"model = {kind}(1.5, name='y')"]
    script.append(f"model({given})")
    if branch.chance(0.4):
        script += ["model.compile('adam', 'mse')", f"model.test_on_batch({given}, model({given}))"]
    if taken == "dict":
        script.append(f"object.__setattr__(model, '_inputs_struct', dict.fromkeys({names}))")
    if file_format == "savedmodel":  # only its traces record the inputs
        script.append("model.save = lambda path, **_: keras.Model.save(model, path)")
    outputs = ["output_1", "output_2"] if file_format == "savedmodel" else ["y", "y:1"]
    unsized = names if file_format == "json+checkpoint" else []  # Keras 2's JSON has no shapes
    args = [f"--input={name}=3,{STEPS},{WIDTH}" for name in unsized]
    return {
        "args": args + [f"--dynamic={name}=0" for name in unsized],
        "python": python,
        "recorder": "tests.generators.keras_recorder",
        "compares": ["Model"],
        "format": file_format,
        "custom_objects": "\n\n".join([start, *branch.classes]),
        "script": "\n".join(script),
        "outputs": outputs[:count],
        "runs": [{name: {"shape": [n, STEPS, WIDTH]} for name in names} for n in (3, 2)],
    }
