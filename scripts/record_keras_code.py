"""Record the cases of Lambda layers and custom objects from the Keras 1 or 2 that runs this.

    PYTHON scripts/record_keras_code.py [functions] [custom]

Keras 3 is compared live, in tests/frontends/keras/code.
"""

import math
import runpy
import sys
from pathlib import Path

import keras
import numpy as np
from keras import backend as K
from keras import layers as L

TESTS = Path(__file__).parents[1] / "tests"
CODE = TESTS / "frontends" / "keras" / "code"
recorded = runpy.run_path(str(TESTS / "conformance" / "recorded.py"))
expressions = runpy.run_path(str(CODE / "expressions.py"))
ORACLE = f"Keras {keras.__version__} on {K.backend()}"
ERA = f"{keras.__version__}-{K.backend()}"
IS_STANDALONE = keras.__version__.startswith(("1.", "2.2."))

# Keras 1 pools by a setting of the machine. The old applications share one mean between them, and
# changed MobileNetV2's scale.
UNSETTLED = ["pool2d"] * keras.__version__.startswith("1.") + [
    "densenet",
    "mobilenet_v2",
] * IS_STANDALONE


def record(folder, inputs, outputs, about, custom=None, batches=(2, 3)):
    model = keras.models.Model(list(inputs.values()), list(outputs.values()))
    model.set_weights(
        [
            recorded["seeded_array"](str(i), w.shape, 0.5 if (w == 1).all() else -1, 1)
            for i, w in enumerate(model.get_weights())
        ]
    )
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / ("model.h5" if model.get_weights() else "model.json")
    if model.get_weights():
        model.save(str(path))
    else:
        path.write_text(model.to_json())
    runs = []
    for batch in batches:
        fed = {
            name: recorded["seeded_array"](name, (batch, *K.int_shape(x)[1:]), -3, 3)
            for name, x in inputs.items()
        }
        if "padded" in fed:
            fed["padded"][0, -2:] = fed["padded"][1, 1] = 0
        results = model.predict_on_batch(list(fed.values()))
        runs.append((fed, dict(zip(outputs, results if len(outputs) > 1 else [results]))))
    args = []
    if custom:
        args = ["--custom-objects", "{case}/../../custom/" + custom]
    if not model.get_weights() and keras.__version__.startswith("1."):  # only weights would tell
        args += ["--backend", K.backend()]
    recorded["write_case"](folder, runs, about=about, model=path.name, oracle=ORACLE, args=args)


def record_lambdas(folder):
    """An expression that this release cannot compute is left out."""
    shapes = expressions["INPUTS"]
    inputs = {name: L.Input(shape, name=name) for name, shape in shapes.items()}
    names = {"__name__": "__main__", "K": K, "keras": keras, "np": np, "math": math}
    families = ["PYTHON", "BACKEND"]
    if K.backend() == "tensorflow":
        names["tf"] = __import__("tensorflow")
        families.append("TENSORFLOW")
    outputs = {}
    for family in families:
        for number, text in enumerate(expressions[family]):
            if any(word in text for word in UNSETTLED):
                continue
            source = f"def f(given):\n x, y, v, image = given\n return {text}"
            exec(compile(source, "<case>", "exec"), names)
            name = f"{family.lower()}{number}"
            shape = {"output_shape": (1,)} if K.backend() == "theano" else {}
            try:
                y = L.Lambda(names["f"], name=name, **shape)(list(inputs.values()))
                trial = [np.ones((2, *sizes), "float32") for sizes in shapes.values()]
                if not IS_STANDALONE:
                    names["f"](list(map(K.constant, trial)))
                if K.backend() == "theano":  # which checks little until it runs
                    keras.models.Model(list(inputs.values()), y).predict_on_batch(trial)
                outputs[name] = y
            except Exception as error:
                print(f"left out: {text} ({type(error).__name__})")
    record(folder, inputs, outputs, "the functions that a Lambda may call", batches=[2])


def function(text):
    """Its code names no file, so the record is the same on every machine."""
    return eval(f"lambda {text}")


