"""The other containers in which each Keras writes what a `.keras` or weights file holds."""

from random import Random

VARIANTS = {
    "keras215": {"keras": ["keras-windows", "keras-pickle"], "json+h5": ["json+checkpoint"] * 2},
    "keras3": {"keras": ["keras-folder", "keras-pickle"], "json+h5": ["json+shards"]},
}


def variants_of(python):
    return {name for names in VARIANTS.get(python, {}).values() for name in names}


def container_for(python, file_format, seed):
    """Return the format, or one of its variants."""
    variants = VARIANTS.get(python, {}).get(file_format, [])
    return Random(f"container {seed}").choice([file_format, *variants])
