"""Every model of the catalog, in every file format, against Keras's own prediction."""

from functools import lru_cache

import pytest

keras = pytest.importorskip("keras", reason="the test-keras extra is not installed")

import dragon_onnx  # noqa: E402
from tests.frontends.keras import oracle  # noqa: E402
from tests.frontends.keras.agreement import assert_agrees  # noqa: E402
from tests.frontends.keras.catalog import MODELS  # noqa: E402

pytestmark = pytest.mark.slow

# Keras 3 cannot write its augmentation layers to .h5, and Keras 2 drops calls of shared layers.
UNSAVED = ("nested_and_shared" if oracle.IS_KERAS2 else "training_only", "h5")
# Keras 3's JSON records no release, and RandomCrop changed within Keras 3.
UNDECIDED = [] if oracle.IS_KERAS2 else [("resizing", "json")]
CASES = [(name, kind) for name in MODELS for kind in oracle.FORMATS if (name, kind) != UNSAVED]


@lru_cache(maxsize=1)
def predicted(name):
    model = oracle.build(MODELS[name])
    return model, oracle.runs_of(model)


@pytest.mark.parametrize(("name", "file_format"), CASES)
def test_export_gives_keras_numbers(name, file_format, tmp_path):
    model, runs = predicted(name)
    files, options = oracle.save(model, tmp_path, file_format), {}
    if (name, file_format) in UNDECIDED:
        with pytest.raises(dragon_onnx.ModelError, match="--keras-version"):
            dragon_onnx.convert(*files)
        options = {"keras_version": keras.__version__}
    dragon_onnx.convert(*files, tmp_path / "out.onnx", **options)
    assert_agrees(tmp_path / "out.onnx", runs)
