"""Every function of the product's table, with every argument and type, and the tensor operators.

A model has many outputs, each one call: an operator layer, a graph node, or a Lambda.
"""

import random
from functools import partial

from tests.generators.generator import Generator
from tests.generators.keras_functions.calls import draw_call, entries_of, paths_for
from tests.generators.keras_functions.recipes import SHAPES

CALLS_PER_MODEL = 24
FORMATS = {"keras22": ["h5"], "keras215": ["h5", "h5", "keras"], "keras3": ["keras", "keras", "h5"]}


def draw(python, seed):
    """The paths take turns, so that a few models already call them all."""
    rng, paths = random.Random(f"{python} {seed}"), paths_for(python)
    places = range(seed * CALLS_PER_MODEL, (seed + 1) * CALLS_PER_MODEL)
    chosen = []
    for place in places:
        order = random.Random(place // len(paths)).sample(paths, len(paths))
        chosen.append(order[place % len(paths)])
    calls = [draw_call(rng, python, path) for path in chosen]
    return {
        "python": python,
        "recorder": "tests.generators.keras_functions_recorder",
        "format": rng.choice(FORMATS[python]),
        "shapes": SHAPES,
        "free_length": rng.random() < 0.3,
        "quick": True,
        "seed": seed,
        "calls": calls,
        "compares": sorted({entry for call in calls for entry in call[0]["compares"]}),
    }


def smaller(plan):
    calls = plan["calls"]
    if len(calls) > 1:
        yield plan | {"calls": calls[: len(calls) // 2]}
        yield plan | {"calls": calls[len(calls) // 2 :]}
    if plan["free_length"]:
        yield plan | {"free_length": False}


def _generator(name, python, seeded_models):
    def entries():
        return {entry for path in paths_for(python) for entry in entries_of(python, path)}

    return Generator(name, partial(draw, python), smaller, entries, seeded_models)


GENERATORS = [
    _generator("keras2-functions", "keras215", 8),
    _generator("keras3-functions", "keras3", 6),
    _generator("keras22-functions", "keras22", 4),
]
