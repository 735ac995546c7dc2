"""Recorded cases, converted for the four toolchains."""

import json

import pytest

from tests.conformance import recorded
from tests.conformance.checking import assert_matches_record, convert_for_first_run, name_of
from tests.support.frameworks import needs, python_of
from tests.support.models import CASES as FOLDER

TARGETS = ("ncnn", "litert", "rknn", "mnn")
CASES = [
    path.parent
    for suite in ("caffe-layers", "darknet-layers", "keras")
    for path in sorted((FOLDER / suite).glob("*/case.json"))
    if not {"refuse", "or_refuse", "detections"} & recorded.read_spec(path.parent).keys()
]
# ncnn takes no int32, which the text model reads.
SAMPLE = [
    *(x for x in CASES if x.name.startswith("keras3_") and "text" not in x.name),
    *(FOLDER / "caffe-layers" / x for x in ("lrn-defaults", "deconv-3d")),
]


@pytest.mark.slow
@pytest.mark.parametrize("target", TARGETS)
def test_a_case_is_right_or_refused_and_few_are_refused(target, tmp_path):
    """Each target gets every fourth case."""
    cases, refused = CASES[TARGETS.index(target) :: len(TARGETS)], []
    for case in cases:
        (scratch := tmp_path / name_of(case)).mkdir(parents=True)
        if status := convert_for_first_run(case, scratch, "--target", target):
            assert status == 3, name_of(case)
            refused.append(case.name)
        else:
            assert_matches_record(case, scratch / "out.onnx", runs=1)
    assert len(refused) <= 0.09 * len(cases), refused


@pytest.mark.slow
@pytest.mark.parametrize("target", [pytest.param(x, marks=needs(x)) for x in TARGETS])
@pytest.mark.parametrize("case", SAMPLE, ids=name_of)
def test_a_sample_is_right_in_the_toolchain(case, target, tmp_path, capsys):
    """The toolchain must give our reference run's numbers, and the file the framework's."""
    flags = "--target", target, "--target-python", python_of(target)
    status = convert_for_first_run(case, tmp_path, *flags)
    if (target, case.name) == ("rknn", "deconv-3d"):
        assert (status, "ConvTranspose over 3 axes" in capsys.readouterr().err) == (3, True)
        return
    assert status == 0
    assert f"{target}: verified in" in capsys.readouterr().out
    assert_matches_record(case, tmp_path / "out.onnx", runs=1)


def test_an_open_batch_is_advised_to_be_1_and_that_works(tmp_path, command):
    words = "convert", FOLDER / "keras/keras3_mobile_block/model.keras", "-o", tmp_path / "m.onnx"
    status, out, _ = command(*words, "--target", "ncnn", "--json")
    [problem] = json.loads(out)["problems"]
    assert (status, problem["fixes"]) == (3, [["--input", "x=1,12,11,3"]])
    assert command(*words, "--target", "ncnn", *problem["fixes"][0]).status == 0
