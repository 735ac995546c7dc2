"""Exports of random nets give the native run's numbers, at their own size and at another.

scripts/compare_with_caffe.py holds the same nets against real Caffe.
"""

import numpy as np
import pytest

from dragon_onnx import convert
from dragon_onnx.frontends.loading import load
from dragon_onnx.lowering.lower import lower
from dragon_onnx.lowering.options import ReadOptions
from dragon_onnx.lowering.source import Request
from tests.conformance import recorded
from tests.frontends.caffe.random_nets import Net
from tests.support.operators import run_native, run_onnx

OPSETS = [11, 13, 17, 21]


@pytest.mark.parametrize("seed", range(120))
def test_export_matches_a_net_lowered_for_each_size(seed, tmp_path):
    net = Net(seed)
    net.save(tmp_path)
    model, weights = [*recorded.model_files(tmp_path, tmp_path), None][:2]
    exported, opset = tmp_path / "out.onnx", OPSETS[seed % len(OPSETS)]
    free = {"data": net.free_axes} if net.free_axes else None
    convert(model, weights, exported, dynamic_axes=free, opset_version=opset)
    source = load(model, weights, ReadOptions())
    for run, shape in enumerate(net.data.shapes[:2]):
        graph = lower(source, Request({"data": shape})).checked().graph
        x = recorded.seeded_array(f"data#{run}", shape, -1, 1)
        known = {blob.name: blob.shapes[run] for blob in net.blobs}
        for name, actual, expected in zip(
            graph.outputs, run_onnx(exported, x), run_native(graph, x), strict=True
        ):
            assert actual.shape == expected.shape == known.get(name, expected.shape)
            allowed = 1e-4 * (np.abs(expected).max(initial=0) or 1)
            np.testing.assert_allclose(actual, expected, rtol=0, atol=allowed, err_msg=name)
