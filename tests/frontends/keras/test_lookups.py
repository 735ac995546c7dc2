"""IntegerLookup beyond what the recorded cases hold, against values worked out from its rule."""

import numpy as np
import pytest

from dragon_onnx import ModelError, convert
from tests.lowering.test_open_sizes import sequential
from tests.support.operators import run_onnx
from tests.support.runtimes import installed_runtimes


def test_an_integer_lookup_tells_apart_what_a_float_cannot(tmp_path):
    lookup = {"vocabulary": [2**60 + 1, 2**60], "num_oov_indices": 2, "output_mode": "int"}
    convert(
        sequential(tmp_path, (4,), ("IntegerLookup", lookup)),
        None,
        tmp_path / "out.onnx",
        dtypes={"l0": "int64"},
    )
    [y] = run_onnx(tmp_path / "out.onnx", l0=2**60 + np.arange(4, dtype=np.int64)[None])
    assert y.tolist() == [[3, 2, 0, 1]]


def test_large_unknown_values_get_their_index_in_every_runtime(tmp_path):
    lookup = {"vocabulary": [3, 5], "num_oov_indices": 3, "output_mode": "int"}
    model = sequential(tmp_path, (4,), ("IntegerLookup", lookup))
    [output] = convert(model, None, tmp_path / "out.onnx", dtypes={"l0": "int64"}).outputs
    x = np.int64([[2**24 + 1, 2**30 + 7, -(2**29) - 5, 2**31 - 1], [-(2**31), -987654321, 7, -1]])
    for run in installed_runtimes():
        [y] = run(tmp_path / "out.onnx", [output], {"l0": x})
        assert y.tolist() == (x % 3).tolist()


@pytest.mark.parametrize(("given", "advice"), [(False, "save it as .keras"), (True, "as a list")])
def test_an_absent_vocabulary_is_refused_with_a_way_to_save_it(given, advice, tmp_path):
    lookup = {"vocabulary": None, "num_oov_indices": 1, "has_input_vocabulary": given}
    with pytest.raises(ModelError, match=advice):
        convert(sequential(tmp_path, (4,), ("IntegerLookup", lookup)))


def test_a_table_that_verification_shortens_stays_sorted(tmp_path):
    edges = np.linspace(-2, 2, 20_000, dtype=np.float32)
    model = sequential(tmp_path, (4,), ("Discretization", {"bin_boundaries": edges.tolist()}))
    convert(model, None, tmp_path / "out.onnx")
    [y] = run_onnx(tmp_path / "out.onnx", l0=np.float32([[-3, edges[7], 0, 3]]))
    assert y.tolist() == [[0, 8, 10_000, 20_000]]
