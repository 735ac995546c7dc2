"""Convert random models, and compare each export with what the real framework computes.

A fault is shrunk, and kept in --keep as a recorded case, ready for tests/conformance/generated.
"""

import argparse
import contextlib
import gc
import importlib
import json
import pkgutil
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

import dragon_onnx
from tests.conformance import recorded
from tests.generators.frameworks import FrameworkError, Frameworks
from tests.generators.generator import all_generators
from tests.generators.verdicts import AGREES, FAULTS, INVALID, KINDS, REFUSED, Verdict, judge

MOST_SHRINKING_TRIES = 60
LARGE_EVERY = 7  # so often, a model takes the ways that the product keeps for large ones


def try_plan(plan, seed, frameworks, case):
    verdict = _try_once(plan, seed, frameworks, case)
    if plan.get("quick") and verdict.kind not in (AGREES, REFUSED):
        return _try_once(plan | {"quick": False}, seed, frameworks, case)
    return verdict


def _try_once(plan, seed, frameworks, case):
    shutil.rmtree(case, ignore_errors=True)
    case.mkdir(parents=True)
    rejection = frameworks.record(plan, case)
    if rejection is not None:
        return Verdict(INVALID, rejection)
    return judge(case, large=seed % LARGE_EVERY == LARGE_EVERY - 1)


def shrink(generator, plan, seed, verdict, frameworks, case):
    """Replace the case by the simplest that is found with the same kind of fault."""
    trial, candidates = case.with_name("trial"), iter(generator.smaller(plan))
    for _ in range(MOST_SHRINKING_TRIES):
        if (candidate := next(candidates, None)) is None:
            break
        if (found := try_plan(candidate, seed, frameworks, trial)).kind == verdict.kind:
            shutil.rmtree(case)
            trial.rename(case)
            plan, verdict, candidates = candidate, found, iter(generator.smaller(candidate))
    return plan, verdict


def run(generator, options, frameworks, case):
    """Return the count of each verdict, and the entries that an agreeing model compared."""
    counts, compared = Counter(), set()
    for seed in range(options.first_seed, options.first_seed + options.models):
        plan = generator.draw(seed)
        verdict = try_plan(plan, seed, frameworks, case)
        counts[verdict.kind] += 1
        if verdict.kind == AGREES:
            spec = recorded.read_spec(case)
            if "compared" in spec:  # the recorder knows which parts it kept
                compared.update(spec["compared"])
            elif not spec.get("unsteady"):
                compared.update(plan["compares"])
            continue
        if verdict.kind in FAULTS and options.shrink:
            plan, verdict = shrink(generator, plan, seed, verdict, frameworks, case)
        kept = options.keep / f"{generator.name}-{seed}"
        shutil.rmtree(kept, ignore_errors=True)
        shutil.copytree(case, kept)
        (kept / "plan.json").write_text(json.dumps(plan, indent=1), encoding="utf-8")
        print(f"{kept.name}: {verdict.kind}: {' '.join(verdict.reason.split())[:500]}", flush=True)
    return counts, compared


def preload():
    """Import once what each conversion's process would import again."""
    for module in pkgutil.walk_packages(dragon_onnx.__path__, "dragon_onnx."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
    for name in ("h5py", "onnxruntime"):
        importlib.import_module(name)
    gc.freeze()


def main():
    generators = all_generators()
    parser = argparse.ArgumentParser("python -m tests.generators", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of: {', '.join(generators)}")
    parser.add_argument("--models", type=int, default=2000, help="for each generator")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--no-shrink", dest="shrink", action="store_false")
    parser.add_argument("--keep", type=Path, default=Path("build/generated"))
    parser.add_argument("--json", type=Path, help="write the counts to this file too")
    options = parser.parse_args()
    if unknown := set(options.names) - set(generators):
        parser.error(f"no generator {sorted(unknown)}; there are {', '.join(generators)}")
    preload()
    results, failed = {}, False
    for name in options.names or generators:
        with tempfile.TemporaryDirectory() as scratch, contextlib.closing(Frameworks()) as real:
            counts, compared = run(generators[name], options, real, Path(scratch, "case"))
        uncompared = sorted(generators[name].entries() - compared)
        if uncompared:
            print(f"{name}: in no agreeing model ({len(uncompared)}): {' '.join(uncompared[:60])}")
        print(f"{name}: {', '.join(f'{counts[kind]} {kind}' for kind in KINDS)}", flush=True)
        results[name] = {kind: counts[kind] for kind in KINDS} | {"uncompared": uncompared}
        failed |= any(counts[kind] for kind in FAULTS) or counts[REFUSED] > counts[AGREES]
    if options.json:
        options.json.write_text(json.dumps(results, indent=1), encoding="utf-8")
    return int(failed)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except FrameworkError as error:
        sys.exit(f"error: {error}")
