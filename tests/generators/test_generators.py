"""Every generator draws all that its frontend accepts, and its first models agree."""

import json
import subprocess
import sys

import pytest

from tests.generators.generator import all_generators
from tests.generators.verdicts import AGREES, FAULTS, INVALID, REFUSED
from tests.support.frameworks import needs
from tests.support.models import ROOT

GENERATORS = all_generators()
LONG_RUN = 2000


@pytest.mark.slow
@pytest.mark.parametrize("name", GENERATORS)
def test_a_long_run_draws_every_entry_of_the_products_tables(name):
    generator = GENERATORS[name]
    undrawn = set(generator.entries())
    assert undrawn
    for seed in range(LONG_RUN):
        undrawn -= set(generator.draw(seed)["compares"])
        if not undrawn:
            break
    assert sorted(undrawn) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [pytest.param(x.name, marks=needs(x.draw(0)["python"])) for x in GENERATORS.values()]
)
def test_seeded_models_give_the_real_frameworks_numbers(name, tmp_path):
    models, file = GENERATORS[name].seeded_models, tmp_path / "counts.json"
    flags = ["--models", str(models), "--no-shrink", "--keep", tmp_path, "--json", file]
    command = [sys.executable, "-m", "tests.generators", name, *flags]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    counts = json.loads(file.read_text(encoding="utf-8"))[name]
    assert [counts[kind] for kind in FAULTS] == [0, 0, 0]
    assert counts[AGREES] > 2 * (counts[REFUSED] + counts[INVALID]), done.stdout
