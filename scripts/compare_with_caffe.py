"""Convert random nets, and compare each export with what real Caffe computes, at two sizes.

A net that differs stays in --keep as a case, ready for tests/conformance/caffe-found. Look at
it first: where an ArgMax or a pooling mask ranks values that differ only by rounding, either answer
is right.
"""

from __future__ import annotations

import argparse
import contextlib
import io
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

from tests.conformance.test_cases import assert_matches_record, convert  # noqa: E402
from tests.frontends.caffe.random_nets import Net  # noqa: E402

OPSETS = ("11", "13", "17", "21")


def fault_in(case: Path, opset: str) -> str | None:
    if not (case / "expected.npz").exists():
        return "Caffe stopped on it"
    with tempfile.TemporaryDirectory() as scratch, io.StringIO() as said:
        try:
            with contextlib.redirect_stdout(said), contextlib.redirect_stderr(said):
                if convert(case, Path(scratch), "--opset", opset):
                    return said.getvalue()
            assert_matches_record(case, Path(scratch, "out.onnx"))
        except Exception as error:
            return f"{type(error).__name__}: {error}"
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="an interpreter that can import caffe")
    parser.add_argument("--nets", type=int, default=500)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, default=Path("build/caffe-differences"))
    options = parser.parse_args()
    faults = 0
    with tempfile.TemporaryDirectory() as scratch:
        seeds = range(options.first_seed, options.first_seed + options.nets)
        cases = {seed: Path(scratch, f"seed-{seed}") for seed in seeds}
        for seed, case in cases.items():
            case.mkdir()
            Net(seed).save(case)
        recorder = ROOT / "scripts" / "record_caffe_case.py"
        subprocess.run([options.python, recorder, *cases.values()], check=False)
        for seed, case in cases.items():
            opset = OPSETS[seed % len(OPSETS)]
            if fault := fault_in(case, opset):
                faults += 1
                shutil.copytree(case, options.keep / case.name, dirs_exist_ok=True)
                print(f"{case.name}, opset {opset}: {' '.join(fault.split())[:400]}", flush=True)
    print(f"{options.nets - faults} nets agree with Caffe, {faults} do not")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