def record_masks(folder):
    padded = L.Input((5, 3), name="padded")
    masked = L.Masking()(padded)
    weighted = L.Lambda(
        function("x, mask: (x + 1) * K.expand_dims(K.cast(mask, 'float32'))"),
        (5, 3),
        name="weighted",
    )
    before = {"same": L.Lambda(function("x: x")), "dropped": L.Lambda(function("x: x + 1"))}
    if not IS_STANDALONE:  # which does not save `mask`
        before["kept"] = L.Lambda(function("x: x + 1"), mask=function("x, mask: mask"))
        before["made"] = L.Lambda(function("x: x + 1"), mask=function("x, mask: x[..., 0] > 0"))
    outputs = {name: L.SimpleRNN(2, name=name)(layer(masked)) for name, layer in before.items()}
    if not IS_STANDALONE:  # which cannot save a Lambda that got a mask
        outputs["weighted"] = weighted(masked)
    record(folder, {"padded": padded}, outputs, "masks into, through and out of a Lambda")


def record_custom(folder, file):
    own = runpy.run_path(str(CODE / "custom" / file))
    padded, x = L.Input((5, 6), name="padded"), L.Input((5, 6), name="x")
    if file == "tf_keras.py":
        inputs = {"x": x}
        outputs = {"block": own["Block"](6, name="block")(own["Positions"]()(x))}
    else:
        inputs = {"padded": padded}
        outputs = {"pooled": own["AttentionPooling"](name="pooled")(L.Masking()(padded))}
    if file == "keras_2.py":
        inputs["x"] = x
        outputs["distance"] = own["L1Distance"](name="distance")([padded, x])
        outputs["hard"] = L.Dense(3, activation=own["hard_swish"], name="hard")(x)
        outputs["swish"] = L.Activation(own["swish"], name="swish")(x)
        outputs["steps"] = own["Softmax"](name="steps")(x)
        outputs["state"] = L.SimpleRNN(2, name="state")(own["MaskNegative"]()(x))
        shifted = eval("lambda x: hard_swish(x) + SHIFT", own)
        outputs["shifted"] = L.Lambda(shifted, name="shifted")(x)
    record(folder, inputs, outputs, "the user's own layers and activations", file)


def record_idioms(folder):
    own = runpy.run_path(str(CODE / "custom" / "idioms.py"))
    inputs = {"x": L.Input((5, 6), name="x"), "image": L.Input((4, 6, 4), name="image")}
    outputs = {}
    for kind, source in own["EXAMPLES"]:
        if not (IS_STANDALONE and kind.__name__ in own["NOT_STANDALONE"]):
            outputs[kind.__name__.lower()] = kind(name=kind.__name__.lower())(inputs[source])
    record(folder, inputs, outputs, "custom layers as people write them", "idioms.py")


def record_merge(folder):
    inputs = {name: L.Input((3,), name=name) for name in ("left", "right")}
    shared = L.Dense(4, activation="tanh")
    pair = [shared(x) for x in inputs.values()]
    mode, shape = function("pair: K.abs(pair[0] - pair[1])"), function("shapes: shapes[0]")
    outputs = {"merged": L.merge(pair, mode=mode, output_shape=shape, name="merged")}
    record(folder, inputs, outputs, "a Merge whose mode is a function")


def record_own_code(folder):
    if keras.__version__.startswith("1."):
        record_custom(folder / f"custom-{ERA}", "keras_1.py")
        record_merge(folder / f"merge-{ERA}")
    elif K.backend() == "tensorflow":
        record_masks(folder / f"masks-{ERA}")
        record_custom(folder / f"custom-{ERA}", "keras_2.py")
        record_idioms(folder / f"idioms-{ERA}")
    if not IS_STANDALONE:
        record_custom(folder / f"inner-layers-{ERA}", "tf_keras.py")


if __name__ == "__main__":
    if IS_STANDALONE:
        K.set_learning_phase(0)
    if "custom" in sys.argv:
        record_own_code(CODE / "recorded")
    if "functions" in sys.argv:
        record_lambdas(CODE / "recorded" / f"functions-{ERA}")
