"""Convert a recorded case with the command, and compare a file with the record."""

import numpy as np
import onnx

from dragon_onnx.cli import main
from tests.conformance import recorded
from tests.support.runtimes import in_onnxruntime


def name_of(case):
    return f"{case.parent.name}/{case.name}"


def convert(case, scratch, *extra):
    flags = [word.replace("{case}", str(case)) for word in recorded.read_spec(case).get("args", [])]
    files = map(str, recorded.model_files(case, scratch))
    return main(["convert", *files, "-o", str(scratch / "out.onnx"), *flags, *extra])


def convert_for_first_run(case, scratch, *extra):
    """Convert with the sizes of the first recorded run, as device toolchains need."""
    words = [word.replace("{case}", str(case)) for word in recorded.read_spec(case).get("args", [])]
    flags = [x for last, x in zip(["", *words], words) if not {last, x} & {"--dynamic", "--input"}]
    inputs = recorded.read_runs(case)[0][0]
    flags += [f"--input={name}={','.join(map(str, x.shape))}" for name, x in inputs.items()]
    files = map(str, recorded.model_files(case, scratch))
    return main(["convert", *files, "-o", str(scratch / "out.onnx"), *flags, *map(str, extra)])


def assert_matches_record(case, path, run=in_onnxruntime, runs=None):
    spec = recorded.read_spec(case)
    onnx.checker.check_model(path, full_check=True)
    graph = onnx.load(path, load_external_data=False).graph
    names = [output.name for output in graph.output]
    for inputs, expected in recorded.read_runs(case)[:runs]:
        is_whole = spec.get("other_outputs") or set(names) == set(expected)
        assert is_whole and set(names) >= set(expected), f"outputs {names}, not {list(expected)}"
        results = dict(zip(names, run(path, names, {i.name: inputs[i.name] for i in graph.input})))
        for name, (shape, values) in expected.items():
            if name in spec.get("detections", ()):
                assert_same_detections(results[name], values)
                continue
            found, wanted = (results[name].shape, results[name].dtype), (shape, values.dtype)
            assert found == wanted, f"{name} is {found}, not {wanted}"
            assert_same_values(name, recorded.thinned(results[name]), values, spec.get("tolerance"))


def assert_same_values(name, actual, expected, tolerance=None):
    if expected.dtype.kind != "f":
        np.testing.assert_array_equal(actual, expected, err_msg=name)
        return
    tolerance = recorded.tolerance_for(expected.dtype) if tolerance is None else tolerance
    actual, expected = actual.astype(float), expected.astype(float)
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0) or 1
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale, err_msg=name)


def assert_same_detections(actual, expected):
    """Some records come from OpenCV, which orders and pads the rows in its own way."""
    assert actual.shape[:2] + actual.shape[3:] == (1, 1, 7)
    found, wanted = (rows[rows[:, 2] > 0] for rows in (actual[0, 0], expected.reshape(-1, 7)))
    assert len(found) == len(wanted)
    assert all(np.abs(found - row).max(axis=1).min() <= 1e-3 for row in wanted)
