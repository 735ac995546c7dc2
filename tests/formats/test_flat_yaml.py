import pytest

from dragon_onnx import ModelError
from dragon_onnx.formats.yaml_data import read_numbers


@pytest.mark.parametrize(
    "text",
    [
        "'feat_stride': 16 \n'scales': [4, 8.5]",
        "'feat_stride': 16 \n'scales': !!python/tuple [4, 8.5]",
        '{"feat_stride": 16, "scales": [4,8.5,]}',
        "feat_stride: 16  # pixels\nscales:\n  - 4\n  - 85e-1\n",
    ],
)
def test_every_spelling_reads_alike(text):
    assert read_numbers(text, "it") == {"feat_stride": 16, "scales": (4, 8.5)}


@pytest.mark.parametrize(
    "text", ["a: b", "a: 1x", "a: [1, b]", "a: []", "'a\": 1", "a: {b: 1}", "1"]
)
def test_anything_else_is_refused(text):
    with pytest.raises(ModelError, match="its settings cannot be read"):
        read_numbers(text, "its settings")
