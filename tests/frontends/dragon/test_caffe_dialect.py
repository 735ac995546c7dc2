"""Layers of Dragon's Caffe dialect without a recorded case. The values are model-written."""

import numpy as np
import pytest

from dragon_onnx.core.errors import ModelError
from tests.support.dragon_graphs import assert_gives, converted
from tests.support.operators import f32

X = f32([[[[3, -6]], [[4, 8]]]])
CASES = {  # id: (type, its fields, blobs, y)
    "deconvolution": (
        "Deconvolution",
        "convolution_param { num_output: 1 kernel_h: 1 kernel_w: 2 stride_h: 1 stride_w: 2 }",
        [[1, 0, 0, 1], [10]],
        f32([[[[13, 14, 4, 18]]]]),
    ),
    "transposed-product": (
        "InnerProduct",
        "inner_product_param { num_output: 2 transpose: true bias_term: false }",
        [[1, 0, 0, 0, 0, 1, 0, 1]],
        f32([[3, 12]]),
    ),
    "instance-norm": (
        "InstanceNorm",
        "instance_norm_param { eps: 0 }",
        [],
        f32([[[[1, -1]], [[-1, 1]]]]),
    ),
    "normalize": (
        "Normalize",
        "normalize_param { across_spatial: false eps: 0 }",
        [[5, 10]],
        f32([[[[3, -3]], [[8, 8]]]]),
    ),
    "scale-of-no-axes": (
        "Scale",
        "scale_param { num_axes: 0 }",
        [[1, 2]],
        f32([[[[3, -6]], [[8, 16]]]]),
    ),
    "prelu": ("PReLU", "", [[0.5, 9]], f32([[[[3, -3]], [[4, 8]]]])),
    "elu": ("ELU", "elu_param { alpha: 2 }", [], f32([[[[3, -1.9950425]], [[4, 8]]]])),
    "tanh": ("TanH", "", [], np.tanh(X)),
    "power": (
        "Power",
        "power_param { power: 2 scale: 2 shift: -6 }",
        [],
        f32([[[[0, 324]], [[4, 100]]]]),
    ),
    "unscaled-dropout": (
        "Dropout",
        "dropout_param { dropout_ratio: 0.75 scale_train: false }",
        [],
        X / 4,
    ),
    "drop-block": ("DropBlock", "drop_block_param { keep_prob: 0.5 }", [], X),
    "product-with-factors": (
        "Eltwise",
        'bottom: "x" eltwise_param { operation: PROD coeff: [2, 3] }',
        [],
        6 * X * X,
    ),
    "concat-dim-is-not-read": (
        "Concat",
        'bottom: "x" concat_param { concat_dim: 0 }',
        [],
        np.hstack([X, X]),
    ),
    "crop": ("Crop", 'bottom: "x"', [], X),
    "flatten-to-the-end": ("Flatten", "flatten_param { end_axis: -2 }", [], f32([[3, -6, 4, 8]])),
    "reshape-from-axis-0": (
        "Reshape",
        "reshape_param { axis: 1 shape { dim: -1 } }",
        [],
        X.ravel(),
    ),
    "tile": (
        "Tile",
        "tile_param { multiples { dim: [1, 1, 1, 2] } }",
        [],
        f32([[[[3, -6, 3, -6]], [[4, 8, 4, 8]]]]),
    ),
    "cast": ("Cast", 'cast_param { dtype: "INT32" }', [], X.astype(np.int32)),
    "reduction-of-everything": ("Reduction", "reduction_param { axis: 2 coeff: 5 }", [], f32(9)),
    "memory-data": (
        "MemoryData",
        "transform_param { mean_value: [1, 2] scale: 0.5 }",
        [],
        f32([[[[1], [1.5]], [[-4], [3]]]]),
    ),
}
REFUSALS = {  # id: (type, its fields, what is said)
    "eltwise-max": (
        "Eltwise",
        'bottom: "x" eltwise_param { operation: MAX }',
        "not one of SUM, PROD",
    ),
    "stochastic": (
        "Pooling",
        "pooling_param { pool: STOCHASTIC kernel_size: 1 }",
        "not one of MAX, AVE",
    ),
    "round-mode": ("Pooling", "pooling_param { kernel_size: 1 round_mode: FLOOR }", "round_mode"),
    "factors-alone": ("NNResize", "resize_param { fx: 2 fy: 2 }", "a shape or a second bottom"),
    "bvlc-tile": ("Tile", "tile_param { tiles: 2 }", "multiples"),
    "slice": ("Slice", "", "not supported"),
}


def net(layer_type, fields):
    return f'input: "x" layer {{ name: "L" type: "{layer_type}" bottom: "x" top: "y" {fields} }}'


@pytest.mark.parametrize(("layer_type", "fields", "blobs", "y"), CASES.values(), ids=list(CASES))
def test_layer_gives_known_values(layer_type, fields, blobs, y, tmp_path):
    weights = {f"L/param:{i}": f32(blob) for i, blob in enumerate(blobs)}
    text = net(layer_type, fields)
    assert_gives(tmp_path, text, {"x": X}, {"y": y}, weights, format="dragon-caffe")


@pytest.mark.parametrize(("layer_type", "fields", "said"), REFUSALS.values(), ids=list(REFUSALS))
def test_refusal_says_why(layer_type, fields, said, tmp_path):
    with pytest.raises(ModelError, match=said):
        converted(tmp_path, net(layer_type, fields), {"x": X}, format="dragon-caffe")
