"""What a generator is, and the list of them.

A *plan* is a dict of JSON values that describes one model. The harness reads these keys:

- `python`: the framework's interpreter, as `keras215` for `.frameworks/keras215-python`.
- `recorder`: a module whose `record(plan, folder)` writes a case there, in that interpreter.
- `compares`: the entries of the product's tables that the model uses.
- `quick`, if true: the recorder skips its slow ways to find what cannot be compared. If the model
  is then rejected or shows a fault, it is recorded again without this key.
"""

import importlib
import pkgutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Generator:
    name: str
    draw: Callable[[int], dict]  # the plan for a seed; it needs no framework
    smaller: Callable[[dict], Iterable[dict]]  # simpler plans, the boldest first
    entries: Callable[[], set[str]]  # all that the product accepts, from its own tables
    seeded_models: int  # how many the tests convert


def all_generators():
    """Collect `GENERATORS` from the modules and packages of this folder."""
    found = {}
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        # A recorder imports its framework.
        if not module.name.startswith(("_", "test_")) and not module.name.endswith("recorder"):
            listed = getattr(
                importlib.import_module(f"{__package__}.{module.name}"), "GENERATORS", ()
            )
            found.update((generator.name, generator) for generator in listed)
    return found
