"""Lambda layers and custom objects, against the results of Keras 1, 2.2 and 2.15."""

from pathlib import Path

import pytest

from tests.conformance.checking import assert_matches_record, convert

CASES = sorted(path.parent for path in Path(__file__).parent.glob("recorded/*/case.json"))


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_the_export_gives_the_recorded_outputs(case, tmp_path):
    assert convert(case, tmp_path) == 0
    assert_matches_record(case, tmp_path / "out.onnx")
