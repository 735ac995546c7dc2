"""Random Keras models of stock layers, for Keras 2.2, 2.15 and 3."""

from functools import partial

from tests.generators.generator import Generator
from tests.generators.keras_layers.entries import KERAS2, KERAS3, KERAS22, entries_of
from tests.generators.keras_layers.models import draw, smaller

GENERATORS = [
    Generator(name, partial(draw, release), smaller, partial(entries_of, release), seeded_models)
    for name, release, seeded_models in (
        ("keras2-layers", KERAS2, 25),
        ("keras3-layers", KERAS3, 15),
        ("keras22-layers", KERAS22, 12),
    )
]
