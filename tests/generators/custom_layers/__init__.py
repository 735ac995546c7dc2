"""Random custom layers, and nested stock models, whose weights are easy to mix up.

A model has a few independent branches. Each is drawn from a seed of its own, so a model is shrunk
by leaving branches out.
"""

import random
import re

from dragon_onnx.frontends.keras.custom import stock_layers
from dragon_onnx.frontends.keras.custom.constructors import ALIASES, CONSTRUCTORS, MERGING
from dragon_onnx.frontends.keras.custom.stubs import VARIABLE_PARAMETERS
from dragon_onnx.frontends.keras.custom.user_layers import UserLayer, parameters_of
from tests.generators.custom_layers import cells, classes, constructors, idioms, nested, subclassed
from tests.generators.custom_layers.branch import KERAS2, KERAS3, STANDALONE, STEPS, WIDTH, Branch
from tests.generators.generator import Generator
from tests.generators.keras_containers import container_for

FORMATS = {
    KERAS2: ("h5", "h5", "h5", "json+h5", "keras", "keras", "savedmodel"),
    KERAS3: ("h5", "h5", "json+h5", "keras"),
    STANDALONE: ("h5", "json+h5"),
}
KINDS = {
    "cells": cells.draw,
    "classes": classes.draw,
    "constructors": constructors.draw,
    "idioms": idioms.draw,
    "nested": nested.draw,
}
IMPORTS = {
    KERAS2: "import tensorflow as tf\nfrom tensorflow import keras\n"
    "from tensorflow.keras import backend as K\nfrom tensorflow.keras import layers\n",
    KERAS3: "import keras\nfrom keras import layers\nfrom keras import ops as K\n",
    STANDALONE: "import keras\nimport tensorflow as tf\nfrom keras import backend as K\n"
    "from keras import layers\n",
}
COMMON = """import numpy as np


def soft(x):
    return x / (1.0 + K.abs(x))


class ShowMask(layers.Layer):
    def call(self, x, mask=None):
        return x * 1.0 if mask is None else x + K.cast(K.expand_dims(mask, -1), "float32")

    def compute_mask(self, inputs, mask=None):
        return None
"""


def draw(seed):
    rng = random.Random(seed)
    python = rng.choice([KERAS2] * 4 + [KERAS3] * 4 + [STANDALONE])
    kinds = ["classes", *rng.sample(list(KINDS), 2)]
    branches = [[kind, rng.getrandbits(32)] for kind in kinds]
    if python != STANDALONE and seed % 8 == 7:
        return subclassed.draw(rng, python, IMPORTS[python] + COMMON)
    return plan_of(python, container_for(python, rng.choice(FORMATS[python]), seed), branches)


def plan_of(python, file_format, branches):
    drawn = [
        Branch(random.Random(seed), python, file_format, f"b{seed % 1000}{kind[:2]}{position}")
        for position, (kind, seed) in enumerate(branches)
    ]
    script = [f"x = layers.Input(({STEPS}, {WIDTH}), name='x')", "outputs = []"]
    for branch, (kind, _) in zip(drawn, branches):
        KINDS[kind](branch)
        script += [*branch.script, f"outputs.append(ShowMask(name='{branch.prefix}')(y))"]
    script += ["model = keras.Model(x, outputs)", *(x for branch in drawn for x in branch.later)]
    if file_format == "savedmodel" and branches[0][1] % 3 == 0:  # with traces, which is slow
        script.append("model.save = lambda path, **_: keras.Model.save(model, path)")
    source = "\n\n".join([IMPORTS[python] + COMMON, *(x for b in drawn for x in b.classes)])
    words = set(re.findall(r"\w+", "\n".join([source, *script])))
    used = {entry for entry in _layer_entries() if entry.partition(".")[2] in words}
    return {
        "python": python,
        "recorder": "tests.generators.keras_recorder",
        "compares": sorted(used.union(*(branch.compares for branch in drawn))),
        "branches": branches,
        "format": file_format,
        "custom_objects": source,
        "script": "\n".join(script),
        "runs": [{"x": {"shape": [3, STEPS, WIDTH], "padded": True}}],
    }


def smaller(plan):
    for branch in plan["branches"] if len(plan.get("branches", ())) > 1 else ():
        yield plan_of(plan["python"], plan["format"], [branch])


def _layer_entries():
    names = {*dir(UserLayer), *parameters_of(UserLayer.__init__)} - {"self"}
    return {f"Layer.{name}" for name in names if not name.startswith("_")}


def entries():
    return {
        *_layer_entries(),
        *stock_layers.CLASSES,
        *ALIASES,
        *MERGING,
        *VARIABLE_PARAMETERS,
        *(f"{kind}.{name}" for kind, row in CONSTRUCTORS.items() for name in row[0].split()),
        *(f"read {name}" for name in (*stock_layers.READABLE, *stock_layers.READABLE_WINDOWS)),
        *(f"set {name}" for name in stock_layers.CHANGEABLE),
    }


GENERATORS = [Generator("custom-layers", draw, smaller, entries, seeded_models=6)]
